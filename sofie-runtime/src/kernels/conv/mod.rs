//! Convolution of channels-last tensors: `[batch, depth, height, width, channels]`.
//!
//! Each method is a module whose `run` takes the weights that [its namesake](sofie_base::packing::conv) has packed. The
//! generator chooses among the methods, so a program links only the ones that it calls.

pub mod depthwise;
pub mod direct;
pub mod dots;
pub mod indirect;
pub mod int8;
pub(super) mod memory;
pub mod overlap;
pub mod paired;
pub mod planar;
pub mod separable;
#[cfg(test)]
pub(super) mod tests;
pub mod transposed;
pub mod winograd;
