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
        let bounds = [s.splat(low), s.splat(high)];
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
                    let offset = line * width.output * channels + channel;
                    let mut window = Window { column, weights, bias, sums: [bias; 2], bounds, offset, channels };
                    // SAFETY: the column's lines are in the input or are zeros, and the output's line is this task's.
                    unsafe { window.slide::<STRIDE>(s, &operands, width.output) };
                    (image, y) = if y + 1 == height.output { (image + 1, 0) } else { (image, y + 1) };
                }
            }
        }
    }
}

/// One vector of channels on its way along a line.
struct Window<S: Simd> {
    column: Column,
    /// Those of each column of the window.
    weights: [[S::F32; 3]; 3],
    bias: S::F32,
    /// The sums of the next two outputs, as far as their inputs have been read.
    sums: [S::F32; 2],
    bounds: [S::F32; 2],
    /// Where the next output is, and how far the one after is from it.
    offset: usize,
    channels: usize,
}

impl<S: Simd> Window<S> {
    /// Computes the whole line.
    ///
    /// # Safety
    /// The column's lines are readable where they are real, and the line of `outputs` pixels is this thread's.
    #[inline(always)]
    unsafe fn slide<const STRIDE: usize>(&mut self, s: S, operands: &Operands, mut outputs: usize) {
        /// After this many outputs each sum is in its first register again, so none is moved.
        const UNROLL: usize = 3;
        let Self { weights, bias, .. } = *self;
        // SAFETY: places are read untested only where the first and the last of them are below `end`.
        unsafe {
            self.sums[0] = weigh(s, bias, self.column.next(s, false), weights[0]);
            if STRIDE == 1 {
                let inputs = self.column.next(s, false);
                self.sums = [weigh(s, self.sums[0], inputs, weights[1]), weigh(s, bias, inputs, weights[0])];
            }
            if operands.finish.residual.is_null() && self.column.lanes == S::LANES {
                let rounds = outputs.min(self.column.end.saturating_sub(self.column.x) / STRIDE) / UNROLL;
                for _ in 0..rounds {
                    for _ in 0..UNROLL {
                        self.step::<STRIDE>(s, operands, true);
                    }
                }
                outputs -= rounds * UNROLL;
            }
            for _ in 0..outputs {
                self.step::<STRIDE>(s, operands, false);
            }
        }
    }

    /// Computes one output. `is_plain` promises a whole vector, no padding and no residual.
    ///
    /// # Safety
    /// As for [`Window::slide`], whose line has this output.
    #[inline(always)]
    unsafe fn step<const STRIDE: usize>(&mut self, s: S, operands: &Operands, is_plain: bool) {
        let Self { weights, bias, bounds: [low, high], .. } = *self;
        let lanes = if is_plain { S::LANES } else { self.column.lanes };
        // SAFETY: the column is readable, and the residual is laid out like the output.
        unsafe {
            if STRIDE == 2 {
                self.sums[0] = weigh(s, self.sums[0], self.column.next(s, is_plain), weights[1]);
            }
            let inputs = self.column.next(s, is_plain);
            let mut sum = weigh(s, self.sums[0], inputs, weights[2]);
            let started = weigh(s, bias, inputs, weights[0]);
            self.sums = [if STRIDE == 1 { weigh(s, self.sums[1], inputs, weights[1]) } else { started }, started];
            if !is_plain && !operands.finish.residual.is_null() {
                sum = s.add(sum, read(s, operands.finish.residual.add(self.offset), lanes));
            }
            write(s, operands.output.add(self.offset), lanes, s.clamp(sum, low, high));
        }
        self.offset += self.channels;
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
    /// Reads the column, and moves on to the next. `is_plain` promises a real place and a whole vector.
    ///
    /// # Safety
    /// Each line is readable at the places that are real.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn next<S: Simd>(&mut self, s: S, is_plain: bool) -> [S::F32; 3] {
        let mut inputs = [s.zero(); 3];
        for y in 0..3 {
            if is_plain || self.x < self.end {
                // SAFETY: `x` is below `end`, so the place is in each line, or the line is `ZEROS`.
                inputs[y] = unsafe { read(s, self.from[y], if is_plain { S::LANES } else { self.lanes }) };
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
