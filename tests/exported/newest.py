"""What opset 29 adds or changes, and the floats of 6 bits. The expected values are those of ONNX's reference."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np
from nodes import Case, Weight, integers, node, normal, weight
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

standard = partial(node, domain="", version=29)


def layers() -> Iterator[Case]:
    for approximation in ("none", "tanh"):
        yield standard(f"GeGLU_{approximation}", [normal(3, 5), normal(3, 5)], approximate=approximation)
    yield standard("Gemm_batches", [normal(2, 5, 3), weight(5, 4), weight(4)], transA=1, beta=0.5)
    yield standard("Gemm_vector", [normal(5), weight(4, 5), weight(4)], transA=1, transB=1)
    groups = integers(np.int64, 0, 3, 6, 2)
    yield standard("GroupedMatMul", [normal(6, 5), weight(4, 5, 7), groups, weight(4, 7)], open_sizes=True)
    yield standard("GroupedMatMul_transposed", [normal(6, 5), normal(3, 7, 5), np.int32(groups)], transB=1)
    yield standard("GroupedMatMul_empty", [normal(0, 5), weight(3, 5, 7), groups[:0]])
    yield standard("MeanVarianceNormalization", [normal(2, 3, 4)], axes=[0, -1], epsilon=0.1)
    yield standard("HammingWindow", [np.array(9)], periodic=0)
    yield standard("HammingWindow_coefficients", [np.array(8)], alpha=0.6, beta=0.3)
    operands = [normal(2, 3, 5), weight(3, 1, 3), weight(3), normal(2, 3, 4)]
    yield standard("CausalConvWithState", operands, "y state", dilation=2)
    for variant, queries, values in (("grouped", 4, 0), ("value_heads", 2, 6)):
        heads = values or 2
        qkv = [normal(2, 3, queries * 4), normal(2, 3, 8) / 2, normal(2, 3, heads * 5)]
        gates = [normal(2, heads, 4, 5), -np.abs(normal(2, 3, heads)), np.abs(normal(2, 3, heads)) / 2]
        counts = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values}
        yield standard(f"LinearAttention_{variant}", [*qkv, *gates], "y state states", **counts)


def cumulative() -> Iterator[Case]:
    yield standard("LogCumSumExp", [normal(3, 6, 2) * 300], axis=-2, open_sizes=True)
    special = np.float32([[-np.inf, -np.inf, 1, np.inf, np.inf, -np.inf], [0, np.nan, np.inf, 1, 2, 3]])
    yield standard("LogCumSumExp_special", [special], axis=1)
    yield standard("LogCumSumExp_empty", [normal(0, 3)])


def scatters() -> Iterator[Case]:
    indices = np.int32([[0, -3, 1, 0], [2, 2, 2, 2]])
    for dtype in (np.int8, np.int64, np.uint64):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x, updates = np.array([[high, low, 3]] * 2, dtype), np.array([[high, high - 3, low + 1, 2]] * 2, dtype)
        yield standard(f"ScatterElements_{dtype.__name__}", [x, indices, updates], axis=1, reduction="mean")
    huge = np.full((2, 4), 1.5e308)
    yield standard("ScatterElements_huge", [huge[:, :3], indices, huge], axis=1, reduction="mean")
    yield standard("ScatterND_mean", [normal(3, 4), np.int32([[0], [2], [-3]]), normal(3, 4)], reduction="mean")
    yield standard("ScatterND_whole", [normal(3, 4), np.zeros((2, 0), np.int64), normal(2, 3, 4)], reduction="add")
    yield standard("GatherND", [normal(3, 4), np.int32([[0, 1], [-1, 3]])])


def packings() -> Iterator[Case]:
    for at, (radix, digits) in enumerate(((2, 1), (8, 1), (16, 1), (32, 1), (256, 1), (3, 5), (5, 3), (3, 39))):
        bits = (radix**digits - 1).bit_length()
        grouping = {"bits": bits} if digits == 1 else {"radix": radix, "group_size": digits}
        options = {"axis": -at % 2, "open_sizes": at % 3 == 0, **grouping}
        values = np.moveaxis(integers(np.uint8, 0, radix, 43, 2), 0, options["axis"])
        for dtype, word in ((np.uint8, TensorProto.UINT8), (np.uint32, TensorProto.UINT32)):
            variant = f"{radix}_{digits}_{dtype.__name__}"
            yield standard(f"Pack_{variant}", [values], output_type=word, **options)
            packed = np.moveaxis(
                packed_words(np.moveaxis(values, options["axis"], 1), radix, digits, dtype), 1, options["axis"]
            )
            count = np.array(43)
            yield standard(f"Unpack_{variant}", [packed, count if at % 2 else Weight(count)], **options)


def packed_words(rows: np.ndarray, radix: int, digits: int, dtype: type) -> np.ndarray:
    bits, size = (radix**digits - 1).bit_length(), np.dtype(dtype).itemsize
    words = -(-(-(-rows.shape[1] // digits) * bits) // (8 * size))
    streams = [sum(int(x) * radix ** (at % digits) << at // digits * bits for at, x in enumerate(row)) for row in rows]
    return np.stack([np.frombuffer(stream.to_bytes(words * size, "little"), dtype) for stream in streams])


def gguf() -> Iterator[Case]:
    for name, kind in GGUF_FORMATS.items():
        values, size = GGUF_BLOCK_SIZES[kind]
        for variant, wrap in (("fed", np.asarray), ("constant", Weight)):
            operands = [wrap(integers(np.uint8, 0, 256, 24 * size))]
            yield standard(f"DequantizePacked_{name[5:]}_{variant}", operands, format=name, shape=[12, 2 * values])


def six_bits() -> Iterator[Case]:
    for dtype, code in (
        (ml_dtypes.float6_e2m3fn, TensorProto.FLOAT6E2M3),
        (ml_dtypes.float6_e3m2fn, TensorProto.FLOAT6E3M2),
    ):
        every, name = np.arange(63, dtype=np.uint8).view(dtype), dtype.__name__
        yield standard(f"Cast_from_{name}", [every], to=TensorProto.FLOAT)
        yield standard(f"Cast_to_{name}", [normal(201) * 12], to=code)
        scale = np.array(0.3, np.float32)
        yield standard(f"QuantizeLinear_{name}", [normal(50) * 4, scale], output_dtype=code)
        yield standard(f"DequantizeLinear_{name}", [Weight(every), scale])


def cases() -> list[Case]:
    return [*layers(), *cumulative(), *scatters(), *packings(), *gguf(), *six_bits()]
