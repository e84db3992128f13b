"""Build single layers and blocks at the sizes that real models use: python blocks.py FOLDER [NAME...]

Each case is a function that gets a graph and returns the outputs. Race them with `race.py FOLDER --quick`.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import zoo
from cases import Tensors
from onnx import TensorProto, helper
from onnx.helper import make_tensor_value_info as value_info

from graphs import ML, MS, Graph

Outputs = str | Sequence[str] | onnx.ModelProto
MODELS: dict[str, zoo.Build] = {}
f16, f32, f64, i32, i64, u8, i8 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8, np.int8


def case(block: Callable[[Graph], Outputs]) -> Callable[[Graph], Outputs]:
    def build(path: Path) -> list[Tensors]:
        g = Graph()
        outputs = block(g)
        onnx.save(outputs if isinstance(outputs, onnx.ModelProto) else g.model(outputs), path)
        return [g.feed]

    MODELS[block.__name__] = build
    return block


def floats(*values: float) -> np.ndarray:
    return np.array(values, f32)


@case
def f64_matmul(g: Graph) -> Outputs:
    return g.MatMul(g.floats(128, 256, t=f64), g.weights(256, 256, t=f64))


@case
def f64_linear_regression(g: Graph) -> Outputs:
    return g.MatMul(g.floats(5000, 50, t=f64, open_batch=True), g.weights(50, 1, t=f64))


@case
def f64_mlp_tanh(g: Graph) -> Outputs:
    return g.dense(
        g.Tanh(g.dense(g.Tanh(g.dense(g.floats(256, 20, t=f64, open_batch=True), 20, 64, f64)), 64, 64, f64)),
        64,
        3,
        f64,
    )


@case
def f64_exp(g: Graph) -> Outputs:
    return g.Exp(g.floats(65536, t=f64))


@case
def f16_matmul(g: Graph) -> Outputs:
    return g.MatMul(g.floats(64, 384, t=f16), g.weights(384, 384, t=f16))


@case
def f16_conv(g: Graph) -> Outputs:
    return g.conv(g.Relu(g.conv(g.floats(1, 32, 40, 40, t=f16), 32, 32, 3, t=f16)), 32, 32, 3, t=f16)


@case
def f16_cast(g: Graph) -> Outputs:
    return g.Cast(g.floats(262144), to=TensorProto.FLOAT16)


@case
def i32_matmul(g: Graph) -> Outputs:
    return g.MatMul(g.integers(9, 64, 256, t=i32), g.random.integers(0, 9, (256, 128)).astype(i32))


@case
def i64_arith(g: Graph) -> Outputs:
    return g.Add(g.Mul(g.integers(999, 100000), i64(31)), g.integers(999, 100000))


@case
def u8_image_normalise(g: Graph) -> Outputs:
    x = g.Cast(g.Transpose(g.integers(256, 1, 224, 224, 3, t=u8), perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    return g.Div(g.Sub(x, g.weights(1, 3, 1, 1)), floats(58, 57, 57).reshape(1, 3, 1, 1))


@case
def where_bool_mask(g: Graph) -> Outputs:
    return g.Where(g.given(g.random.random((1, 1, 256, 256)) < 0.5), g.floats(1, 8, 256, 256), -1e4)


@case
def int_mask_times_tanh(g: Graph) -> Outputs:
    return g.Mul(g.Tanh(g.floats(8, 64, 256)), g.Cast(g.integers(2, 8, 64, 1), to=TensorProto.FLOAT))


@case
def sigmoid_threshold(g: Graph) -> Outputs:
    return g.Greater(g.Sigmoid(g.floats(1, 1, 384, 384)), 0.5)


@case
def sin(g: Graph) -> Outputs:
    return g.Sin(g.Mul(g.floats(65536), 10.0))


@case
def sin_cos_embedding(g: Graph) -> Outputs:
    a = g.Mul(g.floats(512, 1), np.exp(g.weights(128) * 3))
    return g.Concat(g.Sin(a), g.Cos(a), axis=1)


@case
def pow_fraction(g: Graph) -> Outputs:
    return g.Pow(g.Abs(g.floats(65536)), 0.3)


@case
def softplus(g: Graph) -> Outputs:
    return g.Softplus(g.floats(65536))


@case
def sinh_cosh(g: Graph) -> Outputs:
    x = g.floats(32768)
    return g.Sinh(x), g.Cosh(x)


@case
def round_floor(g: Graph) -> Outputs:
    x = g.floats(131072)
    return g.Add(g.Round(x), g.Floor(x))


@case
def fmod(g: Graph) -> Outputs:
    return g.Mod(g.Mul(g.floats(32768), 100.0), 6.2831, fmod=1)


def resize(g: Graph, x: str, scale: float, **attributes: object) -> str:
    return g.Resize(x, "", floats(1, 1, scale, scale), **attributes)


@case
def resize_nearest(g: Graph) -> Outputs:
    return resize(
        g,
        g.floats(1, 128, 20, 20),
        2,
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


@case
def resize_cubic(g: Graph) -> Outputs:
    return resize(g, g.floats(1, 3, 96, 96), 2, mode="cubic")


@case
def resize_u8_nhwc(g: Graph) -> Outputs:
    return g.Resize(g.integers(256, 1, 480, 640, 3, t=u8), "", "", [1, 224, 224, 3], mode="linear")


@case
def resize_1d(g: Graph) -> Outputs:
    return g.Resize(g.floats(1, 128, 256), "", floats(1, 1, 4), mode="nearest")


@case
def grid_sample(g: Graph) -> Outputs:
    return g.GridSample(g.floats(8, 32, 40, 40), g.Tanh(g.floats(8, 300, 4, 2)))


@case
def grid_sample_corr(g: Graph) -> Outputs:
    return g.GridSample(g.floats(512, 1, 32, 32), g.Tanh(g.floats(512, 9, 9, 2)), align_corners=1)


@case
def roi_align(g: Graph) -> Outputs:
    a = g.random.random((32, 2)) * 25
    rois = g.given(np.hstack([a, a + 5 + g.random.random((32, 2)) * 18]).astype(f32))
    return g.RoiAlign(
        g.floats(1, 128, 50, 50), rois, np.zeros(32, i64), output_height=7, output_width=7, sampling_ratio=2
    )


@case
def pad_reflect(g: Graph) -> Outputs:
    return g.Pad(g.floats(1, 64, 64, 64), [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect")


@case
def tile(g: Graph) -> Outputs:
    return g.Tile(g.floats(2000, 3), [8, 8])


@case
def trilu(g: Graph) -> Outputs:
    return g.Trilu(g.floats(512, 512))


@case
def onehot(g: Graph) -> Outputs:
    return g.OneHot(g.integers(256, 1024), i64(256), floats(0, 1))


@case
def topk_vocab(g: Graph) -> Outputs:
    return g.TopK(g.floats(1, 151936), [50], outs=2)


@case
def topk_router(g: Graph) -> Outputs:
    return g.TopK(g.floats(4096, 8), [2], outs=2)


@case
def sort_rows(g: Graph) -> Outputs:
    return g.TopK(g.floats(128, 128), [128], outs=2)


@case
def argmax_vocab(g: Graph) -> Outputs:
    return g.ArgMax(g.floats(4, 50257), axis=1)


@case
def argmax_10(g: Graph) -> Outputs:
    return g.ArgMax(g.floats(10000, 10, open_batch=True), axis=1)


@case
def nms(g: Graph) -> Outputs:
    a = g.random.random((1, 8400, 2)) * 600
    boxes = g.given(np.concatenate([a, a + 20 + g.random.random((1, 8400, 2)) * 80], 2).astype(f32))
    return g.NonMaxSuppression(
        boxes, g.given((g.random.random((1, 80, 8400)) ** 400).astype(f32)), [100], floats(0.45), floats(0.25)
    )


@case
def nonzero(g: Graph) -> Outputs:
    return g.NonZero(g.Greater(g.floats(256, 512), 2.0))


@case
def unique(g: Graph) -> Outputs:
    return g.Unique(g.integers(500, 20000), outs=4)


@case
def gather_last_axis(g: Graph) -> Outputs:
    return g.Gather(g.floats(2000, 100), g.random.permutation(100)[:60], axis=1)


@case
def gather_rows3(g: Graph) -> Outputs:
    return g.Gather(g.floats(5000, 3), g.integers(5000, 50000))


@case
def gather_elements(g: Graph) -> Outputs:
    return g.GatherElements(g.floats(256, 512), g.integers(512, 256, 256), axis=1)


@case
def scatter_elements_add(g: Graph) -> Outputs:
    return g.ScatterElements(
        np.zeros((1000, 32), f32), g.Expand(g.integers(1000, 8000, 1), [8000, 32]), g.floats(8000, 32), reduction="add"
    )


@case
def embedding_bag(g: Graph) -> Outputs:
    return g.ReduceSum(g.Gather(g.weights(20000, 64), g.integers(20000, 256, 32)), [1], keepdims=0)


@case
def cumsum(g: Graph) -> Outputs:
    return g.CumSum(g.floats(256, 512), i64(1))


@case
def reduce_leading(g: Graph) -> Outputs:
    return g.ReduceMean(g.floats(4096, 64), [0])


@case
def reduce_mid_narrow(g: Graph) -> Outputs:
    return g.ReduceMax(g.floats(1024, 32, 4), [1])


@case
def reduce_logsumexp(g: Graph) -> Outputs:
    return g.ReduceLogSumExp(g.floats(256, 512), [1])


@case
def softmax_2(g: Graph) -> Outputs:
    return g.Softmax(g.floats(20000, 2))


@case
def layernorm_8(g: Graph) -> Outputs:
    return g.LayerNormalization(g.floats(16384, 8), g.weights(8), g.weights(8))


@case
def group_norm_block(g: Graph) -> Outputs:
    x = g.conv(g.floats(1, 64, 48, 48), 64, 64, 1)
    y = g.Reshape(
        g.InstanceNormalization(g.Reshape(x, [0, 32, -1]), np.ones(32, f32), np.zeros(32, f32)), [1, 64, 48, 48]
    )
    return g.conv(g.silu(g.Add(g.Mul(y, g.weights(64, 1, 1)), g.weights(64, 1, 1))), 64, 64, 1)


@case
def lrn(g: Graph) -> Outputs:
    return g.LRN(g.floats(1, 64, 27, 27), size=5)


@case
def pixel_shuffle(g: Graph) -> Outputs:
    return g.DepthToSpace(g.conv(g.floats(1, 16, 96, 96), 16, 12, 1), blocksize=2, mode="CRD")


@case
def space_to_depth(g: Graph) -> Outputs:
    return g.SpaceToDepth(g.floats(1, 3, 320, 320), blocksize=2)


@case
def conv_grouped_4(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 128, 56, 56), 128, 128, 3, 32)


@case
def conv_grouped_8(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 256, 28, 28), 256, 256, 3, 32)


@case
def depthwise_multiplier(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 32, 56, 56), 32, 64, 3, 32)


@case
def depthwise_7(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 96, 56, 56), 96, 96, 7, 96)


@case
def depthwise_1d_31(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 256, 200), 256, 256, 31, 256, axes=1)


@case
def conv_1_to_1(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 1, 256, 256), 1, 1, 5)


@case
def conv_to_rgb(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 32, 96, 96), 32, 3, 3)


@case
def conv_3d(g: Graph) -> Outputs:
    return g.conv(g.floats(1, 8, 20, 20, 20), 8, 16, 3, axes=3)


@case
def conv_patches(g: Graph) -> Outputs:
    return g.Conv(g.floats(1, 3, 224, 224), g.weights(192, 3, 16, 16), strides=[16, 16])


@case
def conv_runtime_weights(g: Graph) -> Outputs:
    return g.Conv(g.floats(1, 256, 8, 8), g.floats(256, 256, 3, 3), pads=[1] * 4)


@case
def convT_2x2(g: Graph) -> Outputs:
    return g.ConvTranspose(g.floats(1, 64, 32, 32), g.weights(64, 32, 2, 2), strides=[2, 2])


@case
def convT_depthwise(g: Graph) -> Outputs:
    return g.ConvTranspose(g.floats(1, 64, 32, 32), g.weights(64, 1, 4, 4), strides=[2, 2], pads=[1] * 4, group=64)


@case
def convT_istft(g: Graph) -> Outputs:
    return g.ConvTranspose(g.floats(1, 514, 100), g.weights(514, 1, 512), strides=[128])


@case
def convT_gan_first(g: Graph) -> Outputs:
    return g.ConvTranspose(g.floats(1, 100, 1, 1), g.weights(100, 512, 4, 4))


@case
def squeeze_excite(g: Graph) -> Outputs:
    x = g.silu(g.conv(g.silu(g.conv(g.floats(1, 40, 28, 28), 40, 240, 1)), 240, 240, 5, 240))
    return g.conv(
        g.Mul(x, g.Sigmoid(g.conv(g.silu(g.conv(g.GlobalAveragePool(x), 240, 10, 1)), 10, 240, 1))), 240, 40, 1
    )


@case
def conv_silu(g: Graph) -> Outputs:
    return g.silu(g.conv(g.silu(g.conv(g.floats(1, 3, 160, 160), 3, 16, 3, stride=2)), 16, 32, 3, stride=2))


@case
def maxpool_nchw(g: Graph) -> Outputs:
    return g.MaxPool(g.floats(1, 64, 112, 112), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


@case
def maxpool_1_channel(g: Graph) -> Outputs:
    return g.MaxPool(g.floats(1, 1, 240, 320), kernel_shape=[9, 9], pads=[4] * 4)


@case
def avgpool_1d_trend(g: Graph) -> Outputs:
    return g.AveragePool(g.floats(32, 7, 360), kernel_shape=[25])


@case
def maxpool_indices(g: Graph) -> Outputs:
    return g.MaxPool(g.floats(1, 32, 64, 64), kernel_shape=[2, 2], strides=[2, 2], outs=2)


@case
def maxpool_u8(g: Graph) -> Outputs:
    return g.MaxPool(g.integers(256, 1, 64, 56, 56, t=u8), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


@case
def bmm_3x3(g: Graph) -> Outputs:
    return g.MatMul(g.floats(10000, 3, 3), g.floats(10000, 3, 3))


@case
def bmm_dlrm(g: Graph) -> Outputs:
    x = g.floats(256, 27, 16)
    return g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))


@case
def matmul_constant_left(g: Graph) -> Outputs:
    return g.MatMul(g.weights(512, 512), g.floats(512, 4))


@case
def einsum_bilinear(g: Graph) -> Outputs:
    return g.Einsum(g.floats(256, 32), g.weights(16, 32, 32), g.floats(256, 32), equation="bi,oij,bj->bo")


@case
def attention_tiny_heads(g: Graph) -> Outputs:
    q, k, v = (g.floats(256, 4, 6, 8) for _ in range(3))
    return g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))), v)


@case
def edge_conv(g: Graph) -> Outputs:
    p, x = g.floats(4, 128, 2), g.floats(4, 128, 32)
    r = g.ReduceSum(g.Mul(p, p), [2])
    d = g.Sub(g.Sub(g.Mul(g.MatMul(p, g.Transpose(p, perm=[0, 2, 1])), 2.0), r), g.Transpose(r, perm=[0, 2, 1]))
    at = g.Add(g.Slice(g.TopK(d, [17], outs=2)[1], [1], [17], [2]), (np.arange(4) * 128).reshape(4, 1, 1))
    near, own = g.Gather(g.Reshape(x, [-1, 32]), at), g.Tile(g.Unsqueeze(x, [2]), [1, 1, 16, 1])
    e = g.Transpose(g.Concat(own, g.Sub(near, own), axis=3), perm=[0, 3, 1, 2])
    return g.ReduceMean(g.Relu(g.conv(e, 64, 32, 1)), [3], keepdims=0)


@case
def pairwise_3d(g: Graph) -> Outputs:
    x = g.floats(256, 3)
    d = g.Sub(g.Unsqueeze(x, [0]), g.Unsqueeze(x, [1]))
    return g.Sqrt(g.ReduceSum(g.Mul(d, d), [2]))


def nbits(g: Graph, m: int, k: int, n: int, level: int) -> str:
    packed = g.random.integers(0, 256, (n, k // 32, 16)).astype(u8)
    return g.MatMulNBits(
        g.floats(m, k),
        packed,
        np.abs(g.weights(n * k // 32)) * f32(0.02),
        domain=MS,
        K=k,
        N=n,
        bits=4,
        block_size=32,
        accuracy_level=level,
    )


@case
def nbits_decode(g: Graph) -> Outputs:
    return nbits(g, 1, 2048, 4096, 4)


@case
def nbits_prefill(g: Graph) -> Outputs:
    return nbits(g, 64, 1024, 1024, 4)


def qconv(g: Graph, x: str, c: int, f: int, k: int, groups: int = 1, stride: int = 1) -> str:
    w = g.random.integers(-60, 60, (f, c // groups, k, k)).astype(i8)
    return g.QLinearConv(
        x, 0.05, u8(128), w, 0.002, i8(0), 0.05, u8(128), group=groups, pads=[k // 2] * 4, strides=[stride] * 2
    )


@case
def q_depthwise(g: Graph) -> Outputs:
    return qconv(g, qconv(g, g.integers(256, 1, 144, 56, 56, t=u8), 144, 144, 3, 144), 144, 144, 3, 144)


@case
def q_conv_3x3(g: Graph) -> Outputs:
    return qconv(g, qconv(g, g.integers(256, 1, 64, 40, 40, t=u8), 64, 64, 3), 64, 64, 3)


@case
def q_add(g: Graph) -> Outputs:
    return g.QLinearAdd(
        g.integers(256, 1, 64, 56, 56, t=u8),
        0.05,
        u8(128),
        g.integers(256, 1, 64, 56, 56, t=u8),
        0.04,
        u8(120),
        0.07,
        u8(125),
        domain=MS,
    )


@case
def q_matmul_activations(g: Graph) -> Outputs:
    return g.QLinearMatMul(
        g.integers(256, 12, 128, 64, t=u8),
        0.02,
        u8(128),
        g.integers(256, 12, 64, 128, t=u8),
        0.02,
        u8(128),
        0.5,
        u8(128),
    )


def rnn(g: Graph, op: str, gates: int, t: int, b: int, i: int, h: int, d: int = 1, **a: object) -> str:
    """A layer of `h` units in `d` directions, on `t` steps of a batch of `b` with `i` inputs."""
    return getattr(g, op)(
        g.floats(t, b, i),
        g.weights(d, gates * h, i) * 8,
        g.weights(d, gates * h, h) * 8,
        g.weights(d, 2 * gates * h),
        hidden_size=h,
        direction=["forward", "bidirectional"][d - 1],
        **a,
    )


@case
def gru_bidirectional(g: Graph) -> Outputs:
    return rnn(g, "GRU", 3, 50, 1, 128, 128, 2, linear_before_reset=1)


@case
def lstm_tiny_batch512(g: Graph) -> Outputs:
    return rnn(g, "LSTM", 4, 20, 512, 4, 5)


@case
def stft_400(g: Graph) -> Outputs:
    return g.STFT(g.floats(1, 16000, 1), i64(160), np.hanning(400).astype(f32), i64(400))


def loop(
    g: Graph, iterations: int, x: str, shape: list[int], step: Callable[[Graph], str], scan: bool = False
) -> Outputs:
    b = Graph(g.random)
    y = step(b)
    outs = [value_info(b.Identity("c"), TensorProto.BOOL, []), value_info(y, TensorProto.FLOAT, shape)] + [
        value_info(b.Identity(y), TensorProto.FLOAT, shape)
    ] * scan
    body = helper.make_graph(
        b.nodes,
        "b",
        [
            value_info("i", TensorProto.INT64, []),
            value_info("c", TensorProto.BOOL, []),
            value_info("h", TensorProto.FLOAT, shape),
        ],
        outs,
        b.initializers,
    )
    return g.Loop(g.given(np.array(iterations)), np.array(True), x, body=body, outs=1 + scan)


@case
def loop_tiny(g: Graph) -> Outputs:
    return loop(g, 500, g.floats(1, 16), [1, 16], lambda b: b.Tanh(b.dense("h", 16, 16)), True)


@case
def loop_scatter_row(g: Graph) -> Outputs:
    return loop(
        g,
        128,
        g.floats(128, 256),
        [128, 256],
        lambda b: b.ScatterND("h", b.Reshape("i", [1, 1]), b.Tanh(b.Gather("h", b.Reshape("i", [1])))),
    )


def forest(g: Graph, rows: int, trees: int, leaves: int, skew: float, classes: int = 0) -> Outputs:
    a: dict[str, Any] = {k: [] for k in "treeids nodeids featureids modes values truenodeids falsenodeids".split()}
    votes = []
    for t in range(trees):
        kids: dict[int, int] = {}
        open_ = [0]
        while len(open_) < leaves:
            n = open_.pop(-1 if g.random.random() < skew else g.random.integers(len(open_)))
            k = 2 * len(kids) + 1
            kids[n] = k
            open_ += [k, k + 1]
        for n in range(2 * leaves - 1):
            k = kids.get(n, 0)
            for key, v in zip(
                a,
                (
                    t,
                    n,
                    int(g.random.integers(30)),
                    "BRANCH_LEQ" if k else "LEAF",
                    float(g.random.normal()),
                    k,
                    k and k + 1,
                ),
                strict=True,
            ):
                a[key].append(v)
            if not k:
                votes += [(t, n, c, float(g.random.random())) for c in range(classes or 1)]
    p = "class" if classes else "target"
    a = {"nodes_" + k: v for k, v in a.items()} | {
        f"{p}_{k}": v for k, v in zip(["treeids", "nodeids", "ids", "weights"], zip(*votes, strict=True), strict=True)
    }
    x = g.floats(rows, 30, open_batch=True)
    if classes:
        return g.TreeEnsembleClassifier(x, domain=ML, outs=2, classlabels_int64s=list(range(classes)), **a)
    return g.TreeEnsembleRegressor(x, domain=ML, n_targets=1, **a)


@case
def trees_unbalanced(g: Graph) -> Outputs:
    return forest(g, 256, 100, 63, 0.9)


@case
def trees_multiclass(g: Graph) -> Outputs:
    return forest(g, 256, 50, 200, 0.2, 10)


@case
def svc_rbf(g: Graph) -> Outputs:
    return g.SVMClassifier(
        g.floats(64, 64, open_batch=True),
        domain=ML,
        outs=2,
        kernel_type="RBF",
        kernel_params=[0.02, 0.0, 3.0],
        classlabels_ints=list(range(10)),
        vectors_per_class=[80] * 10,
        support_vectors=g.weights(800 * 64).tolist(),
        coefficients=g.weights(9 * 800).tolist(),
        rho=g.weights(45).tolist(),
    )


@case
def label_encoder_int(g: Graph) -> Outputs:
    return g.LabelEncoder(
        g.integers(20000, 20000), domain=ML, keys_int64s=list(range(20000)), values_floats=g.weights(20000).tolist()
    )


@case
def tfidf(g: Graph) -> Outputs:
    return g.TfIdfVectorizer(
        g.integers(3000, 32, 200),
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        ngram_counts=[0, 3000],
        ngram_indexes=list(range(8000)),
        pool_int64s=list(range(3000))
        + [int(v) for p in g.random.choice(9000000, 5000, replace=False) for v in divmod(p, 3000)],
    )


@case
def mlp_batch20000(g: Graph) -> Outputs:
    return g.Softmax(
        g.dense(g.Relu(g.dense(g.Relu(g.dense(g.floats(20000, 16, open_batch=True), 16, 32)), 32, 32)), 32, 5)
    )


@case
def cnn1d_batch10000(g: Graph) -> Outputs:
    return g.ReduceMean(
        g.Relu(g.conv(g.Relu(g.conv(g.floats(10000, 2, 8, open_batch=True), 2, 4, 3, axes=1)), 4, 4, 3, axes=1)), [2]
    )


@case
def avgpool_rgb_2x2(g: Graph) -> Outputs:
    return g.AveragePool(g.floats(1, 3, 224, 224), kernel_shape=[2, 2], strides=[2, 2])


@case
def convT_decoder_small(g: Graph) -> Outputs:
    return g.ConvTranspose(
        g.Relu(g.ConvTranspose(g.floats(1, 256, 4, 4), g.weights(256, 128, 4, 4), strides=[2, 2], pads=[1] * 4)),
        g.weights(128, 64, 4, 4),
        strides=[2, 2],
        pads=[1] * 4,
    )


@case
def conv_stft_filterbank(g: Graph) -> Outputs:
    return g.Conv(g.floats(1, 1, 8000), g.weights(258, 1, 256), strides=[128])


@case
def conv_fir_decimate(g: Graph) -> Outputs:
    return g.Conv(g.floats(1, 1, 48000), g.weights(1, 1, 41), strides=[3])


@case
def f16_gelu(g: Graph) -> Outputs:
    return g.Gelu(g.floats(64, 1024, t=f16))


@case
def f16_mbconv(g: Graph) -> Outputs:
    x = g.floats(1, 24, 40, 40, t=f16)
    y = g.silu(g.conv(g.silu(g.conv(x, 24, 96, 1, t=f16)), 96, 96, 3, 96, t=f16))
    return g.Add(x, g.conv(y, 96, 24, 1, t=f16))


@case
def f64_mlp_1row(g: Graph) -> Outputs:
    return g.dense(
        g.Relu(g.dense(g.Relu(g.dense(g.floats(1, 100, t=f64, open_batch=True), 100, 256, f64)), 256, 256, f64)),
        256,
        10,
        f64,
    )


@case
def pow_cube_gelu(g: Graph) -> Outputs:
    x = g.floats(65536)
    return g.Mul(g.Mul(x, 0.5), g.Add(g.Tanh(g.Mul(g.Add(x, g.Mul(g.Pow(x, 3.0), 0.044715)), 0.7978846)), 1.0))


@case
def i64_narrow_rows(g: Graph) -> Outputs:
    return g.Add(g.integers(99, 50000, 2), [3, 4])


@case
def transpose_f32_hwc(g: Graph) -> Outputs:
    return g.Transpose(g.floats(224, 224, 3), perm=[2, 0, 1])


@case
def quantize_linear(g: Graph) -> Outputs:
    return g.QuantizeLinear(g.floats(1, 3, 224, 224), 0.02, u8(128))


@case
def q_softmax(g: Graph) -> Outputs:
    return g.QLinearSoftmax(
        g.integers(256, 512, 128, t=u8), 0.05, u8(128), 1 / 256, u8(0), domain=MS, axis=-1, opset=13
    )


@case
def gqa_decode(g: Graph) -> Outputs:
    q, k, v = g.floats(1, 1, 896), g.floats(1, 1, 128), g.floats(1, 1, 128)
    return g.GroupQueryAttention(
        q,
        k,
        v,
        g.floats(1, 2, 1023, 64),
        g.floats(1, 2, 1023, 64),
        g.given(np.array([1023], i32)),
        g.given(np.array(1024, i32)),
        domain=MS,
        num_heads=14,
        kv_num_heads=2,
        outs=3,
    )


@case
def lstm_512(g: Graph) -> Outputs:
    return rnn(g, "LSTM", 4, 20, 1, 64, 512)


@case
def position_table_sliced(g: Graph) -> Outputs:
    """A constant table that the exporter left as a formula, of which an open length takes the start."""
    at, x = g.Unsqueeze(g.Range(0.0, 5000.0, 1.0), [1]), g.given(g.weights(64, 256), ["a", 256])
    table = g.Sin(g.Mul(at, np.exp(-np.arange(256, dtype=f32) / 28)))
    return g.Add(x, g.Slice(table, [0], g.Shape(x, end=1)))


def network(g: Graph, name: str, form: str | None = None) -> onnx.ModelProto:
    """A whole network of torchvision with seeded weights: as exported, converted to f16, or statically quantised."""
    import torchvision
    from onnxruntime import quantization as q
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    image = g.floats(1, 3, 224, 224)

    class Reader(q.CalibrationDataReader):
        feeds = iter([g.feed])

        def get_next(self) -> Tensors | None:
            return next(self.feeds, None)

    with tempfile.TemporaryDirectory() as work:
        path, net = Path(work) / "model.onnx", zoo.calibrated(torchvision.models.get_model(name)).eval()
        example = (torch.from_numpy(g.feed[image]),)
        torch.onnx.export(net, example, path, dynamo=False, input_names=[image], opset_version=17)
        if form == "qdq":
            q.quant_pre_process(path, path, skip_symbolic_shape=True)
            q.quantize_static(path, path, Reader(), per_channel=True, activation_type=q.QuantType.QUInt8)
        model = onnx.load(path)
    if form == "f16":
        halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
        halved.topological_sort()
        return halved.model
    return model


@case
def net_efficientnet_b0(g: Graph) -> Outputs:
    return network(g, "efficientnet_b0")


@case
def net_efficientnet_b0_f16(g: Graph) -> Outputs:
    return network(g, "efficientnet_b0", "f16")


@case
def net_efficientnet_b0_qdq(g: Graph) -> Outputs:
    return network(g, "efficientnet_b0", "qdq")


@case
def net_swin_t(g: Graph) -> Outputs:
    return network(g, "swin_t")


if __name__ == "__main__":
    zoo.main(MODELS)
