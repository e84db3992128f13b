"""One node of each operator of com.microsoft that optimised and quantised files contain."""

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)
BATCH, STEPS, PAST, HEADS, DEPTH = 2, 5, 3, 4, 16
WIDTH = HEADS * DEPTH


class Weight:
    """An operand that is an initializer. Any other is an input of the model."""

    def __init__(self, array):
        self.array = np.asarray(array)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def weight(*shape):
    return Weight(normal(*shape) / 4)


def integers(dtype, low, high, *shape):
    return RANDOM.integers(low, high, shape, dtype)


def node(name, operands, outputs="y", domain="com.microsoft", **attributes):
    """`name` is the operator, perhaps followed by an underscore and a variant. An output `_` is left out."""
    names = ["" if operand is None else f"x{at}" for at, operand in enumerate(operands)]
    given = dict(zip(names, operands, strict=True))
    feed = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}
    weights = [numpy_helper.from_array(value.array, key) for key, value in given.items() if isinstance(value, Weight)]
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feed.items()
    ]
    results = ["" if output == "_" else output for output in outputs.split()]
    operator = helper.make_node(name.split("_")[0], names, results, domain=domain, **attributes)
    graph = helper.make_graph([operator], name, inputs, [ValueInfoProto(name=y) for y in results if y], weights)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return name, helper.make_model(graph, opset_imports=opsets, ir_version=10), [feed]


def tokens(width=WIDTH, steps=STEPS):
    return normal(BATCH, steps, width)


def layers():
    yield node("Gelu", [tokens()])
    yield node("BiasGelu", [tokens(), weight(WIDTH)])
    yield node("FastGelu", [tokens(), weight(WIDTH)])
    yield node("QuickGelu", [tokens()], alpha=1.5)
    yield node("FusedMatMul", [normal(2, 7, 5), normal(2, 3, 7)], transA=1, transB=1, alpha=0.5)
    yield node("FusedMatMul_batches", [normal(5, 2, 7), normal(7, 2, 3)], transBatchA=1, transBatchB=1)
    conv = [normal(1, 8, 9, 9), weight(16, 8, 3, 3), weight(16)]
    yield node("FusedConv", conv, activation="LeakyRelu", activation_params=[0.2], pads=[1] * 4)
    yield node("FusedConv_sum", [*conv, normal(1, 16, 7, 7)], activation="Clip", activation_params=[-1.0, 2.0])


def norms():
    scale, shift, bias = weight(WIDTH), weight(WIDTH), weight(WIDTH)
    yield node("SimplifiedLayerNormalization", [tokens(), scale], domain="", epsilon=1e-5)
    yield node("SkipLayerNormalization", [tokens(), tokens(), scale, shift, bias], "y _ _ sum")
    yield node("SkipSimplifiedLayerNormalization", [tokens(), tokens(), scale], "y _ _ sum", epsilon=1e-5)
    ids = [integers(np.int32, 0, count, BATCH, STEPS) for count in (20, 2)]
    tables = [weight(count, WIDTH) for count in (20, 9, 2)]
    yield node("EmbedLayerNormalization", [*ids, *tables, scale, shift, padding(STEPS)], "y lengths sum")


def padding(keys):
    return np.int32(np.arange(keys) < [[keys], [keys - 2]])


def attentions():
    fused = [tokens(), weight(WIDTH, 3 * WIDTH), weight(3 * WIDTH)]
    yield node("Attention", [*fused, padding(STEPS)], num_heads=HEADS)
    yield node("Attention_lengths", [*fused, np.int32([5, 2]), None, normal(1, HEADS, STEPS, STEPS)], num_heads=HEADS)
    past = normal(2, BATCH, HEADS, PAST, DEPTH)
    yield node("Attention_past", [*fused, padding(PAST + STEPS), past], "y present", num_heads=HEADS, unidirectional=1)
    crossed = [tokens(), tokens(steps=7), tokens(steps=7), weight(3 * WIDTH), padding(7)]
    yield node("MultiHeadAttention", crossed, num_heads=HEADS, scale=0.3)
    cached = [tokens(), tokens(), tokens(), None, None, None, *past]
    yield node("MultiHeadAttention_past", cached, "y keys values", num_heads=HEADS, unidirectional=1)

    turns = [Weight(function(normal(12, DEPTH // 2))) for function in (np.cos, np.sin)]
    for variant, steps, before in (("prompt", STEPS, 0), ("step", 1, PAST)):
        cache, total = normal(2, BATCH, 2, before, DEPTH), before + steps
        new = [tokens(width, steps) for width in (WIDTH, 2 * DEPTH, 2 * DEPTH)]
        operands = [*new, *cache, np.full(BATCH, total - 1, np.int32), np.array(total, np.int32), *turns]
        shared = {"outputs": "y keys values", "num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
        yield node(f"GroupQueryAttention_{variant}", operands, **shared)
        yield node(f"GroupQueryAttention_{variant}_window", operands, local_window_size=2, softcap=3.0, **shared)
    positions = integers(np.int64, 0, 12, BATCH, STEPS)
    yield node("RotaryEmbedding", [tokens(), positions, *turns])
    yield node("RotaryEmbedding_offset", [normal(BATCH, HEADS, STEPS, DEPTH), np.int64([2]), *turns], interleaved=1)


def quantized():
    # Unsigned weights, because without VNNI ONNX Runtime's products of signed ones saturate.
    codes, zeros = Weight(integers(np.uint8, 0, 256, WIDTH, 24)), Weight(integers(np.uint8, 100, 150, 24))
    scales = Weight(np.abs(normal(24)) / 100)
    yield node("DynamicQuantizeMatMul", [tokens(), codes, scales, zeros, weight(24)])
    left, scale, zero = integers(np.uint8, 0, 256, STEPS, WIDTH), np.array(0.02, np.float32), np.array(120, np.uint8)
    yield node("MatMulIntegerToFloat", [left, codes, scale, scales, zero, zeros, weight(24)])
    for bits in (4, 8):
        packed, steps = Weight(integers(np.uint8, 0, 256, 24, 2, 4 * bits)), Weight(normal(24, 2) / 2**bits)
        sizes = {"K": WIDTH, "N": 24, "bits": bits, "block_size": 32}
        yield node(f"MatMulNBits_{bits}", [tokens(), packed, steps], **sizes)
        offsets = Weight(integers(np.uint8, 0, 256, 24, bits // 4))
        yield node(f"MatMulNBits_{bits}_zeros", [normal(1, WIDTH), packed, steps, offsets, None, weight(24)], **sizes)


def cases():
    return [*layers(), *norms(), *attentions(), *quantized()]
