"""Models that the tests make: one with every kind of port, and networks of common shapes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# It would end a comment, a string or a line in each language that the model's names are written in.
AWKWARD = 'in*/ "x"\n\\ é\u2028@NAME@ ??/'
TABLE = np.arange(12, dtype=np.float32).reshape(4, 3) / 4


def save(path, nodes, inputs, outputs, weights):
    tensors = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, path.stem, inputs, outputs, tensors)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return path


def ports(path):
    """Looks up rows, doubles strings, appends a sequence's first tensor, and tells if an optional is there."""
    tensor, node = helper.make_tensor_value_info, helper.make_node
    optional = helper.make_optional_type_proto(helper.make_tensor_type_proto(TensorProto.DOUBLE, [2]))
    inputs = [
        tensor(AWKWARD, TensorProto.INT64, ["n"]),
        tensor("words", TensorProto.STRING, ["m"]),
        helper.make_tensor_sequence_value_info("list", TensorProto.INT32, ["k"]),
        helper.make_value_info("maybe", optional),
        tensor("zero", TensorProto.INT64, []),  # has a default, so it is a constant
    ]
    nodes = [
        node("Gather", ["table", AWKWARD], ["rows"], "lookup"),
        node("StringConcat", ["words", "words"], ["doubled"]),
        node("SequenceAt", ["list", "zero"], ["first"]),
        node("SequenceInsert", ["list", "first"], ["longer"]),
        node("OptionalHasElement", ["maybe"], ["present"]),
    ]
    outputs = [
        tensor("rows", TensorProto.FLOAT, ["n", 3]),
        tensor("doubled", TensorProto.STRING, ["m"]),
        helper.make_tensor_sequence_value_info("longer", TensorProto.INT32, None),
        tensor("present", TensorProto.BOOL, []),
    ]
    return save(path, nodes, inputs, outputs, {"table": TABLE, "zero": np.array(0)})


def narrow(path):
    """Widens a 4-bit integer and a bfloat16 to floats, and narrows their sum to both types again."""
    tensor, node = helper.make_tensor_value_info, helper.make_node
    types = {"nibbles": TensorProto.INT4, "brains": TensorProto.BFLOAT16}
    nodes = [node("Cast", [name], [f"wide_{name}"], to=TensorProto.FLOAT) for name in types]
    nodes.append(node("Add", [f"wide_{name}" for name in types], ["sum"]))
    nodes += [node("Cast", ["sum"], [f"sum_{name}"], to=type_) for name, type_ in types.items()]
    inputs = [tensor(name, type_, ["n"]) for name, type_ in types.items()]
    return save(path, nodes, inputs, [tensor(f"sum_{name}", type_, ["n"]) for name, type_ in types.items()], {})


def integers(path):
    """A convolution and a product of unsigned bytes with signed ones, whose sums are exact."""
    tensor, node, random = helper.make_tensor_value_info, helper.make_node, np.random.default_rng(0)
    weights = {
        "filters": random.integers(-128, 128, (19, 5, 3, 3), np.int8),
        "matrix": random.integers(-128, 128, (37, 41), np.int8),
        "zero": np.array(7, np.uint8),
    }
    nodes = [
        node("ConvInteger", ["bytes", "filters", "zero"], ["filtered"], pads=[1] * 4),
        node("MatMulInteger", ["bytes", "matrix", "zero"], ["product"]),
    ]
    outputs = [tensor(name, TensorProto.INT32, None) for name in ("filtered", "product")]
    return save(path, nodes, [tensor("bytes", TensorProto.UINT8, ["n", 5, 9, 37])], outputs, weights)


def tagger(path):
    """Dense layers of 16, 64, 32, 32 and 5 units with a softmax, for one event: the size of a trigger's network."""
    random, widths, nodes, weights = np.random.default_rng(0), [16, 64, 32, 32, 5], [], {}
    for i in range(4):
        weights[f"w{i}"] = random.normal(0, widths[i] ** -0.5, widths[i : i + 2]).astype(np.float32)
        weights[f"b{i}"] = random.normal(0, 0.1, widths[i + 1]).astype(np.float32)
        nodes.append(helper.make_node("Gemm", [f"x{i}", f"w{i}", f"b{i}"], [f"z{i}"]))
        nodes.append(helper.make_node("Relu" if i < 3 else "Softmax", [f"z{i}"], [f"x{i + 1}"]))
    x, y = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, widths[i]]) for i in (0, 4))
    return save(path, nodes, [x], [y], weights)
