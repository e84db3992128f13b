"""Steps that work on single elements. A step takes a tensor of floats, adds some nodes, and gives their result."""

import numpy as np
from onnx import TensorProto

from draft import RUNS, Draft, Size, Tensor, in_run, size_of

SMOOTH = """Abs Neg Relu Sigmoid Tanh Erf Softplus Softsign Elu Selu Celu HardSigmoid HardSwish LeakyRelu Mish Gelu Sin
Cos Atan Asinh Identity""".split()


def broadcasts_to(small: Tensor, large: Tensor) -> bool:
    pairs = zip(reversed(small.shape), reversed(large.shape), strict=False)
    return small.rank <= large.rank and all(size in (1, other) for size, other in pairs)


def partner(g: Draft, x: Tensor) -> Tensor:
    """Something that broadcasts with `x`: an earlier tensor, a number, weights or a new input."""
    earlier = [y for y in g.tensors if broadcasts_to(y, x) or broadcasts_to(x, y)]
    if earlier and g.chance(0.4):
        return g.choice(earlier)
    if g.chance(0.2):
        return g.constant(np.array(g.one_of(0, 1, -1, 2, 0.5, g.gauss(0, 1)), np.float32))

    def varied(size: Size) -> Size:
        if size == 1 and g.chance(0.2):
            return g.randint(2, 5)
        if g.chance(0.08):
            return size_of([g.one_of(1, *in_run([size], run)) for run in range(RUNS)])
        return size if g.chance(0.6) else 1

    return g.noise([varied(size) for size in x.shape[g.one_of(0, g.randint(0, x.rank)) :]], constant=0.7)


def activation(g: Draft, x: Tensor) -> Tensor:
    if g.chance(0.35):
        return g("Relu", x)
    if g.chance(0.25):
        return g("Clip", x, g.one_of(None, 0, -1.5, 0.25), g.one_of(None, 6, 1, 0.1))
    if g.chance(0.1):
        return g("Mul", x, g("Sigmoid", x))
    if g.chance(0.1):
        return g("Mul", g("Mul", x, g("Add", g("Erf", g("Div", x, 2**0.5)), 1)), 0.5)
    return g(g.choice(SMOOTH), x)


def arithmetic(g: Draft, x: Tensor) -> Tensor:
    op = g.one_of("Add", "Add", "Add", "Sub", "Mul", "Mul", "Min", "Max", "Sum")
    operands = [x] + [partner(g, x) for _ in range(g.randint(1, 2) if op in ("Min", "Max", "Sum") else 1)]
    g.shuffle(operands)
    return g(op, *operands)


def of_positives(g: Draft, x: Tensor) -> Tensor:
    positive, op = g("Add", g("Abs", x), 0.5), g.one_of("Sqrt", "Log", "Reciprocal", "Div", "Pow", "Exp")
    if op == "Div":
        return g(op, partner(g, x), positive)
    if op == "Pow":
        return g(op, positive, g.one_of(2, 3, 0.5, -0.5, -1, 1.7, 0, 1))
    return g(op, g("Neg", positive) if op == "Exp" else positive)


def condition(g: Draft, x: Tensor) -> Tensor:
    holds = g(g.one_of("Less", "Greater", "LessOrEqual", "GreaterOrEqual", "Equal"), x, partner(g, x))
    if g.chance(0.2):
        return g(g.one_of("And", "Or", "Xor"), holds, g("Less", x, 0.3))
    return g("Not", holds) if g.chance(0.2) else holds


def choice(g: Draft, x: Tensor) -> Tensor:
    if g.chance(0.2):
        return g("Cast", condition(g, x), to=TensorProto.FLOAT)
    return g("Where", condition(g, x), *g.sample([x, partner(g, x)], 2))


def per_channel(g: Draft, x: Tensor) -> Tensor:
    """A scale or a shift along one axis, as passes fold into the layer before or after."""
    axis = g.one_of(min(1, x.rank - 1), x.rank - 1)
    numbers = g.noise([*x.shape[axis : axis + 1], *[1] * (x.rank - 1 - axis)], constant=0.95)
    op = g.one_of("Add", "Add", "Mul", "Mul", "Sub", "Div")
    return g(op, x, g("Add", g("Abs", numbers), 0.5)) if op == "Div" else g(op, *g.sample([x, numbers], 2))


def residual(g: Draft, x: Tensor) -> Tensor:
    alike = [y for y in g.tensors if y.shape == x.shape and y is not x]
    return g("Add", *g.sample([x, g.choice(alike) if alike else g.noise(x.shape, constant=0.3)], 2))


def in_another_type(g: Draft, x: Tensor) -> Tensor:
    to = g.one_of(TensorProto.INT32, TensorProto.INT64, TensorProto.DOUBLE, None)
    if to is None:
        return g(g.one_of("Floor", "Ceil", "Round", "Sign"), x)
    y = g("Cast", g("Mul", x, 3), to=to)
    op = g.one_of("Add", "Sub", "Mul", "Div", "Min", "Max", "Mod")
    other = np.array(g.one_of(-3, 2, 5), y.dtype)
    y = g(op, y, other, fmod=g.randint(to == TensorProto.DOUBLE, 1)) if op == "Mod" else g(op, y, other)
    if y.rank and g.chance(0.5):
        y = g("Transpose", y) if g.chance(0.5) else g("ReduceSum", y, [g.randrange(y.rank)])
    return g("Cast", y, to=TensorProto.FLOAT)


STEPS = [activation, activation, arithmetic, arithmetic, of_positives, choice, per_channel, residual, in_another_type]
