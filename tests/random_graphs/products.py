"""Steps with matrix products: dense layers, attention and recurrent layers."""

import numpy as np
from onnx import TensorProto

from draft import RUNS, Draft, Size, Tensor, fixed, in_run, least
from elementwise import activation, per_channel, residual
from movement import indices
from oracle import need
from rows import channel_norm


def some_width(g: Draft) -> int:
    """Around the widths of vectors and tiles, and past the limit for small layers."""
    return g.one_of(g.randint(1, 9), g.randint(10, 70), g.one_of(8, 16, 32, 48, 64, 128), g.one_of(1, 17, 100, 300))


def matrix(g: Draft, shape: list[Size], terms: Size, constant: float = 0.9) -> Tensor:
    """Weights that keep the size of what they multiply. Some are an earlier layer's, and some are mostly zeros."""
    earlier = [weights for weights in g.weights if weights.shape == shape and weights.dtype == np.float32]
    if earlier and g.chance(0.3):
        return g.choice(earlier)
    if all(isinstance(size, int) for size in shape) and g.chance(0.06):
        dense = g.normal(in_run(shape, 0), 0.5)
        return g.constant(dense * (g.numpy.random(dense.shape) < 0.03))
    return g.noise(shape, max(1, *(in_run([terms], run)[0] for run in range(RUNS))) ** -0.5, constant)


def finish(g: Draft, y: Tensor) -> Tensor:
    """What usually follows a layer, and what kernels take in."""
    for step in g.choices([per_channel, channel_norm, residual, activation], [2, 1, 1, 3], k=g.one_of(0, 1, 1, 2, 3)):
        with g.attempt():
            y = step(g, y)
    return y


def linear(g: Draft, x: Tensor, width: int) -> Tensor:
    need(x.rank)
    terms = x.shape[-1]
    if x.rank != 2 or g.chance(0.5):
        y = g("MatMul", x, matrix(g, [terms, width], terms))
        return g("Add", y, g.normal([width])) if g.chance(0.5) else y
    flipped, turned = g.randint(0, 1), int(g.chance(0.1))
    weights = matrix(g, [width, terms] if flipped else [terms, width], terms)
    bias = g.one_of(None, [width], [width], [1, width], [], [x.shape[0], 1], [x.shape[0], width])
    scales = {"alpha": g.one_of(1.0, 0.5), "beta": g.one_of(1.0, -2.0)} if g.chance(0.2) else {}
    operands = [g("Transpose", x) if turned else x, weights, None if bias is None else g.noise(bias, constant=0.9)]
    return g("Gemm", *operands, transA=turned, transB=flipped, **scales)


def dense(g: Draft, x: Tensor) -> Tensor:
    need(x.rank)
    return finish(g, linear(g, x, g.one_of(some_width(g), some_width(g), least(x.shape[-1]))))


def batched(g: Draft, x: Tensor) -> Tensor:
    need(x.rank)
    if x.rank > 1 and g.chance(0.2):
        turned = g("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
        return g("Mul", g("MatMul", *g.sample([x, turned], 2)), 0.125)
    batch, other = [g.one_of(size, 1) for size in x.shape[g.randint(0, 1) : -2]], g.one_of(some_width(g), (3, 0, 20))
    if g.chance(0.15):
        return g("MatMul", x, matrix(g, x.shape[-1:], x.shape[-1], 0.5))
    if x.rank > 1 and g.chance(0.4):
        return finish(g, g("MatMul", matrix(g, [*batch, other, x.shape[-2]], x.shape[-2], 0.5), x))
    return finish(g, g("MatMul", x, matrix(g, [*batch, x.shape[-1], other], x.shape[-1], 0.3)))


def messages(g: Draft, x: Tensor) -> Tensor:
    """A layer on rows that are gathered and joined, as in a graph network."""
    need(x.rank == 2)
    edges = g.one_of(x.shape[0], 7, (5, 0, 40))
    parts = [g("Gather", x, indices(g, [edges], x.shape[0])) for _ in range(g.randint(1, 2))]
    parts += [g.noise([edges, some_width(g)]) for _ in range(g.randint(0, 2))]
    return dense(g, g("Concat", *g.sample(parts, len(parts)), axis=1))


def tied(g: Draft, x: Tensor) -> Tensor:
    """An embedding whose table is also the last layer."""
    need(x.rank > 1)
    table = matrix(g, [g.one_of(5, 70, 1100), fixed(x.shape[-1])], x.shape[-1], 1)
    x = g("Add", x, g("Gather", table, indices(g, x.shape[:-1], table.shape[0])))
    return g("MatMul", x, g("Transpose", table))


def masked(g: Draft, scores: Tensor) -> Tensor:
    shape = [g.one_of(size, 1) for size in scores.shape[g.randint(0, 2) : -1]] + scores.shape[-1:]
    if g.chance(0.4):
        return g(g.one_of("Add", "Sub"), scores, g.noise(shape, constant=0.5))
    # The first key always stays, or a row would have nothing to attend to.
    runs = [g.numpy.random(in_run(shape, run)) < 0.6 for run in range(RUNS)]
    keep, low = g.fed([run | (np.arange(run.shape[-1]) == 0) for run in runs]), g.one_of(-np.inf, -1e4, -3e38, -2)
    if g.chance(0.3):
        return g("Add", scores, g("Where", keep, 0, low))
    return g("Where", keep, scores, low) if g.chance(0.5) else g("Where", g("Not", keep), low, scores)


def attention(g: Draft, x: Tensor) -> Tensor:
    need(x.rank == 3)
    shared, group, depth = g.randint(1, 3), g.one_of(1, 1, 2), g.one_of(1, 4, 8, 16, 20, 32, 64)
    heads, width = shared * group, g.one_of(depth, depth, g.randint(1, 40))
    source = x if g.chance(0.7) else g.noise([x.shape[0], g.one_of(1, 9, 70, (3, 130, 17)), 8])
    q, k, v = linear(g, x, heads * depth), linear(g, source, shared * depth), linear(g, source, shared * width)
    if g.chance(0.2):
        need(all(map(least, x.shape)))
        return g("Attention", q, k, v, q_num_heads=heads, kv_num_heads=shared, is_causal=g.randint(0, source is x))

    def by_head(y: Tensor, count: int, size: int) -> Tensor:
        y = g("Transpose", g("Reshape", y, [0, 0, count, size]), perm=[0, 2, 1, 3])
        if count == heads:
            return y
        y = g("Expand", g("Unsqueeze", y, [2]), [1, 1, group, 1, 1])
        return g("Reshape", y, g("Concat", size_of_batch, [heads], g("Shape", y, start=3), axis=0), allowzero=1)

    size_of_batch, early = g("Shape", x, end=1), g.chance(0.3)
    q, k, v = by_head(q, heads, depth), by_head(k, shared, depth), by_head(v, shared, width)
    scores = g("MatMul", g("Mul", q, depth**-0.5) if early else q, g("Transpose", k, perm=[0, 1, 3, 2]))
    steps = [masked] * g.one_of(0, 1, 1, 2) + [lambda g, y: g("Div", y, depth**0.5)] * (not early)
    for step in g.sample(steps, len(steps)):
        scores = step(g, scores)
    weights = g("Softmax", scores, axis=g.one_of(2, *[-1] * 9))
    if g.chance(0.2):
        weights = g("Where", g("IsNaN", weights), 0, weights)
    y = g("MatMul", weights, v)
    return g("Reshape", g("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, heads * width]) if g.chance(0.8) else y


def recurrent(g: Draft, x: Tensor) -> Tensor:
    need(x.rank == 3 and all(map(least, x.shape)))
    (op, gates), hidden = g.one_of(("RNN", 1), ("GRU", 3), ("LSTM", 4)), g.one_of(1, 5, 16, 24, 40)
    direction, count = g.one_of(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    weights = [matrix(g, [count, gates * hidden, terms], terms) for terms in (x.shape[2], hidden)]
    bias = g.one_of(None, g.normal([count, 2 * gates * hidden], 0.3))
    runs = [g.numpy.integers(1, run.shape[0] + 1, run.shape[1], np.int32) for run in x.runs]
    lengths = g.fed(runs) if g.chance(0.3) else None
    state = g.noise([count, x.shape[1], hidden], constant=0.5) if g.chance(0.4) else None
    attributes = {"hidden_size": hidden, "direction": direction}
    attributes |= {"linear_before_reset": g.randint(0, 1)} if op == "GRU" else {}
    return g.choice(g.node(op, [x, *weights, bias, lengths, state], 2, attributes))


def in_doubles(g: Draft, x: Tensor) -> Tensor:
    need(x.rank)
    operands = [x, matrix(g, [x.shape[-1], some_width(g)], x.shape[-1])]
    y = g("MatMul", *(g("Cast", operand, to=TensorProto.DOUBLE) for operand in operands))
    for op in g.sample(["Tanh", "Sigmoid", "Sin", "Cos", "Softmax", "ReduceSum"], g.randint(0, 2)):
        y = g(op, y)
    return g("CastLike", y, x)


STEPS = [dense] * 6 + [batched, batched, messages, tied, recurrent, in_doubles, in_doubles]
