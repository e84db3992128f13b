//! The sine, the cosine and the tangent of vectors of `f32`.

use core::f32::consts::FRAC_2_PI;

use super::{ROUNDER, polynomial, with_sign_of};
use crate::simd::{MOST_LANES, Simd};

/// π/2 in parts. All but the last have so few bits that their product with a number of quadrants is exact.
const HALF_PI: [f32; 5] = [1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_283e-12, 6.123_234e-17];
/// Up to here, that number has at most 13 bits.
const LARGEST_REDUCED: f32 = 12_800.0;

/// (sin r - r) / r³ and (cos r - 1) / r², in powers of r², for |r| ≤ π/4.
const SINE: [f32; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
const COSINE: [f32; 5] = [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5];

/// The sine and the cosine of what is left of `size` after whole quadrants, and their number in the low bits.
#[inline(always)]
fn reduced<S: Simd>(s: S, size: S::F32) -> ([S::F32; 2], S::I32) {
    let rounded = s.mul_add(size, s.splat(FRAC_2_PI), s.splat(ROUNDER));
    let quadrants = s.sub(rounded, s.splat(ROUNDER));
    let mut r = size;
    for part in HALF_PI {
        r = s.mul_add(quadrants, s.splat(-part), r);
    }
    let square = s.mul(r, r);
    let sine = s.mul_add(s.mul(r, square), polynomial(s, square, SINE), r);
    ([sine, s.mul_add(square, polynomial(s, square, COSINE), s.splat(1.0))], s.bits(rounded))
}

#[inline(always)]
fn is_odd<S: Simd>(s: S, n: S::I32) -> S::Mask {
    s.lt(s.zero(), s.int_to_float(s.int_and(n, s.splat_int(1))))
}

/// The sine of an angle that is this many quadrants past the one with this sine and cosine.
#[inline(always)]
fn turned<S: Simd>(s: S, [sine, cosine]: [S::F32; 2], quadrants: S::I32) -> S::F32 {
    with_sign_of(s, s.select(is_odd(s, quadrants), cosine, sine), s.with_bits(s.shift_left(quadrants, 30)))
}

/// `y`, with `exact(x)` in the lanes where `x` is too large for [`reduced`].
#[inline(always)]
fn completed<S: Simd>(s: S, x: S::F32, y: S::F32, exact: fn(f32) -> f32) -> S::F32 {
    if !s.any(s.lt(s.splat(LARGEST_REDUCED), s.abs(x))) {
        return y;
    }
    let (mut angles, mut results) = ([0.0; MOST_LANES], [0.0; MOST_LANES]);
    s.store(&mut angles, x);
    s.store(&mut results, y);
    replace_large(&angles, &mut results, exact);
    s.load(&results)
}

#[cold]
#[inline(never)]
fn replace_large(angles: &[f32; MOST_LANES], results: &mut [f32; MOST_LANES], exact: fn(f32) -> f32) {
    for (&angle, result) in angles.iter().zip(results).filter(|(angle, _)| angle.abs() > LARGEST_REDUCED) {
        *result = exact(angle);
    }
}

/// Within 2.5 ulps.
#[inline(always)]
pub fn sin<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (rest, quadrants) = reduced(s, s.abs(x));
    completed(s, x, with_sign_of(s, turned(s, rest, quadrants), x), libm::sinf)
}

/// Within 2.5 ulps.
#[inline(always)]
pub fn cos<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (rest, quadrants) = reduced(s, s.abs(x));
    completed(s, x, turned(s, rest, s.int_add(quadrants, s.splat_int(1))), libm::cosf)
}

/// Within 4.5 ulps.
#[inline(always)]
pub fn tan<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let ([sine, cosine], quadrants) = reduced(s, s.abs(x));
    let odd = is_odd(s, quadrants);
    let ratio = s.div(s.select(odd, s.neg(cosine), sine), s.select(odd, sine, cosine));
    completed(s, x, with_sign_of(s, ratio, x), libm::tanf)
}
