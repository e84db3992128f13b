"""aarch64 with NEON, under qemu-user."""

import shutil

import cases
import numpy as np
import pytest
from user import MODELS, REPOSITORY, assert_close

TARGET = "aarch64-unknown-linux-gnu"
QEMU = "qemu-aarch64 -L /usr/aarch64-linux-gnu"


@pytest.fixture(scope="module")
def arm(user):
    user.use_rust_for("aarch64")
    user.variables["CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER"] = "aarch64-linux-gnu-gcc"
    user.variables["CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER"] = QEMU
    return user


# The three CPUs multiply bytes in three ways: with `usdot`, with `sdot`, and with neither.
@pytest.mark.parametrize(("cpu", "tests"), [("max", "kernels::"), ("neoverse-n1", "int8"), ("cortex-a53", "int8")])
def test_the_kernels(arm, cpu, tests):
    cargo = f"cargo test --quiet -p sofie-runtime --lib --features half --target {TARGET} --target-dir target/arm"
    summary = arm.shell(f"cd {REPOSITORY} && QEMU_CPU={cpu} {cargo} {tests}").strip().splitlines()[-1]
    print(summary)
    assert " 0 passed" not in summary


def test_the_page(arm):
    arm.follow("arm.md")
    arm.shell(f"SOFIE_ISA=neon {QEMU} ./digits --input models/digits.npy --output out.npz")
    for key, expected in np.load(MODELS / "digits.expected.npz").items():
        assert_close(np.load(arm.folder / "out.npz")[key], expected)


def test_whole_models(arm):
    all_cases = cases.gather(arm.folder / "cases")
    # The outputs are compared here, each by its own scale.
    for case in all_cases:
        shutil.copytree(case, arm.folder / "inputs" / case.name, ignore=shutil.ignore_patterns("output_*.pb"))
    arm.shell(f"SOFIE_ISA=neon sofie verify inputs --target {TARGET} --save saved")
    for case in all_cases:
        saved = cases.data_sets(arm.folder / "saved" / case.name, "output")
        for got, expected in zip(saved, cases.data_sets(case, "output"), strict=True):
            for pair in zip(got, expected, strict=True):
                cases.assert_agree(*pair, case)
    print(f"{len(all_cases)} cases agree")
