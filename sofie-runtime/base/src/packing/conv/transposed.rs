//! Transposed convolution, as one ordinary convolution for each phase of the stride.

use super::indirect::{most_pixels, table_len};
use super::panels;
use crate::Fault;
use crate::element::{product, unravel};
use crate::packing::cache::whole_lines;
use crate::packing::conv::Conv;
use crate::reference::window::Axis;

pub use super::panels::packed_len;

/// Packs `weights`, whose shape is `[groups × channels, filters, taps]`, phase by phase.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    conv.check_packing(weights, packed, packed_len(conv))?;
    let (axes, combs) = (conv.axes, conv.axes.map(Combs::new));
    let counts = combs.map(|combs| combs.count());
    let order = (0..product(counts)).flat_map(move |index| {
        let (_, first) = unravel(index, counts);
        let lens = [0, 1, 2].map(|i| combs[i].len(first[i]));
        (0..product(lens)).map(move |tooth| {
            let (_, tooth) = unravel(tooth, lens);
            // Later taps read earlier inputs, so a comb is stored backwards.
            (0..3).fold(0, |tap, i| tap * axes[i].kernel + first[i] + (lens[i] - 1 - tooth[i]) * combs[i].period)
        })
    });
    panels::pack_taps(conv, weights, [product([conv.filters, conv.taps()]), conv.taps()], order, packed);
    Ok(())
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv) -> usize {
    let largest = largest_phase(conv);
    let pixels = most_pixels(&largest);
    table_len(&largest, pixels).saturating_add(product([pixels, whole_lines(conv.filters)]))
}

/// The taps of one axis, sorted into combs: the taps of a comb are `period` apart and serve one phase.
#[derive(Clone, Copy)]
struct Combs {
    axis: Axis,
    period: usize,
}

impl Combs {
    #[inline]
    fn new(axis: Axis) -> Self {
        let (mut divisor, mut rest) = (axis.stride, axis.dilation);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { axis, period: axis.stride.checked_div(divisor).unwrap_or(1).max(1) }
    }

    #[inline]
    fn count(&self) -> usize {
        self.period.min(self.axis.kernel)
    }

    /// Taps in the comb that starts at tap `first`.
    #[inline]
    fn len(&self, first: usize) -> usize {
        (self.axis.kernel - first).div_ceil(self.period)
    }

    /// The phase that starts at output `origin` as an ordinary axis, and how many taps are stored before its own.
    #[inline]
    fn phase(&self, origin: usize) -> (Axis, usize) {
        let Axis { input, output, stride, dilation, pad, .. } = self.axis;
        let idle = Axis::new(input, (output - origin).div_ceil(stride), 0, 0);
        let distance = |tap: usize| (tap * dilation) as isize - origin as isize - pad;
        let Some(first) = (0..self.count()).find(|&tap| distance(tap) % stride as isize == 0) else { return (idle, 0) };
        let kernel = self.len(first);
        let pad = distance(first + (kernel - 1) * self.period) / stride as isize;
        let dilation = dilation / (stride / self.period);
        (Axis { kernel, pad, dilation, ..idle }, (0..first).map(|comb| self.len(comb)).sum())
    }
}

/// The phase that starts at `origin` as an ordinary layer, and the first row of its weights.
#[inline]
pub fn phase(conv: &Conv, origin: [usize; 3]) -> (Conv, usize) {
    let [(depth, z), (height, y), (width, x)] = [0, 1, 2].map(|i| Combs::new(conv.axes[i]).phase(origin[i]));
    let [_, all_y, all_x] = conv.axes.map(|axis| axis.kernel);
    let tap = z * all_y * all_x + depth.kernel * (y * all_x + height.kernel * x);
    (Conv { axes: [depth, height, width], ..*conv }, tap * conv.channels)
}

/// A layer with as many pixels and taps as any phase.
#[inline]
pub fn largest_phase(conv: &Conv) -> Conv {
    let largest =
        |axis: Axis| Axis::new(axis.input, axis.output.div_ceil(axis.stride.max(1)), Combs::new(axis).len(0), 0);
    Conv { axes: conv.axes.map(largest), ..*conv }
}
