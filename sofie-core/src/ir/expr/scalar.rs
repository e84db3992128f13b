//! One element at generation time.

use std::hash::{Hash, Hasher};

use bytemuck::{bytes_of, pod_read_unaligned as read};
use sofie_base::ElementType::{self, *};
use sofie_base::{self as rt, bf16, f16};

use crate::ir::Category;

/// A float, or else an integer, a `bool` or a string's handle. Floats are equal if their bits are.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Float(f64),
    Int(i128),
}

macro_rules! byte_floats {
    ($ty:expr, $name:ident => $narrow:expr, $other:expr) => {
        byte_floats!(@ $ty, $name, $narrow, $other, F8E4M3Fn F8E4M3Fnuz F8E5M2 F8E5M2Fnuz F8E8M0 F6E2M3 F6E3M2 F4E2M1)
    };
    (@ $ty:expr, $name:ident, $narrow:expr, $other:expr, $($variant:ident)*) => {
        match $ty {
            $($variant => {
                type $name = rt::$variant;
                $narrow
            })*
            _ => $other,
        }
    };
}

/// The nearest float of 16 bits. The conversion from `f64` ignores the last bits that an `f32` has, which break ties,
/// and only its `const` form is the same on every host.
macro_rules! nearest_half {
    ($type:ident, $value:expr) => {
        match $value {
            value if f64::from(value as f32) == value => $type::from_f32_const(value as f32),
            value => $type::from_f64_const(value),
        }
    };
}

impl Scalar {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Float(value) => value,
            Self::Int(value) => value as f64,
        }
    }

    /// Truncates a float.
    pub fn to_i128(self) -> i128 {
        match self {
            Self::Float(value) => value as i128,
            Self::Int(value) => value,
        }
    }

    /// The element that `bytes` hold. `None` for a complex number.
    pub fn read(ty: ElementType, bytes: &[u8]) -> Option<Self> {
        Some(match ty {
            Complex64 | Complex128 => return None,
            F32 => read::<f32>(bytes).into(),
            F64 => read::<f64>(bytes).into(),
            F16 => read::<f16>(bytes).to_f32().into(),
            Bf16 => read::<bf16>(bytes).to_f32().into(),
            _ => byte_floats!(ty, T => read::<T>(bytes).to_f32().into(), {
                let mut wide = [0; 16];
                wide[..bytes.len()].copy_from_slice(bytes);
                Self::Int(i128::from_le_bytes(wide)).cast(ty)
            }),
        })
    }

    /// Appends the bytes of the nearest value of `ty`.
    pub fn write(self, ty: ElementType, bytes: &mut Vec<u8>) {
        let single = || if let Self::Int(value) = self { value as f32 } else { self.to_f64() as f32 };
        match ty {
            F32 => bytes.extend_from_slice(bytes_of(&single())),
            F64 => bytes.extend_from_slice(bytes_of(&self.to_f64())),
            F16 => bytes.extend_from_slice(bytes_of(&nearest_half!(f16, self.to_f64()))),
            Bf16 => bytes.extend_from_slice(bytes_of(&nearest_half!(bf16, self.to_f64()))),
            Complex64 => bytes.extend_from_slice(bytes_of(&[single(), 0.0])),
            Complex128 => bytes.extend_from_slice(bytes_of(&[self.to_f64(), 0.0])),
            _ => byte_floats!(
                ty,
                T => bytes.extend_from_slice(bytes_of(&T::from_f64(self.to_f64(), false))),
                bytes.extend_from_slice(&self.cast(ty).to_i128().to_le_bytes()[..ty.size()])
            ),
        }
    }

    /// The value after [`Op::Cast`](super::Op::Cast) to `ty`.
    #[must_use]
    pub fn cast(self, ty: ElementType) -> Self {
        match (self, ty) {
            (_, Bool) => (self.to_f64() != 0.0).into(),
            (Self::Int(value), F32) => (value as f32).into(),
            (_, F32) => (self.to_f64() as f32).into(),
            (_, F64 | Complex64 | Complex128) => self.to_f64().into(),
            (_, F16) => nearest_half!(f16, self.to_f64()).to_f32().into(),
            (_, Bf16) => nearest_half!(bf16, self.to_f64()).to_f32().into(),
            _ => byte_floats!(ty, T => T::from_f64(self.to_f64(), false).to_f32().into(), {
                // A float goes through the narrowest of i32, i64 and u64 that holds the type, as it does in C.
                let (low, high) = match ty { U32 => I64, I64 | U64 => ty, _ => I32 }.range();
                let whole = if let Self::Float(_) = self { self.to_i128().clamp(low, high) } else { self.to_i128() };
                let (low, high) = ty.range();
                Self::Int((whole.wrapping_sub(low) & (high - low)) + low)
            }),
        }
    }

    /// The value after [`Op::Saturate`](super::Op::Saturate) to `ty`.
    #[must_use]
    pub fn saturated(self, ty: ElementType) -> Self {
        byte_floats!(ty, T => T::from_f64(self.to_f64(), true).to_f32().into(), self.cast(ty))
    }

    fn key(self) -> (bool, i128) {
        match self {
            Self::Float(value) => (true, value.to_bits().into()),
            Self::Int(value) => (false, value),
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

macro_rules! conversions {
    ($($variant:ident($($type:ty),*)),*) => {$($(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

conversions!(Float(f32, f64), Int(bool, i32, i64, i128, u32));
