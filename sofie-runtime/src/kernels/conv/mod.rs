//! Convolution of channels-last tensors: `[batch, depth, height, width, channels]`.
//!
//! Each method is a module with the same functions: `packed_len` and `pack` lay out ONNX's weights, `scratch_len` gives
//! the floats of scratch memory that one thread needs, and `run` computes. Where a method has `suits`, it computes only
//! the layers that this accepts. The generator chooses among them, so a program links only the ones that it calls.

pub mod bytes;
pub mod depthwise;
pub mod direct;
pub mod dots;
pub mod indirect;
mod layer;
pub(super) mod memory;
pub mod paired;
mod panels;
pub mod planar;
pub mod separable;
mod staging;
#[cfg(test)]
pub(super) mod tests;
pub mod transposed;
pub(crate) mod window;
pub mod winograd;

pub use layer::Conv;
pub use window::Axis;
