"""Steps that work along axes: reductions, norms and softmax, whole and spelled out."""

import numpy as np

from draft import Draft, Tensor, fixed, least
from movement import some_axis
from oracle import need


def reduce(g: Draft, x: Tensor) -> Tensor:
    need(x.rank)
    op = g.one_of("Sum", "Sum", "Mean", "Mean", "Max", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    axes = g.sample(range(x.rank), g.one_of(1, g.randint(1, x.rank)))
    # The standard leaves the mean of nothing undefined.
    need(op != "Mean" or all(least(x.shape[axis]) for axis in axes))
    y = g("Reduce" + op, x, g.argument(axes), keepdims=g.one_of(0, 1, 1))
    return g(g.one_of("Sub", "Mul"), x, y) if y.rank == x.rank and g.chance(0.4) else y


def rank(g: Draft, x: Tensor) -> Tensor:
    axis = some_axis(g, x)
    need(least(x.shape[axis]))
    if g.chance(0.5):
        return g("CastLike", g(g.one_of("ArgMax", "ArgMin"), x, axis=axis % x.rank, keepdims=g.randint(0, 1)), x)
    count = g.argument([g.randint(1, least(x.shape[axis]))])
    return g.node("TopK", [x, count], 2, {"axis": axis, "largest": g.randint(0, 1)})[0]


def cumulate(g: Draft, x: Tensor) -> Tensor:
    return g("CumSum", x, np.int64(some_axis(g, x)), exclusive=g.randint(0, 1), reverse=g.randint(0, 1))


def nearly(g: Draft, x: Tensor, axis: int) -> list[int]:
    """Mostly `axis`. A pattern with another axis in one place must not be taken for the usual one."""
    return [axis % x.rank if g.chance(0.9) else g.randrange(x.rank)]


def softmax(g: Draft, x: Tensor) -> Tensor:
    axis = g.one_of(-1, some_axis(g, x))
    if g.chance(0.6):
        return g(g.one_of("Softmax", "LogSoftmax"), x, axis=axis)
    shifted = g("Sub", x, g("ReduceMax", x, nearly(g, x, axis)))
    powers = g("Exp", shifted)
    total = g("ReduceSum", powers, nearly(g, x, axis))
    return g("Div", powers, total) if g.chance(0.6) else g("Sub", shifted, g("Log", total))


def layer_norm(g: Draft, x: Tensor) -> Tensor:
    axis, epsilon = g.one_of(-1, -1, some_axis(g, x)), g.one_of(1e-5, 1e-2)
    need(all(map(least, x.shape[axis:])))
    scale, bias = (g.noise(x.shape[axis:], constant=0.9) for _ in range(2))
    if g.chance(0.3):
        return g("LayerNormalization", x, scale, g.one_of(bias, None), axis=axis, epsilon=epsilon)
    if g.chance(0.2):
        return g("RMSNormalization", x, scale, axis=axis, epsilon=epsilon)
    need(all(map(least, x.shape[1:])))
    centred = g("Sub", x, g("ReduceMean", x, nearly(g, x, axis))) if g.chance(0.6) else x
    squares = g("Pow", centred, 2) if g.chance(0.5) else g("Mul", centred, g.one_of(x, *[centred] * 9))
    root = g("Sqrt", g("Add", g("ReduceMean", squares, nearly(g, x, axis)), epsilon))
    y = g("Div", centred, root) if g.chance(0.6) else g("Mul", centred, g("Reciprocal", root))
    y = g("Mul", scale, y) if g.chance(0.7) else y
    return g("Add", y, bias) if g.chance(0.6) else y


def channel_norm(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 1)
    channels = fixed(x.shape[1])
    scale, bias, mean = (g.noise([channels], constant=0.95) for _ in range(3))
    if x.rank == 2 or g.chance(0.7):
        return g("BatchNormalization", x, scale, bias, mean, np.abs(g.normal([channels])) + np.float32(0.3))
    need(all(map(least, x.shape)))
    if g.chance(0.5):
        return g("InstanceNormalization", x, scale, bias, epsilon=1e-2)
    groups = g.choice([groups for groups in range(1, 9) if channels % groups == 0])
    return g("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=1e-2)


STEPS = [reduce, reduce, reduce, rank, cumulate, softmax, softmax, layer_norm, layer_norm, channel_norm]
