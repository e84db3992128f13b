//! The windows of a few neighbours, weighed channel by channel.

use core::ops::Range;

use sofie_base::element::unravel;
use sofie_base::packing::conv::Conv;

use crate::kernels::conv::memory::read;
use crate::simd::Simd;

/// Neighbours that are computed together. Seven sums hide the latency of a multiply-add, and leave registers free.
pub const PIXELS: usize = 7;

/// Up to [`PIXELS`] neighbours in one line of the output.
pub struct PixelRun<'a> {
    /// The index of the first among the pixels of the whole batch, and how many there are.
    pub pixel: usize,
    pub len: usize,
    conv: &'a Conv,
    image: usize,
    at: [usize; 3],
    /// The taps in depth and height that read the input.
    taps: [Range<usize>; 2],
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
        let below = |bound: isize| (1u32 << (bound - width.start(at[2])).clamp(0, 31)) - 1;
        let (len, real) = (PIXELS.min(width.output - at[2]), below(width.input as isize) & !below(0));
        Self { pixel: conv.result_pixel(image, at), len, conv, image, at, taps, real }
    }

    /// Adds to each sum the products in its window of `lanes` of the `channels`, from `channel` on. The window is `K`
    /// wide and moves by `STRIDE` without a dilation, or is any window if both are 0.
    ///
    /// # Safety
    /// The input and `[taps, channels]` weights are readable, and have these channels.
    #[inline(always)]
    pub unsafe fn add<S: Simd, const K: usize, const STRIDE: usize>(
        &self,
        s: S,
        [input, weights]: [*const f32; 2],
        [channel, lanes, channels]: [usize; 3],
        sums: &mut [S::F32; PIXELS],
    ) {
        let ([depth, height, width], [z, y, x]) = (self.conv.axes, self.at);
        for dz in self.taps[0].clone() {
            for dy in self.taps[1].clone() {
                let line = (self.image * depth.input + depth.at(z, dz)) * height.input + height.at(y, dy);
                let first = (line * width.input).wrapping_add_signed(width.start(x)).wrapping_mul(channels);
                let line = Line {
                    input: input.wrapping_add(first).wrapping_add(channel),
                    weights: weights.wrapping_add((dz * height.kernel + dy) * width.kernel * channels + channel),
                    channels,
                    lanes,
                };
                // SAFETY: the line is in the input, and both methods skip its padding.
                unsafe {
                    if K == 0 {
                        line.add_any(s, self.conv, x, sums)
                    } else {
                        line.add::<S, K, STRIDE>(s, self.real, sums)
                    }
                }
            }
        }
    }
}

/// One vector of channels in one line of a window. `input` is where the first tap of the first pixel reads.
struct Line {
    input: *const f32,
    weights: *const f32,
    channels: usize,
    lanes: usize,
}

#[allow(clippy::needless_range_loop)]
impl Line {
    /// Reads each input once, and adds it to every sum that it is a term of.
    ///
    /// # Safety
    /// The weights are readable, and so is each input whose bit is set in `real`.
    #[inline(always)]
    unsafe fn add<S: Simd, const K: usize, const STRIDE: usize>(&self, s: S, real: u32, sums: &mut [S::F32; PIXELS]) {
        let mut weights = [s.zero(); K];
        for k in 0..K {
            // SAFETY: this line of the window has `K` taps, each with `lanes` weights from this channel on.
            weights[k] = unsafe { read(s, self.weights.add(k * self.channels), self.lanes) };
        }
        // Written out, because the sums stay in registers only if every index is a constant.
        macro_rules! inputs {
            ($($i:literal)*) => {$(
                if $i < (PIXELS - 1) * STRIDE + K && real & (1 << $i) != 0 {
                    // SAFETY: the bit is set in `real`, so the place is in the input and not in its padding.
                    let x = unsafe { read(s, self.input.wrapping_add(self.channels.wrapping_mul($i)), self.lanes) };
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
        let width = conv.axes[2];
        for tap in 0..width.kernel {
            // SAFETY: `tap` is one of the line's, and each has `lanes` weights from this channel on.
            let weight = unsafe { read(s, self.weights.add(tap * self.channels), self.lanes) };
            for pixel in 0..PIXELS {
                if width.at(x + pixel, tap) < width.input {
                    let offset = (pixel * width.stride + tap * width.dilation).wrapping_mul(self.channels);
                    // SAFETY: the input is real.
                    let x = unsafe { read(s, self.input.wrapping_add(offset), self.lanes) };
                    sums[pixel] = s.mul_add(x, weight, sums[pixel]);
                }
            }
        }
    }
}
