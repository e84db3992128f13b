//! Classifies a flower with the weights that the argument names, or else with those that the build script wrote.

use sofie_runtime::Weights;

mod iris {
    sofie_runtime::include_model!("iris");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).unwrap_or(concat!(env!("OUT_DIR"), "/iris.weights").into());
    let mut session = iris::Session::with_weights(Weights::read(path)?)?;
    println!("{:.2?}", session.infer(&[5.0, 3.4, 1.5, 0.25])?.to_vec());
    Ok(())
}
