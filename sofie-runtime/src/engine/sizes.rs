//! The sizes of one run.

use sofie_base::element::Int;
use sofie_base::packing::Size;

/// The value of each [`Size`].
#[derive(Debug)]
pub struct Sizes<'a>(pub(super) &'a mut [i64]);

impl Sizes<'_> {
    /// Stands for a result that overflowed. It is an error only when it is used, as it may be one that is not selected.
    const OVERFLOWED: i64 = i64::MIN;

    /// A size as the operand of a formula.
    #[inline]
    pub fn int(&self, size: Size) -> Int {
        Int(self.0.get(size.0).copied().filter(|&value| value != Self::OVERFLOWED))
    }

    /// Stores the result of a formula.
    #[inline]
    pub fn set(&mut self, size: Size, value: impl Into<Int>) {
        if let Some(slot) = self.0.get_mut(size.0) {
            *slot = value.into().0.unwrap_or(Self::OVERFLOWED);
        }
    }

    /// Stores the elements of a tensor.
    pub fn bind(&mut self, sizes: &[Size], values: &[i64]) {
        sizes.iter().zip(values).for_each(|(&size, &value)| self.set(size, value.max(Self::OVERFLOWED + 1)));
    }
}
