//! Each pass of core's, on a model that it changes.

use std::f32::consts::PI;

use sofie_runtime::f16;

use crate::graph::{Graph, Name, OPEN, has};

#[test]
fn atan2_is_recognized() {
    let g = Graph::new();
    let (y, x, zero, pi) = (g.input(&[5]), g.input(&[5]), g.scalar(0f32), g.scalar(PI));
    let angle = g.op("Atan", &[g.op("Div", &[y, x])]);
    let turned = g.op("Where", &[g.op("Greater", &[y, zero]), g.op("Add", &[angle, pi]), g.op("Sub", &[angle, pi])]);
    g.op("Where", &[g.op("Less", &[x, zero]), turned, angle]);
    has(&g.pass("recognize-atan2", "Map Map Map Map Map Map Map Map", "Map"), &["Atan2(x0, "]);
}

#[test]
fn half_floats_are_not_rounded_between_operators() {
    let g = Graph::new();
    g.op("Tanh", &[g.op("Exp", &[g.input_of(&[5], f16::from_f32)])]);
    has(&g.pass("widen-half-floats", "Map Map", "Map Map Map Map"), &["expr: Tanh(x0)"]);
}

#[test]
fn duplicates_are_merged() {
    let g = Graph::new();
    let x = g.input(&[5]);
    g.op("Add", &[g.op("Exp", &[x]), g.op("Exp", &[x])]);
    g.pass("merge-duplicates", "Map Map Map", "Map Map");
}

#[test]
fn a_matmul_of_dequantized_operands_is_one_of_bytes() {
    let g = Graph::new();
    g.op("MatMul", &[g.dequantized_input(&[4, 70]), g.dequantized_weights(&[70, 70])]);
    has(&g.pass("keep-matmuls-quantized", "Map Map MatMul", "MatMul Map Map"), &["accumulator: i32"]);

    let g = Graph::new();
    g.op("MatMul", &[g.dequantized_input(&[2, 4, 9]), g.dequantized_input(&[2, 9, 5])]);
    has(&g.pass("keep-matmuls-quantized", "Map Map MatMul", "MatMul Map Map"), &["accumulator: i32"]);
}

#[test]
fn a_matmul_keeps_quantized_weights() {
    let g = Graph::new();
    g.op("MatMul", &[g.input(&[4, 70]), g.dequantized_weights(&[70, 70])]);
    has(&g.pass("keep-matmuls-quantized", "Map MatMul", "MatMul"), &["i8[70, 70] quantized"]);
}

#[test]
fn a_pad_becomes_the_padding_of_a_convolution() {
    let g = Graph::new();
    let padded = g.op("Pad", &[g.input(&[1, 2, 6]), g.ints(&[0, 0, 2, 0, 0, 1])]);
    g.op("Conv", &[padded, g.weights(&[3, 2, 3])]);
    has(&g.pass("fold-conv-padding", "Concat Conv", "Conv"), &["pads: [2, 1]"]);
}

#[test]
fn a_convolution_of_dequantized_operands_is_one_of_bytes() {
    let g = Graph::new();
    g.op("Conv", &[g.dequantized_input(&[1, 2, 6]), g.dequantized_weights(&[4, 2, 3])]);
    has(&g.pass("keep-convs-quantized", "Map Map Conv", "Conv Map Map"), &["accumulator: i32"]);
}

#[test]
fn constants_are_folded() {
    let g = Graph::new();
    g.op("Add", &[g.input(&[5000]), g.op("Exp", &[g.weights(&[5000])])]);
    g.pass("fold-constants", "Map Map", "Map");
}

#[test]
fn a_layer_norm_and_a_softmax_are_recognized() {
    let g = Graph::new();
    let (x, axes) = (g.input(&[OPEN, 8]), g.ints(&[1]));
    let centred = g.op("Sub", &[x, g.op("ReduceMean", &[x, axes])]);
    let variance = g.op("ReduceMean", &[g.op("Mul", &[centred, centred]), axes]);
    g.op("Div", &[centred, g.op("Sqrt", &[g.op("Add", &[variance, g.scalar(1e-5f32)])])]);
    g.pass("recognize-normalization", "Reduce Map Map Map Reduce Map Map Map Map", "Norm");

    let g = Graph::new();
    let (x, axes) = (g.input(&[OPEN, 8]), g.ints(&[1]));
    let powers = g.op("Exp", &[g.op("Sub", &[x, g.op("ReduceMax", &[x, axes])])]);
    g.op("Div", &[powers, g.op("ReduceSum", &[powers, axes])]);
    g.pass("recognize-normalization", "Reduce Map Map Reduce Map", "Softmax");
}

#[test]
fn causal_attention_is_recognized() {
    let g = Graph::new();
    let [q, k, v] = [(); 3].map(|()| g.input(&[2, 6, 4]));
    let hidden = Vec::from_iter((0..36).map(|at| if at % 6 > at / 6 { f32::NEG_INFINITY } else { 0.0 }));
    let scores = g.op("Mul", &[g.op("MatMul", &[q, g.transposed(k, &[0, 2, 1])]), g.scalar(0.5f32)]);
    g.op("MatMul", &[g.op("Softmax", &[g.op("Add", &[scores, g.constant(&[6, 6], &hidden)])]), v]);
    let after = g.pass("recognize-attention", "MatMul Map Map Softmax MatMul", "Attention");
    has(&after, &["scale: 0.5", "highest: 0"]);
    assert!(!after.contains("mask:"), "{after}");
}

#[test]
fn rotary_embeddings_are_one_map() {
    let part = |g: &Graph, x, start, end, step| {
        g.op("Slice", &[x, g.ints(&[start]), g.ints(&[end]), g.ints(&[-1]), g.ints(&[step])])
    };
    let joined = |g: &Graph, parts: &[Name]| g.op_with("Concat", parts, [("axis", (-1i64).into())]);

    let g = Graph::new();
    let (x, cos, sin) = (g.input(&[2, OPEN, 8]), g.input(&[OPEN, 8]), g.input(&[OPEN, 8]));
    let rotated = joined(&g, &[g.op("Neg", &[part(&g, x, 4, 8, 1)]), part(&g, x, 0, 4, 1)]);
    g.op("Add", &[g.op("Mul", &[x, cos]), g.op("Mul", &[rotated, sin])]);
    g.pass("recognize-rotary", "Map Concat Map Map Map", "Map");

    for interleaved in [false, true] {
        let g = Graph::new();
        let (x, cos, sin) = (g.input(&[2, OPEN, 8]), g.input(&[OPEN, 4]), g.input(&[OPEN, 4]));
        let [a, b] = if interleaved { [(0, 8, 2), (1, 8, 2)] } else { [(0, 4, 1), (4, 8, 1)] }
            .map(|(start, end, step)| part(&g, x, start, end, step));
        let left = g.op("Sub", &[g.op("Mul", &[a, cos]), g.op("Mul", &[b, sin])]);
        let right = g.op("Add", &[g.op("Mul", &[a, sin]), g.op("Mul", &[b, cos])]);
        joined(&g, &[left, right].map(|y| if interleaved { g.op("Unsqueeze", &[y, g.ints(&[-1])]) } else { y }));
        g.pass("recognize-rotary", "Map Map Map Map Map Map Concat", "Map");
    }
}

#[test]
fn scales_are_folded_into_a_convolution() {
    let g = Graph::new();
    g.op("Mul", &[g.conv(g.input(&[1, 2, 5, 5]), [3, 2, 3], 1), g.weights(&[3, 1, 1])]);
    g.pass("fold-conv-scales", "Conv Map", "Conv");
}

#[test]
fn scales_are_folded_into_a_dense_layer() {
    let g = Graph::new();
    g.op("Mul", &[g.dense(g.input(&[OPEN, 4]), 4, 3), g.weights(&[3])]);
    g.pass("fold-dense-scales", "MatMul Map", "MatMul");
}

#[test]
fn what_every_iteration_would_compute_moves_out_of_the_loop() {
    let g = Graph::new();
    let (state, memory) = (g.input(&[OPEN, 8]), g.input(&[OPEN, 8]));
    g.repeated(state, |state| g.op("Mul", &[g.op("Tanh", &[state]), g.dense(memory, 8, 8)]));
    g.pass("hoist-invariants", "Loop Map MatMul Map", "MatMul Loop Map Map");
}

#[test]
fn what_may_fail_stays_in_its_loop() {
    let g = Graph::new();
    let [state, a, b] = [(); 3].map(|()| g.input_of(&[8], |x| 200 + (x * 100.0) as i32));
    g.repeated(state, |state| g.op("Sub", &[g.op("Div", &[g.op("Neg", &[a]), b]), state]));
    g.pass("hoist-invariants", "Loop Map Map Map", "Map Loop Map Map");
}
