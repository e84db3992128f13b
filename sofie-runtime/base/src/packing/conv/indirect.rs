//! Any convolution, as a matmul that reaches its input through a table of pointers.

use crate::element::product;
use crate::packing::cache::whole_lines;
use crate::packing::conv::Conv;
use crate::packing::gemm::TILE_ROWS;

pub use super::panels::{pack, packed_len};

/// The most pixels in a block, whose inputs then stay in the second-level cache.
const PIXELS: usize = 120;
/// The most pointers in a table, unless one tile needs more.
const POINTERS: usize = 4096;

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    table_len(conv, most_pixels(conv))
}

/// The height of the tallest block: a positive multiple of the tile's.
#[inline]
pub fn most_pixels(conv: &Conv) -> usize {
    (POINTERS / conv.taps().max(1)).min(conv.pixels()).clamp(1, PIXELS).next_multiple_of(TILE_ROWS)
}

/// Floats of scratch memory in the table for this many pixels, with the zeros that its padding points to.
#[inline]
pub fn table_len(conv: &Conv, pixels: usize) -> usize {
    const FLOATS_PER_POINTER: usize = size_of::<*const f32>().div_ceil(size_of::<f32>());
    let pointers = whole_lines(product([pixels, conv.taps(), FLOATS_PER_POINTER]));
    pointers.saturating_add(whole_lines(product([conv.channels, conv.groups])))
}
