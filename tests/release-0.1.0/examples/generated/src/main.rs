//! Reads a digit that is drawn below.

mod digits;

use sofie_runtime::View;

const DRAWING: &str = "\
    .######.\
    .....##.\
    .....#..\
    ..#####.\
    ....#...\
    ...##...\
    ...#....\
    ..##....";

fn main() -> Result<(), sofie_runtime::Error> {
    let pixels: Vec<f32> = DRAWING.chars().map(|pixel| if pixel == '#' { 16.0 } else { 0.0 }).collect();
    let mut session = digits::Session::new();
    let outputs = session.run(digits::Inputs { images: View::new(&pixels, [1, 1, 8, 8])? })?;
    println!("that is a {}", outputs.digit[[0]]);
    Ok(())
}
