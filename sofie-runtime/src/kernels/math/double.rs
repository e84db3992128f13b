//! Transcendental functions of `f64` without branches, so that a loop over them compiles to vectors.
//!
//! They use no fused multiply-add, and so give the same bits on every CPU. The polynomials are Taylor series. The less
//! common functions of `f32` are computed here too, and rounded once.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_4, LOG2_E};

use sofie_base::Fault;
use sofie_base::element::Real;

use crate::kernels::region::Scalars;

/// ln 2 in two parts. The product of the first with an exponent is exact.
const LN_2: [f64; 2] = [0.693_147_180_601_954_5, -4.200_915_072_681_084_6e-11];
/// π/2 in parts. The products of the first two with a number of quadrants below 2^20 are exact.
const HALF_PI: [f64; 3] = [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];
const LARGEST_REDUCED: f64 = 1e6;
/// What `FRAC_PI_4` lacks of π/4.
const QUARTER_PI_REST: f64 = 3.061_616_997_868_383e-17;
/// Adding this to a small number rounds it to an integer, which is then the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;
const FRACTION_BITS: u32 = 52;
const EXPONENT_BIAS: u64 = 1023;
const SIGN: u64 = 1 << 63;

/// `N` coefficients, lowest power first: `±1 / first`, `±1 / (first + step)` and so on, or their factorials.
const fn series<const N: usize>(first: usize, step: usize, factorial: bool, sign: f64, alternates: bool) -> [f64; N] {
    let (mut coefficients, mut at, mut sign) = ([0.0; N], 0, sign);
    while at < N {
        let mut factor = first + at * step;
        let mut divisor = factor as f64;
        while factorial && factor > 1 {
            factor -= 1;
            divisor *= factor as f64;
        }
        coefficients[at] = sign / divisor;
        sign = if alternates { -sign } else { sign };
        at += 1;
    }
    coefficients
}

/// (e^r - 1 - r) / r², for |r| ≤ ln 2 / 2.
const EXP: [f64; 12] = series(2, 1, true, 1.0, false);
/// (atanh s - s) / s³ in powers of s², for |s| ≤ 0.172.
const ATANH: [f64; 10] = series(3, 2, false, 1.0, false);
/// (atan u - u) / u³ in powers of u², for |u| ≤ tan π/8.
const ATAN: [f64; 20] = series(3, 2, false, -1.0, true);
/// (sin r - r) / r³ and (cos r - 1) / r² in powers of r², for |r| ≤ π/4.
const SINE: [f64; 8] = series(3, 2, true, -1.0, true);
const COSINE: [f64; 8] = series(2, 2, true, -1.0, true);

/// The even and the odd powers are summed apart, which halves the chain of operations that wait for each other.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: &[f64; N]) -> f64 {
    let (square, mut even, mut odd) = (x * x, coefficients[N - 2], coefficients[N - 1]);
    let mut at = N - 2;
    while at > 0 {
        at -= 2;
        (even, odd) = (even * square + coefficients[at], odd * square + coefficients[at + 1]);
    }
    even + odd * x
}

/// NaN stays NaN.
#[inline(always)]
fn clamp(x: f64, low: f64, high: f64) -> f64 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// `y`, negated if `x` has its sign bit set.
#[inline(always)]
fn with_sign_of(y: f64, x: f64) -> f64 {
    f64::from_bits(y.to_bits() ^ x.to_bits() & SIGN)
}

/// `x` with only the upper 26 bits of its significand, so that the product of two such is exact.
#[inline(always)]
fn upper_half(x: f64) -> f64 {
    f64::from_bits(x.to_bits() & u64::MAX << 27)
}

/// The square root. Only the standard library has one that a loop turns into vectors.
#[inline(always)]
pub fn sqrt(x: f64) -> f64 {
    #[cfg(feature = "std")]
    return std::primitive::f64::sqrt(x);
    #[cfg(not(feature = "std"))]
    libm::sqrt(x)
}

/// e^x as `(1 + excess) · 2^n`.
struct Power {
    excess: f64,
    /// `n + ROUNDER`
    rounded: f64,
}

impl Power {
    /// Of `x + rest`, where `rest` is small and |x| ≤ 746.
    #[inline(always)]
    fn of(x: f64, rest: f64) -> Self {
        let rounded = x * LOG2_E + ROUNDER;
        let n = rounded - ROUNDER;
        let r = (x - n * LN_2[0]) + (rest - n * LN_2[1]);
        Self { excess: r * r * polynomial(r, &EXP) + r, rounded }
    }

    /// `2^(n + shift)` as two factors, because it may itself be too large or too small for a float.
    #[inline(always)]
    fn factors(&self, shift: i64) -> [f64; 2] {
        let twice_biased = self.rounded.to_bits().wrapping_add_signed(shift).wrapping_add(2 * EXPONENT_BIAS);
        let half = twice_biased >> 1;
        [f64::from_bits(half << FRACTION_BITS), f64::from_bits(twice_biased.wrapping_sub(half) << FRACTION_BITS)]
    }

    /// `e^x · 2^shift`
    #[inline(always)]
    fn value(&self, shift: i64) -> f64 {
        let [first, second] = self.factors(shift);
        (1.0 + self.excess) * first * second
    }

    /// `(e^x - 1) / 2`, for x from -40 to 710.
    #[inline(always)]
    fn half_of_excess(&self) -> f64 {
        let half = f64::from_bits(self.rounded.to_bits().wrapping_add(EXPONENT_BIAS - 1) << FRACTION_BITS);
        self.excess * half + (half - 0.5)
    }
}

/// Below this, a function that starts as `x` equals it.
const TINY: f64 = 1e-17;

#[inline(always)]
pub fn exp(x: f64) -> f64 {
    Power::of(clamp(x, -746.0, 710.0), 0.0).value(0)
}

#[inline(always)]
pub fn expm1(x: f64) -> f64 {
    let y = 2.0 * Power::of(clamp(x, -40.0, 710.0), 0.0).half_of_excess();
    if x.abs() < TINY { x } else { y }
}

#[inline(always)]
pub fn sigmoid(x: f64) -> f64 {
    let small = exp(-x.abs());
    (if x < 0.0 { small } else { 1.0 }) / (1.0 + small)
}

#[inline(always)]
pub fn tanh(x: f64) -> f64 {
    let half = Power::of(clamp(2.0 * x.abs(), 0.0, 40.0), 0.0).half_of_excess();
    if x.abs() < TINY { x } else { with_sign_of(half / (half + 1.0), x) }
}

#[inline(always)]
pub fn sinh(x: f64) -> f64 {
    let power = Power::of(clamp(x.abs(), 0.0, 711.0), 0.0);
    let half = power.half_of_excess();
    let size = if x.abs() > 20.0 { power.value(-1) } else { half + half / (2.0 * half + 1.0) };
    if x.abs() < TINY { x } else { with_sign_of(size, x) }
}

#[inline(always)]
pub fn cosh(x: f64) -> f64 {
    let half = Power::of(clamp(x.abs(), 0.0, 711.0), 0.0).value(-1);
    half + 0.25 / half
}

/// Writes a positive, finite `x` as `(1 + f) · 2^n` with `1 + f` between √½ and √2. The results are `n`, `f`, and
/// `ln(1 + f) - f + f²/2`.
#[inline(always)]
fn logarithm_parts(x: f64) -> [f64; 3] {
    const LIFT: u64 = 54;
    let is_subnormal = x < f64::MIN_POSITIVE;
    let bits = (if is_subnormal { x * (1u64 << LIFT) as f64 } else { x }).to_bits();
    let shifted = bits.wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let f = f64::from_bits((shifted & u64::MAX >> (64 - FRACTION_BITS)) + FRAC_1_SQRT_2.to_bits()) - 1.0;
    let bias = if is_subnormal { (EXPONENT_BIAS + LIFT) as f64 } else { EXPONENT_BIAS as f64 };
    let n = f64::from_bits(ROUNDER.to_bits() | shifted >> FRACTION_BITS) - (ROUNDER + bias);
    let s = f / (2.0 + f);
    [n, f, s * (0.5 * f * f + 2.0 * s * s * polynomial(s * s, &ATANH))]
}

/// `y` if `x` is positive and finite, and else the logarithm of `x`.
#[inline(always)]
fn logarithm_at_edges(x: f64, y: f64) -> f64 {
    let y = if x < f64::INFINITY { y } else { x };
    let y = if x < 0.0 { f64::NAN } else { y };
    if x == 0.0 { f64::NEG_INFINITY } else { y }
}

#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let [n, f, rest] = logarithm_parts(x);
    logarithm_at_edges(x, n * LN_2[0] + (f - (0.5 * f * f - (rest + n * LN_2[1]))))
}

#[inline(always)]
pub fn ln1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    let y = logarithm_at_edges(sum, ln(sum) + (x - (sum - 1.0)) / sum);
    if x.abs() < TINY { x } else { y }
}

/// `x^y` as C has it, given `|x|^y` for the ordinary cases.
#[inline(always)]
fn signed_power(x: f64, y: f64, size: f64) -> f64 {
    let is_whole = Real::round(y) == y;
    let is_odd = is_whole & (Real::round(0.5 * y) != 0.5 * y);
    let power = if is_odd { with_sign_of(size, x) } else { size };
    let power = if (x < 0.0) & (x > f64::NEG_INFINITY) & !is_whole { f64::NAN } else { power };
    if (y == 0.0) | (x == 1.0) | (x == -1.0) & (y.abs() == f64::INFINITY) { 1.0 } else { power }
}

/// The logarithm is kept in two parts, since its error is multiplied by `y`.
#[inline(always)]
pub fn power(x: f64, y: f64) -> f64 {
    let [n, f, rest] = logarithm_parts(x.abs());
    let f_high = upper_half(f);
    let (half_square, half_square_rest) = (0.5 * f_high * f_high, 0.5 * (f - f_high) * (f + f_high));
    let near_one = f - half_square;
    let sum = n * LN_2[0] + near_one;
    let lost = ((f - near_one) - half_square) + ((n * LN_2[0] - sum) + near_one);
    let tail = lost + (n * LN_2[1] - half_square_rest) + rest;
    let high = upper_half(sum + tail);
    let low = (sum - high) + tail;

    let y_high = upper_half(y);
    let (exact, small) = (y_high * high, (y - y_high) * high + y * low);
    let rough = y * logarithm_at_edges(x.abs(), high);
    let is_in_range = rough.abs() < 746.0;
    let (exponent, small) = if is_in_range { (exact, small) } else { (clamp(rough, -746.0, 746.0), 0.0) };
    signed_power(x, y, Power::of(exponent, small).value(0))
}

/// `x^y` for operands that come from `f32`, and to that precision.
#[inline(always)]
pub fn single_power(x: f64, y: f64) -> f64 {
    signed_power(x, y, exp(y * ln(x.abs())))
}

/// The angle of the point (x, y).
#[inline(always)]
pub fn atan2(y: f64, x: f64) -> f64 {
    const TAN_EIGHTH_PI: f64 = 0.414_213_562_373_095_03;
    let is_steep = y.abs() > x.abs();
    let (small, large) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // Two infinities lie on the diagonal, and two zeros on the axis. Halving keeps the sum below from overflowing.
    let (small, large) = if (small == f64::INFINITY) & (large == f64::INFINITY) { (1.0, 1.0) } else { (small, large) };
    let large = if (large == 0.0) & (small == 0.0) { 1.0 } else { large };
    let (small, large) = if large > 1e300 { (0.5 * small, 0.5 * large) } else { (small, large) };
    let is_near_diagonal = small > TAN_EIGHTH_PI * large;
    let u = if is_near_diagonal { small - large } else { small } / if is_near_diagonal { small + large } else { large };
    let mut angle = u + u * (u * u) * polynomial(u * u, &ATAN);
    let mut eighths = if is_near_diagonal { 1.0 } else { 0.0 };
    (eighths, angle) = if is_steep { (2.0 - eighths, -angle) } else { (eighths, angle) };
    (eighths, angle) = if x.is_sign_negative() { (4.0 - eighths, -angle) } else { (eighths, angle) };
    with_sign_of(eighths * FRAC_PI_4 + (angle + eighths * QUARTER_PI_REST), y)
}

#[inline(always)]
pub fn atan(x: f64) -> f64 {
    atan2(x, 1.0)
}

#[inline(always)]
pub fn asin(x: f64) -> f64 {
    atan2(x, sqrt((1.0 - x) * (1.0 + x)))
}

#[inline(always)]
pub fn acos(x: f64) -> f64 {
    atan2(sqrt((1.0 - x) * (1.0 + x)), x)
}

/// The sine and the cosine of what is left of `size` after whole quadrants, and their number in the low bits.
#[inline(always)]
fn reduced(size: f64) -> ([f64; 2], u64) {
    let rounded = size * FRAC_2_PI + ROUNDER;
    let quadrants = rounded - ROUNDER;
    let r = size - quadrants * HALF_PI[0] - quadrants * HALF_PI[1] - quadrants * HALF_PI[2];
    let square = r * r;
    ([r + r * square * polynomial(square, &SINE), 1.0 + square * polynomial(square, &COSINE)], rounded.to_bits())
}

/// The sine of an angle that is this many quadrants past the one with this sine and cosine.
#[inline(always)]
fn turned([sine, cosine]: [f64; 2], quadrants: u64) -> f64 {
    with_sign_of(if quadrants & 1 == 1 { cosine } else { sine }, f64::from_bits(quadrants << 62))
}

/// Declares a function that is a stage of its own, since a very large angle needs other code.
macro_rules! circular {
    ($($name:ident($x:ident, $rest:pat, $quadrants:ident) = $body:expr, else $exact:path;)*) => {$(
        pub struct $name;

        impl Scalars for $name {
            type Operands = (f64, ());
            type Result = f64;

            #[inline(always)]
            fn apply(($x, ()): Self::Operands) -> Result<f64, Fault> {
                let ($rest, $quadrants) = reduced($x.abs());
                Ok($body)
            }

            #[inline(always)]
            fn is_rare((x, ()): Self::Operands) -> bool {
                x.abs() > LARGEST_REDUCED
            }

            fn rare((x, ()): Self::Operands) -> Result<f64, Fault> {
                Ok($exact(x))
            }
        }
    )*};
}

circular! {
    Sin(x, rest, quadrants) = with_sign_of(turned(rest, quadrants), x), else libm::sin;
    Cos(x, rest, quadrants) = turned(rest, quadrants.wrapping_add(1)), else libm::cos;
    Tan(x, rest, quadrants) = with_sign_of(turned(rest, quadrants) / turned(rest, quadrants.wrapping_add(1)), x), else libm::tan;
}

#[cfg(test)]
mod tests {
    //! Holds each function to its documented error. The measure is `libm`, whose own error is below one ulp.

    use std::vec::Vec;

    use super::*;
    use crate::kernels::layouts::Random;

    fn ulps(got: f64, exact: f64) -> f64 {
        if got.is_nan() || exact.is_nan() {
            return if got.is_nan() == exact.is_nan() { 0.0 } else { f64::INFINITY };
        }
        let is_special = exact.is_infinite() || got.is_infinite() || got.is_sign_negative() != exact.is_sign_negative();
        if is_special && got.to_bits() != exact.to_bits() {
            f64::INFINITY
        } else {
            got.to_bits().abs_diff(exact.to_bits()) as f64
        }
    }

    const SPECIAL: [f64; 12] =
        [0.0, 5e-324, f64::MIN_POSITIVE, 0.5, 1.0, 2.0, 3.0, 709.78, 710.4, f64::MAX, f64::INFINITY, f64::NAN];

    /// The special values, floats of any size, and an even spread over the ranges where the functions bend.
    fn arguments() -> Vec<f64> {
        let spread =
            (0..20_000).flat_map(|i| [0.000_050_1, 0.001_37, 0.037_3, 49.7].map(|spacing| f64::from(i) * spacing));
        let any = (0..u64::MAX >> 1).step_by((1 << 48) + 12_345_678_901).map(f64::from_bits);
        spread.chain(any).chain(SPECIAL).flat_map(|x| [x, -x]).collect()
    }

    fn stage<E: Scalars<Operands = (f64, ()), Result = f64>>(x: f64) -> f64 {
        if E::is_rare((x, ())) { E::rare((x, ())) } else { E::apply((x, ())) }.unwrap()
    }

    #[test]
    fn functions_of_one_argument_are_within_their_bounds() {
        type Function = fn(f64) -> f64;
        let all: [(&str, Function, Function, f64); 14] = [
            ("exp", exp, libm::exp, 1.0),
            ("expm1", expm1, libm::expm1, 2.0),
            ("ln", ln, libm::log, 1.0),
            ("ln1p", ln1p, libm::log1p, 2.0),
            ("sigmoid", sigmoid, Real::sigmoid, 3.0),
            ("tanh", tanh, libm::tanh, 4.0),
            ("sinh", sinh, libm::sinh, 3.0),
            ("cosh", cosh, libm::cosh, 2.0),
            ("sin", stage::<Sin>, libm::sin, 2.0),
            ("cos", stage::<Cos>, libm::cos, 2.0),
            ("tan", stage::<Tan>, libm::tan, 4.0),
            ("asin", asin, libm::asin, 4.0),
            ("acos", acos, libm::acos, 4.0),
            ("atan", atan, libm::atan, 3.0),
        ];
        let arguments = arguments();
        let worst = all.map(|(name, function, exact, bound)| {
            let errors = arguments.iter().map(|&x| (ulps(function(x), exact(x)), x));
            let (error, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            std::println!("{name}: {error} ulps at {x:e}");
            (name, error <= bound)
        });
        assert!(worst.iter().all(|(_, is_within)| *is_within), "{worst:?}");
    }

    /// Every pair of special values, and random pairs.
    fn pairs() -> Vec<[f64; 2]> {
        let (arguments, mut random) = (arguments(), Random(3));
        let special: Vec<f64> = SPECIAL.into_iter().flat_map(|x| [x, -x]).collect();
        let mut pairs: Vec<[f64; 2]> = special.iter().flat_map(|&a| special.iter().map(move |&b| [a, b])).collect();
        pairs.extend((0..200_000).map(|_| [(); 2].map(|()| arguments[random.below(arguments.len())])));
        pairs.extend((0..20_000).map(|_| [arguments[random.below(arguments.len())], random.below(41) as f64 - 20.0]));
        pairs
    }

    #[test]
    fn atan2_is_within_its_bound() {
        let errors = pairs().into_iter().map(|[y, x]| (ulps(atan2(y, x), libm::atan2(y, x)), y, x));
        let (error, y, x) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        std::println!("atan2: {error} ulps");
        assert!(error <= 3.0, "atan2({y:e}, {x:e}) is {error} ulps off");
    }

    #[test]
    fn powers_are_within_their_bounds() {
        let mut worst = [0f64; 2];
        for [x, y] in pairs() {
            let (error, exponent) = (ulps(power(x, y), libm::pow(x, y)), (y * libm::log(x.abs())).abs());
            assert!(error <= 2.0 + exponent.min(746.0) / 4.0, "{x:e} ^ {y:e} is {error} ulps off");
            let [x, y] = [x as f32, y as f32].map(f64::from);
            let (got, exact) = (single_power(x, y) as f32, libm::pow(x, y) as f32);
            let single = if got.is_nan() && exact.is_nan() { 0 } else { got.to_bits().abs_diff(exact.to_bits()) };
            assert!(single <= 1, "{x:e} ^ {y:e} is {got:e} and not {exact:e} in f32");
            worst = [worst[0].max(error), worst[1].max(single.into())];
        }
        std::println!("power: {} ulps, and {} in f32", worst[0], worst[1]);
    }
}
