//! Calls for convolution and pooling, whose kernels read and write channels-last.

mod bytes;
mod cost;
mod floats;
mod layer;
mod method;
mod neighbours;
mod pool;

use std::collections::HashMap;

pub use bytes::byte_conv;
pub use pool::pool;
use sofie_base::packing;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::in_memory;
use sofie_core::ir::{Code, Program, Tensor, channels_last};
use sofie_core::{Result, passes};

use crate::Options;

/// The kernels have this many spatial axes. Layers with more take the plain functions.
const MOST_AXES: usize = 3;

/// What selection remembers from one convolution to the next.
pub struct Windows<'a> {
    options: &'a Options,
    /// The packed form of some constants for some groups and windows, so that weights that several nodes use stand once.
    packed: HashMap<(Tensor, method::Method, packing::conv::Conv), Tensor>,
    /// The layers that get a kernel of their own.
    specialised: Vec<packing::conv::Conv>,
}

impl<'a> Windows<'a> {
    /// Joins the convolutions with their neighbours where a kernel for both pays, and makes products of pointwise ones.
    pub fn prepare(program: &mut Program, options: &'a Options) -> Result<Self> {
        let mut windows = Self { options, packed: HashMap::new(), specialised: Vec::new() };
        let mut convolves = false;
        program.body.visit(&mut |node| convolves |= node.conv().is_some());
        if options.optimize && convolves {
            program.rewrite(|b, node| windows.join_neighbours(b, node))?;
            // A clamp that followed a pooling now follows the convolution.
            passes::fuse_epilogues(program)?;
            program.rewrite(neighbours::multiply_pointwise)?;
        }
        Ok(windows)
    }
}

/// The elements of `x` channels-last, after a copy if need be.
fn pixels(b: &mut Builder, x: &Tensor) -> Result<Code> {
    Ok(in_memory(&b.dense_in(x, &channels_last(x.rank()))?))
}

/// A tensor like `output` for a kernel to write.
fn fresh_pixels(b: &mut Builder, output: &Tensor) -> Result<Tensor> {
    b.fresh_in(output.ty, &output.shape, &channels_last(output.rank()))
}
