//! Runs two models, each from a crate of its own.

use encoder::runtime::View;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let species = iris::infer(&[5.0, 3.4, 1.5, 0.25])?;
    println!("species: {:.2?}", species.as_slice());

    let mut session = encoder::Session::new();
    let tokens = View::new(&[7, 21, 4], [1, 3])?;
    let mask = View::new(&[1.0; 3], [1, 3])?;
    let outputs = session.run(encoder::Inputs { tokens, mask })?;
    println!("embedding: {:?}", outputs.embedding.shape());
    Ok(())
}
