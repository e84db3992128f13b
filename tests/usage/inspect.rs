//! What `sofie inspect` says of a model, as text, as JSON and as a page.

use std::fs;

use serde_json::{Value, json};
use sofie::{ElementType, Graph, InitializedTensor, OnnxFile, Operator, RModel, ValueInfo};

use crate::harness::{Desk, reports, succeeds};

fn inspected(desk: &Desk, arguments: &str) -> Value {
    serde_json::from_str(&succeeds(&mut desk.sofie(&format!("inspect --json {arguments}")))).unwrap()
}

#[test]
fn the_sizes_are_those_of_the_generated_files() {
    let desk = Desk::new();
    let report = inspected(&desk, "models/digits.onnx --dim batch=1");
    succeeds(&mut desk.sofie("generate models/digits.onnx --dim batch=1"));
    assert_eq!(report["weight_bytes"], fs::metadata(desk.path("digits.weights")).unwrap().len());
    let constant = format!("ARENA_BYTES: usize = {};", report["arena_bytes"]);
    assert!(fs::read_to_string(desk.path("digits.rs")).unwrap().contains(&constant), "{constant}");
    assert_eq!(report["inputs"], json!([{ "name": "images", "type": "f32[1, 1, 8, 8]" }]));

    let open = inspected(&desk, "models/iris.onnx");
    assert_eq!((&open["parameters"], &open["operators"]["Gemm"]), (&json!(["batch"]), &json!(2)));
    assert_eq!(open["weight_count"], 4 * 16 + 16 + 16 * 3 + 3);
}

#[test]
fn steps_read_earlier_ones_and_live_tensors_never_overlap() {
    let report = inspected(&Desk::new(), "models/encoder.onnx --dim batch=1 --dim length=5");
    let steps = report["steps"].as_array().unwrap();
    let read =
        |step: &Value| Vec::from_iter(step["reads"].as_array().unwrap().iter().filter_map(|x| x["step"].as_u64()));
    for (at, step) in (0..).zip(steps) {
        assert!(read(step).iter().all(|&source| source < at), "{step}");
        let is_last = at + 1 == steps.len() as u64;
        assert!(is_last || steps.iter().any(|later| read(later).contains(&at)), "nothing reads {step}");
    }
    let keys = ["offset", "bytes", "first_step", "last_step"];
    let blocks =
        Vec::from_iter(report["arena"].as_array().unwrap().iter().map(|x| keys.map(|key| x[key].as_u64().unwrap())));
    assert!(blocks.len() > 3);
    for (at, a) in blocks.iter().enumerate() {
        for b in &blocks[..at] {
            assert!(a[0] + a[1] <= b[0] || b[0] + b[1] <= a[0] || a[3] < b[2] || b[3] < a[2], "{a:?} and {b:?}");
        }
    }
}

#[test]
fn all_that_is_unsupported_is_listed() {
    let (desk, mut model) = (Desk::new(), RModel::load(crate::harness::repository("models/iris.onnx")).unwrap());
    for (op_type, output) in [("Warp", "a"), ("Warp", "b"), ("Hash", "c")] {
        model.add_operator(Operator::new(op_type, ["species"], [output]).in_domain("com.acme"));
    }
    model.set_opset("com.acme", 1).save(desk.path("odd.onnx")).unwrap();
    reports(&mut desk.sofie("inspect odd.onnx"), 1, &["2 operators are not supported"]);
    let printed = |options| desk.sofie(&format!("inspect odd.onnx {options}")).output().unwrap().stdout;
    let text = String::from_utf8(printed("")).unwrap();
    assert!(text.contains("flowers: f32[batch, 4]") && text.contains("2 com.acme.Warp, first at node \"a\""), "{text}");
    let report: Value = serde_json::from_slice(&printed("--json")).unwrap();
    assert_eq!(report["unsupported"][0], json!({ "operator": "com.acme.Hash", "count": 1, "first_node": "c" }));
}

#[test]
fn names_stay_text() {
    const NAME: &str = "\"'></title><script>alert(1)</script>\u{1b}[2J";
    let (desk, mut model) = (Desk::new(), RModel::new(NAME));
    let inner = format!("{NAME} inner");
    model.add_input(NAME, ElementType::F32, [NAME.into(), 3.into()]);
    model.add_operator(Operator::new("Softmax", [NAME], [inner.as_str()]).named(NAME));
    model.add_operator(Operator::new("MatMul", [inner.as_str(), "turned"], ["y"]));
    model.add_operator(Operator::new("Transpose", [inner.as_str()], ["turned"])).add_output("y");
    model.save(desk.path("names.onnx")).unwrap();
    let printed = succeeds(&mut desk.sofie("inspect names.onnx --nodes --steps --html page.html"));
    assert!(printed.contains("alert(1)") && !printed.contains('\u{1b}'), "{printed}");
    let page = fs::read_to_string(desk.path("page.html")).unwrap();
    assert!(page.contains("&quot;'&gt;&lt;/title&gt;&lt;script&gt;") && !page.contains("<script"), "{page}");
    assert_eq!(inspected(&desk, "names.onnx")["inputs"][0]["name"], NAME);
}

#[test]
fn weights_inside_branches_are_counted() {
    let weight = |len: usize| InitializedTensor::new("w", &[len, 1], &vec![0.5f32; len]).unwrap();
    let (mut stored, mut constant) = (Graph::default(), Graph::default());
    stored.initializers.push(weight(3));
    constant.operators.push(Operator::new("Constant", [""; 0], ["w"]).with("value", weight(4)));
    [&mut stored, &mut constant].into_iter().for_each(|graph| graph.outputs.push(ValueInfo::new("w", None)));
    let (desk, mut model) = (Desk::new(), RModel::new("branches"));
    let choice = Operator::new("If", ["flag"], ["y"]).with("then_branch", stored).with("else_branch", constant);
    model.add_input("flag", ElementType::Bool, []).add_operator(choice).add_output("y");
    model.save(desk.path("branches.onnx")).unwrap();
    assert_eq!(inspected(&desk, "branches.onnx")["weight_count"], 7);
}
