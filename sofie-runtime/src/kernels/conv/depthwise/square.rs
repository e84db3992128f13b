//! Depthwise windows of 3 × 3, whose nine weights stay in registers while the window slides along a line.

use core::ops::Range;

use sofie_base::element::unravel;
use sofie_base::packing::cache::LINE;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::depthwise::is_one_to_one;
use sofie_base::reference::window::Axis;

use crate::kernels::conv::memory::{Operands, read, vector_at, write};
use crate::simd::{Kernel, Simd};

/// Floats of input in a band of lines, which stays in the second-level cache while each vector of channels passes.
const BAND: usize = 32 * 1024;

pub(super) fn suits(conv: &Conv) -> bool {
    let [depth, height, width] = conv.axes;
    let is_square = depth == Axis::UNIT && [height.kernel, width.kernel, width.dilation] == [3, 3, 1];
    is_square && width.stride <= 2 && is_one_to_one(conv)
}

/// Some lines of a layer whose operands have been checked, and whose window moves by `STRIDE` along the width.
pub(super) struct Lines<'a, const STRIDE: usize>(pub &'a Conv, pub Operands, pub Range<usize>);

impl<const STRIDE: usize> Kernel for Lines<'_, STRIDE> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        static ZEROS: [f32; LINE] = [0.0; LINE];
        let Lines(conv, operands, lines) = self;
        let ([_, height, width], channels) = (conv.axes, conv.groups);
        let band = (BAND / (width.input * channels).saturating_mul(height.stride).max(1)).max(1);
        let [low, high] = operands.finish.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        for first in lines.clone().step_by(band) {
            let start = unravel(first, [height.output]);
            for channel in (0..channels).step_by(S::LANES) {
                let ((channel, lanes), (mut image, [mut y])) = (vector_at::<S>(channel, channels), start);
                let mut weights = [[s.zero(); 3]; 3];
                for tap in 0..9 {
                    // SAFETY: the layer has these taps and channels.
                    weights[tap % 3][tap / 3] =
                        unsafe { read(s, operands.weights.add(tap * channels + channel), lanes) };
                }
                // SAFETY: the layer has these channels.
                let bias = unsafe { operands.bias(s, channel, lanes) };
                for line in first..lines.end.min(first + band) {
                    let x = width.at(0, 0);
                    let mut column = Column { from: [ZEROS.as_ptr(); 3], steps: [0; 3], x, end: width.input, lanes };
                    for dy in 0..3 {
                        if let Some(line) = conv.input_line(image, 0, height.at(y, dy)) {
                            let first = line.wrapping_add(x).wrapping_mul(channels).wrapping_add(channel);
                            (column.from[dy], column.steps[dy]) = (operands.input.wrapping_add(first), channels);
                        }
                    }
                    let mut offset = line * width.output * channels + channel;
                    // SAFETY: the column's lines are in the input or are zeros, and the output's line is this task's.
                    unsafe {
                        // The sums of the next two outputs, as far as their inputs have been read.
                        let mut sums = [weigh(s, bias, column.next(s), weights[0]), bias];
                        if STRIDE == 1 {
                            let inputs = column.next(s);
                            sums = [weigh(s, sums[0], inputs, weights[1]), weigh(s, bias, inputs, weights[0])];
                        }
                        for _ in 0..width.output {
                            if STRIDE == 2 {
                                sums[0] = weigh(s, sums[0], column.next(s), weights[1]);
                            }
                            let inputs = column.next(s);
                            let mut sum = weigh(s, sums[0], inputs, weights[2]);
                            let started = weigh(s, bias, inputs, weights[0]);
                            sums = [if STRIDE == 1 { weigh(s, sums[1], inputs, weights[1]) } else { started }, started];
                            if !operands.finish.residual.is_null() {
                                sum = s.add(sum, read(s, operands.finish.residual.add(offset), lanes));
                            }
                            write(
                                s,
                                operands.output.add(offset),
                                lanes,
                                s.min(s.splat(high), s.max(s.splat(low), sum)),
                            );
                            offset += channels;
                        }
                    }
                    (image, y) = if y + 1 == height.output { (image + 1, 0) } else { (image, y + 1) };
                }
            }
        }
    }
}

/// Three lines of the input at the place `x`, which is real if it is below `end`. A line of padding does not move.
struct Column {
    from: [*const f32; 3],
    steps: [usize; 3],
    x: usize,
    end: usize,
    lanes: usize,
}

impl Column {
    /// Reads the column, and moves on to the next.
    ///
    /// # Safety
    /// Each line is readable at the places that are real.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn next<S: Simd>(&mut self, s: S) -> [S::F32; 3] {
        let mut inputs = [s.zero(); 3];
        for y in 0..3 {
            if self.x < self.end {
                // SAFETY: `x` is below `end`, so the place is in each line, or the line is `ZEROS`.
                inputs[y] = unsafe { read(s, self.from[y], self.lanes) };
            }
        }
        for y in 0..3 {
            self.from[y] = self.from[y].wrapping_add(self.steps[y]);
        }
        self.x = self.x.wrapping_add(1);
        inputs
    }
}

#[inline(always)]
fn weigh<S: Simd>(s: S, sum: S::F32, inputs: [S::F32; 3], weights: [S::F32; 3]) -> S::F32 {
    s.mul_add(inputs[2], weights[2], s.mul_add(inputs[1], weights[1], s.mul_add(inputs[0], weights[0], sum)))
}
