//! The sizes of one run, and the checked arithmetic that derives them.

use core::ops::{Add, Index, Mul, Sub};

use super::Fault;

/// The slot of one size.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub usize);

/// The value of each [`Size`]. Indexing reads one that is known not to be negative.
#[derive(Debug)]
pub struct Sizes<'a>(pub(super) &'a mut [usize]);

impl Sizes<'_> {
    /// A size that may be negative, such as a stride or a padding.
    #[inline]
    pub fn signed(&self, size: Size) -> isize {
        self.0[size.0].cast_signed()
    }

    /// A size as the operand of a formula.
    #[inline]
    pub fn int(&self, size: Size) -> Int {
        Int(Some(self.signed(size) as i64))
    }

    /// Stores the result of a formula.
    #[inline]
    pub(super) fn set(&mut self, size: Size, value: Int) -> Result<(), Fault> {
        let value = value.0.and_then(|value| isize::try_from(value).ok()).ok_or(Fault::OVERFLOW)?;
        self.0[size.0] = value.cast_unsigned();
        Ok(())
    }

    /// Stores a tensor's element. On 32-bit targets it saturates, because `i64::MAX` is how models say "to the end".
    #[inline]
    pub fn bind(&mut self, size: Size, value: i64) {
        self.0[size.0] = (value.clamp(isize::MIN as i64, isize::MAX as i64) as isize).cast_unsigned();
    }
}

impl Index<Size> for Sizes<'_> {
    type Output = usize;

    #[inline]
    fn index(&self, size: Size) -> &usize {
        &self.0[size.0]
    }
}

/// An integer that remembers an overflow, so that a formula is checked once, at its end.
#[derive(Clone, Copy, Debug)]
pub struct Int(Option<i64>);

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

    /// The size that both stretch to: the other one if this is 1.
    #[inline]
    pub fn broadcast(self, other: impl Into<Int>) -> Self {
        self.with(other, |a, b| Some(if a == 1 { b } else { a }))
    }

    /// The result, unless it overflowed.
    pub fn get(self) -> Option<i64> {
        self.0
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
