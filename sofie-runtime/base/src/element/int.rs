//! The checked arithmetic that derives sizes from other sizes.

use core::ops::{Add, Mul, Sub};

use super::Fault;

/// An integer that remembers an overflow, so that a formula is checked once, at its end.
#[derive(Clone, Copy, Debug)]
pub struct Int(pub Option<i64>);

impl From<i64> for Int {
    #[inline]
    fn from(value: i64) -> Self {
        Self(Some(value))
    }
}

impl Int {
    #[inline]
    fn with(self, other: impl Into<Int>, operation: impl FnOnce(i64, i64) -> Option<i64>) -> Self {
        Self(self.0.zip(other.into().0).and_then(|(a, b)| operation(a, b)))
    }

    /// The quotient rounded down, or 0 if the divisor is 0.
    #[inline]
    pub fn div_floor(self, divisor: impl Into<Int>) -> Self {
        self.with(divisor, |a, b| match b {
            0 => Some(0),
            _ => Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0))),
        })
    }

    #[inline]
    pub fn min(self, other: impl Into<Int>) -> Self {
        self.with(other, |a, b| Some(a.min(b)))
    }

    #[inline]
    pub fn max(self, other: impl Into<Int>) -> Self {
        self.with(other, |a, b| Some(a.max(b)))
    }

    /// The size that both broadcast to: the other one if this is 1.
    #[inline]
    pub fn broadcast(self, other: impl Into<Int>) -> Self {
        self.with(other, |a, b| Some(if a == 1 { b } else { a }))
    }

    /// 1 if this is the smaller, and else 0.
    #[inline]
    pub fn less(self, other: impl Into<Int>) -> Self {
        self.with(other, |a, b| Some(i64::from(a < b)))
    }

    /// `yes` unless this is 0, and else `no`.
    #[inline]
    pub fn select(self, yes: impl Into<Int>, no: impl Into<Int>) -> Self {
        Self(self.0.and_then(|test| if test == 0 { no.into().0 } else { yes.into().0 }))
    }

    /// The same number if it is in a range, and else an overflow.
    #[inline]
    pub fn within(self, low: i64, high: i64) -> Self {
        Self(self.0.filter(|value| (low..=high).contains(value)))
    }

    /// The result, unless it overflowed.
    #[inline]
    pub fn long(self) -> Result<i64, Fault> {
        self.0.ok_or(Fault::OVERFLOW)
    }

    /// The result as a stride or a padding.
    #[inline]
    pub fn signed(self) -> Result<isize, Fault> {
        self.long()?.try_into().map_err(|_| Fault::OVERFLOW)
    }

    /// The result as a count.
    #[inline]
    pub fn size(self) -> Result<usize, Fault> {
        let value = self.signed()?;
        value.try_into().map_err(|_| Fault::new("a size comes to {}, which is negative", &[value as i64]))
    }

    /// The result as the start of a view. Only a view without elements has one that is out of range.
    #[inline]
    pub fn offset(self) -> usize {
        self.size().unwrap_or(0)
    }
}

macro_rules! checked {
    ($($trait:ident $method:ident $checked:ident;)*) => {$(
        impl<T: Into<Int>> $trait<T> for Int {
            type Output = Int;

            #[inline]
            fn $method(self, other: T) -> Int {
                self.with(other, i64::$checked)
            }
        }
    )*};
}

checked! {
    Add add checked_add;
    Sub sub checked_sub;
    Mul mul checked_mul;
}
