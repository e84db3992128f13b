//! What `sofie verify` says about cases that fail.

use std::fs::{self, File};

use crate::harness::{Cases, Desk, archive, reports, succeeds, tensor};
use sofie::{ElementType, Operator, RModel};
use sofie_runtime::npy;

fn negation() -> RModel {
    let mut model = RModel::new("negation");
    model.add_input("x", ElementType::F32, [2.into(), 2.into()]);
    model.add_operator(Operator::new("Neg", ["x"], ["y"])).add_output("y");
    model
}

#[test]
fn one_bad_case_does_not_stop_the_rest() {
    let (mut cases, x) = (Cases::new(), [tensor(&[2, 2], &[1f32, 2.0, 3.0, f32::NAN])]);
    cases.add("right", &negation()).feed(&x).expect(&[tensor(&[2, 2], &[-1f32, -2.0, -3.0, f32::NAN])]);
    cases.add("wrong", &negation()).feed(&x).expect(&[tensor(&[2, 2], &[-1f32, -2.0, 3.5, f32::NAN])]);
    cases.add("flat", &negation()).feed(&x).expect(&[tensor(&[4], &[-1f32, -2.0, -3.0, f32::NAN])]);
    cases.add("misfed", &negation()).feed(&[tensor(&[1], &[1i32])]);
    fs::write(cases.add("broken", &negation()).folder.join("model.onnx"), "<html>").unwrap();
    let facts = [
        "FAIL wrong: test_data_set_0: output \"y\": at [1, 0] got -3.0, expected 3.5; 1 of 4 elements differ",
        "FAIL flat: test_data_set_0: output \"y\": got f32[2, 2], expected f32[4]",
        "FAIL misfed: test_data_set_0: input \"x\"",
        "FAIL broken: ",
    ];
    reports(&mut cases.command(), 1, &facts);

    let list = cases.folder().join("failures.txt");
    fs::write(&list, "# known\nwrong # off by a sign\nflat\nmisfed\nbroken\n").unwrap();
    let summary = succeeds(cases.command().arg("--expected-failures").arg(&list));
    assert_eq!(summary, "1 of 5 cases pass, 4 failed as expected\n");
    fs::write(&list, "wrong\nflat\nmisfed\nbroken\nright\n").unwrap();
    reports(cases.command().arg("--expected-failures").arg(&list), 1, &["FAIL right: it passes"]);
}

#[test]
fn the_data_sets_after_a_refused_one_still_run() {
    let (mut cases, x) = (Cases::new(), [tensor(&[2, 2], &[1f32; 4])]);
    let mut case = cases.add("mixed", &negation());
    case.feed(&[tensor(&[1], &[1f32])]).feed(&x).expect(&[tensor(&[2, 2], &[-1f32; 4])]).feed(&x).expect(&x);
    let facts = ["FAIL mixed: test_data_set_0: input \"x\"", "\n  test_data_set_2: output \"y\": at [0, 0] got -1.0"];
    reports(&mut cases.command(), 1, &facts);
}

#[test]
fn outputs_are_saved_without_expected_ones() {
    let mut cases = Cases::new();
    cases.add("blind", &negation()).feed(&[tensor(&[2, 2], &[0.5f32; 4])]).feed(&[tensor(&[2, 2], &[2f32; 4])]);
    let results = cases.run(&[], &[]);
    assert_eq!(results.outputs("blind", 0)[0].view().as_slice::<f32>().unwrap(), [-0.5; 4]);
    assert_eq!(results.outputs("blind", 1)[0].view().as_slice::<f32>().unwrap(), [-2.0; 4]);
}

#[test]
fn the_first_node_that_diverges_is_named() {
    let desk = Desk::new();
    succeeds(&mut desk.sofie("verify models/iris_case --inner models/iris_case/inner.npz"));
    let mut inner = archive(&desk.path("models/iris_case/inner.npz"));
    for (_, value) in &mut inner[1..] {
        *value = tensor(value.shape(), &vec![9f32; value.shape().iter().product()]);
    }
    let backwards = inner.iter().rev().map(|(name, value)| (name.as_str(), value.view()));
    npy::write_archive(File::create(desk.path("other.npz")).unwrap(), backwards).unwrap();
    let facts = ["node \"/1/Tanh\" (Tanh) is the first to diverge", "at [0, 0]", "expected 9.0"];
    reports(&mut desk.sofie("verify models/iris_case --inner other.npz"), 1, &facts);
    reports(&mut desk.sofie("verify models/iris_case --inner models/encoder.npz"), 1, &["no array"]);
}
