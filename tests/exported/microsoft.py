"""One node of each operator of com.microsoft that optimised and quantised files contain."""

import numpy as np
from nodes import Weight, integers, node, normal, weight

BATCH, STEPS, PAST, HEADS, DEPTH = 2, 5, 3, 4, 16
WIDTH = HEADS * DEPTH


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
    yield node("TransposeMatMul", [normal(7, 5), normal(7, 3)], transA=1, alpha=0.5)
    activations = {name: {} for name in ("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign")}
    activations |= {name: {"activation_alpha": 0.3} for name in ("Elu", "LeakyRelu", "ThresholdedRelu")}
    both = {"activation_alpha": 0.3, "activation_beta": 0.6}
    activations |= {name: both for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus")}
    activations["Selu"] = {"activation_alpha": 1.2, "activation_gamma": 0.7}
    for name, parameters in activations.items():
        operands = [normal(3, 5), weight(7, 5), weight(7)]
        yield node(f"FusedGemm_{name}", operands, activation=name, transB=1, alpha=2.0, **parameters)


def classical():
    yield node("CDist", [normal(5, 3), weight(20, 3)], metric="sqeuclidean")
    yield node("CDist_fed", [normal(5, 3), normal(4, 3)], metric="euclidean", open_sizes=True)
    yield node("CDist_double", [np.float64(normal(5, 3)), Weight(np.float64(normal(4, 3)))], metric="euclidean")
    yield node("Inverse", [normal(2, 3, 5, 5) + 4 * np.eye(5, dtype=np.float32)[::-1]], open_sizes=True)
    for dtype in (np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64):
        yield node(f"MurmurHash3_{dtype.__name__}", [integers(dtype, -(2**40), 2**40, 2, 3)], seed=-7)
    yield node("MurmurHash3_strings", [np.array(["", "a", "ab", "abc", "abcd", "größer als"], object)], positive=0)


def experimental():
    """These are in the default domain, but only ONNX Runtime still defines them."""
    old = {"domain": "", "version": 8}
    for name in ("Affine", "ScaledTanh", "ParametricSoftplus"):
        yield node(name, [normal(3, 4)], alpha=0.7, beta=-1.5, **old)
    image = normal(2, 3, 6, 7)
    yield node("ImageScaler", [image], scale=0.5, bias=[1.0, 2.0, 3.0], **old)
    yield node("Crop", [image], border=[1, 2, 3, 0], open_sizes=True, **old)
    yield node("Crop_scale", [image], border=[1, 2, 0, 0], scale=[3, 4], **old)
    yield node("DynamicSlice", [image, np.int64([1, -3]), np.int64([9, -1]), np.int64([1, 3])], **old)
    for across, divides in ((0, 1), (1, 1), (1, 0)):
        flags = {"across_channels": across, "normalize_variance": divides}
        yield node(f"MeanVarianceNormalization_{across}{divides}", [image], **flags, **old)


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

    cos_sin = [Weight(function(normal(12, DEPTH // 2))) for function in (np.cos, np.sin)]
    for variant, steps, before in (("prompt", STEPS, 0), ("step", 1, PAST)):
        cache, total = normal(2, BATCH, 2, before, DEPTH), before + steps
        new = [tokens(width, steps) for width in (WIDTH, 2 * DEPTH, 2 * DEPTH)]
        operands = [*new, *cache, np.full(BATCH, total - 1, np.int32), np.array(total, np.int32), *cos_sin]
        shared = {"outputs": "y keys values", "num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
        yield node(f"GroupQueryAttention_{variant}", operands, **shared)
        yield node(f"GroupQueryAttention_{variant}_window", operands, local_window_size=2, softcap=3.0, **shared)
    positions = integers(np.int64, 0, 12, BATCH, STEPS)
    yield node("RotaryEmbedding", [tokens(), positions, *cos_sin])
    yield node("RotaryEmbedding_offset", [normal(BATCH, HEADS, STEPS, DEPTH), np.int64([2]), *cos_sin], interleaved=1)
    partial = {"num_heads": HEADS, "rotary_embedding_dim": 4}
    yield node("RotaryEmbedding_wide_caches", [tokens(), positions, *cos_sin], **partial)

    grouped = {"outputs": "y keys values", "num_heads": HEADS, "kv_num_heads": 2, "do_rotary": 1}
    for variant, steps, new, total in (
        ("prompt", STEPS, STEPS, STEPS),
        ("step", 1, 1, 4),
        ("shared_prompt", STEPS, 0, STEPS),
        ("shared_chunk", 3, 0, STEPS),
    ):
        batch = BATCH if steps in (1, total) else 1
        qkv = [normal(batch, steps, WIDTH), *normal(2, batch, new, 2 * DEPTH)]
        lengths = [np.full(batch, total - 1, np.int32), np.array(total, np.int32)]
        operands = [*qkv, *normal(2, batch, 2, total - new, DEPTH), *lengths, *cos_sin]
        ids = integers(np.int64, 1, 7, batch, steps)
        yield node(f"GroupQueryAttention_{variant}_positions", [*operands, ids], **grouped)
        if new == 0:
            yield node(f"GroupQueryAttention_{variant}", operands, open_sizes=True, **grouped)
    with_offsets = np.int32([5, 2, 0, 5, 10, 0, 5, 7])
    yield node("Attention_offsets", [*fused, with_offsets], num_heads=HEADS)
    yield node("MultiHeadAttention_offsets", [tokens(), tokens(), tokens(), None, with_offsets], num_heads=HEADS)


def cases():
    return [*layers(), *classical(), *experimental(), *norms(), *attentions()]
