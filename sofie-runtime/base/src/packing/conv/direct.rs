//! Direct convolution of few input channels, from padded copies of boxes of the input.

use super::boxes::{Boxes, is_compact};
use crate::element::product;
use crate::packing::cache::whole_lines;
use crate::packing::conv::Conv;

pub use super::panels::{pack, packed_len};

/// Floats in a box of inputs, which shares the nearest cache with a strip of weights.
const BUDGET: usize = 6 * 1024;
/// Boxes are cut where every tile ends.
const UNITS: [usize; 3] = [1, 2, 24];
/// The most pixels in a tile.
const TILE: usize = 8;

/// Whether this method can compute the layer.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    is_compact(conv)
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    len_with(conv, &boxes(conv, 0))
}

/// Cuts the output into boxes, at least `tasks` of them if it can.
#[inline]
pub fn boxes(conv: &Conv, tasks: usize) -> Boxes {
    Boxes::new(conv, UNITS, BUDGET, tasks)
}

/// [`scratch_len`] for these boxes.
///
/// The last tile of a line computes pixels past its end and drops them. They read the spare floats after the copy.
#[inline]
pub fn len_with(conv: &Conv, boxes: &Boxes) -> usize {
    let pixels = boxes.volume().saturating_add(product([TILE, conv.axes[2].stride]));
    whole_lines(conv.terms()).saturating_add(product([pixels, conv.channels]))
}
