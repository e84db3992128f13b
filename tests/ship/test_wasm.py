"""`sofie build --wasm`, in Node."""

import pytest
import specimens
from user import HERE, TOOLS


@pytest.fixture(scope="module")
def web(user):
    user.use_rust_for("wasm32")
    (user.folder / "node_modules").symlink_to(TOOLS / "node/node_modules")
    specimens.ports(user.folder / "ports.onnx")
    user.follow("wasm.md")
    user.shell("sofie build ports.onnx --wasm -o web && sofie build models/encoder.onnx --wasm -o web")
    return user.folder / "web"


def test_values_errors_and_answers(user, web):
    user.shell(f"cp {HERE}/ports.mjs . && node ports.mjs")


def test_the_declarations_catch_a_wrong_call(user, web):
    (web / "ports_user.mts").write_text('import { load } from "./ports.mjs";\n(await load()).outputs[0].name.length;\n')
    check = "node_modules/.bin/tsc --noEmit --strict --target es2022 --module nodenext web/ports_user.mts"
    right = (web / "classify.mjs").read_text()
    (web / "right.mts").write_text(right)
    (web / "wrong.mts").write_text(right.replace("Float32Array", "Float64Array"))
    user.shell(f"{check} web/right.mts")
    assert "Float32Array" in user.shell(f"! {check} web/wrong.mts")


def test_the_code_is_under_a_tenth_of_onnx_runtimes(user, web):
    peer = user.folder / "node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.wasm"
    ours = sum((web / file).stat().st_size for file in ("digits.wasm", "digits.mjs"))
    print(f"digits with its weights: {ours} bytes; onnxruntime-web: {peer.stat().st_size}")
    assert ours < peer.stat().st_size / 10
