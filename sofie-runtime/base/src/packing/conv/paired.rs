//! Convolution of few channels by a kernel that is compiled for the one layer, two lines at a time.

use crate::Fault;
use crate::element::{product, unravel};
use crate::packing::cache::LINE;
use crate::packing::conv::Conv;
use crate::packing::gemm::{self, PANEL, panel_width};

/// The most floats in the copy for one pair of lines.
const BUDGET: usize = 32 * 1024;

/// Whether this method can compute the layer, with or without Winograd's transform.
#[inline]
pub fn suits(conv: &Conv, winograd: bool) -> bool {
    let [depth, height, width] = conv.axes;
    let line = product([width.span(width.output).saturating_add(LINE), conv.channels]);
    conv.groups == 1
        && conv.channels > 0
        && conv.axes.iter().all(|axis| axis.check().is_ok())
        && height.dilation == 1
        && (!winograd || [height.kernel, height.stride] == [3, 1])
        && product([depth.kernel, height.span(2), line]) <= BUDGET
}

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv, winograd: bool) -> usize {
    gemm::packed_len(terms(conv, winograd), conv.filters)
}

/// Rows in the packed matrix, which has one for each tap and channel.
#[inline]
fn terms(conv: &Conv, winograd: bool) -> usize {
    if winograd { (conv.terms() / 3).saturating_mul(4) } else { conv.terms() }
}

/// Packs `weights`, whose shape is `[filters, channels, taps]`.
pub fn pack(conv: &Conv, winograd: bool, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv, winograd) {
        return Err(conv.unsuited());
    } else if !winograd {
        return super::panels::pack(conv, weights, packed);
    }
    conv.check_packing(weights, packed, packed_len(conv, true))?;
    packed[..packed_len(conv, true)].fill(0.0);
    let (slices, width, step) = (conv.axes[0].kernel, conv.axes[2].kernel, panel_width(conv.filters));
    for column in 0..conv.terms() / 3 * conv.filters {
        let (filter, [channel, z, x]) = unravel(column, [conv.channels, slices, width]);
        let [a, b, c] = [0, 1, 2].map(|y| f64::from(weights[(column / width * 3 + y) * width + x]));
        for (point, weight) in [a, (a + b + c) / 2.0, (a - b + c) / 2.0, c].into_iter().enumerate() {
            let row = ((z * 4 + point) * width + x) * conv.channels + channel;
            packed[(filter / PANEL * terms(conv, true) + row) * step + filter % PANEL] = weight as f32;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread, whichever way the input lies.
#[inline]
pub fn scratch_len(conv: &Conv, winograd: bool) -> usize {
    let len = |channels_first| Staging::new(conv, channels_first).floats();
    if suits(conv, winograd) { len(false).max(len(true)) } else { 0 }
}

/// Floats that are copied ahead of their use, so that no load waits for its store.
const BAND: usize = 2048;

/// How the inputs of some pairs of lines lie in scratch memory, after one part of zeros. Distances are in floats.
#[derive(Clone, Copy)]
pub struct Staging {
    /// A line has one part, or one for each channel if those come first.
    pub parts: usize,
    pub part: usize,
    /// From one pixel to the next, and from one channel to the next.
    pub pixel: usize,
    pub channel: usize,
    pub line: usize,
    pub slice: usize,
    pub pair: usize,
    /// The pairs that there is room for.
    pub pairs: usize,
}

impl Staging {
    /// The sizes wrap for a layer that this method does not suit.
    #[inline]
    pub const fn new(conv: &Conv, channels_first: bool) -> Self {
        let [depth, height, width] = &conv.axes;
        let (parts, pixel) = if channels_first { (conv.channels, 1) } else { (1, conv.channels) };
        let part = width.span(width.output).wrapping_mul(pixel).wrapping_add(LINE - 1) / LINE * LINE;
        let line = part.wrapping_mul(parts);
        let slice = line.wrapping_mul(height.span(2));
        let (pair, channel) = (slice.wrapping_mul(depth.kernel), if channels_first { part } else { 1 });
        Self { parts, part, pixel, channel, line, slice, pair, pairs: BAND / (pair | 1) + 1 }
    }

    #[inline(always)]
    pub fn floats(&self) -> usize {
        self.part + self.pairs * self.pair
    }
}
