"""The example that answers with SmolLM2-135M, which is downloaded."""

import numpy as np
import onnxruntime
from tokenizers import Tokenizer
from user import REPOSITORY

QUESTION = "What is the capital of France?"


def test_the_answer_is_that_of_onnx_runtime(user):
    user.variables["CARGO_TARGET_DIR"] = str(REPOSITORY / "target/tmp/text-generation")
    manifest = user.folder / "examples/text-generation/Cargo.toml"
    manifest.write_text(manifest.read_text().replace("../..", str(REPOSITORY)))
    printed = user.follow("text-generation.md")

    folder = manifest.parent / "model"
    session = onnxruntime.InferenceSession(folder / "smol.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    tokens = tokenizer.encode(f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n").ids
    no_past = {port.name: np.zeros((1, 3, 0, 64), np.float32) for port in session.get_inputs()[1:]}
    answer = []
    while tokenizer.token_to_id("<|im_end|>") not in answer:
        answer.append(session.run(["logits"], {"tokens": [tokens + answer]} | no_past)[0].argmax())
    assert printed.endswith(f"{tokenizer.decode(answer)}\n")
    assert len((manifest.parent / "src/main.rs").read_text().splitlines()) < 60
