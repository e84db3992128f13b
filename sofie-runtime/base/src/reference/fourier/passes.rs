//! The passes of Stockham's transform, each of which splits off one small factor of the length.

use core::array::from_fn;

use crate::element::Real;

/// One point of each of `L` signals: the real parts, and the imaginary ones.
pub(super) type Points<T, const L: usize> = [[T; L]; 2];

const RADICES: [usize; 5] = [4, 2, 3, 5, 7];

/// Whether the passes alone can transform this length, which is not 0.
pub(super) fn is_smooth(mut length: usize) -> bool {
    for radix in RADICES {
        while length.is_multiple_of(radix) {
            length /= radix;
        }
    }
    length == 1
}

#[inline(always)]
pub(super) fn times<T: Real, const L: usize>([re, im]: Points<T, L>, [a, b]: [T; 2]) -> Points<T, L> {
    [from_fn(|i| re[i] * a - im[i] * b), from_fn(|i| re[i] * b + im[i] * a)]
}

/// `a + b` and `a - b`
#[inline(always)]
fn both<T: Real, const L: usize>(a: Points<T, L>, b: Points<T, L>) -> (Points<T, L>, Points<T, L>) {
    (from_fn(|part| from_fn(|i| a[part][i] + b[part][i])), from_fn(|part| from_fn(|i| a[part][i] - b[part][i])))
}

/// `sum + x · by`
#[inline(always)]
fn add_scaled<T: Real, const L: usize>(sum: Points<T, L>, x: Points<T, L>, by: T) -> Points<T, L> {
    from_fn(|part| from_fn(|i| sum[part][i] + x[part][i] * by))
}

/// `x · i`
#[inline(always)]
fn turned<T: Real, const L: usize>([re, im]: Points<T, L>) -> Points<T, L> {
    [from_fn(|i| -im[i]), re]
}

/// The next pass, after those whose factors make `stride`. Gives its factor.
pub(super) fn pass<T: Real, const L: usize>(
    from: &[Points<T, L>],
    to: &mut [Points<T, L>],
    roots: &[[T; 2]],
    stride: usize,
) -> usize {
    match RADICES.into_iter().find(|&radix| (from.len() / stride).is_multiple_of(radix)) {
        Some(4) => pass_of::<T, L, 4>(from, to, roots, stride),
        Some(2) => pass_of::<T, L, 2>(from, to, roots, stride),
        Some(3) => pass_of::<T, L, 3>(from, to, roots, stride),
        Some(5) => pass_of::<T, L, 5>(from, to, roots, stride),
        _ => pass_of::<T, L, 7>(from, to, roots, stride),
    }
}

fn pass_of<T: Real, const L: usize, const R: usize>(
    from: &[Points<T, L>],
    to: &mut [Points<T, L>],
    roots: &[[T; 2]],
    stride: usize,
) -> usize {
    let apart = from.len() / R;
    let own: [[T; 2]; R] = from_fn(|k| roots[k * apart]);
    for (start, to) in (0..apart).step_by(stride).zip(to.chunks_exact_mut(R * stride)) {
        let twiddles: [[T; 2]; R] = from_fn(|k| roots[k * start]);
        for at in 0..stride {
            let mut points: [Points<T, L>; R] = from_fn(|k| from[start + at + k * apart]);
            butterfly(&mut points, &own);
            for k in 0..R {
                to[k * stride + at] = if k == 0 || start == 0 { points[k] } else { times(points[k], twiddles[k]) };
            }
        }
    }
    R
}

/// The transform of `R` points, given the roots of unity of that length.
#[inline(always)]
fn butterfly<T: Real, const L: usize, const R: usize>(x: &mut [Points<T, L>; R], roots: &[[T; 2]; R]) {
    match &mut x[..] {
        [a, b] => (*a, *b) = both(*a, *b),
        [a, b, c, d] => {
            let (even, odd) = (both(*a, *c), both(*b, *d));
            ((*a, *c), (*d, *b)) = (both(even.0, odd.0), both(even.1, turned(odd.1)));
        }
        x => {
            // Opposite points share their cosines, and their sines but for the sign.
            let (first, pairs): (_, [_; R]) = (x[0], from_fn(|j| both(x[j], x[(R - j) % R])));
            for k in 1..=R / 2 {
                let (mut even, mut odd) = (first, [[T::ZERO; L]; 2]);
                for (j, &(sum, difference)) in pairs.iter().enumerate().take(R / 2 + 1).skip(1) {
                    let [cos, sin] = roots[j * k % R];
                    (even, odd) = (add_scaled(even, sum, cos), add_scaled(odd, difference, sin));
                }
                (x[k], x[R - k]) = both(even, turned(odd));
                x[0] = both(x[0], pairs[k].0).0;
            }
        }
    }
}
