//! Embeds a sentence with a model that a macro generates.

use sofie_runtime::{Model, Port, Value, View};

mod encoder {
    macro_example::onnx!("../../models/encoder.onnx");
}

fn main() -> Result<(), sofie_runtime::Error> {
    let tokens = View::new(&[42, 31, 25, 13, 15, 2, 3], [1, 7])?;
    let mask = View::new(&[1.0; 7], [1, 7])?;
    let mut session = encoder::Session::new();
    let outputs = session.run(encoder::Inputs { tokens, mask })?;
    println!("{:?}, starting with {:.3}", outputs.embedding.shape(), outputs.embedding[[0, 0]]);
    by_name(&mut session, &[("mask", (&mask).into()), ("tokens", (&tokens).into())])
}

/// Serves any model, however many inputs it has.
fn by_name(model: &mut dyn Model, arrays: &[(&str, Value)]) -> Result<(), sofie_runtime::Error> {
    let find = |port: &Port| arrays.iter().find(|(name, _)| *name == port.name());
    let value = |port: &Port| find(port).map_or(Value::Absent, |&(_, array)| array);
    model.run_values(&model.inputs().iter().map(value).collect::<Vec<_>>())?;
    for (index, port) in model.outputs().iter().enumerate() {
        if let Some(Value::Tensor(tensor)) = model.output(index) {
            println!("{} is {port}, and now {:?}", port.name(), tensor.shape());
        }
    }
    Ok(())
}
