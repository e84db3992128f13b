//! Resizing. The expected values are those of ONNX Runtime.

use sofie::{ElementType, InitializedTensor, Operator, RModel};

use crate::harness::{Cases, tensor};

#[test]
fn constant_scales_align_the_corners_of_the_rounded_length() {
    let mut cases = Cases::new();
    for opset in [18, 19, 23] {
        let resize = Operator::new("Resize", ["x", "", "scales"], ["y"]).with("mode", "linear");
        let mut model = RModel::new("corners");
        model.set_opset("", opset).add_input("x", ElementType::F32, [1.into(), 3.into()]).add_output("y");
        model.add_weight(InitializedTensor::new("scales", &[2], &[1f32, 1.5]).unwrap());
        model.add_operator(resize.with("coordinate_transformation_mode", "align_corners"));
        let mut case = cases.add(&format!("opset_{opset}"), &model);
        case.feed(&[tensor(&[1, 3], &[3f32, 6.0, 12.0])]).expect(&[tensor(&[1, 4], &[3f32, 5.0, 8.0, 12.0])]);
    }
    cases.verify(&[]);
}
