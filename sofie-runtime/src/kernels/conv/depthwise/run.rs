//! The windows of a few neighbours, weighed channel by channel.

use sofie_base::element::unravel;
use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;

use crate::kernels::conv::memory::read;
use crate::simd::{MOST_LANES, Simd};

/// Neighbours that are computed together. Seven sums hide the latency of a multiply-add, and leave registers free.
pub const PIXELS: usize = 7;

/// Which channels of a pixel go into the lanes of a vector.
pub trait Selection: Copy {
    /// # Safety
    /// The selected channels from `first` on are readable.
    unsafe fn read<S: Simd>(self, s: S, first: *const f32) -> S::F32;
}

/// This many neighbouring channels.
#[derive(Clone, Copy)]
pub struct Adjacent(pub usize);

impl Selection for Adjacent {
    #[inline(always)]
    unsafe fn read<S: Simd>(self, s: S, first: *const f32) -> S::F32 {
        // SAFETY: these channels are readable, by this function's contract.
        unsafe { read(s, first, self.0) }
    }
}

/// The channel that `order` names for each lane. Those of the lanes in use are below `span`, which is at most a vector.
/// With four lanes, all are in use.
#[derive(Clone, Copy)]
pub struct Shuffled {
    pub order: [u32; MOST_LANES],
    pub span: usize,
}

impl Selection for Shuffled {
    #[inline(always)]
    unsafe fn read<S: Simd>(self, s: S, first: *const f32) -> S::F32 {
        // SAFETY: `span` channels are readable, by this function's contract.
        unsafe {
            if S::LANES == 4 {
                return s.load(&[0, 1, 2, 3].map(|lane| *first.add(self.order[lane] as usize)));
            }
            s.shuffle([s.read_part(first, self.span); 2], &self.order)
        }
    }
}

/// One vector of an operand at each pixel or tap, whose channels start `stride` floats apart.
#[derive(Clone, Copy)]
pub struct Vectors<C> {
    pub first: *const f32,
    pub stride: usize,
    pub channels: C,
}

impl<C: Selection> Vectors<C> {
    #[inline(always)]
    fn from(self, position: usize) -> Self {
        Self { first: self.first.wrapping_add(position.wrapping_mul(self.stride)), ..self }
    }

    /// # Safety
    /// The operand has this position.
    #[inline(always)]
    unsafe fn read<S: Simd>(self, s: S, position: usize) -> S::F32 {
        // SAFETY: the selected channels are readable at each position of the operand.
        unsafe { self.channels.read(s, self.from(position).first) }
    }
}

/// Bit `i` says whether the place `start + i` is in the input.
#[inline(always)]
fn real_places(width: &Axis, start: isize) -> u32 {
    let below = |bound: isize| (1u32 << bound.saturating_sub(start).clamp(0, 31)) - 1;
    below(width.input as isize) & !below(0)
}

/// Up to [`PIXELS`] neighbours in one line of the output.
pub struct PixelRun<'a> {
    /// The index of the first among the pixels of the whole batch, and how many there are.
    pub pixel: usize,
    pub len: usize,
    conv: &'a Conv,
    x: usize,
    /// How many taps in depth and height read the input.
    taps: [usize; 2],
    /// The first of those taps, and the pixel of the input at which its line starts. That may be in the padding.
    first_tap: usize,
    corner: usize,
    /// Bit `i` says whether the `i`th place that the run spans along the width is in the input.
    real: u32,
}

impl<'a> PixelRun<'a> {
    /// How many runs the output has.
    pub fn count(conv: &Conv) -> usize {
        conv.batch * conv.axes[0].output * conv.axes[1].output * conv.axes[2].output.div_ceil(PIXELS)
    }

    #[inline(always)]
    pub fn new(conv: &'a Conv, index: usize) -> Self {
        let [depth, height, width] = conv.axes;
        let (image, [z, y, x]) = unravel(index, [depth.output, height.output, width.output.div_ceil(PIXELS)]);
        let (at, taps) = ([z, y, x * PIXELS], [depth.taps(z), height.taps(y)]);
        let (len, real) = (PIXELS.min(width.output - at[2]), real_places(&width, width.start(at[2])));
        let slice = (image * depth.input).wrapping_add(depth.at(z, taps[0].start));
        let line = slice.wrapping_mul(height.input).wrapping_add(height.at(y, taps[1].start));
        let corner = line.wrapping_mul(width.input).wrapping_add_signed(width.start(at[2]));
        let first_tap = (taps[0].start * height.kernel + taps[1].start) * width.kernel;
        let taps = [taps[0].len(), taps[1].len()];
        Self { pixel: conv.result_pixel(image, at), len, conv, x: at[2], taps, first_tap, corner, real }
    }

    /// Adds to each sum the products in its window of one vector of the input. The window is `K` wide and moves by
    /// `STRIDE` without a dilation, or is any window if both are 0.
    ///
    /// # Safety
    /// The vectors are readable at each pixel of the input, and at each tap of the weights.
    #[inline(always)]
    pub unsafe fn add<S: Simd, const K: usize, const STRIDE: usize>(
        &self,
        s: S,
        input: Vectors<impl Selection>,
        weights: Vectors<Adjacent>,
        sums: &mut [S::F32; PIXELS],
    ) {
        // Away from the edges, a constant in place of `real` removes the test of each input.
        let all = const { (1 << ((PIXELS - 1) * STRIDE + K)) - 1 };
        // SAFETY: this function has the same contract, and `real` has all the bits of `all`.
        unsafe {
            if K > 0 && self.real & all == all {
                self.add_lines::<S, K, STRIDE>(s, input, weights, all, sums)
            } else {
                self.add_lines::<S, K, STRIDE>(s, input, weights, self.real, sums)
            }
        }
    }

    /// # Safety
    /// As for [`PixelRun::add`]. `real` has no bit that the run's own lacks.
    #[inline(always)]
    unsafe fn add_lines<S: Simd, const K: usize, const STRIDE: usize>(
        &self,
        s: S,
        input: Vectors<impl Selection>,
        weights: Vectors<Adjacent>,
        real: u32,
        sums: &mut [S::F32; PIXELS],
    ) {
        let [depth, height, width] = &self.conv.axes;
        let line_step = height.dilation.wrapping_mul(width.input);
        let slice_step = depth.dilation.wrapping_mul(height.input).wrapping_mul(width.input);
        let mut slice = Line { input: input.from(self.corner), weights: weights.from(self.first_tap) };
        for _ in 0..self.taps[0] {
            let mut line = slice;
            for _ in 0..self.taps[1] {
                // SAFETY: the line is in the input, and both methods skip its padding.
                unsafe {
                    if K == 0 {
                        line.add_any(s, self.conv, self.x, sums);
                    } else {
                        line.add::<S, K, STRIDE>(s, real, sums);
                    }
                }
                line = Line { input: line.input.from(line_step), weights: line.weights.from(width.kernel) };
            }
            slice =
                Line { input: slice.input.from(slice_step), weights: slice.weights.from(height.kernel * width.kernel) };
        }
    }
}

/// One vector of channels in one line of a window. `input` is where the first tap of the first pixel reads.
#[derive(Clone, Copy)]
struct Line<C> {
    input: Vectors<C>,
    weights: Vectors<Adjacent>,
}

#[allow(clippy::needless_range_loop)]
impl<C: Selection> Line<C> {
    /// Reads each input once, and adds it to every sum that it is a term of.
    ///
    /// # Safety
    /// The weights are readable, and so is each input whose bit is set in `real`.
    #[inline(always)]
    unsafe fn add<S: Simd, const K: usize, const STRIDE: usize>(&self, s: S, real: u32, sums: &mut [S::F32; PIXELS]) {
        let mut weights = [s.zero(); K];
        for k in 0..K {
            // SAFETY: this line of the window has `K` taps.
            weights[k] = unsafe { self.weights.read(s, k) };
        }
        // Written out, because the sums stay in registers only if every index is a constant.
        macro_rules! inputs {
            ($($i:literal)*) => {$(
                if $i < (PIXELS - 1) * STRIDE + K && real & (1 << $i) != 0 {
                    // SAFETY: the bit is set in `real`, so the place is in the input and not in its padding.
                    let x = unsafe { self.input.read(s, $i) };
                    for pixel in 0..PIXELS {
                        if let Some(&weight) = weights.get(usize::wrapping_sub($i, pixel * STRIDE)) {
                            sums[pixel] = s.mul_add(x, weight, sums[pixel]);
                        }
                    }
                }
            )*};
        }
        const { assert!((PIXELS - 1) * STRIDE + K <= 17) };
        inputs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    }

    /// # Safety
    /// The weights are readable, and so is the line of the layer's input in which the pixel `x` starts at `input`.
    #[inline(always)]
    unsafe fn add_any<S: Simd>(&self, s: S, conv: &Conv, x: usize, sums: &mut [S::F32; PIXELS]) {
        /// Taps of a wide window that share their inputs.
        const PART: usize = 3;
        let width = conv.axes[2];
        let in_parts = if width.stride == 1 && width.dilation == 1 { width.kernel / PART * PART } else { 0 };
        for tap in (0..in_parts).step_by(PART) {
            let part = Line { input: self.input.from(tap), weights: self.weights.from(tap) };
            let (real, all) = (real_places(&width, width.start(x) + tap as isize), (1 << (PIXELS - 1 + PART)) - 1);
            // SAFETY: the line has these taps, and `real` has the places that are in the input.
            unsafe {
                if real & all == all {
                    part.add::<S, PART, 1>(s, all, sums)
                } else {
                    part.add::<S, PART, 1>(s, real, sums)
                }
            }
        }
        for tap in in_parts..width.kernel {
            // SAFETY: `tap` is one of the line's.
            let weight = unsafe { self.weights.read(s, tap) };
            for pixel in 0..PIXELS {
                if width.at(x + pixel, tap) < width.input {
                    // SAFETY: the input is real.
                    let x = unsafe { self.input.read(s, pixel * width.stride + tap * width.dilation) };
                    sums[pixel] = s.mul_add(x, weight, sums[pixel]);
                }
            }
        }
    }
}
