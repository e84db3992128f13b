"""Runs variants of the cases in a folder, such as ONNX's suite, on inputs that nobody meant them for.

sofie may refuse a variant, but not crash or hang. Where it answers on finite numbers, and ONNX Runtime and ONNX's
reference agree with each other, it must agree too.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference.ops import load_op

import judges
from variants import Variant, variants

CASES_PER_CALL = 200
FAULT = re.compile("crashed|cannot compile|still running|not where the plan has it")
# Where docs/operators.md says that implementations differ, and integer powers, whose overflow ONNX leaves open.
DIFFERENCES = re.compile(r"test_(resize.*align_corners\.open|maxunpool_export_with_output_shape|pow_types_int)")


def write(variant: Variant, folder: Path) -> None:
    folder.mkdir(parents=True)
    onnx.save(variant.model, folder / "model.onnx")
    for run, feed in enumerate(variant.feeds):
        (folder / f"test_data_set_{run}").mkdir()
        for at, (name, array) in enumerate(feed.items()):
            onnx.save_tensor(numpy_helper.from_array(array, name), folder / f"test_data_set_{run}/input_{at}.pb")


def is_finite(variant: Variant, run: int) -> bool:
    arrays = [*variant.feeds[run].values(), *map(numpy_helper.to_array, variant.model.graph.initializer)]
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def judge(variant: Variant, saved: Path, counts: Counter[str]) -> None:
    first, second = (judges.verdicts(engine, variant) for engine in (judges.runtime, judges.reference))
    for run, (expected, other) in enumerate(zip(first, second, strict=True)):
        folder = saved / variant.name / f"test_data_set_{run}"
        is_settled = isinstance(expected, list) and isinstance(other, list) and judges.is_close(other, expected)
        if not folder.exists():
            counts["refused"] += 1
        elif not (is_settled and is_finite(variant, run)) or DIFFERENCES.match(variant.name):
            counts["not compared"] += 1
        else:
            files = (folder / f"output_{at}.pb" for at in range(len(expected)))
            agrees = judges.is_close([numpy_helper.to_array(onnx.load_tensor(file)) for file in files], expected)
            counts["agree" if agrees else "faults"] += 1
            if not agrees:
                print(f"{variant.name}: test_data_set_{run} differs", flush=True)


def check(sofie: str, batch: list[Variant], folder: Path, counts: Counter[str]) -> None:
    for variant in batch:
        write(variant, folder / "cases" / variant.name)
    command = [sofie, "verify", folder / "cases", "--save", folder / "saved", "--timeout=30"]
    # As in a user's debug build.
    variables = os.environ | {"RUSTFLAGS": "-Coverflow-checks=on"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, preexec_fn=judges.limit_memory)
    if "cases pass" not in done.stdout:
        sys.exit(done.stderr)
    for failure in filter(FAULT.search, done.stderr.split("FAIL ")):
        counts["faults"] += 1
        print(failure, flush=True)
    for variant in batch:
        judge(variant, folder / "saved", counts)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python tests/varied_cases", description=__doc__)
    parser.add_argument("folder", type=Path, help="cases in the layout of ONNX's backend tests")
    parser.add_argument("--sofie", default="target/debug/sofie", help="the sofie command")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the names of cases")
    parser.add_argument("--keep", type=Path, help="write the variants and their outputs to this folder")
    arguments = parser.parse_args()

    # Loaded here, the reference's operators are not loaded again in each process.
    load_op("", "Add")
    cases = sorted(model.parent for model in arguments.folder.rglob("model.onnx"))
    # The expanded cases have the same inputs as the others, and only operators that have cases of their own.
    cases = [case for case in cases if re.search(arguments.only, case.name) and "_expanded" not in case.name]
    counts: Counter[str] = Counter()
    for start in range(0, len(cases), CASES_PER_CALL):
        some = cases[start : start + CASES_PER_CALL]
        batch = {variant.name: variant for case in some for variant in variants(case, arguments.seed)}
        with tempfile.TemporaryDirectory() as temporary:
            check(arguments.sofie, list(batch.values()), (arguments.keep or Path(temporary)) / f"from_{start}", counts)
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("agree", "not compared", "refused", "faults")))
    sys.exit(counts["faults"] > 0 or counts["agree"] == 0)


if __name__ == "__main__":
    main()
