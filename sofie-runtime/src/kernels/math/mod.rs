//! Transcendental functions on vectors of `f32`.
//!
//! Each bound is the largest error against the exact value, in units in the last place (ulps), on any instruction set.
//! The coefficients are minimax fits for relative error, highest power first.

mod circular;
pub mod double;
#[cfg(test)]
mod tests;

use core::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E};

pub use circular::{acos, asin, atan, cos, sin, tan};

use crate::simd::Simd;

/// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
const LN_2_HIGH: f32 = 355.0 / 512.0;
const LN_2_LOW: f32 = (core::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;
/// Adding this to a small number rounds it to an integer, which is then the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;
const FRACTION_BITS: i32 = 23;
const EXPONENT_BIAS: i32 = 127;
/// Below this, e^x rounds to zero.
const UNDERFLOW: f32 = -104.0;

/// (e^r - 1 - r) / r² for |r| ≤ ln 2 / 2.
const EXP: [f32; 5] = [0.001_388_251_8, 0.008_366_538, 0.041_667_2, 0.166_665_43, 0.499_999_97];

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(s: S, x: S::F32, coefficients: [f32; N]) -> S::F32 {
    let mut sum = s.splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = s.mul_add(sum, x, s.splat(coefficient));
    }
    sum
}

#[inline(always)]
fn clamp<S: Simd>(s: S, x: S::F32, low: f32, high: f32) -> S::F32 {
    s.max(s.splat(low), s.min(s.splat(high), x))
}

/// `y`, negated in the lanes where `x` has its sign bit set.
#[inline(always)]
fn with_sign_of<S: Simd>(s: S, y: S::F32, x: S::F32) -> S::F32 {
    s.with_bits(s.int_xor(s.bits(y), s.int_and(s.bits(x), s.splat_int(i32::MIN))))
}

/// `x` where it is so small that a function which starts as `x` equals it, and else `y`.
#[inline(always)]
fn unless_tiny<S: Simd>(s: S, x: S::F32, y: S::F32) -> S::F32 {
    s.select(s.lt(s.abs(x), s.splat(1e-8)), x, y)
}

/// Writes e^x as `m · 2^n`, with `m` near 1. Returns `m`, and an integer whose low 22 bits are those of `n + bias`.
#[inline(always)]
fn split_exp<S: Simd>(s: S, x: S::F32, bias: i32) -> (S::F32, S::I32) {
    let rounder = s.splat(ROUNDER + bias as f32);
    let rounded = s.mul_add(x, s.splat(LOG2_E), rounder);
    let n = s.sub(rounded, rounder);
    let r = s.mul_add(n, s.splat(-LN_2_LOW), s.mul_add(n, s.splat(-LN_2_HIGH), x));
    let one = s.splat(1.0);
    (s.mul_add(s.mul_add(polynomial(s, r, EXP), r, one), r, one), s.bits(rounded))
}

/// The power of two whose biased exponent is the low 9 bits of `exponent`.
#[inline(always)]
fn power_of_two<S: Simd>(s: S, exponent: S::I32) -> S::F32 {
    s.with_bits(s.shift_left(exponent, FRACTION_BITS))
}

/// e^x, within 1.5 ulps.
#[inline(always)]
pub fn exp<S: Simd>(s: S, x: S::F32) -> S::F32 {
    // 2^n is applied in two halves, because it may itself be too large or too small for a float.
    let (m, exponent) = split_exp(s, clamp(s, x, UNDERFLOW, 89.0), 2 * EXPONENT_BIAS);
    let half = s.shift_right(exponent, 1);
    s.mul(s.mul(m, power_of_two(s, half)), power_of_two(s, s.int_sub(exponent, half)))
}

/// e^x - 1, within 2.5 ulps.
#[inline(always)]
pub fn expm1<S: Simd>(s: S, x: S::F32) -> S::F32 {
    // Half of it is formed first, because 2^n may be too large for a float where the result is not.
    let (clamped, rounder) = (clamp(s, x, -20.0, 89.0), s.splat(ROUNDER + (EXPONENT_BIAS - 1) as f32));
    let rounded = s.mul_add(clamped, s.splat(LOG2_E), rounder);
    let n = s.sub(rounded, rounder);
    let r = s.mul_add(n, s.splat(-LN_2_LOW), s.mul_add(n, s.splat(-LN_2_HIGH), clamped));
    let scale = power_of_two(s, s.bits(rounded));
    let half = s.mul_add(s.mul_add(s.mul(r, r), polynomial(s, r, EXP), r), scale, s.sub(scale, s.splat(0.5)));
    unless_tiny(s, x, s.add(half, half))
}

/// e^x for x ≤ 0, as the weights of a softmax need it: within 3 + |x| ulps, which is the error that rounding x has
/// already caused. It is exactly 1 at 0, and 0 from -87.7 down.
#[inline(always)]
pub fn decay<S: Simd>(s: S, x: S::F32) -> S::F32 {
    /// (e^r - 1) / r for |r| ≤ ln 2 / 2.
    const SLOPE: [f32; 5] = [0.008_290_304, 0.041_897_93, 0.166_676_36, 0.499_991_5, 0.999_999_7];
    // At the bound the biased exponent is 0, and so is the power of two.
    let x = s.max(s.splat(-(EXPONENT_BIAS as f32) * LN_2), x);
    let rounder = s.splat(ROUNDER + EXPONENT_BIAS as f32);
    let rounded = s.mul_add(x, s.splat(LOG2_E), rounder);
    let r = s.mul_add(s.sub(rounded, rounder), s.splat(-LN_2), x);
    s.mul(s.mul_add(polynomial(s, r, SLOPE), r, s.splat(1.0)), power_of_two(s, s.bits(rounded)))
}

/// The natural logarithm, within 1.5 ulps.
#[inline(always)]
pub fn ln<S: Simd>(s: S, x: S::F32) -> S::F32 {
    /// (ln(1 + f) - f) / f² for 1 + f between √½ and √2.
    const LN: [f32; 9] = [
        -0.076_221_086,
        0.129_046_9,
        -0.132_429_76,
        0.141_817_8,
        -0.166_090_77,
        0.200_019_76,
        -0.250_015_83,
        0.333_333_25,
        -0.499_999_88,
    ];
    let subnormal = s.lt(x, s.splat(f32::MIN_POSITIVE));
    let bits = s.bits(s.select(subnormal, s.mul(x, s.splat((1 << FRACTION_BITS) as f32)), x));
    let exponent = s.shift_right(s.int_sub(bits, s.bits(s.splat(FRAC_1_SQRT_2))), FRACTION_BITS);
    let f = s.sub(s.with_bits(s.int_sub(bits, s.shift_left(exponent, FRACTION_BITS))), s.splat(1.0));
    let n = s.sub(s.int_to_float(exponent), s.select(subnormal, s.splat(FRACTION_BITS as f32), s.zero()));
    let small = s.mul_add(s.mul(f, f), polynomial(s, f, LN), s.mul(n, s.splat(LN_2_LOW)));
    let y = s.mul_add(n, s.splat(LN_2_HIGH), s.add(small, f));

    let y = s.select(s.lt(x, s.splat(f32::INFINITY)), y, x);
    let y = s.select(s.lt(x, s.zero()), s.splat(f32::NAN), y);
    s.select(s.eq(x, s.zero()), s.splat(f32::NEG_INFINITY), y)
}

/// ln(1 + x), within 2.5 ulps.
#[inline(always)]
pub fn ln1p<S: Simd>(s: S, x: S::F32) -> S::F32 {
    let one = s.splat(1.0);
    let sum = s.add(one, x);
    // What rounding took from the sum. At -1 and at infinity this is NaN, and there is nothing to correct.
    let correction = s.div(s.sub(x, s.sub(sum, one)), sum);
    unless_tiny(s, x, s.add(ln(s, sum), s.select(s.eq(correction, correction), correction, s.zero())))
}

/// The hyperbolic tangent, within 3 ulps and never beyond ±1.
#[inline(always)]
pub fn tanh<S: Simd>(s: S, x: S::F32) -> S::F32 {
    // tanh x = t / (t + 2), where t = e^2x - 1 is formed without cancellation.
    let twice = s.min(s.splat(20.0), s.abs(s.add(x, x)));
    let rounder = s.splat(ROUNDER + EXPONENT_BIAS as f32);
    let rounded = s.mul_add(twice, s.splat(LOG2_E), rounder);
    let r = s.mul_add(s.sub(rounded, rounder), s.splat(-LN_2), twice);
    let scale = power_of_two(s, s.bits(rounded));
    let t = s.mul_add(s.mul_add(s.mul(r, r), polynomial(s, r, EXP), r), scale, s.sub(scale, s.splat(1.0)));
    with_sign_of(s, s.div(t, s.add(t, s.splat(2.0))), x)
}

/// The error function, within 8 ulps and never beyond ±1.
#[inline(always)]
pub fn erf<S: Simd>(s: S, x: S::F32) -> S::F32 {
    /// From here on erf rounds to 1. The ratio stops changing, so its product with x passes 1 and is clamped.
    const END: f32 = 3.92;
    /// erf(x) / x as a ratio of polynomials in x².
    const ABOVE: [f32; 6] =
        [2.050_089_3e-6, 2.848_832_2e-4, 0.003_765_627_5, 0.052_748_76, 0.190_406_68, FRAC_2_SQRT_PI];
    const BELOW: [f32; 6] = [3.809_176e-5, 0.001_162_538_5, 0.014_969_237, 0.114_109_2, 0.502_076_27, 1.0];
    let square = s.min(s.mul(x, x), s.splat(END * END));
    clamp(s, s.mul(x, s.div(polynomial(s, square, ABOVE), polynomial(s, square, BELOW))), -1.0, 1.0)
}

/// 1 / (1 + e^-x), within 3 ulps and never outside 0 to 1.
#[inline(always)]
pub fn sigmoid<S: Simd>(s: S, x: S::F32) -> S::F32 {
    // e^x / (e^x + 1), with both sides scaled so that only the quotient can be subnormal.
    const LIFT: i32 = 30;
    let (m, exponent) = split_exp(s, clamp(s, x, UNDERFLOW, 20.0), EXPONENT_BIAS + LIFT);
    let lifted = s.mul(m, power_of_two(s, exponent));
    s.div(lifted, s.add(lifted, s.splat((1 << LIFT) as f32)))
}

/// The first `count` lanes of `x`, and `fill` in the others.
#[inline(always)]
pub(crate) fn first_lanes<S: Simd>(s: S, count: usize, x: S::F32, fill: f32) -> S::F32 {
    s.select(s.lt(lane_numbers(s), s.splat(count as f32)), x, s.splat(fill))
}

/// `x / divisor` for a constant of a modest magnitude, as a product with a reciprocal of twice the precision.
///
/// That is several times as fast. It is exact where the quotient is a float, and is rounded like the division unless
/// the quotient is tiny or all but halfway between two floats.
#[inline(always)]
pub fn div_by<S: Simd>(s: S, x: S::F32, divisor: f32) -> S::F32 {
    let exact = 1.0 / f64::from(divisor);
    // Both parts have the divisor's sign, so that an infinite `x` does not give NaN.
    let nearest = exact as f32;
    let high = if f64::from(nearest).abs() > exact.abs() { f32::from_bits(nearest.to_bits() - 1) } else { nearest };
    let low = (exact - f64::from(high)) as f32;
    if low == 0.0 {
        s.mul(x, s.splat(high))
    } else if S::FUSES {
        s.mul_add(x, s.splat(high), s.mul(x, s.splat(low)))
    } else {
        s.div(x, s.splat(divisor))
    }
}

/// What a cast to an unsigned integer and back gives for a float in the integer's range, or for NaN.
#[inline(always)]
pub fn to_unsigned<S: Simd>(s: S, x: S::F32) -> S::F32 {
    s.max(s.floor(x), s.zero())
}

/// The same for a signed integer.
#[inline(always)]
pub fn to_signed<S: Simd>(s: S, x: S::F32) -> S::F32 {
    s.sub(to_unsigned(s, x), to_unsigned(s, s.neg(x)))
}

/// `round(x) + zero_point` within the bounds, or 0 for NaN. The zero point and the bounds are values of a byte.
#[inline(always)]
pub fn to_byte<S: Simd>(s: S, x: S::F32, zero_point: f32, [low, high]: [f32; 2]) -> S::F32 {
    /// A sum with this has no fraction. An `x` that is too large for that to hold stays far outside the bounds.
    const ROUNDER: f32 = (3 << 22) as f32;
    let whole = s.sub(s.add(x, s.splat(ROUNDER)), s.splat(ROUNDER - zero_point));
    // The maximum of NaN and a bound is the bound.
    let clamped = s.min(s.max(whole, s.splat(low)), s.splat(high));
    if low == 0.0 { clamped } else { s.select(s.eq(x, x), clamped, s.zero()) }
}

/// 0, 1, 2 and so on.
#[inline(always)]
pub(crate) fn lane_numbers<S: Simd>(s: S) -> S::F32 {
    s.load(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0])
}
