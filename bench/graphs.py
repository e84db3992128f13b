"""A builder of small ONNX graphs with seeded weights and inputs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from cases import Tensors
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

ML, MS = "ai.onnx.ml", "com.microsoft"
NAMES = (f"t{count}" for count in itertools.count())


class Graph:
    """`g.Relu(x)` adds a node, and so for every operator. Arrays and numbers among its inputs become initializers."""

    def __init__(self, random: np.random.Generator | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.feed: Tensors = {}
        self.opset = 20
        self.random = random or np.random.default_rng(0)

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def add(*inputs: object, outs: int = 1, domain: str = "", **attributes: Any) -> str | list[str]:  # noqa: ANN401
            names = [next(NAMES) for _ in range(outs)]
            operands = [self.constant(value) for value in inputs]
            self.nodes.append(helper.make_node(operator, operands, names, domain=domain, **attributes))
            return names[0] if outs == 1 else names

        return add

    def constant(self, value: object) -> str:
        if isinstance(value, str):
            return value
        name = next(NAMES)
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def given(self, value: np.ndarray, sizes: Sequence[int | str] | None = None) -> str:
        """An input that is fed this value."""
        name = f"x{len(self.inputs)}"
        self.feed[name] = array = np.asarray(value)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, sizes or array.shape))
        return name

    def floats(self, *shape: int, t: DTypeLike = np.float32, open_batch: bool = False) -> str:
        """An input of normally distributed numbers."""
        return self.given(self.random.standard_normal(shape).astype(t), ["n", *shape[1:]] if open_batch else None)

    def integers(self, end: int, *shape: int, t: DTypeLike = np.int64) -> str:
        """An input of integers from 0 to below `end`."""
        return self.given(self.random.integers(0, end, shape).astype(t))

    def weights(self, *shape: int, t: DTypeLike = np.float32) -> np.ndarray:
        fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:]) if len(shape) > 2 else 4
        return (self.random.standard_normal(shape) / np.sqrt(fan_in)).astype(t)

    def conv(
        self,
        x: str,
        channels: int,
        filters: int,
        kernel: int,
        groups: int = 1,
        stride: int = 1,
        dilation: int = 1,
        axes: int = 2,
        t: DTypeLike = np.float32,
    ) -> str:
        weights, bias = self.weights(filters, channels // groups, *[kernel] * axes, t=t), self.weights(filters, t=t)
        pads = [kernel // 2 * dilation] * 2 * axes
        return self.Conv(
            x, weights, bias, group=groups, strides=[stride] * axes, dilations=[dilation] * axes, pads=pads
        )

    def dense(self, x: str, inputs: int, outputs: int, t: DTypeLike = np.float32) -> str:
        return self.Add(self.MatMul(x, self.weights(inputs, outputs, t=t)), self.weights(outputs, t=t))

    def silu(self, x: str) -> str:
        return self.Mul(x, self.Sigmoid(x))

    def model(self, outputs: str | Sequence[str]) -> onnx.ModelProto:
        names = [outputs] if isinstance(outputs, str) else outputs
        results = [helper.make_empty_tensor_value_info(name) for name in names]
        graph = helper.make_graph(self.nodes, "block", self.inputs, results, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(ML, 3), helper.make_opsetid(MS, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
