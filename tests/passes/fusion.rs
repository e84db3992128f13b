//! Each pass for the CPU, on a model that it changes. `tests/random_graphs` checks their results.

use crate::graph::{Graph, Name, OPEN, has, operations};

fn halved(g: &Graph, x: Name) -> Name {
    g.op_with("MaxPool", &[x], [("kernel_shape", vec![2i64; 2].into()), ("strides", vec![2i64; 2].into())])
}

fn quantized_layer(g: &Graph) -> Name {
    g.op("MatMul", &[g.dequantized_input(&[4, 70]), g.dequantized_weights(&[70, 70])])
}

#[test]
fn few_quantized_weights_are_widened() {
    let g = Graph::new();
    g.op("MatMul", &[g.input(&[4, 70]), g.dequantized_weights(&[70, 70])]);
    assert!(!g.pass("widen-operands", "MatMul", "FusedMatMul").contains("quantized"));
}

#[test]
fn a_convolution_and_the_map_after_it_lie_channels_last() {
    let g = Graph::new();
    g.op("Exp", &[g.conv(g.input(&[1, 2, 5, 5]), [3, 2, 3], 1)]);
    let after = g.pass("choose-layouts", "FusedConv Map", "FusedConv Map");
    assert_eq!(after.matches("strides [75, 1, 15, 3] =").count(), 2, "{after}");
}

#[test]
fn a_pairwise_bias_lies_along_the_keys() {
    let g = Graph::new();
    let bias = g.op("Exp", &[g.conv(g.input(&[1, 3, 5, 5]), [2, 3, 1], 1)]);
    let [queries, keys, values] = [(); 3].map(|()| g.input(&[1, 2, 5, 8]));
    g.op("Attention", &[queries, keys, values, bias]);
    let operations = "FusedConv Map Reduce Map Attention Map";
    let after = g.pass("choose-layouts", operations, operations);
    has(&after, &["f32[1, 2, 5, 5] = Map("]);
}

#[test]
fn an_int8_layer_takes_in_its_scales_and_its_rounding() {
    let g = Graph::new();
    g.quantized(quantized_layer(&g));
    has(&g.pass("fuse-int8-scales", "FusedMatMul Map Map Map", "FusedMatMul Map"), &["scales:"]);
    has(&g.pass("fuse-requantization", "FusedMatMul Map", "FusedMatMul"), &["zero_point: 128"]);
}

#[test]
fn an_epilogue_takes_in_a_residual_and_a_clamp() {
    let g = Graph::new();
    let x = g.input(&[OPEN, 8]);
    g.op("Relu", &[g.op("Add", &[g.dense(x, 8, 8), x])]);
    has(&g.pass("fuse-epilogues", "FusedMatMul Map Map", "FusedMatMul"), &["residual:", "clamp: [0.0, inf]"]);
}

#[test]
fn the_projections_of_an_attention_are_merged() {
    let g = Graph::new();
    let x = g.input(&[1, OPEN, 8]);
    let projections = [(); 3].map(|()| g.dense(x, 8, 8));
    g.op_with("Attention", &projections, [("q_num_heads", 2i64.into()), ("kv_num_heads", 2i64.into())]);
    g.pass("merge-projections", "FusedMatMul FusedMatMul FusedMatMul Attention", "FusedMatMul Attention");
}

#[test]
fn weights_are_reordered_in_place_of_a_flattened_image() {
    let g = Graph::new();
    g.dense(g.op("Flatten", &[g.conv(g.input(&[1, 2, 5, 5]), [3, 2, 3], 1)]), 75, 4);
    g.pass("reorder-flattened-weights", "FusedConv Map FusedMatMul", "FusedConv FusedMatMul");
}

#[test]
fn maps_are_fused() {
    let g = Graph::new();
    let x = g.input(&[OPEN, 8]);
    g.op("Mul", &[x, g.op("Sigmoid", &[x])]);
    has(&g.pass("fuse-maps", "Map Map", "Map"), &["Mul(x0, Sigmoid(x0))"]);
}

#[test]
fn each_reader_dequantizes_for_itself() {
    let g = Graph::new();
    let x = g.dequantized_input(&[OPEN, 8]);
    g.op("MatMul", &[g.op("Exp", &[x]), g.transposed(g.op("Tanh", &[x]), &[1, 0])]);
    g.pass("fuse-maps", "Map Map Map FusedMatMul", "Map Map FusedMatMul");
}

/// The sines of a product of two constants, which is far larger than they are.
fn table(g: &Graph, rows: usize) -> Name {
    g.op("Sin", &[g.op("Mul", &[g.weights(&[rows, 1]), g.weights(&[300])])])
}

#[test]
fn a_large_constant_is_stored_or_computed_only_where_it_is_read() {
    let g = Graph::new();
    g.op("Gather", &[table(&g, 300), g.input_of(&[OPEN], |x| x as i64)]);
    g.pass("fold-large-constants", "Map Gather", "Gather");

    let g = Graph::new();
    g.op("Gather", &[table(&g, 20_000), g.input_of(&[OPEN], |x| x as i64)]);
    has(&g.pass("fold-large-constants", "Map Gather", "Gather Map"), &["f32[n, 300] = Map"]);
}

#[test]
fn a_function_of_a_byte_is_a_table() {
    let g = Graph::new();
    g.quantized(g.op("Sigmoid", &[g.dequantized_input(&[OPEN, 8])]));
    g.pass("tabulate-bytes", "Map", "ByteTable");
}

#[test]
fn bytes_are_added_without_a_division() {
    let g = Graph::new();
    g.quantized(g.op("Add", &[g.dequantized_input(&[OPEN, 8]), g.dequantized_input(&[OPEN, 8])]));
    has(&g.pass("fold-byte-scales", "Map", "Map"), &["Round(Add(Mul(Sub(f32(x0), 120.0), 0.5), Mul("]);
}

#[test]
fn subnormal_weights_become_zeros() {
    let g = Graph::new();
    g.op("MatMul", &[g.input(&[OPEN, 2]), g.constant(&[2, 2], &[1e-40f32, 2e-38, -1e-39, 0.5])]);
    let program = g.after_pass("flush-subnormal-weights");
    let weights = program.body.nodes[0].operands()[1];
    assert_eq!(*program.values.floats(weights).unwrap(), [0.0, 2e-38, 0.0, 0.5]);
}

#[test]
fn a_short_reduction_is_unrolled() {
    let g = Graph::new();
    let x = g.input(&[OPEN, 3]);
    g.op("ReduceSum", &[g.op("Mul", &[x, x]), g.ints(&[1])]);
    g.pass("unroll-short-reductions", "Map Reduce", "Map");
}

#[test]
fn a_convolution_takes_in_a_pool_and_the_clamp_after_it() {
    let g = Graph::new();
    g.op("Relu", &[halved(&g, g.conv(g.input(&[1, 1, 28, 28]), [8, 1, 3], 1))]);
    has(&g.pass("fuse-pools", "FusedConv Pool Map", "FusedConv Map"), &["pooled: true"]);
    has(&g.pass("fuse-pooled-epilogues", "FusedConv Map", "FusedConv"), &["clamp:"]);
}

#[test]
fn an_epilogue_takes_in_an_activation() {
    let g = Graph::new();
    g.op("Gelu", &[g.dense(g.input(&[OPEN, 8]), 8, 8)]);
    has(&g.pass("fuse-activations", "FusedMatMul Map", "FusedMatMul"), &["activation:", "Erf("]);
}

#[test]
fn a_depthwise_convolution_runs_with_its_pointwise_neighbours() {
    let g = Graph::new();
    let wide = g.conv(g.conv(g.input(&[1, 8, 32, 32]), [48, 8, 1], 1), [48, 1, 3], 48);
    has(&g.pass("fuse-separable", "FusedConv FusedConv", "Map SeparableConv"), &["expand:"]);
    g.conv(wide, [8, 48, 1], 1);
    has(&g.pass("fuse-separable", "FusedConv FusedConv FusedConv", "Map SeparableConv"), &["expand:", "project:"]);
}

#[test]
fn pointwise_convolutions_and_patches_are_matmuls() {
    let g = Graph::new();
    g.conv(g.input(&[1, 8, 5, 5]), [4, 8, 1], 1);
    g.pass("convolutions-to-matmuls", "FusedConv", "FusedMatMul");

    let g = Graph::new();
    g.op_with("Conv", &[g.input(&[1, 3, 16, 16]), g.weights(&[4, 3, 8, 8])], [("strides", vec![8i64; 2].into())]);
    g.pass("convolutions-to-matmuls", "FusedConv", "Map FusedMatMul");
}

#[test]
fn weights_that_are_fed_are_not_packed_for_a_few_pixels() {
    let g = Graph::new();
    g.op("Conv", &[g.input(&[1, 8, 4, 4]), g.input(&[16, 8, 3, 3])]);
    g.pass("convolutions-to-matmuls", "FusedConv", "Map FusedMatMul Map");
}

#[test]
fn a_convolution_of_doubles_is_a_matmul() {
    let g = Graph::new();
    g.op("Conv", &[g.input_of(&[1, 2, 5], f64::from), g.weights_of(&[2, 2, 3], f64::from)]);
    g.pass("convolutions-to-matmuls", "FusedConv", "Map FusedMatMul Map");
}

#[test]
fn a_transposed_convolution_of_few_filters_is_a_matmul_and_an_overlap_add() {
    let g = Graph::new();
    g.op_with("ConvTranspose", &[g.input(&[1, 16, 9]), g.weights(&[16, 1, 8])], [("strides", vec![2i64].into())]);
    g.pass("convolutions-to-matmuls", "FusedConv", "FusedMatMul OverlapAdd");
}

#[test]
fn zero_weights_are_skipped_unless_they_may_be_replaced() {
    let g = Graph::new();
    g.op("MatMul", &[g.weights_of(&[100, 100], |x| if x > 0.95 { x } else { 0.0 }), g.input(&[100, OPEN])]);
    g.pass("skip-zero-weights", "FusedMatMul", "SparseGemm");
    assert_eq!(operations(&g.generator().external_weights(true).program_after("fused").unwrap()), "FusedMatMul");
}

#[test]
fn small_dense_layers_are_chained() {
    let g = Graph::new();
    g.op("Softmax", &[g.dense(g.op("Tanh", &[g.dense(g.input(&[OPEN, 4]), 4, 8)]), 8, 3)]);
    has(&g.pass("chain-dense-layers", "FusedMatMul FusedMatMul Softmax", "FusedChain"), &["Tanh(x0)", "softmax: true"]);
}

#[test]
fn the_copy_that_a_kernel_needs_is_fused_and_compiled() {
    let g = Graph::new();
    g.conv(g.op("Exp", &[g.input(&[1, 16, 9, 9])]), [16, 1, 3], 16);
    g.pass("select-kernels", "Map FusedConv", "Map Map FastConv");
    g.pass("fuse-copies", "Map Map FastConv", "Map FastConv");
    g.pass("compile-regions", "Map FastConv", "Region FastConv");
}
