"""Steps with branches and loops, whose bodies are other steps."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

import elementwise
import movement
import products
import rows
from draft import MOST_MAGNITUDE, RUNS, Draft, Tensor, least
from oracle import need

OF_ANY_SHAPE = set("Add Concat Expand Identity Mul Relu Slice Sub Tanh Tile Transpose".split())


def subgraph(g: Draft, x: Tensor, own: Sequence[Tensor] = ()) -> tuple[list[onnx.NodeProto], Tensor, list[Tensor]]:
    """The nodes of a few steps on `x`, their result, and what they read from outside, but for `own`."""
    start, outer = len(g.nodes), list(g.tensors)
    y = x
    for _ in range(g.randint(1, 2)):
        y = g.choice([*elementwise.STEPS * 2, *movement.STEPS, *rows.STEPS, products.dense, branch])(g, y)
        need(y.magnitude <= MOST_MAGNITUDE)
    y = g("Identity", y)
    nodes, g.nodes[start:], g.tensors[:] = g.nodes[start:], [], outer
    known = [*outer, *g.weights, *(fed for fed, _ in g.inputs), x]
    return nodes, y, [tensor for tensor in known if tensor.name in names_read(nodes) and tensor not in own]


def names_read(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    inner = [names_read(attribute.g.node) for node in nodes for attribute in node.attribute]
    return {name for node in nodes for name in node.input}.union(*inner)


def branch(g: Draft, x: Tensor) -> Tensor:
    (yes, a, read), (no, b, also) = subgraph(g, x), subgraph(g, x)
    need(a.rank == b.rank)
    graphs = {
        "then_branch": helper.make_graph(yes, "yes", [], [a.declared()]),
        "else_branch": helper.make_graph(no, "no", [], [b.declared()]),
    }
    flag = g.fed([np.array(value) for value in g.sample([True, False, g.chance(0.5)], RUNS)])
    return g.node("If", [flag], 1, graphs, read + also)[0]


def loop(g: Draft, x: Tensor) -> Tensor:
    """Carries two values that change places, and may collect one."""
    turn, goes_on = (Tensor(g.name("turn"), [np.array(value)] * RUNS) for value in (0, True))
    a, b = (Tensor(g.name("carried"), x.runs, x.errors) for _ in range(2))
    g.tensors += [a, b]
    nodes, y, read = subgraph(g, a, [a, b])
    g.tensors[-2:] = []
    # Other operators may be undefined for the shapes of later turns.
    need(y.rank == x.rank and (y.shape == x.shape or {node.op_type for node in nodes} <= OF_ANY_SHAPE))
    sources = [goes_on, g.one_of(a, b), y]
    copies = [Tensor(g.name("copy"), source.runs) for source in sources]
    nodes += [helper.make_node("Identity", [old.name], [new.name]) for old, new in zip(sources, copies, strict=True)]
    collects = y.shape == x.shape and g.chance(0.5)
    inputs = [turn.declared([]), goes_on.declared([]), a.declared(), b.declared()]
    outputs = [copies[0], y, copies[1]] + copies[2:] * collects
    body = helper.make_graph(nodes, "body", inputs, [output.declared() for output in outputs])
    count = g.fed([np.array(g.randint(collects, 3)) for _ in range(RUNS)]) if g.chance(0.6) else np.int64(2)
    return g.choice(g.node("Loop", [count, np.True_, x, g.noise(x.shape)], len(outputs) - 1, {"body": body}, read))


def invariant_loop(g: Draft, x: Tensor) -> Tensor:
    """A loop that may not run at all, most of whose body is the same in every iteration."""
    turn, goes_on = (Tensor(g.name("turn"), [np.array(value)] * RUNS) for value in (0, True))
    nodes, y, read = subgraph(g, x)
    need(y.shape == x.shape)
    old, new = Tensor(g.name("carried"), x.runs), Tensor(g.name("carried"), x.runs)
    copy = Tensor(g.name("copy"), goes_on.runs)
    nodes += [
        helper.make_node("Sub", [y.name, old.name], [new.name]),
        helper.make_node("Identity", [goes_on.name], [copy.name]),
    ]
    inputs = [turn.declared([]), goes_on.declared([]), old.declared()]
    body = helper.make_graph(nodes, "body", inputs, [copy.declared(), new.declared()])
    count = g.fed([np.array(g.randint(0, 3)) for _ in range(RUNS)])
    return g.node("Loop", [count, np.True_, x], 1, {"body": body}, read)[0]


def fill_rows(g: Draft, x: Tensor) -> Tensor:
    """A loop that changes one row of a carried value in each iteration, and may still need the old rows after that."""
    need(x.rank > 1 and all(map(least, x.shape)))
    turn, goes_on = (Tensor(g.name("turn"), [np.array(value)] * RUNS) for value in (0, True))
    old, start, outer = Tensor(g.name("carried"), x.runs, x.errors), len(g.nodes), list(g.tensors)
    position = g("Reshape", turn, [1])
    new = g("ScatterND", old, g("Unsqueeze", position, [0]), g("Tanh", g("Gather", old, position)))
    results = [g("Identity", goes_on), new, g("ReduceMax", g.one_of(old, new), [0])]
    nodes, g.nodes[start:], g.tensors[:] = g.nodes[start:], [], outer
    inputs = [turn.declared([]), goes_on.declared([]), old.declared()]
    body = helper.make_graph(nodes, "body", inputs, [y.declared() for y in results])
    read = [weights for weights in g.weights if weights.name in names_read(nodes)]
    return g.choice(g.node("Loop", [np.int64(min(3, least(x.shape[0]))), np.True_, x], 2, {"body": body}, read))


def scan(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 1 and all(map(least, x.shape)))
    axis = g.randrange(x.rank)
    state, row = (Tensor(g.name("part"), [run.take(0, axis) for run in x.runs]) for _ in range(2))
    total = g("Add", state, row)
    first = g.nodes.pop()
    nodes, y, read = subgraph(g, total, [total])
    # ONNX Runtime divides by the size of a row.
    need(all(map(least, y.shape)))
    g.tensors[:] = [tensor for tensor in g.tensors if tensor is not total]
    inputs, outputs = ([z.declared([None] * z.rank) for z in pair] for pair in ([state, row], [total, y]))
    body = helper.make_graph([first, *nodes], "body", inputs, outputs)
    attributes = {"body": body, "num_scan_inputs": 1, "scan_input_axes": [axis]}
    attributes |= {"scan_input_directions": [g.randint(0, 1)], "scan_output_axes": [g.randint(0, y.rank)]}
    return g.choice(g.node("Scan", [g.noise(state.shape, constant=0.5), x], 2, attributes, read))


STEPS = [branch, branch, loop, loop, invariant_loop, fill_rows, scan]
