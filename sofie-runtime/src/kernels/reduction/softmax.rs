//! Softmax and its logarithm.

use super::lines::{self, Lines, Operation, sums};
use crate::kernels::math;
use crate::simd::{Cpu, Simd};

/// The softmax along the middle axis of `x`, or of `y` itself if there is no `x`. Both are dense.
///
/// This is inlined so that a classifier of one sample links only the kernel for one row.
///
/// # Panics
/// If a slice is too short for the shape.
#[inline(always)]
pub fn softmax(cpu: Cpu, shape: [usize; 3], x: Option<&[f32]>, y: &mut [f32]) {
    match shape {
        [1, length, 1] => softmax_of_row(cpu, length, x, y),
        _ => softmax_of_lines(cpu, shape, x, y),
    }
}

fn softmax_of_row(cpu: Cpu, length: usize, x: Option<&[f32]>, y: &mut [f32]) {
    lines::apply_to_row(cpu.isa, &Softmax, length, x, y);
}

fn softmax_of_lines(cpu: Cpu, shape: [usize; 3], x: Option<&[f32]>, y: &mut [f32]) {
    lines::apply(cpu, &Softmax, shape, x, y);
}

/// The logarithm of [`softmax`], which stays exact where that underflows.
pub fn log_softmax(cpu: Cpu, shape: [usize; 3], x: Option<&[f32]>, y: &mut [f32]) {
    lines::apply(cpu, &LogSoftmax, shape, x, y);
}

/// The maximum of each line. It ignores NaN, which spoils the sum instead.
///
/// # Safety
/// The lines are readable.
#[inline(always)]
unsafe fn peaks<S: Simd, const ROWS: bool, const N: usize>(s: S, lines: &Lines<ROWS, N>) -> [S::F32; N] {
    let mut peaks = [s.splat(f32::NEG_INFINITY); N];
    for i in 0..lines.vectors {
        // SAFETY: the lines are readable, and `i` is below `vectors`.
        let x = unsafe { lines.read(s, lines.x, i) };
        for line in 0..N {
            peaks[line] = s.max(lines.padded(s, i, x[line], f32::NEG_INFINITY), peaks[line]);
        }
    }
    for peak in &mut peaks {
        *peak = lines.peak(s, *peak);
    }
    peaks
}

struct Softmax;

impl Operation for Softmax {
    const WORK: usize = 24;

    #[inline(always)]
    unsafe fn apply<S: Simd, const ROWS: bool, const N: usize>(&self, s: S, lines: Lines<ROWS, N>) {
        // SAFETY: `lines::apply` has cut `x` and `y` to the shape, and `i` stays below `vectors`.
        unsafe {
            let peaks = peaks(s, &lines);
            // The last weights stay in registers, because a partial store is slow to load again.
            let (mut weights, last) = ([s.zero(); N], lines.vectors - 1);
            let mut factors = sums!(
                s,
                lines,
                |i, line, x| {
                    weights[line] = math::decay(s, s.sub(x, peaks[line]));
                    weights[line]
                },
                if i < last {
                    lines.write(s, i, weights)
                }
            );
            for line in 0..N {
                factors[line] = s.div(s.splat(1.0), factors[line]);
                weights[line] = s.mul(weights[line], factors[line]);
            }
            for i in 0..last {
                let mut y = lines.read(s, lines.y, i);
                for line in 0..N {
                    y[line] = s.mul(y[line], factors[line]);
                }
                lines.write(s, i, y);
            }
            lines.write(s, last, weights);
        }
    }
}

struct LogSoftmax;

impl Operation for LogSoftmax {
    const WORK: usize = 24;

    #[inline(always)]
    unsafe fn apply<S: Simd, const ROWS: bool, const N: usize>(&self, s: S, lines: Lines<ROWS, N>) {
        // SAFETY: `lines::apply` has cut `x` and `y` to the shape, and `i` stays below `vectors`.
        unsafe {
            let peaks = peaks(s, &lines);
            let mut logarithms = sums!(s, lines, |i, line, x| math::decay(s, s.sub(x, peaks[line])));
            for logarithm in &mut logarithms {
                *logarithm = math::ln(s, *logarithm);
            }
            for i in 0..lines.vectors {
                let mut y = lines.read(s, lines.x, i);
                for line in 0..N {
                    y[line] = s.sub(s.sub(y[line], peaks[line]), logarithms[line]);
                }
                lines.write(s, i, y);
            }
        }
    }
}
