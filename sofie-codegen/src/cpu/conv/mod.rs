//! Convolutions as the runtime's kernels see them: their shapes, the methods that compute them, and their fusions.

mod cost;
mod fusions;
mod matmuls;
mod method;
mod packing;
mod shape;

pub use fusions::{fuse_pools, fuse_separable};
pub use matmuls::convolutions_to_matmuls;
pub use method::{Chooser, Method};
pub use packing::{Packer, narrowed};
pub use shape::{ConvShape, SlidingAxis};

/// The fast kernels have this many spatial axes. Layers with more take the plain ones.
pub const MOST_AXES: usize = 3;
