"""aarch64 with NEON, under qemu-user."""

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
@pytest.mark.parametrize(("cpu", "tests"), [("max", ""), ("neoverse-n1", "integer"), ("cortex-a53", "integer")])
def test_the_kernels(arm, cpu, tests):
    cargo = f"cargo test --quiet -p sofie-runtime --lib --features half --target {TARGET} --target-dir target/arm"
    assert " 0 passed" not in arm.shell(f"cd {REPOSITORY} && QEMU_CPU={cpu} {cargo} {tests}")


def test_executables(arm):
    arm.follow("arm.md")
    arm.shell(f"sofie build models/encoder.onnx --target {TARGET} -o encoder")
    for name, inputs in [("digits", "digits.npy"), ("encoder", "encoder.npz")]:
        arm.shell(f"SOFIE_ISA=neon {QEMU} ./{name} --input models/{inputs} --output out.npz")
        for key, expected in np.load(MODELS / f"{name}.expected.npz").items():
            assert_close(np.load(arm.folder / "out.npz")[key], expected)
