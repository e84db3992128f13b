//! `sofie run --find-nan`

use std::fs::File;

use sofie::{ElementType, Graph, InitializedTensor, OnnxFile, Operator, RModel, ValueInfo};
use sofie_runtime::npy;

use crate::harness::{Desk, tensor};

fn node<const N: usize>(op_type: &str, inputs: [&str; N], output: &str) -> Operator {
    Operator::new(op_type, inputs, [output])
}

fn graph(inputs: &[&str], operators: impl IntoIterator<Item = Operator>, outputs: &[&str]) -> Graph {
    let mut graph = Graph::default();
    [graph.inputs, graph.outputs] =
        [inputs, outputs].map(|names| names.iter().map(|&name| ValueInfo::new(name, None)).collect());
    graph.operators.extend(operators);
    graph
}

/// A desk with a model from the floats `x` to `y`.
fn desk_with(constants: &[(&str, f32)], operators: impl IntoIterator<Item = Operator>) -> Desk {
    let (desk, mut model) = (Desk::new(), RModel::new("model"));
    model.add_input("x", ElementType::F32, ["n".into()]).add_output("y").graph.operators.extend(operators);
    for &(name, value) in constants {
        model.add_weight(InitializedTensor::new(name, &[], &[value]).unwrap());
    }
    model.save(desk.path("model.onnx")).unwrap();
    desk
}

/// Asserts the exit status, and all the lines on stderr but the one that says that the runtime is being compiled.
fn assert_report(desk: &Desk, option: &str, x: &[f32], status: i32, expected: &[&str]) {
    npy::write(File::create(desk.path("x.npy")).unwrap(), tensor(&[x.len()], x).view()).unwrap();
    let output = desk.sofie(&format!("run model.onnx -i x.npy {option}")).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let lines: Vec<&str> = stderr.lines().map(str::trim).filter(|line| !line.contains("compiling")).collect();
    assert_eq!((output.status.code(), &lines[..]), (Some(status), expected), "{x:?}");
}

const NOTHING: &str = "note: no node makes NaN or infinity";
const Y_HAS_NAN: &str = r#"note: output "y" has NaN"#;

#[test]
fn the_first_node_is_named_and_those_that_pass_its_result_on_are_not() {
    let nodes = [node("Log", ["x"], "log"), node("Abs", ["log"], "size"), node("Sub", ["size", "size"], "y")];
    let desk = desk_with(&[], nodes);
    assert_report(&desk, "--find-nan", &[1.0, 2.0], 0, &[NOTHING]);
    assert_report(&desk, "--find-nan", &[], 0, &[NOTHING]);
    assert_report(&desk, "--find-nan", &[f32::NAN], 0, &[r#"note: input "x" has NaN"#, NOTHING]);
    let nan = r#"error: node "log" (Log): it turns finite inputs into NaN"#;
    assert_report(&desk, "--find-nan", &[1.0, -1.0], 1, &[nan, Y_HAS_NAN]);
    let infinity = r#"error: node "log" (Log): it turns finite inputs into infinity"#;
    let help = "help: --find-nan=all also lists 1 later finding";
    assert_report(&desk, "--find-nan", &[0.0], 1, &[infinity, Y_HAS_NAN, help]);
    let later = r#"node "y" (Sub): it turns infinity into NaN"#;
    assert_report(&desk, "--find-nan=all", &[0.0], 1, &[infinity, later, Y_HAS_NAN]);
}

#[test]
fn a_mask_is_no_finding_until_it_becomes_nan() {
    let nodes = [
        node("Less", ["x", "zero"], "is_hidden"),
        node("Where", ["is_hidden", "never", "zero"], "mask"),
        node("Add", ["x", "mask"], "scores"),
        node("Softmax", ["scores"], "shares"),
        node("Greater", ["x", "limit"], "is_large"),
        node("Where", ["is_large", "broken", "shares"], "y"),
    ];
    let desk = desk_with(&[("zero", 0.0), ("never", f32::NEG_INFINITY), ("limit", 9.0), ("broken", f32::NAN)], nodes);
    assert_report(&desk, "--find-nan", &[1.0, -1.0], 0, &[NOTHING]);
    let all_hidden = r#"error: node "shares" (Softmax): it turns infinity into NaN"#;
    assert_report(&desk, "--find-nan", &[-1.0, -1.0], 1, &[all_hidden, Y_HAS_NAN]);
    let stored = r#"error: node "y" (Where): it passes on a NaN from a weight or a constant"#;
    assert_report(&desk, "--find-nan", &[10.0], 1, &[stored, Y_HAS_NAN]);
}

#[test]
fn nodes_in_branches_and_loops_count_only_when_they_run() {
    // A positive `x` is squared five times as an f16. Of any other the root is taken.
    let body = graph(&["i", "go", "v"], [node("Mul", ["v", "v"], "square")], &["go", "square"]);
    let squares = [
        node("Constant", [], "five").with("value_int", 5),
        node("Cast", ["x"], "half").with("to", 10),
        node("Loop", ["five", "", "half"], "power").with("body", body),
        node("Cast", ["power"], "wide").with("to", 1),
    ];
    let choice = node("If", ["is_positive"], "chosen")
        .with("then_branch", graph(&[], squares, &["wide"]))
        .with("else_branch", graph(&[], [node("Sqrt", ["x"], "root")], &["root"]));
    let nodes = [node("Greater", ["x", "zero"], "is_positive"), choice, node("Tanh", ["chosen"], "y")];
    let desk = desk_with(&[("zero", 0.0)], nodes);
    assert_report(&desk, "--find-nan", &[1.25], 0, &[NOTHING]);
    let overflow = r#"error: node "square" (Mul): it turns finite inputs into infinity"#;
    let harmless = "note: the outputs are finite, so this may be harmless";
    assert_report(&desk, "--find-nan", &[3.0], 1, &[overflow, harmless]);
    let root = r#"error: node "root" (Sqrt): it turns finite inputs into NaN"#;
    assert_report(&desk, "--find-nan", &[-300.0], 1, &[root, Y_HAS_NAN]);
}
