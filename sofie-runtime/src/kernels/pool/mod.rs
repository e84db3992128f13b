//! Maximum and average pooling of channels-last tensors: `[batch, depth, height, width, channels]`.

mod planar;
#[cfg(test)]
mod tests;

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::{holds, product, unravel};
use sofie_base::reference::window::Axis;

use super::conv::memory::{Operands, read, wanted_tasks, write};
use super::gemm::block::Finish;
use crate::simd::{Context, Kernel, Simd};

/// Neighbours that are computed together.
const PIXELS: usize = 4;
/// The most neighbours in a segment of a line, which is the unit that threads share.
const SEGMENT: usize = 256;

/// The shape of a pooling. A window may overhang the input and its padding.
#[derive(Clone, Copy, Debug)]
pub struct Pool {
    pub batch: usize,
    /// Depth, height and width.
    pub axes: [Axis; 3],
    pub channels: usize,
}

impl Pool {
    /// A pooling over the last `N` of the three axes.
    #[inline]
    pub const fn new<const N: usize>(batch: usize, axes: [Axis; N], channels: usize) -> Self {
        Self { batch, axes: Axis::three(axes), channels }
    }
}

/// The largest input in each window, NaN if one is, and `-∞` if the window has only padding.
pub fn max(cx: &mut Context, pool: &Pool, input: &[f32], output: &mut [f32]) -> Result<(), Fault> {
    run::<false>(cx, pool, [[0; 2]; 3], input, output)
}

/// The sum of the inputs in each window.
pub fn sum(cx: &mut Context, pool: &Pool, input: &[f32], output: &mut [f32]) -> Result<(), Fault> {
    // Where no place counts, nothing is divided.
    run::<true>(cx, pool, [[0; 2]; 3], input, output)
}

/// The mean of the inputs in each window, or 0 if it has none. With `counted`, which is the padding after each axis,
/// the padding on both sides counts as zeros. What overhangs the padding never counts.
pub fn mean(
    cx: &mut Context,
    pool: &Pool,
    counted: Option<&[isize]>,
    input: &[f32],
    output: &mut [f32],
) -> Result<(), Fault> {
    pool.axes.iter().try_for_each(Axis::check)?;
    let after = |i: usize| counted.map(|after| after.iter().rev().nth(2 - i).copied().unwrap_or(0));
    run::<true>(cx, pool, [0, 1, 2].map(|i| pool.axes[i].counted(after(i))), input, output)
}

fn run<const AVERAGE: bool>(
    cx: &mut Context,
    pool: &Pool,
    bounds: [[isize; 2]; 3],
    input: &[f32],
    output: &mut [f32],
) -> Result<(), Fault> {
    let [depth, height, width] = pool.axes;
    pool.axes.iter().try_for_each(Axis::check)?;
    let len = product([pool.batch, depth.output, height.output, width.output, pool.channels]);
    holds(input.len(), product([pool.batch, depth.input, height.input, width.input, pool.channels]))?;
    holds(output.len(), len)?;
    if len == 0 {
        return Ok(());
    }
    let cpu = cx.cpu.for_work(product([len, depth.kernel, height.kernel, width.kernel, 4]));
    if planar::suits(pool) {
        cpu.for_each_chunk(&mut output[..len], width.output * pool.channels, &mut [(); 0], &|first, output, _| {
            cpu.isa.run(planar::OutputLines::<AVERAGE> { pool, bounds, input, first, output });
        });
        return Ok(());
    }
    let operands = &Operands {
        input: input.as_ptr(),
        weights: core::ptr::null(),
        output: output.as_mut_ptr(),
        finish: Finish::NONE,
    };
    let segments = pool.batch * depth.output * height.output * width.output.div_ceil(SEGMENT);
    let share = segments.div_ceil(wanted_tasks(cpu));
    cpu.parallel(segments.div_ceil(share), &|_, task| {
        let segments = task * share..segments.min((task + 1) * share);
        cpu.isa.run(Segments::<AVERAGE> { pool, operands, bounds, segments });
    });
    Ok(())
}

/// Some segments of a pooling whose operands have been checked.
struct Segments<'a, const AVERAGE: bool> {
    pool: &'a Pool,
    operands: &'a Operands,
    /// On each axis, the places that count towards a mean.
    bounds: [[isize; 2]; 3],
    segments: Range<usize>,
}

/// How many taps of an output count towards its mean, or 1 if none does.
#[inline(always)]
fn counted(axis: &Axis, [low, high]: [isize; 2], output: usize) -> f32 {
    axis.taps_within(output, low, high).len().max(1) as f32
}

#[inline(always)]
fn combine<S: Simd, const AVERAGE: bool>(s: S, total: S::F32, x: S::F32) -> S::F32 {
    if AVERAGE { s.add(total, x) } else { s.larger(x, total) }
}

impl<const AVERAGE: bool> Segments<'_, AVERAGE> {
    /// Takes in one line of the neighbours' windows, the first of which starts at `from`.
    ///
    /// # Safety
    /// A whole vector is readable at every tap of these windows.
    #[inline(always)]
    unsafe fn add_line<S: Simd>(s: S, pool: &Pool, from: *const f32, results: &mut [S::F32; PIXELS]) {
        let width = &pool.axes[2];
        for tap in 0..width.kernel {
            for (pixel, result) in results.iter_mut().enumerate() {
                // SAFETY: this is a tap of one of the windows.
                let x = unsafe { s.read(from.add((tap * width.dilation + pixel * width.stride) * pool.channels)) };
                *result = combine::<S, AVERAGE>(s, *result, x);
            }
        }
    }
}

impl<const AVERAGE: bool> Kernel for Segments<'_, AVERAGE> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        let (Pool { axes: [depth, height, width], channels, .. }, operands) = (*self.pool, *self.operands);
        for segment in self.segments.clone() {
            let (line, [part]) = unravel(segment, [width.output.div_ceil(SEGMENT)]);
            let (image, [z, y]) = unravel(line, [depth.output, height.output]);
            let (slices, rows, area) = (
                depth.taps(z),
                height.taps(y),
                counted(&depth, self.bounds[0], z) * counted(&height, self.bounds[1], y),
            );
            for x in (part * SEGMENT..width.output.min((part + 1) * SEGMENT)).step_by(PIXELS) {
                let count = PIXELS.min(width.output - x);
                let columns = width.taps(x + count - 1).start..width.taps(x).end;
                let is_inside =
                    count == PIXELS && [x, x + PIXELS - 1].map(|x| width.taps(x).len()) == [width.kernel; 2];
                for channel in (0..channels).step_by(S::LANES) {
                    let lanes = S::LANES.min(channels - channel);
                    let mut results = [s.splat(if AVERAGE { 0.0 } else { f32::NEG_INFINITY }); PIXELS];
                    for dz in slices.clone() {
                        for dy in rows.clone() {
                            let row = (image * depth.input + depth.at(z, dz)) * height.input + height.at(y, dy);
                            let row = operands.input.wrapping_add(row * width.input * channels + channel);
                            if is_inside && lanes == S::LANES {
                                // SAFETY: all the windows lie inside this line of the input.
                                unsafe {
                                    Self::add_line(s, self.pool, row.add(width.at(x, 0) * channels), &mut results)
                                };
                                continue;
                            }
                            for dx in columns.clone() {
                                for pixel in 0..PIXELS {
                                    let (at, result) = (width.at(x + pixel, dx), results[pixel]);
                                    if at < width.input {
                                        // SAFETY: the position is inside the input on all three axes.
                                        let value = unsafe { read(s, row.add(at * channels), lanes) };
                                        results[pixel] = combine::<S, AVERAGE>(s, result, value);
                                    }
                                }
                            }
                        }
                    }
                    for (pixel, mut result) in results.into_iter().enumerate() {
                        if pixel < count {
                            if AVERAGE {
                                result = s.div(result, s.splat(area * counted(&width, self.bounds[2], x + pixel)));
                            }
                            let offset = (line * width.output + x + pixel) * channels + channel;
                            // SAFETY: the pixel is in this task's segment.
                            unsafe { write(s, operands.output.add(offset), lanes, result) };
                        }
                    }
                }
            }
        }
    }
}
