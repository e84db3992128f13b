//! Inputs that have a default, and inputs whose shape the user gives.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use sofie::onnx::values;
use sofie::{Dim, ElementType, Generator, InitializedTensor, OnnxFile, Operator, RModel, ValueInfo, ValueType};
use sofie_runtime::exe::wire::OwnedValue;
use sofie_runtime::{AnyTensor, npy};

use crate::harness::{Cases, Desk, archive, reports, succeeds, tensor};

fn floats(elements: &[f32]) -> AnyTensor {
    tensor(&[elements.len()], elements)
}

fn scalar(value: f32) -> AnyTensor {
    tensor(&[], &[value])
}

/// `x * scale + bias`, where the scale is 2 and the bias is `[10]` by default.
fn affine() -> RModel {
    let mut model = RModel::new("affine");
    model.add_input("scale", ElementType::F32, []).add_input("x", ElementType::F32, ["n".into()]);
    model.add_input("bias", ElementType::F32, ["k".into()]);
    model.add_weight(InitializedTensor::new("scale", &[], &[2f32]).unwrap());
    model.add_weight(InitializedTensor::new("bias", &[1], &[10f32]).unwrap());
    model.add_operator(Operator::new("Mul", ["x", "scale"], ["scaled"]));
    model.add_operator(Operator::new("Add", ["scaled", "bias"], ["y"])).add_output("y");
    model
}

fn write_proto(path: &Path, name: &str, value: AnyTensor) {
    fs::write(path, values::encode(&OwnedValue::Tensor(value), name, None).unwrap()).unwrap();
}

fn write_archive(path: &Path, arrays: &[(&str, AnyTensor)]) {
    npy::write_archive(File::create(path).unwrap(), arrays.iter().map(|(name, value)| (*name, value.view()))).unwrap();
}

fn signatures(generator: Generator) -> Vec<String> {
    generator.compile().unwrap().ports().0.iter().map(|port| format!("{}: {port}", port.name)).collect()
}

fn refusal(generator: Generator) -> String {
    generator.compile().unwrap_err().to_string()
}

#[test]
fn an_input_with_a_default_is_a_constant_unless_it_is_fed() {
    let generator = || Generator::new(affine());
    assert_eq!(signatures(generator()), ["x: f32[n]"]);
    let fed = signatures(generator().feed("bias").feed("scale"));
    assert_eq!(fed, ["x: f32[n]", "scale: optional f32[]", "bias: optional f32[k]"]);
    assert!(refusal(generator().feed("x")).contains("no default"));
    assert!(refusal(generator().feed("shift")).contains(r#"["scale", "bias"]"#));
    assert!(refusal(generator().shape("bias", [3.into()])).contains("--feed"));
    assert!(refusal(generator().feed("bias").shape("bias", [])).contains("it is f32[], but its default is f32[1]"));
}

#[test]
fn verify_feeds_a_default_by_number_or_by_name() {
    let (mut cases, x) = (Cases::new(), floats(&[1.0, 2.0]));
    let mut case = cases.add("numbered", &affine());
    case.feed(&[x.clone(), floats(&[5.0, 6.0])]).expect(&[floats(&[7.0, 10.0])]);
    case.feed(std::slice::from_ref(&x)).expect(&[floats(&[12.0, 14.0])]);
    cases.verify(&["--feed=bias"]);
    reports(&mut cases.command(), 1, &["input_1.pb", "--feed"]);

    let mut cases = Cases::new();
    let mut case = cases.add("named", &affine());
    case.feed(std::slice::from_ref(&x)).expect(&[floats(&[12.0, 14.0])]);
    case.feed(&[x.clone(), x]).expect(&[floats(&[13.0, 16.0])]);
    write_proto(&case.folder.join("test_data_set_1/input_0.pb"), "scale", scalar(3.0));
    cases.verify(&[]);
}

#[test]
fn run_keeps_a_default_that_it_is_fed() {
    let (desk, x) = (Desk::new(), floats(&[1.0, 2.0]));
    affine().save(desk.path("affine.onnx")).unwrap();
    write_archive(&desk.path("both.npz"), &[("x", x.clone()), ("scale", scalar(3.0))]);
    write_archive(&desk.path("x.npz"), &[("x", x.clone())]);
    npy::write(File::create(desk.path("three.npy")).unwrap(), scalar(3.0).view()).unwrap();
    write_proto(&desk.path("x.pb"), "", x);
    write_proto(&desk.path("scale.pb"), "scale", scalar(3.0));
    for (inputs, expected) in [
        ("-i both.npz", [13.0, 16.0]),
        ("-i x.pb -i scale=three.npy", [13.0, 16.0]),
        ("-i scale.pb -i x.pb", [13.0, 16.0]),
        ("-i x.npz --feed scale", [12.0, 14.0]),
    ] {
        succeeds(&mut desk.sofie(&format!("run affine.onnx {inputs} -o y.npz")));
        assert_eq!(archive(&desk.path("y.npz"))[0].1.view().as_slice::<f32>().unwrap(), expected, "{inputs}");
    }
}

#[test]
fn an_executable_refuses_a_constant_and_takes_a_fed_default() {
    let (desk, x) = (Desk::new(), floats(&[1.0, 2.0]));
    affine().save(desk.path("affine.onnx")).unwrap();
    succeeds(&mut desk.sofie("build affine.onnx --feed bias -o affine"));
    npy::write(File::create(desk.path("x.npy")).unwrap(), x.view()).unwrap();
    write_archive(&desk.path("both.npz"), &[("x", x), ("scale", scalar(3.0))]);
    let affine = |arguments: &str| {
        let mut command = Command::new(desk.path("affine"));
        command.current_dir(desk.path("")).args(arguments.split(' '));
        command
    };
    for inputs in ["-i both.npz", "-i x.npy -i scale=x.npy"] {
        reports(&mut affine(inputs), 1, &["input \"scale\" has a default", "--feed"]);
    }
    for (inputs, expected) in [("-i x.npy", [12.0, 14.0]), ("-i x.npy -i bias=x.npy", [3.0, 6.0])] {
        succeeds(affine(inputs).args(["-o", "y.npz"]));
        assert_eq!(archive(&desk.path("y.npz"))[0].1.view().as_slice::<f32>().unwrap(), expected, "{inputs}");
    }
}

/// The concatenation of `a` and `b`, which are both declared with this shape.
fn joined(shape: Option<Vec<Option<Dim>>>) -> RModel {
    let (mut model, ty) = (RModel::new("joined"), ValueType::Tensor(ElementType::F32, shape));
    model.graph.inputs = ["a", "b"].map(|name| ValueInfo::new(name, Some(ty.clone()))).into();
    model.graph.outputs.push(ValueInfo::new("y", Some(ty)));
    model.add_operator(Operator::new("Concat", ["a", "b"], ["y"]).with("axis", 0));
    model
}

#[test]
fn a_shape_gives_a_rank_or_tells_two_sizes_apart() {
    let unranked = || Generator::new(joined(None));
    assert!(refusal(unranked()).contains("--shape"));
    let shaped = unranked().shape("a", ["rows".into(), 4.into()]).shape("b", ["?".into(), 4.into()]);
    assert_eq!(signatures(shaped.clone()), ["a: f32[rows, 4]", "b: f32[b:0, 4]"]);
    assert_eq!(signatures(shaped.clone().dim("rows", 2))[0], "a: f32[2, 4]");
    assert!(refusal(shaped.shape("c", [])).contains(r#"no input "c""#));

    let mut cases = Cases::new();
    for (name, model) in [("unranked", joined(None)), ("one_name", joined(Some(vec![Some("n".into())])))] {
        cases.add(name, &model).feed(&[floats(&[1.0]), floats(&[2.0, 3.0])]).expect(&[floats(&[1.0, 2.0, 3.0])]);
    }
    reports(
        &mut cases.command(),
        1,
        &["size \"n\" is 1 in input \"a\", but 2 in input \"b\": if they may differ", "--shape"],
    );
    cases.verify(&["--shape=a=-1", "--shape=b=other"]);
}

#[test]
fn the_option_for_shapes_takes_numbers_names_or_nothing() {
    let (desk, mut model) = (Desk::new(), joined(None));
    model.graph.operators[0] = Operator::new("Add", ["a", "b"], ["y"]);
    model.save(desk.path("sum.onnx")).unwrap();
    let report = succeeds(&mut desk.sofie("inspect sum.onnx --shape a=batch,4 --shape b="));
    assert!(report.contains("a: f32[batch, 4]") && report.contains("b: f32[]"), "{report}");
    for wrong in ["a", "a=1x3", "a=2,,3", "a=-2"] {
        reports(&mut desk.sofie(&format!("inspect sum.onnx --shape {wrong}")), 2, &["--shape"]);
    }
}
