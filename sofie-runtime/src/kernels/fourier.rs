//! The discrete Fourier transform, on a run's scratch memory.

use bytemuck::Pod;
use sofie_base::Fault;
use sofie_base::element::Real;
use sofie_base::reference::fourier::{self as plain, Transform};

use crate::simd::Context;

/// [`plain::transform`]
pub fn transform<T: Real + Pod>(cx: &mut Context, how: &Transform, x: &[T], y: &mut [T]) -> Result<(), Fault> {
    let scratch = cx.scratch(plain::transform_scratch(how, y.len()))?;
    plain::transform(how, x, y, scratch);
    Ok(())
}
