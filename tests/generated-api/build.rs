use sofie::{ElementType, Generator, InitializedTensor, Operator, RModel};

fn main() -> Result<(), sofie::Error> {
    for name in ["digits", "encoder", "iris"] {
        Generator::from_path(format!("../../models/{name}.onnx"))?.build()?;
    }
    Generator::new(affine()?).feed("scale").build()?;
    Generator::from_path("../../models/iris.onnx")?.dim("batch", 1).name("one_iris").build()
}

/// `Squeeze(x * scale + bias)`, where the scale is 2 and the bias 10 by default.
fn affine() -> Result<RModel, sofie::Error> {
    let mut model = RModel::new("affine");
    model.add_input("x", ElementType::F32, ["n".into()]);
    for (name, default) in [("scale", 2f32), ("bias", 10.0)] {
        model.add_input(name, ElementType::F32, []).add_weight(InitializedTensor::new(name, &[], &[default])?);
    }
    model.add_operator(Operator::new("Mul", ["x", "scale"], ["scaled"]));
    model.add_operator(Operator::new("Add", ["scaled", "bias"], ["sum"]));
    model.add_operator(Operator::new("Squeeze", ["sum"], ["y"])).add_output("y");
    Ok(model)
}
