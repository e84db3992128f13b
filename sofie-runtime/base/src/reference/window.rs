//! Where a sliding window reads, which convolution and pooling share.

use core::ops::Range;

use crate::element::{holds, product};
use crate::{Fault, MAX_RANK};

/// One spatial axis. Tap `k` of output `o` reads the input at `o * stride + k * dilation - pad`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding before the input. A negative one crops it.
    pub pad: isize,
}

impl Axis {
    /// What stands in for an axis that a layer does not have.
    pub const UNIT: Axis = Axis { input: 1, output: 1, kernel: 1, stride: 1, dilation: 1, pad: 0 };

    /// How far past the last output or input a kernel's tile may reach.
    const OVERSHOOT: usize = 64;

    /// An axis without a stride or a dilation.
    #[inline]
    pub const fn new(input: usize, output: usize, kernel: usize, pad: isize) -> Self {
        Self { input, output, kernel, pad, ..Self::UNIT }
    }

    #[inline]
    pub const fn stride(self, stride: usize) -> Self {
        Self { stride, ..self }
    }

    #[inline]
    pub const fn dilation(self, dilation: usize) -> Self {
        Self { dilation, ..self }
    }

    /// `axes` as the last of three.
    #[inline]
    pub const fn three<const N: usize>(axes: [Axis; N]) -> [Axis; 3] {
        const { assert!(N <= 3) };
        let (mut three, mut i) = ([Self::UNIT; 3], 0);
        while i < N {
            three[3 - N + i] = axes[i];
            i += 1;
        }
        three
    }

    /// Proves that no coordinate on this axis overflows an `isize`.
    #[inline]
    pub fn check(&self) -> Result<(), Fault> {
        if self.kernel == 0 || self.stride == 0 || self.dilation == 0 {
            let facts = [self.kernel as i64, self.stride as i64, self.dilation as i64];
            return Err(Fault::new("a window's size {}, stride {} and dilation {} must all be positive", &facts));
        }
        let reach = |count: usize, step: usize| count.saturating_add(Self::OVERSHOOT).saturating_mul(step);
        let farthest = reach(self.input.max(self.output), self.stride)
            .saturating_add(reach(self.kernel, self.dilation))
            .saturating_add(self.pad.unsigned_abs());
        if farthest > usize::MAX / 4 { Err(Fault::OVERFLOW) } else { Ok(()) }
    }

    /// Where the first tap of `output` reads.
    #[inline(always)]
    pub fn start(&self, output: usize) -> isize {
        (output * self.stride) as isize - self.pad
    }

    /// Where `tap` of `output` reads. A place in the padding is not below `self.input`.
    #[inline(always)]
    pub fn at(&self, output: usize, tap: usize) -> usize {
        (self.start(output) + (tap * self.dilation) as isize) as usize
    }

    /// The taps of `output` that read within `low..high`.
    #[inline(always)]
    pub fn taps_within(&self, output: usize, low: isize, high: isize) -> Range<usize> {
        let taps_below = |bound: isize| {
            let distance = bound.saturating_sub(self.start(output)).max(0) as usize;
            if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }.min(self.kernel)
        };
        taps_below(low)..taps_below(high)
    }

    /// The taps of `output` that read the input, not the padding.
    #[inline(always)]
    pub fn taps(&self, output: usize) -> Range<usize> {
        self.taps_within(output, 0, self.input as isize)
    }

    /// The bounds of the places that count towards a mean: the input, and with the padding `after` it, all padding.
    #[inline]
    pub fn counted(&self, after: Option<isize>) -> [isize; 2] {
        after.map_or([0, self.input as isize], |after| [-self.pad, after.saturating_add(self.input as isize)])
    }

    /// How many inputs `outputs` neighbours span, padding included.
    #[inline]
    pub const fn span(&self, outputs: usize) -> usize {
        let last_tap = self.kernel.saturating_sub(1).saturating_mul(self.dilation);
        outputs.saturating_sub(1).saturating_mul(self.stride).saturating_add(last_tap).saturating_add(1)
    }
}

/// One position of a window.
pub(super) struct Position<'a> {
    pub(super) axes: &'a [Axis],
    /// The image of the batch, or the plane of a tensor that does not lie channels-last.
    pub(super) image: usize,
    pub(super) at: [usize; MAX_RANK],
}

impl Position<'_> {
    /// Moves to the next position in row-major order, or to the first one of the next image.
    #[inline]
    fn advance(&mut self) {
        for (at, axis) in self.at.iter_mut().zip(self.axes).rev() {
            *at += 1;
            if *at < axis.output {
                return;
            }
            *at = 0;
        }
        self.image += 1;
    }

    /// Calls `visit(tap, place)` for each tap that is not in the padding. Places are counted over the whole batch.
    pub(super) fn taps(&self, mut visit: impl FnMut(usize, usize)) {
        fn descend(axes: &[Axis], at: &[usize], tap: usize, place: usize, visit: &mut impl FnMut(usize, usize)) {
            let Some((axis, rest)) = axes.split_first() else { return visit(tap, place) };
            for k in axis.taps(at[0]) {
                let tap = tap.wrapping_mul(axis.kernel).wrapping_add(k);
                descend(rest, &at[1..], tap, place * axis.input + axis.at(at[0], k), visit);
            }
        }
        descend(self.axes, &self.at, 0, self.image, &mut visit);
    }
}

/// The product of one size of each axis.
pub(super) fn volume(axes: &[Axis], size: fn(&Axis) -> usize) -> usize {
    axes.iter().map(size).fold(1, usize::saturating_mul)
}

/// Calls `visit` with each position in turn and its `width` elements of `data`, which has whole images. Before that it
/// proves that `places` elements, `depth` to a place, lie under the windows.
pub(super) fn slide<T>(
    axes: &[Axis],
    (places, depth): (usize, usize),
    (data, width): (impl ExactSizeIterator<Item = T>, usize),
    mut visit: impl FnMut(&Position, T),
) -> Result<(), Fault> {
    holds(MAX_RANK, axes.len())?;
    axes.iter().try_for_each(Axis::check)?;
    let positions = volume(axes, |axis| axis.output);
    if positions == 0 || width == 0 {
        return Ok(());
    }
    holds(places, product([data.len().div_ceil(positions), volume(axes, |axis| axis.input), depth]))?;
    let mut position = Position { axes, image: 0, at: [0; MAX_RANK] };
    for item in data {
        visit(&position, item);
        position.advance();
    }
    Ok(())
}
