//! Reads images between their pixels: resizing, sampling by a grid, and pooling of regions.

mod axis;
mod blend;
mod grid;
mod regions;
mod resize;

pub use axis::{Axis, Coordinates, Filter, Rounding};
pub use blend::Sample;
pub use grid::{Grid, Padding, grid_nearest, grid_sample};
pub use regions::{Regions, roi_align, roi_max};
pub use resize::{interpolate, nearest};
