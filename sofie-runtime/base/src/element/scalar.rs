//! Arithmetic on one element, as ONNX defines it. Generated code and constant folding share it.

use core::ops::{Add, Div, Mul, Neg, Sub};

use crate::Fault;

/// A float or an integer. Integers wrap around.
pub trait Number: Copy + PartialOrd + Send + Sync + 'static {
    const ZERO: Self;
    const ONE: Self;
    /// `-∞` for a float.
    const LOWEST: Self;
    /// `∞` for a float.
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn to_f64(self) -> f64;
    /// For an integer: rounds towards zero and saturates.
    fn from_f64(value: f64) -> Self;

    #[inline]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The smaller, or NaN if either is.
    #[inline]
    fn lesser(self, other: Self) -> Self {
        if self < other || self.is_nan() { self } else { other }
    }

    /// The larger, or NaN if either is.
    #[inline]
    fn greater(self, other: Self) -> Self {
        if self > other || self.is_nan() { self } else { other }
    }

    #[inline]
    fn negated(self) -> Self {
        self.times(Self::ZERO.minus(Self::ONE))
    }

    #[inline]
    fn magnitude(self) -> Self {
        if self <= Self::ZERO { Self::ZERO.minus(self) } else { self }
    }
}

/// An integer of any width.
pub trait Integer: Number {
    /// Rounds towards zero.
    fn quotient(self, divisor: Self) -> Result<Self, Fault>;
    /// Has the sign of `self`.
    fn remainder(self, divisor: Self) -> Result<Self, Fault>;
    /// A negative exponent gives the reciprocal, rounded towards zero.
    fn power(self, exponent: Self) -> Self;
    /// Zero once every bit has been shifted out.
    fn shifted_left(self, count: Self) -> Self;
    fn shifted_right(self, count: Self) -> Self;

    /// Has the sign of `divisor`.
    #[inline]
    fn modulo(self, divisor: Self) -> Result<Self, Fault> {
        Ok(with_sign_of(self.remainder(divisor)?, divisor))
    }
}

#[inline]
fn with_sign_of<T: Number>(remainder: T, divisor: T) -> T {
    let differs = remainder != T::ZERO && (remainder < T::ZERO) != (divisor < T::ZERO);
    if differs { remainder.plus(divisor) } else { remainder }
}

#[inline]
fn nonzero<T: Number>(divisor: T) -> Result<T, Fault> {
    if divisor == T::ZERO { Err(Fault::DIVISION_BY_ZERO) } else { Ok(divisor) }
}

macro_rules! number {
    ($type:ty, $lowest:ident, $highest:ident, |$a:ident, $b:ident| $plus:expr, $minus:expr, $times:expr) => {
        impl Number for $type {
            const ZERO: Self = 0 as $type;
            const ONE: Self = 1 as $type;
            const LOWEST: Self = <$type>::$lowest;
            const HIGHEST: Self = <$type>::$highest;

            #[inline]
            fn plus(self, $b: Self) -> Self {
                let $a = self;
                $plus
            }

            #[inline]
            fn minus(self, $b: Self) -> Self {
                let $a = self;
                $minus
            }

            #[inline]
            fn times(self, $b: Self) -> Self {
                let $a = self;
                $times
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as $type
            }
        }
    };
}

number!(f32, NEG_INFINITY, INFINITY, |a, b| a + b, a - b, a * b);
number!(f64, NEG_INFINITY, INFINITY, |a, b| a + b, a - b, a * b);

macro_rules! integers {
    ($($type:ty),*) => {$(
        number!($type, MIN, MAX, |a, b| a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b));

        impl Integer for $type {
            #[inline]
            fn quotient(self, divisor: Self) -> Result<Self, Fault> {
                Ok(self.wrapping_div(nonzero(divisor)?))
            }

            #[inline]
            fn remainder(self, divisor: Self) -> Result<Self, Fault> {
                Ok(self.wrapping_rem(nonzero(divisor)?))
            }

            fn power(self, exponent: Self) -> Self {
                if exponent < Self::ZERO && self.magnitude() != 1 {
                    return 0;
                }
                let bits = (0..Self::BITS - exponent.leading_zeros()).rev();
                bits.fold(1, |power: Self, bit| power.times(power).times(if exponent >> bit & 1 == 1 { self } else { 1 }))
            }

            #[inline]
            fn shifted_left(self, count: Self) -> Self {
                self.unbounded_shl((count as u128).min(128) as u32)
            }

            #[inline]
            fn shifted_right(self, count: Self) -> Self {
                self.unbounded_shr((count as u128).min(128) as u32)
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

macro_rules! reals {
    ($($name:ident($($other:ident)?) = $single:ident $double:ident;)*) => {
        /// `f32` or `f64`, with the functions that `core` lacks.
        pub trait Real:
            Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
        {
            $(fn $name(self $(, $other: Self)?) -> Self;)*

            /// From this on, every number is an integer.
            const WHOLE: Self;

            fn copysign(self, sign: Self) -> Self;
            /// Has the sign of `self`.
            fn remainder(self, divisor: Self) -> Self;

            /// Ties go to the even integer. Unlike libm's, this and the next two let a loop run on vectors.
            #[inline(always)]
            fn round(self) -> Self {
                let size = self.copysign(Self::ONE);
                if size < Self::WHOLE { (size + Self::WHOLE - Self::WHOLE).copysign(self) } else { self }
            }

            #[inline(always)]
            fn floor(self) -> Self {
                let nearest = self.round();
                if nearest > self { nearest - Self::ONE } else { nearest }
            }

            #[inline(always)]
            fn ceil(self) -> Self {
                -(-self).floor()
            }

            #[inline]
            fn sigmoid(self) -> Self {
                let small = (-self.magnitude()).exp();
                (if self < Self::ZERO { small } else { Self::ONE }) / (Self::ONE + small)
            }

            /// Has the sign of `divisor`.
            #[inline]
            fn modulo(self, divisor: Self) -> Self {
                let remainder = self.remainder(divisor);
                if remainder == Self::ZERO { remainder.copysign(divisor) } else { with_sign_of(remainder, divisor) }
            }
        }

        impl Real for f32 {
            const WHOLE: Self = 1.0 / Self::EPSILON;

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self::copysign(self, sign)
            }

            #[inline]
            fn remainder(self, divisor: Self) -> Self {
                // In `f64`, a quotient of up to 24 bits has the right integer part, and its product is exact.
                let (x, y) = (f64::from(self), f64::from(divisor));
                if (x / y).abs() < f64::from(1 << 24) && divisor.is_finite() {
                    return ((x - f64::from((x / y) as i32) * y) as f32).copysign(self);
                }
                libm::fmodf(self, divisor)
            }

            $(#[inline] fn $name(self $(, $other: Self)?) -> Self { libm::$single(self $(, $other)?) })*
        }

        impl Real for f64 {
            const WHOLE: Self = 1.0 / Self::EPSILON;

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                Self::copysign(self, sign)
            }

            #[inline]
            fn remainder(self, divisor: Self) -> Self {
                libm::fmod(self, divisor)
            }

            $(#[inline] fn $name(self $(, $other: Self)?) -> Self { libm::$double(self $(, $other)?) })*
        }
    };
}

reals! {
    sqrt() = sqrtf sqrt;
    exp() = expf exp;
    ln() = logf log;
    tanh() = tanhf tanh;
    erf() = erff erf;
    expm1() = expm1f expm1;
    ln1p() = log1pf log1p;
    sin() = sinf sin;
    cos() = cosf cos;
    tan() = tanf tan;
    asin() = asinf asin;
    acos() = acosf acos;
    atan() = atanf atan;
    sinh() = sinhf sinh;
    cosh() = coshf cosh;
    asinh() = asinhf asinh;
    acosh() = acoshf acosh;
    atanh() = atanhf atanh;
    atan2(x) = atan2f atan2;
    power(exponent) = powf pow;
}

#[cfg(test)]
mod tests {
    use super::Real;

    #[test]
    fn remainders_are_those_of_the_standard_library() {
        let spread = || (0..u32::MAX).step_by(3_999_971).map(f32::from_bits).chain([-0.0, 6.0, -3.0, f32::INFINITY]);
        for (x, y) in spread().flat_map(|x| spread().map(move |y| (x, y))) {
            let (ours, theirs) = (Real::remainder(x, y), x % y);
            assert!(ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(), "{x} % {y}");
        }
    }

    #[test]
    fn rounding_is_that_of_the_standard_library() {
        let edges =
            [0.0, 0.3, 0.5, 1.5, 2.5, 8_388_607.5, 8_388_609.0, 2_147_483_520.0, 2_147_483_648.0, f32::INFINITY];
        let spread = (0..u32::MAX).step_by(65_521).map(f32::from_bits);
        for x in edges.into_iter().flat_map(|x| [x, -x]).chain(spread) {
            let (ours, theirs) =
                ([Real::round(x), Real::floor(x), Real::ceil(x)], [x.round_ties_even(), x.floor(), x.ceil()]);
            assert!(
                x.is_nan() && ours.iter().all(|y| y.is_nan()) || ours.map(f32::to_bits) == theirs.map(f32::to_bits),
                "{x}"
            );
            let wide = f64::from(x) * 1.000_000_1;
            assert!(x.is_nan() || Real::round(wide).to_bits() == wide.round_ties_even().to_bits(), "{wide}");
        }
    }
}
