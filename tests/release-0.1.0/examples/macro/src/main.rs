//! Embeds a sentence with a model that a macro generates.

use sofie_runtime::View;

mod encoder {
    macro_example::onnx!("../../models/encoder.onnx");
}

fn main() -> Result<(), sofie_runtime::Error> {
    let tokens = View::new(&[42, 31, 25, 13, 15, 2, 3], [1, 7])?;
    let mask = View::new(&[1.0; 7], [1, 7])?;
    let mut session = encoder::Session::new();
    let outputs = session.run(encoder::Inputs { tokens, mask })?;
    println!("{:?}, starting with {:.3}", outputs.embedding.shape(), outputs.embedding[[0, 0]]);
    Ok(())
}
