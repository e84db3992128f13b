"""Steps on images of one to three axes: convolutions, pooling and resizing."""

from typing import Any

import numpy as np

from draft import Draft, Tensor, fixed, least
from oracle import need
from products import dense, finish, matrix


def some_window(g: Draft, x: Tensor) -> dict[str, Any]:
    """Attributes with which at least one window fits in `x`."""
    need(x.rank > 2 and all(map(least, x.shape[1:])))
    axes = x.rank - 2
    if g.chance(0.6):
        size = g.one_of(3, 3, 3, 3, 1, 1, 5, 2, 7)
        kernel, pads = [size] * axes, [g.one_of(size // 2, size // 2, 0)] * 2 * axes
        strides, dilations = [g.one_of(1, 1, 1, 2)] * axes, [1] * axes
    else:
        kernel, strides, dilations = (
            g.choices(sizes, k=axes) for sizes in ([1, 2, 3, 3, 4, 5], [1, 1, 2, 3], [1, 1, 2])
        )
        pads = [g.randrange(size) for size in kernel * 2]
    for axis, size in enumerate(x.shape[2:]):
        need(least(size) + pads[axis] + pads[axis + axes] > (kernel[axis] - 1) * dilations[axis])
    window = {"kernel_shape": kernel, "strides": strides}
    if set(dilations) == {1} and g.chance(0.1) and all(map(int.__ge__, kernel, strides)):
        return window | {"auto_pad": g.one_of("SAME_UPPER", "SAME_LOWER")}
    return window | {"pads": pads, "dilations": dilations}


def some_filters(g: Draft, x: Tensor) -> tuple[int, list[int]]:
    """The groups of a convolution, and the first two sizes of its weights."""
    channels = fixed(x.shape[1])
    groups = g.one_of(1, 1, 1, 1, channels, g.choice([count for count in range(1, 9) if channels % count == 0]))
    if groups > 1:
        return groups, [groups * g.one_of(1, 1, 1, 2, 3, 4, 8, 16 if groups < 5 else 1), channels // groups]
    return 1, [g.one_of(1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 33, 48, 64, channels, channels), channels]


def convolve(g: Draft, x: Tensor, groups: int, filters: list[int], window: dict[str, Any]) -> Tensor:
    shape = [*filters, *window["kernel_shape"]]
    bias = g.noise(filters[:1], constant=0.95) if g.chance(0.7) else None
    return g("Conv", x, matrix(g, shape, int(np.prod(shape[1:])), 0.93), bias, group=groups, **window)


def convolution(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 2)
    if g.chance(0.1):
        before, after = ([0, 0] + [g.randint(0, 2) for _ in x.shape[2:]] for _ in range(2))
        x = g("Pad", x, before + after)
    window = some_window(g, x)
    return maybe_halved(g, finish(g, convolve(g, x, *some_filters(g, x), window)))


def wide(g: Draft, x: Tensor) -> Tensor:
    need(x.rank == 4 and min(map(least, x.shape[1:])) > 4)
    size = g.one_of(3, 3, 3, 5)
    window = {"kernel_shape": [size] * 2, "pads": [g.one_of(0, size // 2)] * 4}
    return maybe_halved(g, finish(g, convolve(g, x, 1, [g.one_of(16, 24, 40, 72), fixed(x.shape[1])], window)))


def maybe_halved(g: Draft, y: Tensor) -> Tensor:
    if g.chance(0.25):
        need(min(map(least, y.shape[2:])) > 1)
        y = finish(g, g("MaxPool", y, kernel_shape=[2] * (y.rank - 2), strides=[2] * (y.rank - 2)))
    return y


def separable(g: Draft, x: Tensor) -> Tensor:
    """A depthwise layer between pointwise ones."""
    need(x.rank > 2 and all(map(least, x.shape[1:])))
    point, channels = {"kernel_shape": [1] * (x.rank - 2)}, fixed(x.shape[1])
    middle = g.one_of(channels, 24, 136, 144, 200)
    y = x if middle == channels else finish(g, convolve(g, x, 1, [middle, channels], point))
    y = convolve(g, y, middle, [middle, 1], some_window(g, y))
    y = finish(g, y) if g.chance(0.3) else g("Clip", y, 0, 6)
    return finish(g, convolve(g, y, 1, [g.one_of(channels, 8, 20), middle], point))


def transposed(g: Draft, x: Tensor) -> Tensor:
    window = some_window(g, x)
    groups, (filters, channels) = some_filters(g, x)
    need("pads" in window)
    shape = [groups * channels, filters // groups, *window["kernel_shape"]]
    extra = [g.randrange(stride) for stride in window["strides"]]
    operands = [x, matrix(g, shape, 4 * channels), g.one_of(None, g.normal([filters]))]
    return finish(g, g("ConvTranspose", *operands, group=groups, output_padding=extra, **window))


def patches(g: Draft, x: Tensor) -> Tensor:
    """Windows that do not overlap, on the way down or up."""
    need(x.rank > 2 and all(map(least, x.shape[1:])))
    channels, axes, filters = fixed(x.shape[1]), x.rank - 2, g.one_of(1, 3, 8, 16, 20, 64)
    if g.chance(0.5):
        size = g.one_of(1, 2, 2, 4)
        return g("ConvTranspose", x, matrix(g, [channels, filters] + [size] * axes, channels), strides=[size] * axes)
    kernel = [g.randint(1, min(3, least(size))) for size in x.shape[2:-1]] + [g.one_of(4, 8, 9)]
    need(least(x.shape[-1]) >= kernel[-1])
    return finish(g, convolve(g, x, 1, [filters, channels], {"kernel_shape": kernel, "strides": kernel}))


def densely_connected(g: Draft, x: Tensor) -> Tensor:
    """Each layer reads all the earlier ones, so that many tensors are live at once."""
    need(x.rank > 2 and all(map(least, x.shape[1:])))
    parts = [x]
    for _ in range(g.randint(2, 4)):
        joined = g("Relu", g("Concat", *parts, axis=1))
        parts.append(convolve(g, joined, 1, [16, fixed(joined.shape[1])], {"kernel_shape": [1] * (x.rank - 2)}))
    return g("Concat", *parts, axis=1)


def pool(g: Draft, x: Tensor) -> Tensor:
    window = some_window(g, x)
    if g.chance(0.2):
        return g(g.one_of("GlobalAveragePool", "GlobalMaxPool"), x)
    # A dilated window could hold only padding, for which the standard gives no result.
    need(max(window.get("dilations", [1])) == 1 or min(map(least, x.shape[2:])) > 2)
    window["ceil_mode"] = int("pads" in window and g.chance(0.2))
    if g.chance(0.5):
        if g.chance(0.2):
            return g("Mul", g("CastLike", g.node("MaxPool", [x], 2, window)[1], x), 1e-3)
        return g("MaxPool", x, **window)
    return g("AveragePool", x, count_include_pad=g.randint(0, 1), **window)


def resize(g: Draft, x: Tensor) -> Tensor:
    need(x.rank == 4 and all(map(least, x.shape)))
    if g.chance(0.3):
        return g(g.one_of("DepthToSpace", "SpaceToDepth"), x, blocksize=2)
    scales = np.array([1, 1, *g.choices([2, 2, 1, 3], k=2)], np.float32)
    mode = g.one_of("half_pixel", "asymmetric")
    return g("Resize", x, None, scales, mode=g.one_of("nearest", "linear"), coordinate_transformation_mode=mode)


def classify(g: Draft, x: Tensor) -> Tensor:
    return dense(g, g("Flatten", x))


STEPS = [convolution] * 8 + [pool] * 3 + [separable, separable, transposed, transposed, patches, resize, classify]
STEPS += [densely_connected]
