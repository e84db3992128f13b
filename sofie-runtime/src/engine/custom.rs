//! What stands between generated code and the function of a custom operator.

use bytemuck::Zeroable;
use sofie_base::Fault;

use crate::View;

pub use super::attributes::Attribute;

/// An input, whose elements are those of `shape` in row-major order.
#[inline]
pub fn input<T, const N: usize>(elements: &[T], shape: [usize; N]) -> View<'_, T, N> {
    View::row_major(elements, shape)
}

/// An output. It is cleared, so that an element which the function skips does not depend on earlier runs.
#[inline]
pub fn output<T: Zeroable>(elements: &mut [T]) -> &mut [T] {
    bytemuck::fill_zeroes(elements);
    elements
}

/// The function's result as that of a step.
#[inline]
pub fn finish(result: Result<(), &'static str>) -> Result<(), Fault> {
    result.map_err(|message| Fault::new(message, &[]))
}
