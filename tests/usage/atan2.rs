//! The exporters' spellings of `atan2`.

use std::f64::consts::PI;

use sofie::{ElementType, Generator, InitializedTensor, Operator, RModel};

use crate::harness::{Cases, tensor};

fn node<const N: usize>(op_type: &str, inputs: [&str; N], output: &str) -> Operator {
    Operator::new(op_type, inputs, [output])
}

/// `angle = atan2(im, re)` in the type `ty`, as TorchScript's exporter writes it if `test` is `Greater` and `turn` is π.
fn spelled_out(ty: ElementType, test: &str, turn: f64) -> RModel {
    let mut model = RModel::new("angle");
    model.add_input("point", ElementType::F32, ["n".into(), 2.into()]).add_output("angle");
    model.add_weight(InitializedTensor::new("0", &[], &[0i64]).unwrap());
    model.add_weight(InitializedTensor::new("1", &[], &[1i64]).unwrap());
    model.add_weight(InitializedTensor::new("turn", &[], &[turn as f32]).unwrap());
    let cast = |from, to| node("Cast", [from], to).with("to", i64::from(ty.onnx_code()));
    model.graph.operators.extend([
        cast("point", "z"),
        cast("0", "zero"),
        cast("turn", "pi"),
        node("Gather", ["z", "0"], "re").with("axis", 1),
        node("Gather", ["z", "1"], "im").with("axis", 1),
        node("Div", ["im", "re"], "slope"),
        node("Atan", ["slope"], "right"),
        node(test, ["im", "zero"], "is_above"),
        node("Add", ["right", "pi"], "above"),
        node("Sub", ["right", "pi"], "below"),
        node("Where", ["is_above", "above", "below"], "left"),
        node("Less", ["re", "zero"], "is_left"),
        node("Where", ["is_left", "left", "right"], "result"),
        node("Cast", ["result"], "angle").with("to", 1),
    ]);
    model
}

fn is_recognized(model: RModel) -> bool {
    let program = Generator::new(model).optimize(false).program_after("recognize-atan2").unwrap();
    format!("{program:#}").to_lowercase().contains("atan2")
}

#[test]
fn only_the_whole_pattern_is_recognized() {
    assert!(is_recognized(spelled_out(ElementType::F32, "Greater", PI)));
    assert!(!is_recognized(spelled_out(ElementType::F32, "Greater", 3.0)));
    assert!(!is_recognized(spelled_out(ElementType::F32, "Less", PI)));
    for (output, inputs) in [("slope", ["re", "im"]), ("is_left", ["im", "zero"]), ("below", ["slope", "pi"])] {
        let mut model = spelled_out(ElementType::F32, "Greater", PI);
        let changed = model.graph.operators.iter_mut().find(|node| node.outputs[0] == output).unwrap();
        changed.inputs = inputs.map(String::from).into();
        assert!(!is_recognized(model), "{output}");
    }
}

#[test]
fn the_origin_and_the_axes_have_the_angles_of_atan2() {
    let coordinates = [-2f32, -0.0, 0.0, 0.5];
    let points: Vec<[f32; 2]> = coordinates.iter().flat_map(|&x| coordinates.map(|y| [x, y])).collect();
    let mut cases = Cases::new();
    let angle = |&[x, y]: &[f32; 2]| if x == 0.0 && y == 0.0 { 0.0 } else { y.atan2(x) };
    let expected = [tensor(&[16], &Vec::from_iter(points.iter().map(angle)))];
    for test in ["Greater", "GreaterOrEqual"] {
        for ty in [ElementType::F16, ElementType::F32, ElementType::F64] {
            let mut case = cases.add(&format!("{test}_{ty}"), &spelled_out(ty, test, PI));
            case.feed(&[tensor(&[16, 2], points.as_flattened())]).expect(&expected);
        }
    }
    cases.verify(&[]);
    cases.verify(&["--no-optimize"]);
}
