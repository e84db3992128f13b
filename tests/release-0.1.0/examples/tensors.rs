//! Prepares a batch of images for a model, and ranks its scores: `cargo run --example tensors`.

use sofie_runtime::tensors::{Index, Layout, Order};
use sofie_runtime::{Error, Tensor, View, at};

fn main() -> Result<(), Error> {
    // A camera gives rows of pixels of three bytes. The model wants floats, with the channels first.
    let bytes: Vec<u8> = (0..4 * 6 * 3).collect();
    let image = View::new(&bytes, [4, 6, 3])?.permuted([2, 0, 1])?;
    let crop: View<u8, 4> = image.select(at![Index::NEW_AXIS, .., 1..=2, 1..-1])?;
    let batch = Tensor::concat(&[crop, crop.select(at![.., .., .., ..;-1])?], 0, Layout::RowMajor)?;
    let batch = batch.view().cast::<f32>()?;
    assert_eq!((batch.shape(), batch[[0, 0, 0, 0]], batch[[1, 0, 0, 0]]), ([2, 3, 2, 4], 21.0, 30.0));
    println!("a crop and its mirror image: {:?}", batch.shape());

    let scores = View::new(&[0.1, 0.7, 0.2, 0.5, 0.1, 0.4], [2, 3])?;
    let ranked = scores.sorted_along(&[-1], Order::Descending)?;
    let best = ranked.view().split(-1, &[2, 1])?[0];
    assert_eq!(best.to_vec(), [0.7, 0.2, 0.5, 0.4]);
    println!("the two best scores of each: {:?}", best.to_vec());
    Ok(())
}
