//! Calls for convolution and pooling, whose kernels read and write channels-last.

mod conv;
mod method;
mod pool;

pub use conv::conv;
pub use pool::pool;
use sofie_core::Result;
use sofie_core::builder::Builder;
use sofie_core::program::code::in_memory;
use sofie_core::program::{Code, Tensor, channels_last};

/// The kernels have this many spatial axes. Layers with more take the plain functions.
const MOST_AXES: usize = 3;

/// The elements of `x` channels-last, after a copy if need be.
fn pixels(b: &mut Builder, x: &Tensor) -> Result<Code> {
    Ok(in_memory(&b.dense_in(x, &channels_last(x.rank()))?))
}

/// A tensor like `output` for a kernel to write.
fn fresh_pixels(b: &mut Builder, output: &Tensor) -> Result<Tensor> {
    b.fresh_in(output.ty, &output.shape, &channels_last(output.rank()))
}
