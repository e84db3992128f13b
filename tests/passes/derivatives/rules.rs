//! A small model for each rule. Its first input is the one that the compiled test takes the derivative by.

use sofie::Attribute;

use crate::graph::{Graph, Name, OPEN};

type Rule = (&'static str, fn(&Graph) -> Name);

fn ints(numbers: &[i64]) -> Attribute {
    numbers.to_vec().into()
}

fn unary(g: &Graph, operators: &[&str]) -> Name {
    let x = g.input_of(&[OPEN, 4], |x| x * 0.15 + 0.7);
    g.op("Sum", &Vec::from_iter(operators.iter().map(|op| g.op(op, &[x]))))
}

/// A layer as frameworks export it. Its hidden state is longer than any vector, and no multiple of one.
fn usual_recurrent<const N: usize>(g: &Graph, op: &str, gates: usize, attributes: [(&str, Attribute); N]) -> Name {
    let (x, w, r) =
        (g.input(&[OPEN, 2, 2]), g.weights(&[2, gates * 19, 2]), g.weights_of(&[2, gates * 19, 19], |x| x / 4.0));
    let mut inputs = vec![x, w, r, g.weights(&[2, gates * 38]), Name::NONE, g.input(&[2, 2, 19])];
    inputs.extend((gates == 4).then(|| g.input(&[2, 2, 19])));
    let mut attributes = attributes.to_vec();
    attributes.extend([("hidden_size", 19.into()), ("direction", "bidirectional".into())]);
    g.op("Sum", &g.op_giving(op, &inputs, &attributes, if gates == 4 { 3 } else { 2 }))
}

fn recurrent<const N: usize>(g: &Graph, op: &str, gates: usize, attributes: [(&str, Attribute); N]) -> Name {
    let (x, w, r) = (g.input(&[OPEN, 3, 2]), g.input(&[2, gates * 4, 2]), g.input(&[2, gates * 4, 4]));
    let mut inputs = vec![x, w, r, g.input(&[2, gates * 8]), g.constant(&[3], &[3i32, 2, 0]), g.input(&[2, 3, 4])];
    inputs.extend((gates == 4).then(|| [g.input(&[2, 3, 4]), g.input(&[2, 12])]).into_iter().flatten());
    let mut attributes = attributes.to_vec();
    attributes.extend([("hidden_size", 4.into()), ("direction", "bidirectional".into())]);
    g.op("Sum", &g.op_giving(op, &inputs, &attributes, if gates == 4 { 3 } else { 2 }))
}

fn resize(g: &Graph, shape: &[usize], sizes: &[i64], mode: &str) -> Name {
    g.op_with("Resize", &[g.input(shape), Name::NONE, Name::NONE, g.ints(sizes)], [("mode", mode.into())])
}

fn sample(g: &Graph, mode: &str, padding: &str) -> Name {
    let inputs = [g.input(&[2, 2, 3, 4]), g.input_of(&[2, 2, 3, 2], |x| x * 1.37)];
    g.op_with("GridSample", &inputs, [("mode", mode.into()), ("padding_mode", padding.into())])
}

fn scatter(g: &Graph, reduction: &str, indices: [i64; 4]) -> Name {
    let (x, indices) = (g.input(&[3, 2]), g.constant(&[2, 2], &indices));
    g.op_with("ScatterElements", &[x, indices, g.input(&[2, 2])], [("reduction", reduction.into())])
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    ("functions", |g| unary(g, &["Sqrt", "Exp", "Log", "Tanh", "Erf", "Sigmoid", "Sin", "Cos", "Tan", "Abs", "Neg", "Reciprocal"])),
    ("inverses", |g| unary(g, &["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"])),
    ("activations", |g| unary(g, &["Relu", "Elu", "Selu", "LeakyRelu"])),
    ("smooth_activations", |g| unary(g, &["Softplus", "Softsign", "Gelu", "Mish", "HardSwish"])),
    ("broadcasts", |g| {
        let (x, y) = (g.input(&[OPEN, 1, 4]), g.input_of(&[2, 1], |x| x + 1.5));
        g.op("Sum", &[g.op("Div", &[x, y]), g.op("Pow", &[y, x]), g.op("Max", &[x, g.op("Sub", &[y, g.scalar(1.6f32)])]), g.op("Mul", &[x, x])])
    }),
    ("views", |g| {
        let x = g.transposed(g.input(&[OPEN, 6, 4]), &[2, 0, 1]);
        let part = g.op("Slice", &[x, g.ints(&[1, 5]), g.ints(&[3, 0]), g.ints(&[0, 2]), g.ints(&[1, -2])]);
        g.op_with("Concat", &[part, g.op("Slice", &[x, g.ints(&[2]), g.ints(&[4])])], [("axis", 2.into())])
    }),
    ("gather", |g| g.op_with("Gather", &[g.input(&[OPEN, 4, 2]), g.constant(&[2, 2], &[3i64, 0, -1, 1])], [("axis", 1.into())])),
    ("gather_nd", |g| g.op("GatherND", &[g.input(&[3, 2, 2]), g.constant(&[3, 2], &[2i64, 1, 0, 0, 2, 1])])),
    ("scatter", |g| scatter(g, "none", [2, 0, 1, 2])),
    ("scatter_add", |g| scatter(g, "add", [2, 0, 2, 0])),
    ("scatter_mul", |g| scatter(g, "mul", [2, 0, 2, 0])),
    ("scatter_max", |g| scatter(g, "max", [2, 0, 2, 0])),
    ("pad", |g| g.op_with("Pad", &[g.input(&[OPEN, 4]), g.ints(&[1, 2, 0, 3])], [("mode", "reflect".into())])),
    ("top_k", |g| g.op_giving("TopK", &[g.input(&[OPEN, 6]), g.ints(&[2])], &[], 2)[0]),
    ("reductions", |g| {
        let x = g.input(&[OPEN, 3, 2]);
        g.op("Sum", &["ReduceSum", "ReduceMax", "ReduceProd", "ReduceMean", "ReduceLogSumExp", "ReduceL2"].map(|op| g.op(op, &[x, g.ints(&[0, 2])])))
    }),
    ("cumulative", |g| g.op_with("CumSum", &[g.input(&[OPEN, 3]), g.scalar(0i64)], [("exclusive", 1.into()), ("reverse", 1.into())])),
    ("softmax", |g| { let x = g.input(&[OPEN, 5]); g.op("Add", &[g.op("Softmax", &[x]), g.op_with("LogSoftmax", &[x], [("axis", 0.into())])]) }),
    ("norm", |g| g.op("LayerNormalization", &[g.input(&[OPEN, 2, 5]), g.input(&[5]), g.input(&[5])])),
    ("rms_norm", |g| g.op("RMSNormalization", &[g.input(&[OPEN, 5]), g.input(&[5])])),
    ("dft", |g| g.op_with("DFT", &[g.input(&[2, 5, 1]), g.scalar(6i64)], [("onesided", 1.into())])),
    ("inverse_dft", |g| g.op_with("DFT", &[g.input(&[2, 5, 2]), g.scalar(4i64)], [("inverse", 1.into())])),
    ("matmul", |g| g.op("MatMul", &[g.input(&[OPEN, 2, 3]), g.input(&[2, 1, 3, 4])])),
    ("dense", |g| g.op("Gemm", &[g.input(&[OPEN, 3]), g.weights(&[3, 20]), g.input(&[20])])),
    ("conv", |g| {
        let attributes = [("strides", ints(&[2, 1])), ("dilations", ints(&[1, 2])), ("pads", ints(&[1, 0, 0, 2])), ("group", 2.into())];
        g.op_with("Conv", &[g.input(&[OPEN, 4, 5, 4]), g.input(&[6, 2, 3, 2]), g.input(&[6])], attributes)
    }),
    ("conv_transpose", |g| {
        let attributes = [("strides", ints(&[3])), ("pads", ints(&[1, 0])), ("output_padding", ints(&[2])), ("group", 2.into())];
        g.op_with("ConvTranspose", &[g.input(&[2, 4, OPEN]), g.input(&[4, 3, 4])], attributes)
    }),
    ("max_pool", |g| g.op_with("MaxPool", &[g.input(&[1, 25, 3, 2])], [("kernel_shape", ints(&[3, 2])), ("pads", ints(&[1, 0, 1, 1]))])),
    ("tiled_pools", |g| {
        let (x, window) = (g.input(&[OPEN, 2, 4, 6]), [("kernel_shape", ints(&[2, 3])), ("strides", ints(&[2, 3]))]);
        g.op("Mul", &["MaxPool", "AveragePool"].map(|op| g.op_with(op, &[x], window.clone())))
    }),
    ("average_pool", |g| {
        let attributes = [("kernel_shape", ints(&[3])), ("strides", ints(&[2])), ("pads", ints(&[1, 0])), ("ceil_mode", 1.into())];
        g.op_with("AveragePool", &[g.input(&[2, 2, 7])], attributes)
    }),
    ("resize", |g| resize(g, &[1, 2, 3, 4], &[1, 2, 7, 3], "cubic")),
    ("long_resize", |g| resize(g, &[1, 70, 2], &[1, 101, 2], "linear")),
    ("long_nearest", |g| resize(g, &[1, 1, 70], &[1, 1, 31], "nearest")),
    ("grid_sample", |g| sample(g, "linear", "zeros")),
    ("cubic_grid_sample", |g| sample(g, "cubic", "reflection")),
    ("attention", |g| {
        let inputs = [g.input(&[1, 4, OPEN, 2]), g.input(&[1, 2, OPEN, 2]), g.input(&[1, 2, OPEN, 3]), g.input(&[OPEN, OPEN])];
        g.op_with("Attention", &inputs, [("is_causal", 1.into())])
    }),
    ("rnn", |g| recurrent(g, "RNN", 1, [])),
    ("gru", |g| recurrent(g, "GRU", 3, [])),
    ("gru_reset_after", |g| recurrent(g, "GRU", 3, [("linear_before_reset", 1.into())])),
    ("lstm", |g| recurrent(g, "LSTM", 4, [("clip", 1.5f32.into())])),
    ("usual_rnn", |g| usual_recurrent(g, "RNN", 1, [])),
    ("usual_gru", |g| usual_recurrent(g, "GRU", 3, [("linear_before_reset", 1.into())])),
    ("usual_lstm", |g| usual_recurrent(g, "LSTM", 4, [])),
    ("determinant", |g| g.op("Det", &[g.op("Sin", &[g.input_of(&[2, 3, 3], |x| x * 9.0)])])),
    ("loop", |g| {
        let (x, w) = (g.input(&[OPEN, 2]), g.input(&[2, 2]));
        g.repeated(x, |h| g.op("Tanh", &[g.op("Add", &[g.op("MatMul", &[h, w]), x])]))
    }),
    ("blocks_that_read_channels_last", |g| {
        let x = g.op("Conv", &[g.input(&[1, 2, 3, 2]), g.input(&[3, 2, 2, 1])]);
        let condition = g.op("Greater", &[g.op("ReduceMax", &[x]), g.scalar(-9.0f32)]);
        let repeated = g.repeated(x, |h| g.op("Sin", &[g.op("Mul", &[h, x])]));
        g.branch(condition, || g.op("Mul", &[repeated, x]), || g.op("Exp", &[x]))
    }),
    ("growing_loop", |g| g.repeated(g.input(&[1, 2]), |h| g.op_with("Concat", &[h, g.op("Sin", &[h])], [("axis", 0.into())]))),
    ("branch", |g| {
        let x = g.input(&[OPEN, 2]);
        let condition = g.op("Greater", &[g.op("ReduceMax", &[x]), g.scalar(-2.0f32)]);
        g.branch(condition, || g.repeated(x, |h| g.op("Mul", &[h, g.op("Cos", &[x])])), || g.op("Exp", &[x]))
    }),
];
