"""Compiles random graphs, and compares them with ONNX Runtime on every instruction set and on 1 and 3 threads."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from draft import TOLERANCE
from graphs import grow, write_case

GRAPHS_PER_MODEL = 10
GRAPHS_PER_CALL = 100


def agrees(sofie: str, folder: Path, options: list[str]) -> bool:
    tolerances = [f"--rtol={TOLERANCE}", f"--atol={TOLERANCE}"]
    command = [sofie, "verify", str(folder), *tolerances, "--every-isa", "--threads=1,3", *options]
    return subprocess.run(command, env=os.environ | {"SOFIE_VERIFY_IR": "1"}).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tests/random_graphs", description=__doc__)
    parser.add_argument("--sofie", default="target/debug/sofie", help="the sofie command")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first graph")
    parser.add_argument("--count", type=int, default=300, help="how many graphs")
    parser.add_argument("--keep", type=Path, help="write each graph to this folder as a case of its own")
    parser.add_argument("--write-only", action="store_true", help="with --keep, compile nothing")
    parser.epilog = "Other options, such as --no-optimize, go to `sofie verify`."
    arguments, options = parser.parse_known_args()

    seeds, sound = range(arguments.first, arguments.first + arguments.count), True
    per_model = 1 if arguments.keep else GRAPHS_PER_MODEL
    for start in range(0, len(seeds), GRAPHS_PER_CALL):
        batch = seeds[start : start + GRAPHS_PER_CALL]
        with tempfile.TemporaryDirectory() as temporary:
            folder = (arguments.keep or Path(temporary)) / f"from_{batch[0]}"
            for group in (batch[at : at + per_model] for at in range(0, len(batch), per_model)):
                write_case(folder / f"seeds_{group[0]}_to_{group[-1]}", [grow(seed) for seed in group])
            print(f"seeds {batch[0]} to {batch[-1]}", flush=True)
            sound &= arguments.write_only or agrees(arguments.sofie, folder, options)
    sys.exit(not sound)


if __name__ == "__main__":
    main()
