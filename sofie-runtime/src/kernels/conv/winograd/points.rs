//! The one-dimensional transforms of Winograd's algorithm, derived from its interpolation points.
//!
//! The two points of a pair `±p` share their even and odd terms, which halves the arithmetic.

use sofie_base::packing::conv::winograd::points::{MOST, pairs, polynomial};

use crate::simd::Simd;

/// The terms `d[first]`, `d[first + 2]`, … weighed by a polynomial of this degree, whose leading coefficient is 1.
#[inline(always)]
fn weigh<S: Simd, const N: usize>(s: S, d: &[S::F32; N], first: usize, by: [f32; MOST / 2], degree: usize) -> S::F32 {
    let mut sum = d[first + 2 * degree];
    for power in 0..degree {
        sum = s.mul_add(s.splat(by[power]), d[first + 2 * power], sum);
    }
    sum
}

/// Transforms `N` adjacent inputs.
#[inline(always)]
pub(super) fn input<S: Simd, const N: usize>(s: S, d: [S::F32; N]) -> [S::F32; N] {
    let (points, mut v) = (const { pairs(N) }, d);
    if N > 1 {
        let all = const { polynomial(N, usize::MAX) };
        let others = const { [polynomial(N, 0), polynomial(N, 1), polynomial(N, 2)] };
        (v[0], v[N - 1]) = (weigh(s, &d, 0, all, N / 2 - 1), weigh(s, &d, 1, all, N / 2 - 1));
        for pair in 0..N / 2 - 1 {
            let (odd, even) = (weigh(s, &d, 1, others[pair], N / 2 - 2), weigh(s, &d, 2, others[pair], N / 2 - 2));
            v[1 + 2 * pair] = s.mul_add(s.splat(points[pair]), odd, even);
            v[2 + 2 * pair] = s.mul_add(s.splat(-points[pair]), odd, even);
        }
    }
    v
}

/// Recovers `M` adjacent outputs from `N` products.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) fn output<S: Simd, const N: usize, const M: usize>(s: S, m: [S::F32; N]) -> [S::F32; M] {
    let (points, mut y) = (const { pairs(N) }, [m[0]; M]);
    if N > 1 {
        y[M - 1] = m[N - 1];
        for pair in 0..N / 2 - 1 {
            let (plus, minus, mut power) = (m[1 + 2 * pair], m[2 + 2 * pair], 1.0);
            let terms = [s.add(plus, minus), s.sub(plus, minus)];
            for i in 0..M {
                let fresh = pair == 0 && i > 0 && i < M - 1;
                y[i] = if fresh {
                    s.mul(s.splat(power), terms[i % 2])
                } else {
                    s.mul_add(s.splat(power), terms[i % 2], y[i])
                };
                power *= points[pair];
            }
        }
    }
    y
}
