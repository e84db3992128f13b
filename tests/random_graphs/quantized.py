"""Steps with matmuls and convolutions of bytes, with low-precision weights, and with `f16`.

Scales are powers of two, so every sum lies on a grid. The step of a result is an odd number of that grid's, so no sum
is halfway between two codes, where implementations may round either way.
"""

from typing import Any

import numpy as np
from onnx import TensorProto

from draft import Draft, Tensor, fixed, least
from oracle import need
from products import finish, some_width
from windows import some_filters, some_window


def some_zero(g: Draft, dtype: type) -> np.ndarray:
    return np.array(g.one_of(0, 128, g.randint(100, 150)) if dtype is np.uint8 else g.one_of(0, 0, -128, 11), dtype)


def some_weights(g: Draft, shape: list[int], axis: int, reach: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Codes up to `reach` from their zero point, with their scales and zero points."""
    need(all(shape) and np.prod(shape) < 300_000)
    dtype, middle = g.one_of((np.int8, 0), (np.int8, 0), (np.uint8, 128))
    middle += g.one_of(0, 0, 5)
    limits, each = np.iinfo(dtype), shape[axis : axis + 1] if g.chance(0.5) else []
    codes = (middle + g.numpy.integers(-reach, reach + 1, shape)).clip(limits.min, limits.max).astype(dtype)
    exponent = np.round(np.log2(reach * (codes.size / shape[axis]) ** 0.5))
    return codes, np.asarray(2.0 ** (g.numpy.integers(0, 2, each) - exponent), np.float32), np.full(each, middle, dtype)


def quantize(g: Draft, x: Tensor) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """The codes of `x`, their scale and their zero point. A large computed `x` has an element near a tie."""
    x = g.noise(x.shape) if x.errors and x.runs[-1].size > 300 else x
    grid = np.array(2.0 ** g.randint(-6, -4), np.float32), some_zero(g, g.one_of(np.uint8, np.uint8, np.int8))
    return g("QuantizeLinear", x, *grid), *grid


def layer(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 1 and all(map(least, x.shape[1:])))
    attributes: dict[str, Any] = {}
    if x.rank > 2 and g.chance(0.9 if x.rank > 3 else 0.3):
        window, (groups, filters) = some_window(g, x), some_filters(g, x)
        op, axis, shape, attributes = "Conv", 0, filters + window["kernel_shape"], window | {"group": groups}
    else:
        op, axis, shape = "MatMul", 1, [fixed(x.shape[-1]), some_width(g)]
    form = g.one_of("integer", "linear", "dequantized", "requantized", "requantized")
    codes, scale, zero = quantize(g, x)
    weights, scales, zeros = some_weights(g, shape, axis, 3 if form == "requantized" else g.one_of(128, 60))
    if form == "integer":
        sums = g(op + "Integer", codes, weights, zero, zeros if op == "MatMul" else zeros.max(), **attributes)
        factors = (scale * scales).reshape([-1] + [1] * (x.rank - 2) * (op == "Conv"))
        return finish(g, g("Mul", g("Cast", sums, to=TensorProto.FLOAT), factors))
    bias = g.numpy.integers(-200, 200, shape[axis], np.int32) if op == "Conv" and g.chance(0.7) else None
    grid = [np.float32(1 / 32), some_zero(g, zero.dtype.type)]
    if form == "linear":
        operands = [codes, scale, zero, weights, scales, zeros, *grid] + [bias] * (bias is not None)
        return g("DequantizeLinear", g("QLinear" + op, *operands, **attributes), *grid)
    operands = [g("DequantizeLinear", codes, scale, zero), g("DequantizeLinear", weights, scales, zeros, axis=axis)]
    operands += [] if bias is None else [g("DequantizeLinear", bias, np.asarray(scale * scales), axis=0)]
    y = g(op, *operands, **attributes)
    if form == "dequantized":
        return finish(g, y)
    unit = scale * scales.min()
    grid[0] = np.float32(unit * (2 * int(y.magnitude / unit / g.one_of(100, 250)) + 1))
    y = g("DequantizeLinear", g("QuantizeLinear", g("Relu", y) if g.chance(0.5) else y, *grid), *grid)
    if op == "Conv" and g.chance(0.3):
        y = g("MaxPool", y, **some_window(g, y) | {"dilations": [1] * (y.rank - 2)})
        y = g("DequantizeLinear", g("QuantizeLinear", y, *grid), *grid)
    return y


def dynamic(g: Draft, x: Tensor) -> Tensor:
    need(x.rank > 1 and all(map(least, x.shape)))
    x = g.noise(x.shape) if x.errors else x
    need(all(run.size < 3000 for run in x.runs))
    codes, scale, zero = g.node("DynamicQuantizeLinear", [x], 3, {})
    weights, scales, zeros = some_weights(g, [fixed(x.shape[-1]), some_width(g)], 1, 128)
    sums = g("Cast", g("MatMulInteger", codes, weights, zero, zeros), to=TensorProto.FLOAT)
    return finish(g, g("Mul", sums, g("Mul", scale, scales)))


def weight_only(g: Draft, x: Tensor) -> Tensor:
    """Floats times weights of 16, 8 or 4 bits, which stay so small if they are many."""
    need(x.rank > 1 and least(x.shape[-1]))
    terms, block = fixed(x.shape[-1]), g.one_of(16, 32, 128)
    width, blocks = g.one_of(some_width(g), 17_000 // terms + g.randint(1, 40)), -(-terms // block)
    form = g.one_of("halves", "bytes", "blocks", "nibbles")
    if form == "nibbles":
        codes = g.numpy.integers(0, 256, [width, blocks, block // 2], np.uint8)
        zeros = g.one_of(None, g.numpy.integers(0, 256, [width, (blocks + 1) // 2], np.uint8))
        operands = [x, codes, g.normal([width, blocks], 0.2 * terms**-0.5), zeros]
        return finish(g, g("com.microsoft.MatMulNBits", *operands, K=terms, N=width, bits=4, block_size=block))
    codes, scales, zeros = some_weights(g, [terms, width], 1, 128)
    if form == "halves":
        weights = g("Cast", g.normal([terms, width], terms**-0.5).astype(np.float16), to=TensorProto.FLOAT)
    elif form == "bytes":
        weights = g("DequantizeLinear", codes, scales, zeros, axis=1)
    else:
        scales, zeros = g.normal([blocks, width], scales.min()), codes[:blocks]
        weights = g("DequantizeLinear", codes, scales, zeros, axis=0, block_size=block)
    return finish(g, g("MatMul", x, weights))


def activated(g: Draft, x: Tensor) -> Tensor:
    """Functions of quantised values that are quantised again, as tables and vectors of bytes compute them."""
    codes, *grid = quantize(g, x)
    y = g("DequantizeLinear", codes, *grid)
    if g.chance(0.4):
        other, scale, zero = quantize(g, g.noise(x.shape))
        # A scale of many bits is folded into the result's.
        scale = scale * np.float32(g.one_of(1, 1.2345))
        y = g(g.one_of("Add", "Sub", "Mul"), y, g("DequantizeLinear", other, scale, zero))
        y = g("Relu", y) if g.chance(0.3) else y
    else:
        y = g("Mul", y, g("Sigmoid", y)) if g.chance(0.5) else g(g.one_of("Tanh", "LeakyRelu", "HardSwish"), y)
    result = np.float32(g.one_of(3, 7) / 128), some_zero(g, g.one_of(np.uint8, np.int8))
    return g("DequantizeLinear", g("QuantizeLinear", y, *result), *result)


def read_as_bytes(g: Draft, x: Tensor) -> Tensor:
    """Sums of dequantised values and images of bytes that shrink, whose kernels convert the bytes themselves."""
    need(x.rank and all(map(least, x.shape)))
    codes, *grid = quantize(g, x)
    if x.rank == 4 and min(map(least, x.shape[2:])) > 1 and g.chance(0.6):
        sizes = np.array([g.randint(1, least(size) - 1) for size in x.shape[2:]])
        image = g("Resize", g("Cast", codes, to=TensorProto.FLOAT), None, None, sizes, axes=[2, 3], mode="linear")
        return g("Mul", image, grid[0])
    axes = g.sample(range(x.rank), g.randint(1, x.rank))
    return g(g.one_of("ReduceSum", "ReduceMean"), g("DequantizeLinear", codes, *grid), axes)


def of_activations(g: Draft, x: Tensor) -> Tensor:
    """Both operands arrive at run time, as in attention."""
    need(x.rank > 1 and all(map(least, x.shape)))
    left, right = quantize(g, x), quantize(g, g.noise([*x.shape[:-2], x.shape[-1], some_width(g)], 0.3))
    if g.chance(0.3):
        sums = g("MatMulInteger", left[0], right[0], left[2], right[2])
        return g("Mul", g("Cast", sums, to=TensorProto.FLOAT), left[1] * right[1])
    return finish(g, g("MatMul", g("DequantizeLinear", *left), g("DequantizeLinear", *right)))


def on_a_grid(g: Draft, x: Tensor) -> Tensor:
    """A layer in `f16` or `i32`, whose operands are so coarse that no result is rounded."""
    need(x.rank > 1 and all(map(least, x.shape[1:])))
    dtype = g.one_of(np.float16, np.float16, np.int32)
    x = g.noise(x.shape) if x.errors and x.runs[-1].size > 300 else x
    y = g("CastLike", g("Round", g("Clip", x, -3, 3)), dtype(0))
    attributes: dict[str, Any] = {}
    if x.rank > 2 and dtype is np.float16 and g.chance(0.7):
        window, (groups, filters) = some_window(g, x), some_filters(g, x)
        op, shape, attributes = "Conv", filters + window["kernel_shape"], window | {"group": groups}
    else:
        op, shape = "MatMul", [fixed(x.shape[-1]), g.one_of(some_width(g), 17_000 // fixed(x.shape[-1]) + 1)]
    y = g(op, y, g.normal(shape).round().clip(-1, 1).astype(dtype), **attributes)
    y = g(g.one_of("Add", "Max"), y, dtype(2)) if g.chance(0.6) else y
    return g("Cast", y, to=TensorProto.FLOAT)


STEPS = [layer] * 5 + [dynamic, weight_only, weight_only, activated, activated, of_activations, on_a_grid]
STEPS += [read_as_bytes]
