//! Builds a model without a file, changes a weight, and saves it as ONNX: `cargo run --example model_in_code FILE`.

use sofie::{ElementType, InitializedTensor, OnnxFile, Operator, RModel};

fn main() -> Result<(), sofie::Error> {
    let mut model = RModel::new("line");
    model
        .add_input("x", ElementType::F32, ["batch".into(), 2.into()])
        .add_weight(InitializedTensor::new("slope", &[1, 2], &[0.5f32, -1.0])?)
        .add_operator(Operator::new("Gemm", ["x", "slope"], ["score"]).with("transB", 1))
        .add_operator(Operator::new("Sigmoid", ["score"], ["y"]).named("squash"))
        .add_output("y");
    model.replace_weight(InitializedTensor::new("slope", &[1, 2], &[2.0f32, -1.0])?)?;
    println!("{model}");
    std::env::args_os().nth(1).map_or(Ok(()), |path| model.save(path))
}
