//! One block of scratch memory as several arrays of different types.

use bytemuck::Pod;

/// The words that `len` elements take.
pub fn words<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>()).div_ceil(size_of::<u64>())
}

/// Takes `len` elements from the front of `scratch`, which has their [`words`].
pub fn take<'a, T: Pod>(scratch: &mut &'a mut [u64], len: usize) -> &'a mut [T] {
    let (taken, rest) = core::mem::take(scratch).split_at_mut(words::<T>(len));
    *scratch = rest;
    &mut bytemuck::cast_slice_mut(taken)[..len]
}

/// The sum of counts of words, or a number that no memory has.
pub fn total<const N: usize>(counts: [usize; N]) -> usize {
    counts.into_iter().fold(0, usize::saturating_add)
}
