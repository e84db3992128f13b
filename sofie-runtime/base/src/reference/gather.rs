//! Indices, and the parts of a tensor that they name.

use crate::Fault;

/// `0, 1, 2, …`
pub fn iota(out: &mut [i64]) {
    out.iter_mut().zip(0..).for_each(|(element, index)| *element = index);
}

/// An index into an axis of `size`, counted from the start even if it was negative.
#[inline]
pub fn position(index: i64, size: usize) -> Result<usize, Fault> {
    let counted = if index < 0 { index.wrapping_add(size as i64) } else { index };
    if counted.cast_unsigned() < size as u64 { Ok(counted as usize) } else { Err(Fault::index(index, size)) }
}

/// The elements of `x` that `indices` name.
#[inline(always)]
pub(super) fn gather_elements<T: Copy>(x: &[T], indices: &[i64], out: &mut [T]) -> Result<(), Fault> {
    for (element, &index) in out.iter_mut().zip(indices) {
        // Negative indices are rare, so one comparison settles the others.
        *element = match x.get(usize::try_from(index.cast_unsigned()).unwrap_or(usize::MAX)) {
            Some(&found) => found,
            None => x[position(index, x.len())?],
        };
    }
    Ok(())
}

/// The parts of `x`, which is `[outer, size, inner]`, that `indices` name along the middle axis.
#[inline]
pub fn gather<T: Copy>(x: &[T], [outer, size, inner]: [usize; 3], indices: &[i64], out: &mut [T]) -> Result<(), Fault> {
    if out.is_empty() {
        for &index in indices {
            position(index, size)?;
        }
        return Ok(());
    }
    for (block, out) in out.chunks_exact_mut(indices.len() * inner).enumerate().take(outer) {
        let x = &x[block * size * inner..][..size * inner];
        if inner == 1 {
            gather_elements(x, indices, out)?;
            continue;
        }
        for (&index, part) in indices.iter().zip(out.chunks_exact_mut(inner)) {
            part.copy_from_slice(&x[position(index, size)? * inner..][..inner]);
        }
    }
    Ok(())
}
