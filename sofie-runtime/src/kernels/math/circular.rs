//! The sine, the cosine and the tangent of vectors of `f32`, and their inverses.

use core::f32::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::{ROUNDER, polynomial, with_sign_of};
use crate::simd::{MOST_LANES, Simd};

/// π/2 in parts. All but the last have so few bits that their product with a number of quadrants is exact.
const HALF_PI: [f32; 5] = [1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_283e-12, 6.123_234e-17];
/// Up to here, that number has at most 13 bits.
const LARGEST_REDUCED: f32 = 12_800.0;

/// (sin r - r) / r³ and (cos r - 1) / r², in powers of r², for |r| ≤ π/4.
const SINE: [f32; 4] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0];
const COSINE: [f32; 5] = [-1.0 / 3_628_800.0, 1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5];

/// (atan x - x) / x³ for |x| ≤ 1 and (asin x - x) / x³ for |x| ≤ ½, in powers of x².
const ARCTANGENT: [f32; 8] = [
    0.002_920_684_6,
    -0.016_367_9,
    0.043_211_814,
    -0.075_522_1,
    0.106_660_03,
    -0.142_110_56,
    0.199_937_73,
    -0.333_331_53,
];
const ARCSINE: [f32; 5] = [0.042_166_334, 0.024_179_501, 0.045_470_38, 0.074_952_975, 0.166_667_52];
/// What π/2 is more than the nearest float.
const HALF_PI_REST: f32 = (core::f64::consts::FRAC_PI_2 - FRAC_PI_2 as f64) as f32;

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

/// π/2 less `angle`.
#[inline(always)]
fn complement<S: Simd>(s: S, angle: S::F32) -> S::F32 {
    s.sub(s.splat(FRAC_PI_2), s.sub(angle, s.splat(HALF_PI_REST)))
}

/// Within 2.5 ulps.
#[inline(always)]
pub fn atan<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (size, one) = (s.abs(x), s.splat(1.0));
    let is_steep = s.lt(one, size);
    let slope = s.select(is_steep, s.div(one, size), size);
    let square = s.mul(slope, slope);
    let angle = s.mul_add(s.mul(slope, square), polynomial(s, square, ARCTANGENT), slope);
    with_sign_of(s, s.select(is_steep, complement(s, angle), angle), x)
}

/// The arcsine of `size` up to ½, and else half its arccosine. The mask is set for the second.
#[inline(always)]
fn small_angle<S: Simd>(s: S, size: S::F32) -> (S::F32, S::Mask) {
    let is_large = s.lt(s.splat(0.5), size);
    let square = s.select(is_large, s.mul_add(size, s.splat(-0.5), s.splat(0.5)), s.mul(size, size));
    let sine = s.select(is_large, s.sqrt(square), size);
    (s.mul_add(s.mul(sine, square), polynomial(s, square, ARCSINE), sine), is_large)
}

/// Within 3 ulps.
#[inline(always)]
pub fn asin<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (angle, is_large) = small_angle(s, s.abs(x));
    with_sign_of(s, s.select(is_large, complement(s, s.add(angle, angle)), angle), x)
}

/// Within 2 ulps.
#[inline(always)]
pub fn acos<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let (angle, is_large) = small_angle(s, s.abs(x));
    let twice = s.add(angle, angle);
    let opposite = s.sub(s.splat(PI), s.sub(twice, s.splat(2.0 * HALF_PI_REST)));
    s.select(is_large, s.select(s.lt(x, s.zero()), opposite, twice), complement(s, with_sign_of(s, angle, x)))
}
