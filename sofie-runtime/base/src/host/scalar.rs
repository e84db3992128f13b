//! The elements of a tensor of any type, one at a time, for code that prints, compares or converts them.

use core::fmt;
use std::format;
use std::prelude::rust_2024::*;

use super::Result;
use crate::element::element_count;
use crate::{AnyTensor, AnyView, Complex, Element, ElementType, bf16, f16};
use crate::{F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, I2, I4, U2, U4};

/// One element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar<'a> {
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(f64, f64),
    String(&'a str),
}

impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) if f64::from(value as f32) == value => write!(f, "{:?}", value as f32),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Complex(re, im) => write!(f, "({} + {}i)", Self::Float(re), Self::Float(im)),
            Self::String(value) => write!(f, "{value:?}"),
        }
    }
}

/// The element at a flat index of a row-major tensor.
pub fn at<'a>(tensor: &AnyView<'a>, index: usize) -> Option<Scalar<'a>> {
    macro_rules! read {
        ($($($type:ty),+ => |$x:ident| $scalar:expr;)*) => {
            $($(if let Some(elements) = tensor.as_slice::<$type>() {
                return elements.get(index).map(|$x| $scalar);
            })+)*
        };
    }
    // A slice of `bool` would be validated whole for each element.
    if tensor.element_type() == ElementType::Bool {
        return tensor.as_bytes()?.get(index).map(|&byte| Scalar::Bool(byte != 0));
    }
    read! {
        f32, f64, f16, bf16 => |x| Scalar::Float(Into::into(*x));
        i64, i32, i16, i8, u64, u32, u16, u8 => |x| Scalar::Int(i128::from(*x));
        String => |x| Scalar::String(x);
        I4, U4, I2, U2 => |x| Scalar::Int(x.get().into());
        F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, F6E2M3, F6E3M2, F4E2M1 => |x| Scalar::Float(x.to_f32().into());
        Complex<f32>, Complex<f64> => |x| Scalar::Complex(Into::into(x.re), Into::into(x.im));
    }
    None
}

/// The elements of a row-major tensor.
pub fn all(tensor: AnyView<'_>) -> impl Iterator<Item = Scalar<'_>> + Clone {
    (0..).map_while(move |index| at(&tensor, index))
}

/// The index along each axis of the element at a flat index.
pub fn position(shape: &[usize], mut index: usize) -> Vec<usize> {
    let mut position = shape.to_vec();
    for size in position.iter_mut().rev() {
        (*size, index) = (index % *size, index / *size);
    }
    position
}

/// A tensor of the type `target` with these numbers. Floats are rounded. Any other change of a value is an error.
pub fn collect<'a>(
    numbers: impl Iterator<Item = Scalar<'a>> + Clone,
    target: ElementType,
    shape: &[usize],
) -> Result<AnyTensor> {
    macro_rules! build {
        ($($($type:ident),+ => |$x:pat_param| $element:expr;)*) => {
            $($(if target == <$type>::TYPE {
                type Target = $type;
                let elements = fill::<Target>(shape, numbers.clone().map(|$x| $element))?;
                return checked(AnyTensor::new(&elements, shape)?, numbers);
            })+)*
        };
    }
    let float = |number| match number {
        Scalar::Float(value) => value,
        Scalar::Int(value) => value as f64,
        Scalar::Bool(value) => value.into(),
        _ => f64::NAN,
    };
    let int = |number| if let Scalar::Int(value) = number { value } else { float(number) as i128 };
    build! {
        f32, f64 => |x| float(x) as Target;
        f16, bf16 => |x| Target::from_f64(float(x));
        F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, F6E2M3, F6E3M2, F4E2M1 => |x| Target::from_f64(float(x), false);
        i64, i32, i16, i8, u64, u32, u16, u8 => |x| int(x) as Target;
        I4, U4, I2, U2 => |x| Target::wrapping(int(x) as _);
        bool => |x| int(x) != 0;
    }
    Err(format!("numbers cannot be converted to {target}").into())
}

fn fill<T>(shape: &[usize], elements: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let too_large = || format!("shape {shape:?} is too large for the memory to be had");
    let count = element_count(shape).ok_or_else(too_large)?;
    let mut filled = Vec::new();
    filled.try_reserve_exact(count).map_err(|_| too_large())?;
    filled.extend(elements.take(count));
    Ok(filled)
}

fn checked<'a>(tensor: AnyTensor, numbers: impl Iterator<Item = Scalar<'a>>) -> Result<AnyTensor> {
    let fits = |number, element| match (number, element) {
        (Scalar::Float(before), Scalar::Float(after)) => after.is_finite() == before.is_finite(),
        (Scalar::Float(float), Scalar::Int(int)) | (Scalar::Int(int), Scalar::Float(float)) => {
            float.fract() == 0.0 && float as i128 == int
        }
        (Scalar::Int(before), Scalar::Bool(after)) => before == i128::from(after),
        (Scalar::Float(before), Scalar::Bool(after)) => before == f64::from(after),
        (Scalar::Bool(_), _) => true,
        _ => number == element,
    };
    let misfit = numbers.zip(all(tensor.view())).enumerate().find(|&(_, (number, element))| !fits(number, element));
    if let Some((index, (number, _))) = misfit {
        let (position, target) = (position(tensor.shape(), index), tensor.element_type());
        return Err(format!("its value {number} at {position:?} does not fit in {target}").into());
    }
    Ok(tensor)
}
