//! A depthwise convolution between two pointwise ones, in bands of lines.

use super::depthwise;
use crate::element::product;
use crate::packing::cache::whole_lines;
use crate::packing::conv::Conv;
use crate::reference::window::Axis;

/// Floats in a band of both wide tensors, which stays in the second-level cache beside the weights.
const BUDGET: usize = 48 * 1024;
/// The fewest pixels in a band that repay reading the pointwise weights.
const FEWEST_PIXELS: usize = 84;

/// Whether this method can compute the depthwise layer `conv` with its neighbours.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    depthwise::suits(conv) && depthwise::is_one_to_one(conv) && conv.axes[0] == Axis::UNIT
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    let [before, after] = band_lens(conv, band_height(conv));
    before.saturating_add(after)
}

/// The most lines of output in a band.
#[inline]
pub fn band_height(conv: &Conv) -> usize {
    let [_, height, width] = conv.axes;
    let line = product([product([height.stride, width.input]).saturating_add(width.output), conv.groups]);
    (BUDGET / line.max(1)).max(FEWEST_PIXELS.div_ceil(width.output.max(1))).min(height.output).max(1)
}

/// The lengths of a band of the depthwise layer's input and output.
#[inline]
pub fn band_lens(conv: &Conv, lines: usize) -> [usize; 2] {
    let [_, height, width] = conv.axes;
    let before = product([height.span(lines).min(height.input), width.input, conv.groups]);
    [whole_lines(before), product([lines, width.output, conv.groups])]
}
