"""Branches of different ranks, loops that change shapes, sequences of run-time length, and a key-value cache."""

from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, parser

Case = tuple[str, ModelProto, list[dict[str, np.ndarray]]]

RANDOM = np.random.default_rng(0)
SQUEEZED = """
    one = Constant<value = int64[1] {1}>()
    width = Shape<start = 1>(x)
    is_one = Equal(width, one)
    z = If(is_one)<then_branch = yes () => (a) { a = Squeeze(x, one) }, else_branch = no () => (b) { b = Identity(x) }>
"""


def model(name, ports, body, feeds):
    return name, parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> g {ports} {{ {body} }}'), feeds


def matrices(*shapes, **others):
    return [{"x": RANDOM.standard_normal(shape, np.float32), **others} for shape in shapes]


def branches():
    yield model(
        "ranks_agree_later",
        "(float[n, m] x) => (y)",
        SQUEEZED + "e = Exp(z) rank = Shape(e) count = Size(rank) f = CastLike(count, e) t = Mul(e, f) y = Flatten(t)",
        matrices((3, 1), (3, 4), (1, 1)),
    )
    yield model("one_branch_fails", "(float[n, m] x) => (y)", SQUEEZED + "y = Gemm<transB = 1>(z, z)", matrices((3, 4)))


def squeezes() -> Iterator[Case]:
    every_rank = matrices((2, 3, 4), (1, 3, 4), (2, 1, 4), (2, 3, 1), (1, 1, 4), (1, 3, 1), (1, 1, 1), (0, 1, 2))
    yield model("squeeze_to_the_output", "(float[a, b, c] x) => (y)", "s = Squeeze(x) y = Sigmoid(s)", every_rank)
    yield model(
        "squeeze_before_a_product",
        "(float[n, m, 4] x, float[4, 3] w) => (y, z)",
        "s = Squeeze(x) p = MatMul(s, w) y = Softmax(p) t = Transpose(p) u = Squeeze(t) z = Flatten<axis = 1>(u)",
        matrices((2, 5, 4), (1, 5, 4), (5, 1, 4), (1, 1, 4), w=RANDOM.standard_normal((4, 3), np.float32)),
    )
    yield model(
        "squeeze_before_a_sequence",
        "(float[n, m, 2] x) => (y)",
        "s = Squeeze(x) rows = SplitToSequence(s) y = ConcatFromSequence<axis = 0>(rows)",
        matrices((3, 4, 2), (1, 4, 2), (1, 1, 2)),
    )
    yield model("ranks_never_agree", "(float[n, m] x) => (y)", SQUEEZED + "y = Exp(z)", matrices((3, 1), (3, 4)))


def loops():
    yield model(
        "loop_grows_until_a_limit",
        "(float[n, 2] x) => (y, totals)",
        """
        always = Constant<value = bool {1}>()
        y, totals = Loop("", always, x)<body = step (int64 i, bool go, float[k, 2] old) => (bool on, new, float total) {
            new = Concat<axis = 0>(old, old)
            size = Size(new)
            limit = Constant<value = int64 {40}>()
            on = Less(size, limit)
            total = ReduceSum<keepdims = 0>(new)
        }>
        """,
        matrices((1, 2), (30, 2), (3, 2)),
    )
    yield model(
        "loop_starts_from_a_dummy",
        "(float[n, 2] x, int64 count) => (y, rows)",
        """
        dummy = Constant<value = float {7}>()
        last, y, rows = Loop(count, "", x, dummy)<
            body = step (int64 i, bool go, old, unread) => (bool on, new, sums, row) {
            on = Identity(go)
            new = Sin(old)
            sums = Add(new, old)
            row = Neg(new)
        }>
        """,
        [*matrices((3, 2), count=np.array(4)), *matrices((1, 2), count=np.array(1))],
    )
    yield model(
        "loop_changes_rank",
        "(float[n, 2] x) => (y)",
        """
        count = Constant<value = int64 {3}>()
        y = Loop(count, "", x)<body = step (int64 i, bool go, old) => (bool on, new) {
            on = Identity(go)
            first = Constant<value = int64[1] {0}>()
            new = Unsqueeze(old, first)
        }>
        """,
        matrices((4, 2)),
    )


def sequences():
    yield model(
        "split_map_and_stack",
        "(float[n, m] x) => (y)",
        """
        columns = SplitToSequence<axis = 1, keepdims = 0>(x)
        mapped = SequenceMap(columns)<body = each (float[n] a) => (float[n] b) { b = Softmax(a) }>
        y = ConcatFromSequence<axis = -1, new_axis = 1>(mapped)
        """,
        matrices((3, 5), (2, 1)),
    )
    yield model(
        "split_edit_and_join",
        "(float[n, m] x, int64[k] lengths, int64 at) => (y)",
        """
        parts = SplitToSequence<axis = 1>(x, lengths)
        part = SequenceAt(parts, at)
        fewer = SequenceErase(parts, at)
        negated = Neg(part)
        more = SequenceInsert(fewer, negated)
        y = ConcatFromSequence<axis = 1>(more)
        """,
        matrices((2, 7), lengths=np.int64([3, 0, 4]), at=np.array(-3))
        + matrices((3, 6), lengths=np.int64([1, 2, 2, 1]), at=np.array(2)),
    )


def cache():
    """The second layer's cache is made from the first's, and both are read before they are stacked."""
    yield model(
        "stacked_caches",
        "(float[1, n, 4] x, float[1, 1, 4] new) => (present, score)",
        """
        keys = Concat<axis = 1>(x, new)
        steps = Constant<value = int64[1] {1}>()
        next = ReduceMax(keys, steps)
        values = Concat<axis = 1>(x, next)
        shifted = Concat<axis = 1>(new, x)
        score = Mul(values, shifted)
        pair = Concat<axis = 0>(keys, values)
        present = Concat<axis = 0>(pair, shifted, keys)
        """,
        matrices((1, 3, 4), (1, 0, 4), (1, 50, 4), new=np.float32([[[1, -2, 3, 0]]])),
    )


def cases():
    return [*branches(), *squeezes(), *loops(), *sequences(), *cache()]
