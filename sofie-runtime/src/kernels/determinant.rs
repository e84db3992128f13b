//! Determinants, on a run's scratch memory.

use sofie_base::Fault;
use sofie_base::element::Real;
use sofie_base::reference::determinant as plain;

use crate::simd::Context;

/// [`plain::determinants`]
pub fn determinants<T: Real>(cx: &mut Context, x: &[T], size: usize, y: &mut [T]) -> Result<(), Fault> {
    let scratch = cx.scratch(plain::determinants_scratch(y.len(), size))?;
    plain::determinants(x, size, y, scratch);
    Ok(())
}
