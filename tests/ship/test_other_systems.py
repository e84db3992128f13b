"""macOS and Windows, for which the code is checked and not run."""

import pytest
from user import REPOSITORY

TARGETS = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"]


@pytest.mark.parametrize("target", TARGETS)
def test_the_workspace_and_generated_code_pass_cargo_check(user, target):
    user.use_rust_for("others")
    check = f"cargo check --quiet --target {target} --target-dir {REPOSITORY}/target/other-systems"
    features = "sofie-runtime/tables,sofie-runtime/ffi,sofie-runtime/threads"
    user.shell(f"""
        export RUSTFLAGS=-Dwarnings
        (cd {REPOSITORY} && {check} --locked --workspace --features {features})
        sofie generate models/decoder.onnx --state 'past_key_values.*=present.*' --precision bf16 --crate decoder
        sofie generate models/digits.onnx --gradient probabilities images --compact --precision int8 --crate digits
        (cd decoder && {check} --features threads) && (cd digits && {check})
    """)
