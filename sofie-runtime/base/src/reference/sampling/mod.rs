//! Reads images between their pixels: resizing, sampling by a grid, and pooling of regions.

mod axis;
mod grid;
mod regions;
#[cfg(feature = "alloc")]
mod resize;

pub use axis::{Coordinates, Filter, ResizeAxis, Rounding};
pub use grid::{Grid, Padding, grid_nearest, grid_sample};
pub use regions::{Regions, Side, roi_align, roi_max};
#[cfg(feature = "alloc")]
pub use resize::{interpolate, nearest};
