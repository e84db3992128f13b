"""Grows the graph of a seed from steps, and writes graphs as cases for `sofie verify`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import control
import elementwise
import movement
import products
import quantized
import rows
import windows
from draft import MOST_MAGNITUDE, RUNS, Draft, Size, Tensor, size_of
from oracle import IR_VERSION, OPSETS, need

Step = Callable[[Draft, Tensor], Tensor]
GENERAL: list[Step] = [*elementwise.STEPS * 2, *movement.STEPS, *rows.STEPS, *control.STEPS]


def some_size(g: Draft, symbolic: float, choices: Sequence[int]) -> Size:
    return size_of(g.choices(choices, k=RUNS)) if g.chance(symbolic) else g.choice([size for size in choices if size])


def theme(g: Draft) -> tuple[list[Size], list[Step]]:
    """The shape of the first input, and the steps that suit it."""
    symbolic = g.one_of(0, 0.5, 1)
    batch = some_size(g, symbolic, [0, 1, 1, 1, 2, 3])
    match g.one_of("any", "any", "any", "rows", "rows", "sequence", "image", "image", "features"):
        case "rows":
            count = some_size(g, symbolic, [0, 1, 1, 2, 3, 5, 7, 13, 16, 33, 70, 200])
            return [count, g.one_of(products.some_width(g), 256)], [*products.STEPS * 2, *quantized.STEPS]
        case "sequence":
            shape = [batch, some_size(g, symbolic, [1, 2, 5, 8, 17, 33, 70]), products.some_width(g)]
            return shape, [products.attention] * 20 + [*products.STEPS, *quantized.STEPS, products.recurrent]
        case "image":
            axes, sizes = g.one_of((1, [1, 9, 64, 301]), (3, [1, 3, 4, 7]), *[(2, [1, 4, 7, 8, 12, 14, 19, 28])] * 6)
            image = [some_size(g, symbolic / 3, sizes) for _ in range(axes)]
            channels = g.one_of(1, 2, 3, 4, 8, 12, 16, 17, 32, 48, 64)
            return [batch, channels, *image], [*windows.STEPS, *[quantized.layer] * 4, *quantized.STEPS[-4:]]
        case "features":
            # Large enough for Winograd's convolution, and for the kernels that join layers.
            image = [some_size(g, symbolic / 3, [13, 14, 16, 22]) for _ in range(2)]
            return [batch, g.one_of(16, 24, 40, 64), *image], [windows.wide, windows.wide, windows.separable]
    sizes = [0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 17, 36]
    return [some_size(g, symbolic / 2, sizes) for _ in range(g.one_of(0, 1, 2, 2, 3, 3, 3, 4, 4))], GENERAL


@dataclass
class Graph:
    proto: onnx.GraphProto
    inputs: list[Tensor]
    outputs: list[Tensor]


@np.errstate(all="ignore")
def grow(seed: int) -> Graph:
    g = Draft(seed)
    shape, suited = theme(g)
    results, wanted = [g.noise(shape)], g.randint(3, 7) if suited is GENERAL else g.randint(2, 4)
    while len(results) <= wanted:
        with g.attempt():
            x = results[-1] if g.chance(0.8) else g.choice(g.tensors)
            y = g.choice(suited if g.chance(0.65) else GENERAL)(g, x)
            need(y.magnitude <= MOST_MAGNITUDE and any(run.size for run in y.runs))
            results.append(y)
    read = {name for node in g.nodes for name in node.input}
    outputs = [y for y in results[1:] if y.name not in read] + [y for y in g.tensors if g.chance(0.03)]
    outputs = list(dict.fromkeys([results[-1], *outputs]))
    return Graph(g.graph(outputs), [x for x, _ in g.inputs], outputs)


def write_case(folder: Path, graphs: Sequence[Graph]) -> None:
    """The graphs stand side by side in one model, which compiles much faster than a model for each."""
    model = helper.make_model(onnx.GraphProto(), opset_imports=OPSETS, ir_version=IR_VERSION)
    for graph in graphs:
        model.graph.MergeFrom(graph.proto)
    for run in range(RUNS):
        data = folder / f"test_data_set_{run}"
        data.mkdir(parents=True, exist_ok=True)
        for role in ("input", "output"):
            for index, x in enumerate(x for graph in graphs for x in getattr(graph, role + "s")):
                onnx.save_tensor(numpy_helper.from_array(x.runs[run]), data / f"{role}_{index}.pb")
    onnx.save(model, folder / "model.onnx")
