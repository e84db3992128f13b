//! Conversions between element types that refuse a value which does not fit.

use crate::element::room_for;
use crate::tensor::{Cause, Exact, Layout};
use crate::{Element, Error, Tensor, View};
use crate::{F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, I2, I4, U2, U4};

/// A real number or a `bool`, which [`View::cast`] converts. It cannot be implemented outside this crate.
pub trait Cast: Element + Copy {
    #[doc(hidden)]
    fn exact(self) -> Exact;
    /// Some element near `value`, which the caller checks.
    #[doc(hidden)]
    fn near(value: Exact) -> Self;
}

impl Exact {
    #[inline]
    fn float(self) -> f64 {
        match self {
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    #[inline]
    fn integer(self) -> Option<i128> {
        match self {
            Self::Signed(value) => Some(value.into()),
            Self::Unsigned(value) => Some(value.into()),
            Self::Float(value) => (libm::trunc(value) == value).then_some(value as i128),
        }
    }
}

macro_rules! casts {
    ($($($type:ty),+: |$x:ident| $exact:expr, |$value:ident| $near:expr;)*) => {$($(
        impl Cast for $type {
            #[inline]
            fn exact(self) -> Exact {
                let $x = self;
                $exact
            }

            #[inline]
            fn near($value: Exact) -> Self {
                $near
            }
        }
    )+)*};
}

casts! {
    i8, i16, i32, i64: |x| Exact::Signed(x as _), |value| value.integer().unwrap_or(0) as _;
    u8, u16, u32, u64: |x| Exact::Unsigned(x as _), |value| value.integer().unwrap_or(0) as _;
    I4, U4, I2, U2: |x| Exact::Signed(x.get().into()), |value| Self::wrapping(value.integer().unwrap_or(0) as _);
    bool: |x| Exact::Unsigned(x.into()), |value| value.float() != 0.0;
    f32, f64: |x| Exact::Float(x as _), |value| value.float() as _;
    F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, F6E2M3, F6E3M2, F4E2M1:
        |x| Exact::Float(x.to_f32().into()), |value| Self::from_f64(value.float(), false);
}
#[cfg(feature = "half")]
casts! {
    half::f16, half::bf16: |x| Exact::Float(x.to_f64()), |value| Self::from_f64(value.float());
}

#[inline]
fn converted<U: Cast>(value: Exact) -> Option<U> {
    let element = U::near(value);
    let fits = match (value, element.exact()) {
        // These have no infinity to overflow to. From each bound on, the next value up would be the nearest.
        (Exact::Float(before), _) if U::TYPE == F4E2M1::TYPE => before.abs() < 7.0,
        (Exact::Float(before), _) if U::TYPE == F6E2M3::TYPE => before.abs() < 7.75,
        (Exact::Float(before), _) if U::TYPE == F6E3M2::TYPE => before.abs() < 30.0,
        (Exact::Float(before), Exact::Float(after)) if before.is_finite() => after.is_finite(),
        (Exact::Float(before), Exact::Float(after)) => before == after || before.is_nan() && after.is_nan(),
        (_, after) => value.integer().is_some() && value.integer() == after.integer(),
    };
    fits.then_some(element)
}

impl<T: Cast, const N: usize> View<'_, T, N> {
    /// A row-major copy with elements of type `U`.
    ///
    /// A float may be rounded to another float, but not overflow. Any other change of a value is an error, which
    /// names the first such value and its position.
    pub fn cast<U: Cast>(&self) -> Result<Tensor<U, N>, Error> {
        let mut data = room_for(self.len()).map_err(Error::refused)?;
        for (position, value) in self.iter().map(|element| element.exact()).enumerate() {
            data.push(converted(value).ok_or(Error(Cause::Cast { value, position, target: U::TYPE }))?);
        }
        Ok(Tensor { data, shape: self.shape, layout: Layout::RowMajor })
    }
}
