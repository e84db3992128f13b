use sofie::{ElementType, Generator, InitializedTensor, Operator, RModel};

fn main() -> Result<(), sofie::Error> {
    for name in ["digits", "encoder", "iris"] {
        Generator::from_path(format!("../../models/{name}.onnx"))?.build()?;
    }
    Generator::from_path("../../models/decoder.onnx")?.state("past_key_values.*", "present.*").build()?;
    let denoiser = Generator::from_path("../../models/denoiser.onnx")?.dim("batch", 1).stream("time");
    denoiser.build()?;
    denoiser.dim("time", 16).name("fixed_denoiser").build()?;
    Generator::new(ledger()).state("rows", "next_rows").build()?;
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

/// Writes `row` into a state of four rows, and then gives the row that `read` names. So a run can fail after its write.
fn ledger() -> RModel {
    let mut model = RModel::new("ledger");
    model.set_opset("", 24).add_input("row", ElementType::F32, [1, 1, 2].map(Into::into));
    model.add_input("write", ElementType::I64, [1.into()]).add_input("read", ElementType::I64, []);
    model.add_input("rows", ElementType::F32, [1, 4, 2].map(Into::into));
    model.add_operator(Operator::new("TensorScatter", ["rows", "row", "write"], ["next_rows"]));
    model.add_operator(Operator::new("Gather", ["next_rows", "read"], ["found"]).with("axis", 1i64));
    model.add_output("found").add_output("next_rows");
    model
}
