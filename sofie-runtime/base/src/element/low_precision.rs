//! Low-precision types: floats of 8, 6 and 4 bits and integers of 4 and 2 bits. Each element takes one byte.

macro_rules! byte {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name($inner);

        #[allow(unsafe_code)]
        // SAFETY: a transparent wrapper of one byte, for which every value is safe.
        unsafe impl bytemuck::Zeroable for $name {}
        #[allow(unsafe_code)]
        // SAFETY: one byte has no padding, and every value of it is safe.
        unsafe impl bytemuck::Pod for $name {}
    };
}

macro_rules! integers {
    ($($(#[$doc:meta])* $name:ident($inner:ty, $bits:literal);)*) => {$(
        byte!($(#[$doc])* $name($inner));

        impl $name {
            /// The low bits of `value`, as `as` would keep them.
            pub const fn wrapping(value: $inner) -> Self {
                Self(value << (8 - $bits) >> (8 - $bits))
            }

            /// The value.
            pub const fn get(self) -> $inner {
                self.0
            }
        }
    )*};
}

integers! {
    /// An integer from -8 to 7.
    I4(i8, 4);
    /// An integer from 0 to 15.
    U4(u8, 4);
    /// An integer from -2 to 1.
    I2(i8, 2);
    /// An integer from 0 to 3.
    U2(u8, 2);
}

/// Which bit patterns of a format are not numbers.
#[derive(Clone, Copy, PartialEq)]
enum Special {
    /// As in IEEE 754: the top exponent holds the infinities and NaN.
    Ieee,
    /// Only the pattern of all ones is NaN.
    AllOnes,
    /// The pattern of negative zero is NaN.
    NegativeZero,
    /// Every pattern is a number.
    None,
}

/// A float of one sign bit, `exponent` bits and `mantissa` bits.
#[derive(Clone, Copy)]
struct Format {
    exponent: u32,
    mantissa: u32,
    bias: i32,
    special: Special,
}

impl Format {
    fn sign(self) -> u8 {
        1 << (self.exponent + self.mantissa)
    }

    /// The pattern of the largest finite value.
    fn largest(self) -> u8 {
        match self.special {
            Special::Ieee => self.sign() - 1 - (1 << self.mantissa),
            Special::AllOnes => self.sign() - 2,
            Special::NegativeZero | Special::None => self.sign() - 1,
        }
    }

    fn decode(self, bits: u8) -> f32 {
        let magnitude = bits & (self.sign() - 1);
        let (exponent, fraction) = (i32::from(magnitude >> self.mantissa), magnitude & ((1 << self.mantissa) - 1));
        let value = if self.special == Special::Ieee && magnitude == self.largest() + 1 {
            f32::INFINITY
        } else if magnitude > self.largest() || (self.special == Special::NegativeZero && bits == self.sign()) {
            f32::NAN
        } else {
            let steps = if exponent == 0 { fraction } else { fraction | 1 << self.mantissa };
            libm::ldexpf(f32::from(steps), exponent.max(1) - self.bias - self.mantissa as i32)
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    fn encode(self, value: f64, saturate: bool) -> u8 {
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let nan = match self.special {
            Special::Ieee | Special::AllOnes => sign | (self.sign() - 1),
            Special::NegativeZero | Special::None => self.sign(),
        };
        if value.is_nan() {
            return nan;
        }
        let magnitude = value.abs().min(f64::from(f32::MAX));
        let exponent = libm::ilogb(magnitude).max(1 - self.bias);
        let steps = libm::rint(libm::ldexp(magnitude, self.mantissa as i32 - exponent)) as i32;
        // A significand that rounds up to the next power of two carries into the exponent by itself.
        let pattern = ((exponent + self.bias - 1) << self.mantissa) + steps;
        match u8::try_from(pattern).ok().filter(|&pattern| pattern <= self.largest()) {
            Some(0) if self.special == Special::NegativeZero => 0,
            Some(pattern) => sign | pattern,
            None if saturate || self.special == Special::None => sign | self.largest(),
            None if self.special == Special::Ieee => sign | (self.largest() + 1),
            None => nan,
        }
    }
}

macro_rules! floats {
    ($($(#[$doc:meta])* $name:ident($exponent:literal, $mantissa:literal, $bias:literal, $special:ident);)*) => {$(
        byte!($(#[$doc])* $name(u8));

        impl $name {
            const FORMAT: Format =
                Format { exponent: $exponent, mantissa: $mantissa, bias: $bias, special: Special::$special };

            /// The nearest value, ties to even. With `saturate`, one that is too large becomes the largest.
            pub fn from_f64(value: f64, saturate: bool) -> Self {
                Self(Self::FORMAT.encode(value, saturate))
            }

            /// The value, exactly.
            pub fn to_f32(self) -> f32 {
                Self::FORMAT.decode(self.0)
            }
        }
    )*};
}

floats! {
    /// An 8-bit float with 4 exponent bits and no infinity.
    F8E4M3Fn(4, 3, 7, AllOnes);
    /// An 8-bit float with 4 exponent bits, no infinity and no negative zero.
    F8E4M3Fnuz(4, 3, 8, NegativeZero);
    /// An 8-bit float with 5 exponent bits.
    F8E5M2(5, 2, 15, Ieee);
    /// An 8-bit float with 5 exponent bits, no infinity and no negative zero.
    F8E5M2Fnuz(5, 2, 16, NegativeZero);
    /// A 6-bit float with 2 exponent bits, no infinity and no NaN.
    F6E2M3(2, 3, 1, None);
    /// A 6-bit float with 3 exponent bits, no infinity and no NaN.
    F6E3M2(3, 2, 3, None);
    /// A 4-bit float with 2 exponent bits, no infinity and no NaN.
    F4E2M1(2, 1, 1, None);
}

byte! {
    /// A power of two from 2^-127 to 2^127, or NaN.
    F8E8M0(u8)
}

impl F8E8M0 {
    const NAN: u8 = 255;

    /// The nearest power of two to the magnitude, ties upward. With `saturate`, one out of range becomes the limit.
    pub fn from_f64(value: f64, saturate: bool) -> Self {
        let (fraction, exponent) = libm::frexp(value.abs().clamp(f64::MIN_POSITIVE, f64::MAX));
        let pattern = exponent + 126 + i32::from(fraction >= 0.75);
        let limited = pattern.clamp(0, i32::from(Self::NAN) - 1);
        Self(if value.is_nan() || (limited != pattern && !saturate) { Self::NAN } else { limited as u8 })
    }

    /// The value, exactly.
    pub fn to_f32(self) -> f32 {
        if self.0 == Self::NAN { f32::NAN } else { libm::ldexpf(1.0, i32::from(self.0) - 127) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_those_of_the_formats() {
        assert_eq!(F8E4M3Fn::from_f64(1e9, true).to_f32(), 448.0);
        assert_eq!(F8E4M3Fnuz::from_f64(-1e9, true).to_f32(), -240.0);
        assert_eq!(F8E5M2::from_f64(f64::INFINITY, true).to_f32(), 57344.0);
        assert_eq!(F8E5M2::from_f64(1e9, false).to_f32(), f32::INFINITY);
        assert!(F8E5M2Fnuz::from_f64(1e9, false).to_f32().is_nan());
        assert_eq!(F4E2M1::from_f64(7.0, false).to_f32(), 6.0);
        assert_eq!((F6E2M3::from_f64(9.0, false).to_f32(), F6E3M2::from_f64(99.0, false).to_f32()), (7.5, 28.0));
        assert_eq!(F8E4M3Fn(1).to_f32(), 1.0 / 512.0);
        assert_eq!(F8E8M0::from_f64(3.0, true).to_f32(), 4.0);
        assert_eq!((I4::wrapping(9).get(), U2::wrapping(7).get()), (-7, 3));
    }

    #[test]
    fn every_number_survives_a_round_trip_and_ties_go_to_even() {
        for format in [F8E4M3Fn::FORMAT, F8E4M3Fnuz::FORMAT, F8E5M2::FORMAT, F8E5M2Fnuz::FORMAT, F4E2M1::FORMAT] {
            for bits in 0..format.largest() {
                let (low, high) = (f64::from(format.decode(bits)), f64::from(format.decode(bits + 1)));
                assert_eq!(format.encode(low, false), bits);
                assert_eq!(format.encode(-high, false), format.sign() | (bits + 1));
                assert_eq!(format.encode(low.midpoint(high), false), bits + bits % 2);
            }
        }
    }
}
