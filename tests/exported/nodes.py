"""Builds a model of one node, with its inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)

Case = tuple[str, ModelProto, list[dict[str, np.ndarray]]]


class Weight:
    """An operand that is an initializer. Any other is an input of the model."""

    def __init__(self, array: ArrayLike) -> None:
        self.array = np.asarray(array)


def normal(*shape: int) -> np.ndarray:
    return RANDOM.standard_normal(shape, np.float32)


def weight(*shape: int) -> Weight:
    return Weight(normal(*shape) / 4)


def integers(dtype: DTypeLike, low: int, high: int, *shape: int) -> np.ndarray:
    return RANDOM.integers(low, high, shape).astype(dtype)


def node(
    name: str,
    operands: list[np.ndarray | Weight | None],
    outputs: str = "y",
    domain: str = "com.microsoft",
    version: int = 17,
    open_sizes: bool = False,
    **attributes: Any,
) -> Case:
    """`name` is the operator, perhaps followed by an underscore and a variant. An output `_` is left out.

    `version` is the opset of the default domain. With `open_sizes`, the model declares only the ranks of its inputs.
    """
    names = ["" if operand is None else f"x{at}" for at, operand in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    feed = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}
    weights = [numpy_helper.from_array(value.array, key) for key, value in given.items() if isinstance(value, Weight)]
    inputs = [
        helper.make_tensor_value_info(
            key, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if open_sizes else x.shape
        )
        for key, x in feed.items()
    ]
    results = ["" if output == "_" else output for output in outputs.split()]
    operator = helper.make_node(name.split("_")[0], names, results, domain=domain, **attributes)
    graph = helper.make_graph([operator], name, inputs, [ValueInfoProto(name=y) for y in results if y], weights)
    opsets = [helper.make_opsetid(*opset) for opset in (("", version), ("ai.onnx.ml", 3), ("com.microsoft", 1))]
    return name, helper.make_model(graph, opset_imports=opsets, ir_version=10), [feed]
