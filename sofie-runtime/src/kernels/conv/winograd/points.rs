//! The one-dimensional transforms of Winograd's algorithm, derived from its interpolation points.
//!
//! A transform of size `N` evaluates at 0, at `(N - 2) / 2` pairs `±p`, and at infinity, in that order. Pairs share
//! their even and odd terms, which halves the arithmetic. Size 1 is the identity, for an axis that is not transformed.

use crate::simd::Simd;

/// The largest transform.
pub(super) const MOST: usize = 8;

/// The positive point of each pair. Points near 1 and each other's reciprocal round least, and with few bits each,
/// every coefficient of the input and output transforms is exact.
const fn pairs(size: usize) -> &'static [f32] {
    match size {
        4 => &[1.0],
        6 => &[0.625, 1.5],
        8 => &[0.5, 1.0, 2.0],
        _ => &[],
    }
}

/// The coefficients of the product of `y - p²` over all pairs but `skipped`, the constant one first.
const fn polynomial(size: usize, skipped: usize) -> [f32; MOST / 2] {
    let (mut product, mut pair) = ([1.0, 0.0, 0.0, 0.0], 0);
    while pair < pairs(size).len() {
        if pair != skipped {
            let (root, [a, b, c, d]) = (pairs(size)[pair] * pairs(size)[pair], product);
            product = [-root * a, a - root * b, b - root * c, c - root * d];
        }
        pair += 1;
    }
    product
}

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

/// The matrix that transforms `taps` weights: a row for each point, scaled to undo the input transform's gain there.
pub(super) fn weights(size: usize, taps: usize) -> [[f64; MOST]; MOST] {
    let mut matrix = [[0.0; MOST]; MOST];
    matrix[0][0] = 1.0 / f64::from(polynomial(size, usize::MAX)[0]);
    matrix[size - 1][taps - 1] = 1.0;
    for (pair, &point) in pairs(size).iter().enumerate() {
        let (point, square) = (f64::from(point), f64::from(point * point));
        let others = polynomial(size, pair).iter().rev().fold(0.0, |sum, &term| sum * square + f64::from(term));
        for (row, point) in [(1 + 2 * pair, point), (2 + 2 * pair, -point)] {
            let mut entry = 1.0 / (2.0 * square * others);
            for to in &mut matrix[row][..taps] {
                (*to, entry) = (entry, entry * point);
            }
        }
    }
    matrix
}
