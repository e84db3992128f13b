//! The largest elements of rows, on a run's scratch memory.

use sofie_base::Fault;
use sofie_base::reference::sort::{self as plain, Key};

use crate::simd::Context;

/// [`plain::top_k`]
pub fn top_k<T: Key>(
    cx: &mut Context,
    x: &[T],
    sizes: [usize; 2],
    largest: bool,
    values: &mut [T],
    indices: &mut [i64],
) -> Result<(), Fault> {
    if !values.is_empty() {
        plain::top_k(x, sizes, largest, values, indices, cx.scratch(plain::top_k_scratch(sizes))?);
    }
    Ok(())
}
