//! Names the two likeliest species of a flower.

mod operators;

mod model {
    sofie_runtime::include_model!("custom");
}

fn main() -> Result<(), sofie_runtime::Error> {
    println!("{:?}", model::infer(&[6.6, 3.0, 5.6, 2.05])?.as_slice());
    Ok(())
}
