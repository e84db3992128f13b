"""`sofie build --wasm`, in Node."""

import base64
import json

import cases
import numpy as np
import pytest
import specimens
from user import HERE, TOOLS, assert_follow_two_tokens, build_with_states

ARRAYS = {"bool": "Uint8Array", "float16": "Uint16Array", "int64": "BigInt64Array", "uint64": "BigUint64Array"}


def array_name(dtype):
    return ARRAYS.get(dtype.name, f"{dtype.name.capitalize()}Array")


def encode(array):
    return {"array": array_name(array.dtype), "shape": array.shape, "bytes": base64.b64encode(array.tobytes()).decode()}


def decode(tensor, dtype):
    assert tensor["array"] == array_name(dtype)
    return np.frombuffer(base64.b64decode(tensor["bytes"]), dtype).reshape(tensor["shape"])


@pytest.fixture(scope="module")
def web(user):
    user.use_rust_for("wasm32")
    (user.folder / "node_modules").symlink_to(TOOLS / "node/node_modules")
    specimens.ports(user.folder / "ports.onnx")
    user.follow("wasm.md")
    user.shell("sofie build ports.onnx --wasm -o web")
    return user.folder / "web"


def test_every_kind_of_value_and_error_crosses(user, web):
    user.shell(f"cp {HERE}/ports.mjs . && node ports.mjs")


def test_sessions_with_states(user, web):
    build_with_states(user, "--wasm -o web")
    assert_follow_two_tokens(user.shell(f"cp {HERE}/states.mjs . && node states.mjs").splitlines())


def test_whole_models(user, web):
    all_cases = cases.gather(user.folder / "cases")
    for case in all_cases:
        inputs = [[encode(array) for array in arrays] for arrays in cases.data_sets(case, "input")]
        (user.folder / "inputs.json").write_text(json.dumps(inputs))
        user.shell(f"sofie build {case}/model.onnx --wasm -o replayed")
        results = json.loads(user.shell(f"node {HERE}/replay.mjs replayed/model.mjs inputs.json"))
        for got, expected in zip(results, cases.data_sets(case, "output"), strict=True):
            for tensor, array in zip(got, expected, strict=True):
                cases.assert_agree(decode(tensor, array.dtype), array, case)
    print(f"{len(all_cases)} cases agree")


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
