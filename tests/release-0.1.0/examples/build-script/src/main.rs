//! Classifies flowers with a model that the build script generates.

mod iris {
    sofie_runtime::include_model!("iris");
}

fn main() -> Result<(), sofie_runtime::Error> {
    // With no set-up, and an owned result.
    let species = iris::infer(&[5.0, 3.4, 1.5, 0.25])?;
    println!("{:.2?}", species.as_slice());

    // A session keeps its memory between calls, and lends out the result. Eight numbers are two flowers.
    let mut session = iris::Session::new();
    let species = session.infer(&[5.9, 2.8, 4.3, 1.3, 6.6, 3.0, 5.6, 2.05])?;
    println!("{:?}: {:.2} and {:.2}", species.shape(), species[[0, 1]], species[[1, 2]]);
    Ok(())
}
