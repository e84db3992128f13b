"""The digits model without an allocator, on an emulated Cortex-M4."""

import os
import re

import numpy as np
from user import MODELS


def test_the_firmware_reads_each_digit(user):
    if source := os.environ.get("SOFIE_RUST_SOURCE"):
        from_source = {
            "CARGO_UNSTABLE_BUILD_STD": "core",
            "__CARGO_TESTS_ONLY_SRC_ROOT": source,
            "RUSTC_BOOTSTRAP": "1",
        }
        user.variables |= from_source
    printed = user.follow("microcontrollers.md")

    answers = np.array(re.findall(r"^(\d) with (\d+) in 10000$", printed, re.MULTILINE), int)
    expected = np.load(MODELS / "digits.expected.npz")
    np.testing.assert_array_equal(answers[:, 0], expected["digit"])
    np.testing.assert_allclose(answers[:, 1], 1e4 * expected["probabilities"].max(axis=1), atol=1.1)

    sizes = user.shell("size examples/cortex-m/target/thumbv7em-none-eabihf/release/digits-firmware")
    flash, data, zeroed = map(int, sizes.splitlines()[1].split()[:3])
    (arena,) = re.findall(
        r"ARENA_BYTES: usize = (\d+)", (user.folder / "examples/cortex-m/digits/src/model.rs").read_text()
    )
    assert f"{int(arena):,} bytes" in printed
    print(f"flash: {flash} bytes; static RAM: {data + zeroed} bytes, of which the arena is {arena}")
    assert int(arena) <= data + zeroed <= int(arena) + 64
