//! Where a sliding window reads, which convolution and pooling share.

use core::ops::Range;

use crate::engine::Fault;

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
    pub(crate) fn check(&self) -> Result<(), Fault> {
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
    pub(crate) fn start(&self, output: usize) -> isize {
        (output * self.stride) as isize - self.pad
    }

    /// Where `tap` of `output` reads. A place in the padding is not below `self.input`.
    #[inline(always)]
    pub(crate) fn at(&self, output: usize, tap: usize) -> usize {
        (self.start(output) + (tap * self.dilation) as isize) as usize
    }

    /// The taps of `output` that read within `low..high`.
    #[inline(always)]
    pub(crate) fn taps_within(&self, output: usize, low: isize, high: isize) -> Range<usize> {
        let taps_below = |bound: isize| {
            let distance = bound.saturating_sub(self.start(output)).max(0) as usize;
            if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }.min(self.kernel)
        };
        taps_below(low)..taps_below(high)
    }

    /// The taps of `output` that read the input, not the padding.
    #[inline(always)]
    pub(crate) fn taps(&self, output: usize) -> Range<usize> {
        self.taps_within(output, 0, self.input as isize)
    }

    /// The bounds of the places that count towards a mean: the input, and with the padding `after` it, all padding.
    #[inline]
    pub(crate) fn counted(&self, after: Option<isize>) -> [isize; 2] {
        after.map_or([0, self.input as isize], |after| [-self.pad, after.saturating_add(self.input as isize)])
    }

    /// How many inputs `outputs` neighbours span, padding included.
    #[inline]
    pub(crate) const fn span(&self, outputs: usize) -> usize {
        let last_tap = self.kernel.saturating_sub(1).saturating_mul(self.dilation);
        outputs.saturating_sub(1).saturating_mul(self.stride).saturating_add(last_tap).saturating_add(1)
    }
}

/// The product of `factors`, or `usize::MAX`, which is the length of no slice.
#[inline]
pub(crate) fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// Proves that a slice of `len` elements holds `needed`.
#[inline]
pub(crate) fn holds(len: usize, needed: usize) -> Result<(), Fault> {
    if len >= needed {
        return Ok(());
    }
    let needed = i64::try_from(needed).map_err(|_| Fault::OVERFLOW)?;
    Err(Fault::new("an operand has {} elements, but its shape needs {}", &[len as i64, needed]))
}

/// The digits of `index` in the mixed radix `sizes`, most significant first, and what is left above them.
#[inline(always)]
pub(crate) fn unravel<const N: usize>(mut index: usize, sizes: [usize; N]) -> (usize, [usize; N]) {
    let mut digits = [0; N];
    // A reversed `zip` would stay a loop, which divides by sizes that are constants.
    for at in (0..N).rev() {
        (index, digits[at]) = (index / sizes[at], index % sizes[at]);
    }
    (index, digits)
}
