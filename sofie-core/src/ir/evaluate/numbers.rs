//! Runs of elements in the two types that the evaluator computes in.
//!
//! The loops are bare, because build scripts run them unoptimised on every weight.

use bytemuck::Pod;
use bytes::Bytes;
use sofie_base::ElementType::{self, *};
use sofie_base::element::Number;
use sofie_base::reference::sort::Key;
use sofie_base::{bf16, f16};

use crate::Result;
use crate::fallible::{aligned, into_bytes, room_for, zeros};
use crate::ir::Category;
use crate::ir::expr::Scalar;

/// A new vector with the result of an expression for each element of a slice.
macro_rules! each {
    ($from:expr, |$x:ident| $result:expr) => {{
        let from = &$from[..];
        let mut results = $crate::fallible::zeros(from.len())?;
        let (to, mut at) = (&mut results[..], from.len());
        while at > 0 {
            at -= 1;
            let $x = from[at];
            to[at] = $result;
        }
        results
    }};
}
pub(super) use each;

/// Elements of one type, each held exactly.
#[derive(Debug)]
pub(super) enum Numbers {
    Reals(Vec<f64>),
    /// Also `bool`, the handles of strings, and the bits of complex numbers.
    Integers(Vec<i128>),
}

impl Numbers {
    pub fn read(ty: ElementType, bytes: &[u8]) -> Result<Self> {
        macro_rules! read {
            ($variant:ident, $stored:ty, |$x:ident| $number:expr) => {{
                let stored = aligned::<$stored>(bytes)?;
                Self::$variant(each!(stored, |$x| $number))
            }};
        }
        Ok(match ty {
            F32 => read!(Reals, f32, |x| x as f64),
            F64 => read!(Reals, f64, |x| x),
            F16 => read!(Reals, f16, |x| x.to_f32_const() as f64),
            Bf16 => read!(Reals, bf16, |x| x.to_f32_const() as f64),
            _ if ty.is_float() => read!(Reals, u8, |x| Scalar::read(ty, &[x]).map_or(f64::NAN, Scalar::to_f64)),
            I8 => read!(Integers, i8, |x| x as i128),
            I16 => read!(Integers, i16, |x| x as i128),
            I32 => read!(Integers, i32, |x| x as i128),
            I64 => read!(Integers, i64, |x| x as i128),
            U16 => read!(Integers, u16, |x| x as i128),
            U32 | String => read!(Integers, u32, |x| x as i128),
            U64 | Complex64 => read!(Integers, u64, |x| x as i128),
            Complex128 => read!(Integers, i128, |x| x),
            U8 => read!(Integers, u8, |x| x as i128),
            _ => read!(Integers, u8, |x| x as i128).cast(ty)?,
        })
    }

    /// The bytes of numbers that `ty` can hold. All NaNs get the same bits, as CPUs differ in those that they make.
    pub fn to_bytes(&self, ty: ElementType) -> Result<Bytes> {
        Ok(match self {
            Self::Reals(all) if ty == F32 => into_bytes(each!(all, |x| if x.is_nan() { f32::NAN } else { x as f32 })),
            Self::Reals(all) if ty == F64 => into_bytes(each!(all, |x| if x.is_nan() { f64::NAN } else { x })),
            Self::Reals(all) => {
                let mut bytes = room_for(all.len() * ty.size())?;
                for &x in all {
                    Scalar::Float(if x.is_nan() { f64::NAN } else { x }).write(ty, &mut bytes);
                }
                bytes.into()
            }
            Self::Integers(all) => match ty.size() {
                1 => into_bytes(each!(all, |x| x as u8)),
                2 => into_bytes(each!(all, |x| x as u16)),
                4 => into_bytes(each!(all, |x| x as u32)),
                8 => into_bytes(each!(all, |x| x as u64)),
                _ => into_bytes(each!(all, |x| x)),
            },
        })
    }

    /// `count` times the nearest value of `ty`.
    pub fn filled(ty: ElementType, value: Scalar, count: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        value.write(ty, &mut bytes);
        Ok(match Self::read(ty, &bytes)? {
            Self::Reals(one) => Self::Reals(one.repeat(count)),
            Self::Integers(one) => Self::Integers(one.repeat(count)),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Reals(all) => all.len(),
            Self::Integers(all) => all.len(),
        }
    }

    pub fn get(&self, at: usize) -> Scalar {
        match self {
            Self::Reals(all) => Scalar::Float(all[at]),
            Self::Integers(all) => Scalar::Int(all[at]),
        }
    }

    /// `count` elements of the type `ty`, one at a time.
    pub fn from_fn(ty: ElementType, count: usize, element: &dyn Fn(usize) -> Result<Scalar>) -> Result<Self> {
        let mut numbers = if ty.is_float() { Self::Reals(zeros(count)?) } else { Self::Integers(zeros(count)?) };
        for at in 0..count {
            match &mut numbers {
                Self::Reals(all) => all[at] = element(at)?.to_f64(),
                Self::Integers(all) => all[at] = element(at)?.to_i128(),
            }
        }
        Ok(numbers)
    }

    /// [`Scalar::cast`] of each.
    pub fn cast(&self, ty: ElementType) -> Result<Self> {
        Ok(match (self, ty) {
            (Self::Reals(all), F32) => Self::Reals(each!(all, |x| x as f32 as f64)),
            (Self::Reals(all), F64) => Self::Reals(each!(all, |x| x)),
            (Self::Integers(all), F32) => Self::Reals(each!(all, |x| x as f32 as f64)),
            (Self::Integers(all), F64) => Self::Reals(each!(all, |x| x as f64)),
            (Self::Integers(all), Bool) => Self::Integers(each!(all, |x| (x != 0) as i128)),
            (Self::Integers(all), _) if ty.is_integer() => {
                let (low, high) = ty.range();
                let (mask, span) = (high - low, high - low + 1);
                Self::Integers(each!(all, |x| if x & mask > high { (x & mask) - span } else { x & mask }))
            }
            _ => Self::from_fn(ty, self.len(), &|at| Ok(self.get(at).cast(ty)))?,
        })
    }

    /// Numbers in the order of these, which are of the type `ty`. The two zeros are equal, and NaN is above all else.
    pub fn sort_keys(&self, ty: ElementType) -> Result<Vec<u64>> {
        let lowest = ty.range().0;
        Ok(match self {
            Self::Reals(all) => each!(all, |x| x.key()),
            Self::Integers(all) => each!(all, |x| (x - lowest) as u64),
        })
    }
}

/// The type of each of the two parts of a complex number, or else `ty`.
pub(super) fn part_type(ty: ElementType) -> ElementType {
    match ty {
        Complex64 => F32,
        Complex128 => F64,
        _ => ty,
    }
}

/// `f64` or `i128`.
pub(super) trait Wide: Number + Pod {
    fn from_numbers(numbers: Numbers) -> Result<Vec<Self>>;

    fn into_numbers(all: Vec<Self>) -> Numbers;

    /// Brings the extreme of no elements, which is that of the wide type, into the range of `ty`.
    fn saturate(_all: &mut [Self], _ty: ElementType) {}
}

impl Wide for f64 {
    fn from_numbers(numbers: Numbers) -> Result<Vec<Self>> {
        Ok(match numbers {
            Numbers::Reals(all) => all,
            Numbers::Integers(all) => each!(all, |x| x as f64),
        })
    }

    fn into_numbers(all: Vec<Self>) -> Numbers {
        Numbers::Reals(all)
    }
}

impl Wide for i128 {
    fn from_numbers(numbers: Numbers) -> Result<Vec<Self>> {
        Ok(match numbers {
            Numbers::Reals(all) => each!(all, |x| x as i128),
            Numbers::Integers(all) => all,
        })
    }

    fn into_numbers(all: Vec<Self>) -> Numbers {
        Numbers::Integers(all)
    }

    fn saturate(all: &mut [Self], ty: ElementType) {
        let (low, high) = ty.range();
        all.iter_mut().for_each(|x| *x = (*x).clamp(low, high));
    }
}
