"""Downloads SmolLM2-135M-Instruct (by Hugging Face, Apache-2.0), and writes it as ONNX into the folder `model`."""

import json
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import safetensors
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(__file__).parent / "model"
CONFIG = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
HEADS, SHARED_HEADS = CONFIG["num_attention_heads"], CONFIG["num_key_value_heads"]
HEAD_SIZE = CONFIG["hidden_size"] // HEADS
TRAINED = dict(safetensors.deserialize(Path(hf_hub_download(REPOSITORY, "model.safetensors")).read_bytes()))
graph = helper.make_graph([], "smol", [helper.make_tensor_value_info("tokens", TensorProto.INT64, [1, "new"])], [])


def node(op: str, *inputs: str, outputs: list[str] | None = None, **attributes: float) -> str:
    outputs = outputs or [f"{op}_{len(graph.node)}"]
    graph.node.append(helper.make_node(op, inputs, outputs))
    graph.node[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
    return outputs[0]


def constant(array: np.ndarray) -> str:
    graph.initializer.append(numpy_helper.from_array(array, f"constant_{len(graph.initializer)}"))
    return graph.initializer[-1].name


def weights(name: str) -> np.ndarray:
    tensor = TRAINED[f"model.{name}.weight"]
    return np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"]).astype(np.float32)


def dense(x: str, name: str) -> str:
    return node("MatMul", x, constant(weights(f"{name}_proj").T))


def norm(x: str, name: str) -> str:
    return node("RMSNormalization", x, constant(weights(name)), epsilon=CONFIG["rms_norm_eps"])


def layer(x: str, index: int, rotation: list[str]) -> str:
    past, present = ([f"{role}.{index}.{kind}" for kind in ("key", "value")] for role in ("past_key_values", "present"))
    for ports, names, length in [(graph.input, past, "past"), (graph.output, present, "total")]:
        shape = [1, SHARED_HEADS, length, HEAD_SIZE]
        ports.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names)
    name = f"layers.{index}"
    normed = norm(x, f"{name}.input_layernorm")
    q, k, v = (dense(normed, f"{name}.self_attn.{part}") for part in "qkv")
    q, k = (node("RotaryEmbedding", y, *rotation, num_heads=heads) for y, heads in [(q, HEADS), (k, SHARED_HEADS)])
    outputs = [f"{name}.mixed", *present]
    node("Attention", q, k, v, "", *past, outputs=outputs, is_causal=1, q_num_heads=HEADS, kv_num_heads=SHARED_HEADS)
    x = node("Add", x, dense(outputs[0], f"{name}.self_attn.o"))
    normed = norm(x, f"{name}.post_attention_layernorm")
    gate, up = dense(normed, f"{name}.mlp.gate"), dense(normed, f"{name}.mlp.up")
    return node("Add", x, dense(node("Mul", node("Mul", gate, node("Sigmoid", gate)), up), f"{name}.mlp.down"))


def main() -> None:
    zero, one = (constant(np.array(number)) for number in (0, 1))
    seen = node("Squeeze", node("Shape", "past_key_values.0.key", start=2, end=3))
    positions = node("Add", node("Range", zero, node("Size", "tokens"), one), seen)
    frequencies = CONFIG["rope_theta"] ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False)
    angles = np.outer(np.arange(CONFIG["max_position_embeddings"]), frequencies)
    rotation = [constant(function(angles).astype(np.float32)) for function in (np.cos, np.sin)]
    rotation.append(node("Unsqueeze", positions, constant(np.array([0]))))

    embedding = constant(weights("embed_tokens"))
    x = node("Gather", embedding, "tokens")
    graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, CONFIG["vocab_size"]]))
    for index in range(CONFIG["num_hidden_layers"]):
        x = layer(x, index, rotation)
    last = node("Gather", x, constant(np.array(-1)), axis=1)
    node("Gemm", norm(last, "norm"), embedding, outputs=["logits"], transB=1)

    FOLDER.mkdir(exist_ok=True)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=11), FOLDER / "smol.onnx"
    )
    shutil.copyfile(hf_hub_download(REPOSITORY, "tokenizer.json"), FOLDER / "tokenizer.json")


if __name__ == "__main__":
    main()
