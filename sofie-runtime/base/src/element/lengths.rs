//! Arithmetic on the lengths of tensors, in which an overflow cannot pass for a small length.

use crate::Fault;

/// The number of elements of `shape`, unless it overflows.
#[inline]
pub fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size)) }
}

/// The product of `factors`, or `usize::MAX`, which is the length of no slice.
#[inline]
pub fn product<const N: usize>(factors: [usize; N]) -> usize {
    factors.into_iter().fold(1, usize::saturating_mul)
}

/// Proves that a slice of `len` elements holds `needed`.
#[inline]
pub fn holds(len: usize, needed: usize) -> Result<(), Fault> {
    if len >= needed {
        return Ok(());
    }
    let needed = i64::try_from(needed).map_err(|_| Fault::OVERFLOW)?;
    Err(Fault::new("an operand has {} elements, but its shape needs {}", &[len as i64, needed]))
}

/// The digits of `index` in the mixed radix `sizes`, most significant first, and what is left above them.
#[inline(always)]
pub fn unravel<const N: usize>(mut index: usize, sizes: [usize; N]) -> (usize, [usize; N]) {
    let mut digits = [0; N];
    // A reversed `zip` would stay a loop, which divides by sizes that are constants.
    for at in (0..N).rev() {
        (index, digits[at]) = (index / sizes[at], index % sizes[at]);
    }
    (index, digits)
}
