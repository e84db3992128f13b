//! Layer normalisation and RMS normalisation.

use sofie_base::reference::reduction::Norm;

use super::lines::{self, Lines, Operation, sums};
use crate::simd::{Cpu, Simd};

/// Normalises along the middle axis of `x`, or of `y` itself if there is no `x`. Both are dense.
///
/// # Panics
/// If a slice is too short for the shape.
pub fn norm(cpu: Cpu, shape: [usize; 3], norm: Norm, x: Option<&[f32]>, y: &mut [f32]) {
    let covers = |values: Option<&[f32]>| values.is_none_or(|values| values.len() >= shape[1]);
    assert!(covers(norm.scale) && covers(norm.bias), "the scale or the bias is shorter than the axis");
    lines::apply(cpu, &CheckedNorm(norm), shape, x, y);
}

/// A norm whose scale and bias cover the axis.
struct CheckedNorm<'a>(Norm<'a>);

impl Operation for CheckedNorm<'_> {
    const WORK: usize = 12;

    #[inline(always)]
    unsafe fn apply<S: Simd, const ROWS: bool, const N: usize>(&self, s: S, lines: Lines<ROWS, N>) {
        let Norm { centred, epsilon, scale, bias } = self.0;
        let length = lines.length as f32;
        // SAFETY: `lines::apply` has cut `x` and `y` to the shape, `norm` has checked the scale and the bias, and `i`
        // stays below `vectors`.
        unsafe {
            let mut means = [s.zero(); N];
            if centred {
                // Summing the distances from the first element gives a constant line its exact mean, and so no
                // deviation for a tiny epsilon to magnify.
                let firsts = lines.firsts(s);
                means = sums!(s, lines, |i, line, x| s.sub(x, firsts[line]));
                for line in 0..N {
                    means[line] = s.mul_add(means[line], s.splat(1.0 / length), firsts[line]);
                }
            }
            // A second pass keeps a variance that is small beside the mean.
            let mut factors = sums!(s, lines, |i, line, x| s.mul(s.sub(x, means[line]), s.sub(x, means[line])));
            for factor in &mut factors {
                let variance = s.mul_add(*factor, s.splat(1.0 / length), s.splat(epsilon));
                *factor = s.div(s.splat(1.0), s.sqrt(variance));
            }
            for i in 0..lines.vectors {
                let scale = if let Some(scale) = scale { lines.along(s, scale, i) } else { s.splat(1.0) };
                let bias = if let Some(bias) = bias { lines.along(s, bias, i) } else { s.splat(-0.0) };
                let mut y = lines.read(s, lines.x, i);
                for line in 0..N {
                    y[line] = s.mul_add(s.mul(s.sub(y[line], means[line]), factors[line]), scale, bias);
                }
                lines.write(s, i, y);
            }
        }
    }
}
