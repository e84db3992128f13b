//! Resizing, sampling by a grid and `RoiAlign`, on vectors and threads.

mod blend;
mod grid;
mod regions;
mod resize;
#[cfg(test)]
mod tests;

pub use blend::Sample;
pub use grid::grid_sample;
pub use regions::roi_align;
pub use resize::{Source, interpolate, nearest};
