//! Convolution in which each channel is a group of its own. Vectors run along the channels.

mod square;

use core::ops::Range;

use super::Conv;
use super::memory::{FEWEST_CHANNELS, Operands, read, vector_at, wanted_tasks};
use super::window::{product, unravel};
use crate::engine::{Context, Fault};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Isa, Kernel, Simd};

/// Neighbours that are computed together. Seven sums hide the latency of a multiply-add, and leave registers free.
const PIXELS: usize = 7;

/// Whether this method can compute the layer.
pub fn suits(conv: &Conv) -> bool {
    conv.channels == 1 && conv.filters == 1 && conv.groups >= FEWEST_CHANNELS && !conv.pooled
}

/// Floats in the packed weights.
pub fn packed_len(conv: &Conv) -> usize {
    product([conv.taps(), conv.groups])
}

/// Turns `weights` from `[groups, taps]` to `[taps, groups]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv) {
        return Err(conv.unsuited());
    }
    conv.check_packing(weights, packed, packed_len(conv))?;
    for (group, taps) in weights.chunks_exact(conv.taps()).take(conv.groups).enumerate() {
        for (tap, &weight) in taps.iter().enumerate() {
            packed[tap * conv.groups + group] = weight;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
pub fn scratch_len(_: &Conv) -> usize {
    0
}

/// `output = epilogue(input ⋆ weights)`
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let weights = (packed, suits(conv).then(|| packed_len(conv)));
    let Some(operands) = &conv.operands(input, weights, &epilogue, output)? else { return Ok(()) };
    let (cpu, runs) = (cx.cpu.for_work(conv.work().saturating_mul(3)), runs(conv));
    let share = runs.div_ceil(wanted_tasks(cpu));
    cpu.parallel(runs.div_ceil(share), &|_, task| {
        // SAFETY: the operands fit the layer, and the tasks' runs are disjoint.
        unsafe { part(cpu.isa, conv, operands, task * share..runs.min((task + 1) * share)) }
    });
    Ok(())
}

/// How many runs of neighbours the output has. For a window of 3 × 3, a run is a whole line.
pub(super) fn runs(conv: &Conv) -> usize {
    let in_line = if square::suits(conv) { 1 } else { conv.axes[2].output.div_ceil(PIXELS) };
    conv.batch * conv.axes[0].output * conv.axes[1].output * in_line
}

/// Computes some runs on this thread.
///
/// # Safety
/// This method suits the layer, the operands fit it, and no other thread touches these runs of the output.
pub(super) unsafe fn part(isa: Isa, conv: &Conv, operands: &Operands, runs: Range<usize>) {
    let width = conv.axes[2];
    match (width.kernel, width.stride, width.dilation) {
        (_, 1, _) if square::suits(conv) => isa.run(square::Lines::<1>(conv, *operands, runs)),
        _ if square::suits(conv) => isa.run(square::Lines::<2>(conv, *operands, runs)),
        (3, 1, 1) => isa.run(Runs::<3, 1>(conv, *operands, runs)),
        (5, 1, 1) => isa.run(Runs::<5, 1>(conv, *operands, runs)),
        (5, 2, 1) => isa.run(Runs::<5, 2>(conv, *operands, runs)),
        (7, 1, 1) => isa.run(Runs::<7, 1>(conv, *operands, runs)),
        _ => isa.run(Runs::<0, 0>(conv, *operands, runs)),
    }
}

/// Runs of a layer whose window is `K` wide and moves by `STRIDE`, or of any layer if both are 0.
struct Runs<'a, const K: usize, const STRIDE: usize>(&'a Conv, Operands, Range<usize>);

impl<const K: usize, const STRIDE: usize> Kernel for Runs<'_, K, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Runs(conv, operands, runs) = self;
        let ([depth, height, width], channels) = (conv.axes, conv.groups);
        for run in runs {
            let (image, [z, y, x]) = unravel(run, [depth.output, height.output, width.output.div_ceil(PIXELS)]);
            let (x, taps) = (x * PIXELS, [depth.taps(z), height.taps(y)]);
            let (start, count) = (width.start(x), PIXELS.min(width.output - x));
            let offset = conv.result_pixel(image, [z, y, x]) * channels;
            // Bit `i` says whether the input at `start + i` is real.
            let below = |bound: isize| (1u32 << (bound - start).clamp(0, 31)) - 1;
            let real = below(width.input as isize) & !below(0);
            for channel in (0..channels).step_by(S::LANES) {
                let (channel, lanes) = vector_at::<S>(channel, channels);
                // SAFETY: the layer has these channels.
                let mut sums = [unsafe { operands.bias(s, channel, lanes) }; PIXELS];
                for dz in taps[0].clone() {
                    for dy in taps[1].clone() {
                        let line =
                            ((image * depth.input + depth.at(z, dz)) * height.input + height.at(y, dy)) * width.input;
                        let first = line.wrapping_add_signed(start).wrapping_mul(channels).wrapping_add(channel);
                        let line = Line {
                            input: operands.input.wrapping_add(first),
                            weights: operands
                                .weights
                                .wrapping_add((dz * height.kernel + dy) * width.kernel * channels + channel),
                            channels,
                            lanes,
                        };
                        // SAFETY: the line is in the input, and both methods skip its padding.
                        unsafe {
                            if K == 0 {
                                line.add_any(s, conv, x, &mut sums)
                            } else {
                                line.add::<S, K, STRIDE>(s, real, &mut sums)
                            }
                        }
                    }
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    if pixel < count {
                        // SAFETY: the pixel is in this run.
                        unsafe { operands.emit(s, offset + pixel * channels + channel, lanes, sum) };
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
            // SAFETY: the caller vouches for the memory.
            weights[k] = unsafe { read(s, self.weights.add(k * self.channels), self.lanes) };
        }
        // Written out, because the sums stay in registers only if every index is a constant.
        macro_rules! inputs {
            ($($i:literal)*) => {$(
                if $i < (PIXELS - 1) * STRIDE + K && real & (1 << $i) != 0 {
                    // SAFETY: the caller vouches for the memory.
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
            // SAFETY: the caller vouches for the memory.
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
