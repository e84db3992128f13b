"""Measure what a model costs besides its latency: python costs.py ZOO [NAME...] --sofie PATH

"build" is `sofie build` with the runtime cached. "first" runs from the start of a process to its first result, with the
files in the page cache. ONNX Runtime's is timed inside Python, without starting that or importing the library.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cases
import numpy as np
from race import output_of

ROUNDS = 3
ONNX_RUNTIME = """
import sys, time, numpy, onnxruntime
feed, options = dict(numpy.load(sys.argv[2])), onnxruntime.SessionOptions()
options.intra_op_num_threads, start = 1, time.perf_counter()
onnxruntime.InferenceSession(sys.argv[1], options).run(None, feed)
print(time.perf_counter() - start)
"""


def seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([str(word) for word in command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def costs(sofie: str, case: Path, work: Path) -> list[float]:
    model, runner, inputs, peak = case / "model.onnx", work / "runner", work / "in.npz", work / "peak"
    np.savez(inputs, allow_pickle=False, **cases.data_sets(case)[0][0])
    build, once = (
        seconds(sofie, "build", model, "-o", runner),
        (runner, "--input", inputs, "--output", work / "out.npz"),
    )
    ours = min(seconds(*once) for _ in range(ROUNDS))
    theirs = min(float(output_of(sys.executable, "-c", ONNX_RUNTIME, model, inputs)) for _ in range(ROUNDS))
    # GNU time, because a child of this process would start with its resident size.
    seconds("time", "--format=%M", f"--output={peak}", *once)
    weights = json.loads(output_of(sofie, "inspect", "--json", model))["weight_bytes"]
    return [build, ours * 1e3, theirs * 1e3, weights / 1e6, int(peak.read_text()) * 1024 / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--sofie", required=True, help="the sofie executable")
    args = parser.parse_args()
    print(
        f"{'model':20}", *(f"{title:>12}" for title in ["build s", "first ms", "ort first ms", "weights MB", "peak MB"])
    )
    for name in args.names or sorted(path.parent.name for path in args.zoo.glob("*/model.onnx")):
        with tempfile.TemporaryDirectory() as work:
            print(
                f"{name:20}", *(f"{cost:12.1f}" for cost in costs(args.sofie, args.zoo / name, Path(work))), flush=True
            )


if __name__ == "__main__":
    main()
