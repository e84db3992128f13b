//! The methods of convolution, as far as the generator must know them.
//!
//! Each method is a module with the same functions: `packed_len` and `pack` lay out ONNX's weights, and `scratch_len`
//! gives the floats of scratch memory that one thread needs. Where a method has `suits`, it computes only the layers
//! that this accepts. The runtime's module of the same name describes the method, and runs it.

pub mod boxes;
pub mod depthwise;
pub mod direct;
pub mod dots;
pub mod indirect;
pub mod int8;
mod layer;
pub mod paired;
pub mod panels;
pub mod planar;
pub mod separable;
pub mod transposed;
pub mod winograd;

pub use layer::Conv;

/// The fewest channels for a method whose last vector of channels may step back to overlap the one before.
pub const FEWEST_CHANNELS: usize = 8;
