//! Convolution into very few filters, from padded copies with one plane for each channel.

use super::boxes::{Boxes, is_compact};
use crate::element::product;
use crate::packing::cache::{LINE, odd_lines, whole_lines};
use crate::packing::conv::Conv;
use crate::packing::gemm::panel_width;

pub use super::panels::{pack, packed_len};

/// Floats in a box of inputs, which stays in the second-level cache.
const BUDGET: usize = 128 * 1024;
const UNITS: [usize; 3] = [1, 1, 64];
/// The most positions in a tile, and so the most that one reaches past the end of a line.
const TILE: usize = 8 * LINE;

/// Whether this method can compute the layer.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    is_compact(conv) && conv.filters <= 8 && conv.axes[1].stride == 1 && conv.axes[2].stride == 1 && !conv.pooled
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    parts(conv, &boxes(conv, 0)).into_iter().fold(0, usize::saturating_add)
}

/// With very few channels the sums are the larger part of a box, so it is kept smaller.
#[inline]
pub fn boxes(conv: &Conv, tasks: usize) -> Boxes {
    Boxes::new(conv, UNITS, BUDGET.min(conv.channels.saturating_mul(4096)), tasks)
}

/// The lengths of the offsets, of the sums of one slice, and of the planes.
#[inline]
pub fn parts(conv: &Conv, boxes: &Boxes) -> [usize; 3] {
    let sums = whole_lines(product([boxes.extent[1], boxes.extent[2]]).saturating_add(TILE));
    let planes = product([odd_lines(boxes.volume()), conv.channels]).saturating_add(TILE);
    [whole_lines(conv.terms()), product([sums, panel_width(conv.filters)]), planes]
}
