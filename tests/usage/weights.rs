//! Weights in a file: those of a retrained model fit, and all others are refused.

use std::fs::{self, File};
use std::process::Command;

use sofie::{ElementType, Generator, InitializedTensor, OnnxFile, Operator, RModel};
use sofie_runtime::npy;

use crate::harness::{Desk, assert_close, reports, repository, succeeds, tensor};

/// `prelu((x · w + bias) × gain + shift)` for one column, so that every weight but `w` has one element.
fn small(w: [f32; 2], [bias, gain, shift, slope]: [f32; 4]) -> RModel {
    let mut model = RModel::new("small");
    model.add_input("x", ElementType::F32, ["batch".into(), 2.into()]);
    model.add_weight(InitializedTensor::new("w", &[2, 1], &w).unwrap());
    for (name, shape, value) in
        [("bias", &[1][..], bias), ("gain", &[], gain), ("shift", &[1, 1], shift), ("slope", &[1], slope)]
    {
        model.add_weight(InitializedTensor::new(name, shape, &[value]).unwrap());
    }
    model.add_operator(Operator::new("Gemm", ["x", "w", "bias"], ["a"]));
    model.add_operator(Operator::new("Mul", ["a", "gain"], ["b"]));
    model.add_operator(Operator::new("Add", ["b", "shift"], ["c"]));
    model.add_operator(Operator::new("PRelu", ["c", "slope"], ["y"])).add_output("y");
    model
}

#[test]
fn an_executable_takes_retrained_weights_and_no_others() {
    let desk = Desk::new();
    small([0.0, 0.0], [0.0, 1.0, 0.0, 1.0]).save(desk.path("fresh.onnx")).unwrap();
    small([1.0, -2.0], [0.5, 3.0, -1.0, 0.25]).save(desk.path("trained.onnx")).unwrap();
    let save = |name: &str, key: &str, array: sofie_runtime::AnyTensor| {
        npy::write_archive(File::create(desk.path(name)).unwrap(), [(key, array.view())]).unwrap();
    };
    save("in.npz", "x", tensor(&[2, 2], &[4f32, 1.0, 1.0, 4.0]));
    save("fresh.npz", "y", tensor(&[2, 1], &[0f32, 0.0]));
    save("trained.npz", "y", tensor(&[2, 1], &[6.5f32, -5.125]));
    reports(&mut desk.sofie("build fresh.onnx --weights file -o small.exe"), 0, &["small.exe.weights"]);
    let run = |options: &[&str]| {
        let mut program = Command::new(desk.path("small.exe"));
        program.current_dir(desk.path("models")).args(["-i", "../in.npz", "-o", "../out.npz"]).args(options);
        program
    };
    succeeds(&mut run(&[]));
    assert_close(&desk.path("out.npz"), &desk.path("fresh.npz"));
    succeeds(&mut desk.sofie("generate trained.onnx --weights file"));
    succeeds(&mut run(&["--weights", "../trained.weights"]));
    assert_close(&desk.path("out.npz"), &desk.path("trained.npz"));
    succeeds(&mut desk.sofie("run trained.onnx --weights file -i in.npz -o ran.npz"));
    assert_close(&desk.path("ran.npz"), &desk.path("trained.npz"));

    succeeds(&mut desk.sofie("generate models/iris.onnx --weights file"));
    let [good, other, model] =
        ["trained.weights", "iris.weights", "trained.onnx"].map(|name| fs::read(desk.path(name)).unwrap());
    for (content, fact) in [
        (&good[..good.len() - 1], "truncated"),
        (&good[..20], "truncated"),
        (&[], "truncated"),
        (&[&good[..], &[0]].concat(), "too long"),
        (&other, "another layout"),
        (&model, "not a weights file"),
    ] {
        fs::write(desk.path("small.exe.weights"), content).unwrap();
        reports(&mut run(&[]), 1, &["small.exe.weights", fact]);
    }
    reports(&mut run(&["--weights", "gone"]), 1, &["cannot read the weights gone"]);
    reports(&mut desk.sofie("build trained.onnx --weights file --c"), 1, &["--weights file is for"]);
}

/// The start of a model's weights file, which code compares with its own.
fn header(model: RModel) -> Vec<u8> {
    let (_, weights) = Generator::new(model).external_weights(true).to_parts("").unwrap();
    weights[..sofie_runtime::engine::HEADER_BYTES].to_vec()
}

#[test]
fn the_layout_depends_on_no_value_and_no_inner_name() {
    for name in ["digits", "encoder", "iris"] {
        let model = RModel::load(repository(&format!("models/{name}.onnx"))).unwrap();
        for value in [0f32, 1.0, -40.0] {
            let mut other = model.clone();
            for weight in model.weights() {
                let elements = vec![value; weight.shape().iter().product()];
                other
                    .replace_weight(InitializedTensor::new(weight.name(), weight.shape(), &elements).unwrap())
                    .unwrap();
            }
            let rename = |name: &mut String| *name = name.replace("output", "result").replace("weight", "kernel");
            for node in &mut other.graph.operators {
                node.name.push('2');
                node.inputs.iter_mut().chain(&mut node.outputs).for_each(rename);
            }
            for weight in &mut other.graph.initializers {
                *weight = weight.clone().named(weight.name().replace("weight", "kernel"));
            }
            assert_eq!(header(other), header(model.clone()), "{name} with {value}");
        }
    }
}

#[test]
fn whatever_becomes_code_changes_the_layout() {
    let with = |op_type: &str, inputs: &[&str], constant: sofie::Result<InitializedTensor>| {
        let mut model = RModel::new("model");
        model.add_input("x", ElementType::F32, ["n".into()]).add_input("i", ElementType::I64, [1.into()]);
        model.add_weight(constant.unwrap()).add_weight(InitializedTensor::new("zero", &[1], &[0i64]).unwrap());
        model.add_operator(Operator::new(op_type, inputs.iter().copied(), ["y"])).add_output("y");
        header(model)
    };
    let bound = |bound: f32| with("Clip", &["x", "c"], InitializedTensor::new("c", &[], &[bound]));
    assert_ne!(bound(1.0), bound(2.0));
    let end = |end: i64| with("Slice", &["x", "zero", "c"], InitializedTensor::new("c", &[1], &[end]));
    assert_ne!(end(5), end(7));
    let labels =
        |last: &str| with("Gather", &["c", "i"], InitializedTensor::new("c", &[2], &["a".to_owned(), last.into()]));
    assert_ne!(labels("b"), labels("c"));
}

#[test]
fn weights_that_are_too_large_to_embed_are_refused_with_the_way_out() {
    // Zeroed pages that nothing reads take no memory.
    let (mut model, len) = (RModel::new("large"), (1 << 30) + 1);
    model.add_weight(InitializedTensor::from_bytes("table", ElementType::U8, &[len], vec![0; len].into()).unwrap());
    model.add_input("i", ElementType::I64, [1.into()]);
    model.add_operator(Operator::new("Gather", ["table", "i"], ["y"])).add_output("y");
    let error = Generator::new(model).to_tokens().unwrap_err();
    assert!(error.kind() == sofie::ErrorKind::Limit && error.to_string().contains("external_weights"), "{error}");
}

#[test]
#[ignore = "needs 5 GB of disk and 3 GB of memory"]
fn weights_past_2_gb_go_from_external_data_to_a_mapped_file() {
    let (desk, mut model, len) = (Desk::new(), RModel::new("large"), (1 << 31) + 4096);
    let mut table = vec![0u8; len];
    (table[5], table[len - 1]) = (7, 9);
    model.add_weight(InitializedTensor::from_bytes("table", ElementType::U8, &[len], table.into()).unwrap());
    model.add_input("i", ElementType::I64, [3.into()]);
    model.add_operator(Operator::new("Gather", ["table", "i"], ["y"])).add_output("y");
    model.save(desk.path("large.onnx")).unwrap();
    drop(model);
    assert!(fs::metadata(desk.path("large.onnx.data")).unwrap().len() >= len as u64);
    reports(&mut desk.sofie("build large.onnx -o large.exe"), 0, &["large.exe.weights is needed"]);

    npy::write(File::create(desk.path("i.npy")).unwrap(), tensor(&[3], &[5i64, 6, -1]).view()).unwrap();
    let printed = succeeds(Command::new(desk.path("large.exe")).arg("--input").arg(desk.path("i.npy")));
    assert_eq!(Vec::from_iter(printed.split_whitespace()), ["y:", "u8[3]", "7", "0", "9"]);
}
