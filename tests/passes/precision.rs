//! Which layers `--precision` lowers, what calibration makes of them, and how close the compiled results stay.

use std::fs::File;
use std::path::PathBuf;

use sofie::{Generator, Precision};
use sofie_runtime::{AnyTensor, npy};
use tempfile::TempDir;

use crate::graph::{Graph, OPEN, has, operations};
use crate::harness::Cases;

fn selected(generator: Generator) -> String {
    generator.program_after("selected").unwrap().to_string()
}

/// Weights of the size that keeps the results of `count` terms near 1.
fn conv(g: &Graph, x: crate::graph::Name, [filters, channels, size]: [usize; 3]) -> crate::graph::Name {
    let y = g.conv(x, [filters, channels, size], 1);
    g.op("Mul", &[y, g.scalar(1.5 / ((channels * size * size) as f32).sqrt())])
}

/// A stem, a pool and a residual block.
fn residual_network() -> Graph {
    let g = Graph::new();
    let stem = g.op("Relu", &[conv(&g, g.input(&[1, 16, 32, 32]), [32, 16, 3])]);
    let x = g.op_with("MaxPool", &[stem], [("kernel_shape", vec![2i64, 2].into()), ("strides", vec![2i64, 2].into())]);
    let inner = g.op("Relu", &[conv(&g, x, [32, 32, 3])]);
    let sum = g.op("Relu", &[g.op("Add", &[conv(&g, inner, [32, 32, 3]), x])]);
    conv(&g, sum, [32, 32, 3]);
    g
}

/// An embedding, attention and a wide layer.
fn encoder() -> Graph {
    let g = Graph::new();
    let ids = g.input_of(&[1, 40], |x| (x * 2000.0) as i64);
    let x = g.op("Gather", &[g.weights(&[4096, 256]), ids]);
    let scaled = |y| g.op("Mul", &[y, g.scalar(0.05f32)]);
    let heads = [("q_num_heads", 4.into()), ("kv_num_heads", 4.into())];
    let mixed = g.op_with("Attention", &[(); 3].map(|()| scaled(g.dense(x, 256, 400))), heads);
    scaled(g.dense(mixed, 400, 200));
    g
}

fn saved(folder: &TempDir, arrays: &[(&str, &AnyTensor)]) -> PathBuf {
    let path = folder.path().join("samples.npz");
    npy::write_archive(File::create(&path).unwrap(), arrays.iter().map(|(name, array)| (*name, array.view()))).unwrap();
    path
}

#[test]
fn large_layers_are_lowered_and_small_ones_left_alone() {
    let bf16 = selected(encoder().generator().precision(Precision::Bf16));
    has(&bf16, &["bf16[4096, 256]", "precision: Bf16"]);
    assert_eq!(bf16.matches("precision: Bf16").count(), 3, "{bf16}");
    let int8 = selected(encoder().generator().precision(Precision::Int8));
    has(&int8, &["i8[4096, 256]", "QuantizeRows", "DynamicInt8Gemm"]);
    has(&selected(residual_network().generator().precision(Precision::Int8)), &["DynamicInt8Conv"]);

    let small = Graph::new();
    small.dense(small.dense(small.input(&[OPEN, 64]), 64, 64), 64, 10);
    for precision in [Precision::Bf16, Precision::Int8] {
        assert_eq!(selected(small.generator().precision(precision)), selected(small.generator()));
    }
    let bytes = |generator: Generator| generator.compact(true).compile().unwrap().summary().weight_bytes;
    assert!(bytes(small.generator().precision(Precision::Int8)) * 10 < bytes(small.generator()) * 3);
}

#[test]
fn a_calibrated_network_stays_in_bytes_also_with_weights_in_a_file() {
    let (g, folder) = (residual_network(), TempDir::new().unwrap());
    let generator = g.generator().precision(Precision::Int8).calibrate(saved(&folder, &[("t1", &g.inputs()[0])]));
    for external in [false, true] {
        let program = generator.clone().external_weights(external).program_after("selected").unwrap();
        let steps = operations(&program);
        assert!(steps.ends_with("Int8Conv Pool Int8Conv Int8Conv Int8Conv"), "{program}");
        let errors = program.calibration.unwrap().errors;
        assert!(errors.len() == 1 && errors[0].1 > 1e-3 && errors[0].1 < 0.05, "{errors:?}");
    }
}

#[test]
fn the_layer_that_hurts_most_stays_in_f32() {
    let (g, folder) = (Graph::new(), TempDir::new().unwrap());
    // One channel of the second layer's input is large, and its weights are 0. So it only coarsens the others.
    let first = conv(&g, g.input(&[1, 32, 16, 16]), [31, 32, 3]);
    let x = g.op_with("Concat", &[first, g.constant(&[1, 1, 16, 16], &[300f32; 256])], [("axis", 1.into())]);
    let weights = crate::graph::noise(5, 32 * 32 * 9)
        .into_iter()
        .enumerate()
        .map(|(at, w)| if at / 9 % 32 == 31 { 0.0 } else { w });
    let y = g.op_with(
        "Conv",
        &[x, g.constant(&[32, 32, 3, 3], &Vec::from_iter(weights))],
        [("pads", vec![1i64; 4].into())],
    );
    let generator = g.generator().precision(Precision::Int8).calibrate(saved(&folder, &[("t1", &g.inputs()[0])]));
    let found = generator.program_after("precision").unwrap().calibration.unwrap();
    assert_eq!(found.kept, [format!("node {:?} (Conv)", y.text())]);
    assert!(found.errors[0].1 < 0.05, "{found:?}");
}

#[test]
fn a_sample_that_does_not_fit_is_refused_by_name() {
    let (g, folder) = (residual_network(), TempDir::new().unwrap());
    let filled = |x: f64, shape: &[usize]| AnyTensor::new(&vec![x; shape.iter().product()], shape).unwrap();
    let calibrated = |name, array: &AnyTensor| {
        g.generator().precision(Precision::Int8).calibrate(saved(&folder, &[(name, array)])).compile()
    };
    assert!(calibrated("t1", &filled(0.5, &[2, 16, 32, 32])).is_ok());
    for (name, array, cause) in [
        ("t1", filled(f64::NAN, &[1, 16, 32, 32]), "sample \"t1\": element 0 is NaN"),
        ("t1", filled(0.5, &[1, 16, 8, 8]), "input \"t1\""),
        ("image", filled(0.5, &[1]), "\"image\" is no input"),
    ] {
        has(&calibrated(name, &array).unwrap_err().to_string(), &["samples.npz", cause]);
    }
    has(&g.generator().calibrate(folder.path().join("samples.npz")).compile().unwrap_err().to_string(), &["only int8"]);
}

#[test]
fn compiled_results_are_near_those_in_f32() {
    let (graphs, folder) = ([residual_network(), encoder()], TempDir::new().unwrap());
    let cases = |graphs: &[Graph]| {
        let mut cases = Cases::new();
        for (at, g) in graphs.iter().enumerate() {
            let expected = g.after_pass("lowered").evaluate(&g.inputs()).unwrap();
            cases.add(&at.to_string(), g.generator().model()).feed(&g.inputs()).expect(&expected);
        }
        cases
    };
    let samples = format!("--calibrate={}", saved(&folder, &[("t1", &graphs[0].inputs()[0])]).display());
    cases(&graphs).verify(&["--precision=bf16", "--atol=0.03", "--every-isa", "--threads=1,2"]);
    cases(&graphs).verify(&["--precision=int8", "--atol=0.15", "--every-isa", "--threads=1,2"]);
    cases(&graphs).verify(&["--precision=int8", "--atol=0.15", "--compact"]);
    cases(&graphs[..1]).verify(&["--precision=int8", &samples, "--atol=0.15", "--every-isa"]);
}
