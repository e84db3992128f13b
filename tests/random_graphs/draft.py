"""A graph under construction. ONNX Runtime computes each node as it is added, which gives its shape and its values.

A rounding error is carried along with each value. A node that would magnify it past the tolerance, as a comparison of
nearly equal numbers does, is rejected. So every graph has one right answer, and all graphs share one tolerance.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from oracle import Oracle, Unfit, need

RUNS = 3
TOLERANCE = 1e-3
MOST_ELEMENTS = 200_000
MOST_MAGNITUDE = 1e3

# A symbolic size has one number for each run.
Size = int | tuple[int, ...]

EXACT = set(
    """Abs Cast Ceil Clip Concat DepthToSpace Expand Flatten Floor Gather GatherElements GatherND GlobalMaxPool Hardmax
    Identity Max MaxPool Min Neg Pad ReduceMax ReduceMin Relu Reshape Round Sign Slice SpaceToDepth Split Squeeze Tile
    TopK Transpose Trilu Unsqueeze Where Compress ConstantOfShape Range""".split()
)
# Generous bounds on the error of a sum, as a share of the largest result.
SUMMING = {"Conv": 2e-5} | dict.fromkeys(
    """Attention AveragePool ConvTranspose CumSum Einsum Gemm GlobalAveragePool GRU LSTM Loop MatMul ReduceMean
    ReduceSum Resize RNN Scan""".split(),
    4e-6,
)


def size_of(numbers: Sequence[int]) -> Size:
    return int(numbers[0]) if len(set(numbers)) == 1 else tuple(map(int, numbers))


def in_run(shape: Sequence[Size], run: int) -> list[int]:
    return [size if isinstance(size, int) else size[run] for size in shape]


def fixed(size: Size) -> int:
    if not isinstance(size, int):
        raise Unfit
    return size


def least(size: Size) -> int:
    return size if isinstance(size, int) else min(size)


@dataclass(eq=False)
class Tensor:
    name: str
    runs: list[np.ndarray]
    errors: list[np.ndarray] | None = None

    @property
    def shape(self) -> list[Size]:
        return [size_of(sizes) for sizes in zip(*(run.shape for run in self.runs), strict=True)]

    @property
    def rank(self) -> int:
        return self.runs[0].ndim

    @property
    def dtype(self) -> np.dtype:
        return self.runs[0].dtype

    @property
    def magnitude(self) -> float:
        return float(np.max([np.abs(run.astype(np.float64)).max(initial=0) for run in self.runs]))

    def disturbed(self, run: int, sign: int) -> np.ndarray:
        return np.asarray(self.runs[run] + sign * self.errors[run], self.dtype) if self.errors else self.runs[run]

    def declared(self, shape: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), shape)


# A number or a list stands for a constant, and None for an input that is left out.
Operand = Tensor | np.ndarray | np.generic | float | list[int] | None


class Draft(random.Random):
    """The nodes so far, and the source of every random choice."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.numpy = np.random.default_rng(seed)
        self.prefix, self.names = f"g{seed}_", 0
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[tuple[Tensor, onnx.ValueInfoProto]] = []
        self.weights: list[Tensor] = []
        # What later nodes may read.
        self.tensors: list[Tensor] = []
        self.symbols: dict[Size, str] = {}

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def one_of(self, *choices: Any) -> Any:
        return self.choice(choices)

    def name(self, hint: str) -> str:
        self.names += 1
        return f"{self.prefix}{hint}{self.names}"

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Takes back all that is added inside, if something there does not fit."""
        lists: list[list[Any]] = [self.nodes, self.inputs, self.weights, self.tensors]
        before = [list(items) for items in lists]
        try:
            yield
        except Unfit:
            for items, earlier in zip(lists, before, strict=True):
                items[:] = earlier

    def normal(self, shape: Sequence[int], spread: float = 1) -> np.ndarray:
        need(np.prod(shape, dtype=float) <= 4 * MOST_ELEMENTS)
        return np.asarray(self.numpy.standard_normal(shape) * spread, np.float32)

    def constant(self, array: np.ndarray) -> Tensor:
        self.weights.append(Tensor(self.name("w"), [array] * RUNS))
        return self.weights[-1]

    def fed(self, runs: list[np.ndarray]) -> Tensor:
        """A new input. Sizes that are equal in every run mostly share a name, and else must be compared at run time."""
        x = Tensor(self.name("x"), runs)
        shape: list[int | str] = []
        for size in x.shape:
            own = self.name("n")
            shape.append(size if isinstance(size, int) else self.one_of(own, *[self.symbols.setdefault(size, own)] * 5))
        self.inputs.append((x, x.declared(shape)))
        return x

    def noise(self, shape: Sequence[Size], spread: float = 1, constant: float = 0) -> Tensor:
        """Normal numbers, which with the probability `constant` are weights if their shape is fixed."""
        if all(isinstance(size, int) for size in shape) and self.chance(constant):
            return self.constant(self.normal(in_run(shape, 0), spread))
        self.tensors.append(self.fed([self.normal(in_run(shape, run), spread) for run in range(RUNS)]))
        return self.tensors[-1]

    def argument(self, numbers: Sequence[int]) -> Tensor:
        """Integers that are mostly constant, and sometimes known only at run time."""
        array = np.array(numbers, np.int64)
        return self.fed([array] * RUNS) if self.chance(0.08) else self.constant(array)

    def tensor(self, operand: Operand) -> Tensor | None:
        if operand is None or isinstance(operand, Tensor):
            return operand
        dtype = np.int64 if isinstance(operand, list) else getattr(operand, "dtype", np.float32)
        return self.constant(np.array(operand, dtype))

    def __call__(self, op: str, *operands: Operand, **attributes: Any) -> Tensor:
        return self.node(op, operands, 1, attributes)[0]

    def node(
        self,
        op: str,
        operands: Sequence[Operand],
        outputs: int,
        attributes: dict[str, Any],
        captured: Sequence[Tensor] = (),
    ) -> list[Tensor]:
        """Adds a node. `captured` is what its subgraphs read from outside."""
        inputs, (domain, _, op) = [self.tensor(operand) for operand in operands], op.rpartition(".")
        names = [self.name(op) for _ in range(outputs)]
        node = helper.make_node(op, [x.name if x else "" for x in inputs], names, names[0], domain=domain, **attributes)
        read = list(dict.fromkeys(x for x in [*inputs, *captured] if x))
        oracle = Oracle(node, {x.name: x.dtype for x in read})

        def computed(sign: int) -> list[tuple[np.ndarray, ...]]:
            runs = [oracle({x.name: x.disturbed(run, sign) for x in read}) for run in range(RUNS)]
            return list(zip(*runs, strict=True))

        results = [Tensor(name, list(runs)) for name, runs in zip(names, computed(0), strict=True)]
        need(all(run.size <= MOST_ELEMENTS and run.ndim == y.rank <= 6 for y in results for run in y.runs))
        if any(x.errors for x in read):
            for y, above, below in zip(results, computed(1), computed(-1), strict=True):
                need(all(map(is_close, above + below, y.runs * 2)))
                if y.dtype.kind == "f":
                    y.errors = [finite((high - low) / 2) for high, low in zip(above, below, strict=True)]
        for y in results:
            if y.dtype.kind == "f" and op not in EXACT:
                own = [self.rounding(op, finite(run)) for run in y.runs]
                y.errors = [a + b for a, b in zip(own, y.errors, strict=True)] if y.errors else own
        self.nodes.append(node)
        self.tensors += [y for y in results if y.dtype == np.float32 and y.magnitude <= MOST_MAGNITUDE]
        return results

    def rounding(self, op: str, y: np.ndarray) -> np.ndarray:
        error = SUMMING[op] * np.abs(y).max(initial=0.5) if op in SUMMING else 2e-6 * np.abs(y) + 2e-7
        return error * (self.numpy.integers(0, 2, y.shape, np.int8) * 2 - 1)

    def graph(self, outputs: Sequence[Tensor]) -> onnx.GraphProto:
        weights = [numpy_helper.from_array(x.runs[0], x.name) for x in self.weights]
        inputs = [declared for _, declared in self.inputs]
        return helper.make_graph(self.nodes, self.prefix, inputs, [y.declared() for y in outputs], weights)


def finite(array: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(array), array, 0)


def is_close(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape or a.dtype.kind != "f":
        return np.array_equal(a, b)
    return bool(((np.abs(a - b) <= TOLERANCE / 2 * (1 + np.abs(b))) | (a == b) | (a != a) & (b != b)).all())
