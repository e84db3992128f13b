"""One node of each operator of com.microsoft that ONNX Runtime's quantisers write."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np
from microsoft import BATCH, DEPTH, HEADS, PAST, STEPS, WIDTH, padding, tokens
from nodes import Case, Weight, integers, node, normal, weight


def parameters(scale: float, zero: int, dtype: type = np.uint8) -> list[Weight]:
    return [Weight(np.float32(scale)), Weight(dtype(zero))]


def matmuls() -> Iterator[Case]:
    # Unsigned weights, because without VNNI ONNX Runtime's matmuls of signed ones saturate.
    values, zeros = Weight(integers(np.uint8, 0, 256, WIDTH, 24)), Weight(integers(np.uint8, 100, 150, 24))
    scales = Weight(np.abs(normal(24)) / 100)
    yield node("DynamicQuantizeMatMul", [tokens(), values, scales, zeros, weight(24)])
    left, scale, zero = integers(np.uint8, 0, 256, STEPS, WIDTH), np.array(0.02, np.float32), np.array(120, np.uint8)
    yield node("MatMulIntegerToFloat", [left, values, scale, scales, zero, zeros, weight(24)])
    for bits in (4, 8):
        packed, steps = Weight(integers(np.uint8, 0, 256, 24, 2, 4 * bits)), Weight(normal(24, 2) / 2**bits)
        sizes = {"K": WIDTH, "N": 24, "bits": bits, "block_size": 32}
        yield node(f"MatMulNBits_{bits}", [tokens(), packed, steps], **sizes)
        offsets = Weight(integers(np.uint8, 0, 256, 24, bits // 4))
        yield node(f"MatMulNBits_{bits}_zeros", [normal(1, WIDTH), packed, steps, offsets, None, weight(24)], **sizes)
    packed, sizes = Weight(integers(np.uint8, 0, 256, 6, 3, 8)), {"K": 40, "N": 6, "block_size": 16}
    for count in (40, 48):
        groups = Weight(integers(np.int32, 0, 3, count))
        yield node(f"MatMulNBits_{count}_groups", [normal(2, 40), packed, weight(6, 3), None, groups], **sizes)
    for kind in (0, 1):
        operands = [normal(2, 3, 9), Weight(integers(np.uint8, 0, 256, 32)), weight(4)]
        yield node(f"MatMulBnb4_{kind}", operands, K=9, N=7, block_size=16, quant_type=kind)


def transformer_layers() -> Iterator[Case]:
    x, projection = (
        integers(np.uint8, 0, 256, BATCH, STEPS, WIDTH),
        Weight(integers(np.uint8, 0, 256, WIDTH, 3 * WIDTH)),
    )
    (scale, zero), (common_scale, common_zero) = parameters(0.01, 120), parameters(0.002, 130)
    first = [x, projection, weight(3 * WIDTH), scale]
    yield node("QAttention", [*first, common_scale, padding(STEPS), zero, common_zero], num_heads=HEADS)
    scales, zeros = Weight(np.abs(normal(3 * WIDTH)) / 400), Weight(integers(np.uint8, 120, 136, 3 * WIDTH))
    operands = [*first, scales, None, zero, zeros, normal(2, BATCH, HEADS, PAST, DEPTH)]
    yield node("QAttention_past", operands, "y present", num_heads=HEADS, unidirectional=1)

    ids = [integers(np.int32, 0, count, BATCH, STEPS) for count in (20, 2)]
    tables = [Weight(integers(np.uint8, 0, 256, *rows, WIDTH)) for rows in ([20], [9], [2], [], [])]
    all_scales, all_zeros = zip(*(parameters(0.01 + at / 100, 100 + at) for at in range(5)), strict=True)
    yield node("QEmbedLayerNormalization", [*ids, *tables, padding(STEPS), *all_scales, *all_zeros], "y lengths")


def embeddings() -> Iterator[Case]:
    # The last two are out of range.
    ids = np.int64([[0, 4, -1], [2, 5, -6]])
    for bits in (2, 4, 8):
        operands = [Weight(integers(np.uint8, 0, 256, 5, 6 * bits)), ids, weight(5, 3)]
        zeros = Weight(integers(np.uint8, 0, 256, 5, -(-3 * bits // 8)))
        yield node(f"GatherBlockQuantized_{bits}", operands, bits=bits, block_size=16)
        yield node(f"GatherBlockQuantized_{bits}_zeros", [*operands, zeros], bits=bits, block_size=16, open_sizes=True)
    for dtype, low in ((ml_dtypes.int4, -8), (ml_dtypes.uint4, 0)):
        table, zeros = (Weight(integers(dtype, low, low + 16, *shape)) for shape in ((5, 40), (5, 3)))
        for axis, indices in ((0, ids), (1, np.int32([39, 3, -20]))):
            name = f"GatherBlockQuantized_{dtype.__name__}_{axis}"
            yield node(name, [table, indices, weight(5, 3), zeros], block_size=16, gather_axis=axis)
    table = Weight(normal(5, 20).astype(ml_dtypes.float8_e4m3fn))
    yield node("GatherBlockQuantized_float8", [table, ids, weight(1, 1)], block_size=0)


def lstms() -> Iterator[Case]:
    for variant, per_column, direction in (("plain", False, "forward"), ("full", True, "bidirectional")):
        count, hidden = 1 + per_column, 6
        shape = (count, 4 * hidden) if per_column else (count,)
        weights = [Weight(integers(np.uint8, 0, 256, count, rows, 4 * hidden)) for rows in (7, hidden)]
        scales_and_zeros = [Weight(np.abs(normal(*shape)) / 200), Weight(np.full(shape, 125, np.uint8))]
        states = normal(2, count, BATCH, hidden)
        optional = [weight(count, 8 * hidden), np.int32([4, 2]), *states, weight(count, 3 * hidden)]
        x = normal(STEPS, BATCH if per_column else 1, 7)
        x[-1] *= 3
        operands = [x, *weights, *(optional if per_column else [None] * 5), *scales_and_zeros * 2]
        options = {"clip": 1.5} if per_column else {"input_forget": 1}
        yield node(
            f"DynamicQuantizeLSTM_{variant}", operands, "y h c", hidden_size=hidden, direction=direction, **options
        )


def pools() -> Iterator[Case]:
    """One scale on both sides and an odd zero point make many means lie halfway between two bytes."""
    for dtype, low in ((np.uint8, 0), (np.int8, -128)):
        same = parameters(0.07, low + 101, dtype) * 2
        image, name = integers(dtype, low, low + 256, 2, 17, 9, 9), dtype.__name__
        windows = {
            "overhang": {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1},
            "padded": {"kernel_shape": [4, 3], "strides": [3, 2], "pads": [1, 0, 0, 1], "ceil_mode": 1},
            "last": {"kernel_shape": [2, 3], "pads": [1, 1, 1, 1], "channels_last": 1},
        }
        for variant, window in windows.items():
            for counts in (0, 1):
                case = f"QLinearAveragePool_{name}_{variant}_{counts}"
                yield node(case, [image, *same], count_include_pad=counts, **window)
        small = integers(dtype, low, low + 256, 3, 40, 2, 2)
        yield node(f"QLinearAveragePool_{name}_whole", [small, *same], kernel_shape=[2, 2], open_sizes=True)
        yield node(f"QLinearGlobalAveragePool_{name}", [small, *same])
        yield node(f"NhwcMaxPool_{name}", [image], kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 0])


def softmaxes() -> Iterator[Case]:
    for dtype, low in ((np.uint8, 0), (np.int8, -128)):
        x = integers(dtype, low, low + 256, 2000, 3, 2)
        x[:5] = 7
        for at, (scale, axis, opset) in enumerate(((1 / 256, 1, 13), (1 / 255, -1, 13), (0.0013, 1, 11))):
            operands = [x, *parameters(0.05, 3, dtype), *parameters(scale, low + at, dtype)]
            yield node(f"QLinearSoftmax_{dtype.__name__}_{at}", operands, axis=axis, opset=opset, open_sizes=at == 1)


def cases() -> list[Case]:
    return [*matmuls(), *transformer_layers(), *embeddings(), *lstms(), *pools(), *softmaxes()]
