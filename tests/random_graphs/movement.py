"""Steps that only move elements: views, joins, padding and indexing."""

import numpy as np

from draft import RUNS, Draft, Size, Tensor, fixed, in_run, least
from oracle import need

FAR = 2**63 - 1


def some_axis(g: Draft, x: Tensor) -> int:
    """Half are counted from the end."""
    need(x.rank)
    return g.randrange(-x.rank, x.rank)


def with_size(shape: list[Size], axis: int, size: Size) -> list[Size]:
    return [size if at == axis % len(shape) else old for at, old in enumerate(shape)]


def size_at(g: Draft, x: Tensor, axis: int) -> Tensor:
    """One size as a vector, as exporters spell it."""
    if g.chance(0.5):
        return g("Shape", x, start=axis % x.rank, end=axis % x.rank + 1)
    return g("Unsqueeze", g("Gather", g("Shape", x), np.int64(axis)), [0])


def transpose(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 1)
    return g("Transpose", x, perm=g.sample(range(x.rank), x.rank))


def flatten(g: Draft, x: Tensor) -> Tensor:
    return g("Flatten", x, axis=g.one_of(1, g.randint(0, x.rank)))


def reshape(g: Draft, x: Tensor) -> Tensor:
    """Joins some neighbouring axes, and may split what they make in two."""
    need(x.rank)
    first, last = sorted(g.choices(range(x.rank), k=2))
    counts = [int(np.prod(run.shape[first : last + 1])) for run in x.runs]
    factor = g.choice([factor for factor in range(1, 17) if all(count % factor == 0 for count in counts)])
    middle = g.one_of([-1], [-1, factor], [factor, -1])
    after = x.shape[last + 1 :]
    if all(isinstance(size, int) and size for size in after) and g.chance(0.6):
        need(all(least(size) for size in x.shape[:first]))
        return g("Reshape", x, g.argument([0] * first + middle + in_run(after, 0)))
    joined = size_at(g, x, first)
    for axis in range(first + 1, last + 1):
        joined = g("Mul", joined, size_at(g, x, axis))
    sizes = [g("Div", joined, [factor if len(middle) > 1 else 1]) if size < 0 else [size] for size in middle]
    shape = g("Concat", g("Shape", x, end=first), *sizes, g("Shape", x, start=last + 1), axis=0)
    return g("Reshape", x, shape, allowzero=1)


def squeeze(g: Draft, x: Tensor) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if ones and g.chance(0.7):
        return g("Squeeze", x, g.argument([g.choice(ones)]))
    return g("Unsqueeze", x, g.argument([g.randint(-x.rank - 1, x.rank)]))


def cut(g: Draft, x: Tensor) -> Tensor:
    need(x.rank)
    axes = g.sample(range(x.rank), g.randint(1, min(2, x.rank)))
    steps = [g.one_of(1, 1, 1, 1, 2, 3, -1, -1, -2) for _ in axes]
    starts = [g.one_of(0, 0, 1, 2, -3) if step > 0 else g.one_of(-1, -2, FAR, 2) for step in steps]
    ends = [g.one_of(FAR, FAR, -1, 4, 17) if step > 0 else g.one_of(-FAR, -FAR, 0, -5) for step in steps]
    return g("Slice", x, g.argument(starts), g.argument(ends), axes, steps)


def split(g: Draft, x: Tensor) -> Tensor:
    axis = some_axis(g, x)
    if g.chance(0.5):
        need(all(size % 2 == 0 or size > 2 for run in x.runs for size in [run.shape[axis]]))
        parts = g.node("Split", [x], 2, {"axis": axis, "num_outputs": 2})
    else:
        bounds = sorted(g.choices(range(fixed(x.shape[axis]) + 1), k=2))
        parts = g.node("Split", [x, g.argument(np.diff([0, *bounds, x.shape[axis]]).tolist())], 3, {"axis": axis})
    return g("Mul", *parts[:2]) if parts[0].shape == parts[1].shape and g.chance(0.5) else g.choice(parts)


def concat(g: Draft, x: Tensor) -> Tensor:
    axis = some_axis(g, x)
    fitting = [y for y in g.tensors if y.rank == x.rank and with_size(y.shape, axis, 0) == with_size(x.shape, axis, 0)]
    parts = [x]
    for _ in range(g.one_of(1, 1, 2, 4)):
        shape = with_size(x.shape, axis, g.one_of(0, 1, 2, 3, 16, (1, 0, 3)))
        parts.append(g.choice(fitting) if fitting and g.chance(0.7) else g.noise(shape, constant=0.5))
    g.shuffle(parts)
    return g("Concat", *parts, axis=axis)


def expand(g: Draft, x: Tensor) -> Tensor:
    if g.chance(0.3):
        need(x.rank)
        return g("Tile", x, g.argument([g.one_of(1, 1, 2, 3) for _ in x.shape]))
    if g.chance(0.3):
        return g("Expand", x, g("Shape", g.choice(g.tensors)))
    sizes = [g.randint(1, 4) if size == 1 else 1 for size in [1] * g.randint(0, 1) + x.shape]
    return g("Expand", x, g.argument(sizes))


def pad(g: Draft, x: Tensor) -> Tensor:
    need(x.rank and all(map(least, x.shape)))
    mode = g.one_of("constant", "constant", "edge", "reflect", "wrap")
    most = [2 if mode in ("constant", "edge") else min(2, least(size) - 1) for size in x.shape]
    lowest = [-(mode == "constant" and least(size) > 2) for size in x.shape]
    pads = [g.one_of(0, g.randint(low, high)) for low, high in zip(lowest * 2, most * 2, strict=True)]
    return g("Pad", x, g.argument(pads), g.one_of(None, None, 1.5), mode=mode)


def indices(g: Draft, shape: list[Size], size: Size) -> Tensor:
    """Positions on an axis of `size`, some counted from its end."""
    if all(isinstance(count, int) for count in shape) and least(size) and g.chance(0.5):
        return g.constant(np.asarray(g.numpy.integers(-least(size), least(size), in_run(shape, 0))))
    runs = [(in_run(shape, run), *in_run([size], run)) for run in range(RUNS)]
    need(all(size or 0 in shape for shape, size in runs))
    return g.fed([np.asarray(g.numpy.integers(-size, max(size, 1), shape)) for shape, size in runs])


def gather(g: Draft, x: Tensor) -> Tensor:
    axis = some_axis(g, x)
    if g.chance(0.3):
        shape = with_size(x.shape, axis, g.randint(1, 3))
        return g("GatherElements", x, indices(g, shape, x.shape[axis]), axis=axis)
    return g("Gather", x, indices(g, g.one_of([], [1], [2], [3], [2, 2], [(2, 0, 5)]), x.shape[axis]), axis=axis)


def scatter(g: Draft, x: Tensor) -> Tensor:
    axis, reduction = some_axis(g, x), g.one_of("add", "mul", "min", "max")
    if g.chance(0.4):
        rows = indices(g, [g.one_of(1, 3, (2, 0, 4)), 1], x.shape[0])
        return g("ScatterND", x, rows, g.noise(rows.shape[:1] + x.shape[1:], constant=0.3), reduction=reduction)
    target = g.one_of(x, g.noise(with_size(x.shape, axis, 4), constant=0.7))
    return g("ScatterElements", target, indices(g, x.shape, target.shape[axis]), x, axis=axis, reduction=reduction)


def positions(g: Draft, x: Tensor) -> Tensor:
    """Adds numbers that are computed from the shape."""
    need(x.rank)
    if g.chance(0.3):
        return g("Add", x, g("ConstantOfShape", g("Shape", x)))
    count = g("Squeeze", size_at(g, x, -1), [0])
    ramp = g("Range", np.int64(0), count, np.int64(1)) if g.chance(0.7) else count
    return g("Add", x, g("Mul", g("CastLike", ramp, x), 0.0625))


def triangle(g: Draft, x: Tensor) -> Tensor:
    return g("Trilu", x, np.int64(g.randint(-2, 2)), upper=g.randint(0, 1))


def select(g: Draft, x: Tensor) -> Tensor:
    """The size of the result depends on the data."""
    axis = some_axis(g, x)
    keep = g("Greater", g.noise([x.shape[axis]]), 0)
    if g.chance(0.5):
        return g("Compress", x, keep, axis=axis)
    return g("Gather", x, g("Squeeze", g("NonZero", keep), [0]), axis=axis)


STEPS = [transpose, reshape, cut, concat] * 2
STEPS += [flatten, squeeze, split, expand, pad, gather, scatter, positions, triangle, select]
