//! Each choice of a kernel, on a layer that must get it.

use sofie_runtime::f16;

use crate::graph::{Graph, OPEN, operations};

fn with<T>(build: impl FnOnce(&Graph) -> T) -> Graph {
    let g = Graph::new();
    build(&g);
    g
}

#[test]
fn each_method_of_convolution_is_chosen_for_its_layers() {
    for (method, side, filters @ [_, channels, _], groups) in [
        ("Depthwise", 14, [32, 1, 3], 32),
        ("Depthwise", 14, [64, 1, 3], 32),
        ("Depthwise", 14, [64, 4, 3], 16),
        ("Direct", OPEN, [32, 3, 3], 1),
        ("Dots", 40, [1, 64, 3], 1),
        ("Indirect", 3, [256, 256, 3], 1),
        ("Paired", 28, [16, 8, 3], 1),
        ("Planar", OPEN, [1, 1, 5], 1),
        ("Winograd", 56, [64, 64, 3], 1),
    ] {
        let g = with(|g| g.conv(g.input(&[1, channels * groups, side, side]), filters, groups as i64));
        g.selects(&[&format!("method: {method}")]);
    }
}

#[test]
fn options_rule_methods_out() {
    let g = with(|g| g.conv(g.input(&[1, 64, 56, 56]), [64, 64, 3], 1));
    for generator in [g.generator().winograd(false), g.generator().optimize(false)] {
        assert!(!generator.program_after("selected").unwrap().to_string().contains("Winograd"));
    }
}

#[test]
fn transposed_convolutions() {
    let transposed = |filters: usize, groups: i64| {
        let attributes = [("strides", vec![2i64; 2].into()), ("group", groups.into())];
        with(|g| g.op_with("ConvTranspose", &[g.input(&[1, 32, 9, 9]), g.weights(&[32, filters, 4, 4])], attributes))
    };
    transposed(32, 1).selects(&["method: Transposed"]);
    transposed(1, 32).selects(&["OverlapAdd(", "weights:"]);
    let tiled = |size: usize| {
        let strides = [("strides", vec![2i64; 2].into())];
        let g =
            with(|g| g.op_with("ConvTranspose", &[g.input(&[1, 32, size, size]), g.weights(&[32, 32, 2, 2])], strides));
        operations(&g.after_pass("selected"))
    };
    assert_eq!([tiled(9), tiled(40)], ["Map DenseChain Map", "BatchedGemm"]);
    with(|g| g.op("ConvTranspose", &[g.input(&[1, 32, 1, 1]), g.weights(&[32, 32, 4, 4])])).selects(&["OverlapAdd("]);
}

#[test]
fn other_convolutions() {
    with(|g| g.op("Conv", &[g.input(&[1, 8, 20, 20]), g.input(&[16, 8, 3, 3])])).selects(&["PackConv("]);
    let doubles = |g: &Graph| [g.input_of(&[1, 2, 5], f64::from), g.weights_of(&[2, 2, 3], f64::from)];
    with(|g| g.op_with("ConvTranspose", &doubles(g), [("strides", vec![2i64].into())])).selects(&["PlainConv("]);
    for (channels, groups) in [(16, 1i64), (1, 16)] {
        let operands = |g: &Graph| [g.dequantized_input(&[1, 16, 9, 9]), g.dequantized_weights(&[16, channels, 3, 3])];
        with(|g| g.quantized(g.op_with("Conv", &operands(g), [("group", groups.into())])))
            .selects(&["Int8Conv(", "zero_point:"]);
    }
    with(|g| g.op("Conv", &[g.dequantized_input(&[1, 16, 9, 9]), g.dequantized_weights(&[16, 16, 1, 1])]))
        .selects(&["Int8Gemm("]);
}

#[test]
fn wide_planes_are_pooled_as_they_lie() {
    let g = with(|g| g.op_with("MaxPool", &[g.input(&[2, 8, 20, 20])], [("kernel_shape", vec![3i64; 2].into())]));
    g.selects(&["f32[16, 1, 18, 18] = Pool("]);
}

#[test]
fn matmuls_of_floats() {
    with(|g| g.dense(g.input(&[OPEN, 300]), 300, 300)).selects(&["= Gemm("]);
    with(|g| g.dense(g.input(&[1, 16]), 16, 16)).selects(&["TinyChain("]);
    with(|g| g.dense(g.input(&[50, 16]), 16, 16)).selects(&["DenseChain("]);
    with(|g| g.op("MatMul", &[g.input(&[2, 5, 6]), g.input(&[2, 6, 7])])).selects(&["BatchedGemm("]);
    with(|g| g.op("MatMul", &[g.weights(&[64, 64]), g.input(&[64, 4])])).selects(&["f32[4, 64] = Gemm("]);
}

#[test]
fn matmuls_of_other_types() {
    fn product<T: sofie_runtime::Element>(rows: usize, convert: fn(f32) -> T) -> Graph {
        with(|g| g.op("MatMul", &[g.input_of(&[rows, 128], convert), g.weights_of(&[128, 640], convert)]))
    }

    product(4, f64::from).selects(&["TypedGemm("]);
    product(4, |x| x as i32).selects(&["TypedGemm("]);
    product(4, |x| x as i64).selects(&["PlainMatMul("]);
    product(1, f16::from_f32).selects(&["WeightOnlyGemm(", "format: F16"]);
    product(64, f16::from_f32).selects(&["= Gemm("]);
}

#[test]
fn quantized_matmuls() {
    with(|g| g.op("MatMul", &[g.dequantized_input(&[4, 70]), g.dequantized_weights(&[70, 70])]))
        .selects(&["Int8Gemm("]);
    with(|g| g.op("MatMul", &[g.dequantized_input(&[2, 8, 9]), g.dequantized_input(&[2, 9, 5])]))
        .selects(&["PackInt8(", "Int8Gemm("]);
    for level in [0i64, 4] {
        let attributes = [("K", 128i64), ("N", 128), ("bits", 4), ("block_size", 32), ("accuracy_level", level)];
        let operands =
            |g: &Graph| [g.input(&[OPEN, 128]), g.weights_of(&[128, 4, 16], |x| (x * 99.0) as u8), g.weights(&[512])];
        let g = with(|g| {
            g.op_with("com.microsoft.MatMulNBits", &operands(g), attributes.map(|(name, x)| (name, x.into())))
        });
        g.selects(&["WeightOnlyGemm(", "bits: 4"]);
        assert_eq!(g.generator().program_after("selected").unwrap().to_string().contains("rounds_to_int8"), level == 4);
    }
}

#[test]
fn an_embedding_shares_the_weights_of_the_last_layer() {
    let g = Graph::new();
    let table = g.weights(&[2000, 8]);
    g.op("MatMul", &[g.op("Gather", &[table, g.input_of(&[OPEN], |x| x as i64)]), g.transposed(table, &[1, 0])]);
    g.selects(&["GatherColumns("]);
}

#[test]
fn grouped_causal_attention_has_no_mask_and_no_copy() {
    let g = Graph::new();
    let operands = [4, 2, 2].map(|heads| g.input(&[1, heads, OPEN, 8]));
    g.op_with("Attention", &operands, [("is_causal", 1i64.into())]);
    g.selects(&["highest: 0"]);
    assert_eq!(crate::graph::operations(&g.generator().program_after("selected").unwrap()), "TiledAttention");
}

#[test]
fn many_keys_are_hashed() {
    for (count, kernel) in [(3, "= Lookup("), (100, "HashedLookup(")] {
        let attributes =
            [("keys_int64s", Vec::from_iter(0..count).into()), ("values_int64s", vec![1i64; count as usize].into())];
        with(|g| g.op_with("ai.onnx.ml.LabelEncoder", &[g.input_of(&[OPEN], |x| x as i64)], attributes))
            .selects(&[kernel]);
    }
}

#[test]
fn bytes_masks_and_small_integers_stay_on_vectors() {
    let is_one_vector_loop = |g: Graph| {
        let program = g.generator().program_after("selected").unwrap().to_string();
        assert!(program.matches("kind:").count() == 1 && program.contains("kind: Lanes"), "{program}");
    };
    is_one_vector_loop(with(|g| {
        g.quantized(g.op("Add", &[g.dequantized_input(&[OPEN]), g.dequantized_input(&[OPEN])]))
    }));
    is_one_vector_loop(with(|g| g.op("Where", &[g.input_of(&[OPEN], |x| x > 0.0), g.input(&[OPEN]), g.scalar(0f32)])));
    is_one_vector_loop(with(|g| g.op("Trilu", &[g.input(&[500, 500])])));
}

#[test]
fn one_integer_operation_leaves_the_rest_of_a_formula_on_vectors() {
    let mask = |g: &Graph| g.op_with("Cast", &[g.input_of(&[OPEN], |x| x as i64)], [("to", 1i64.into())]);
    with(|g| g.op("Tanh", &[g.op("Mul", &[g.input(&[OPEN]), mask(g)])])).selects(&["kind: Scalars", "kind: Lanes"]);
}

#[test]
fn an_open_batch_shares_one_buffer_among_many_live_tensors() {
    let g = Graph::new();
    let mut parts = vec![g.input(&[OPEN, 16, 8, 8])];
    for layers in 1..12 {
        let joined = g.op("Relu", &[g.op_with("Concat", &parts, [("axis", 1i64.into())])]);
        parts.push(g.conv(joined, [16, 16 * layers, 3], 1));
    }
    // The other buffer is the output's.
    assert!(g.generator().compile().unwrap().summary().buffers <= 2);
}

#[test]
fn sums_and_shrinking_images_read_bytes_as_they_are() {
    with(|g| g.op("GlobalAveragePool", &[g.dequantized_input(&[OPEN, 8, 9, 9])])).selects(&["ByteSum(x: %t1"]);
    with(|g| {
        let image = g.input_of(&[1, 3, 40, 40], |x| (x * 100.0 + 100.0) as u8);
        let (none, sizes) = (g.constant::<f32>(&[0], &[]), g.ints(&[1, 3, 8, 8]));
        g.op_with("Resize", &[image, none, none, sizes], [("mode", "linear".into())])
    })
    .selects(&["Resize(x: %t1"]);
}
