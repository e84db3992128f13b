//! Finding elements in a table of keys.

use crate::Fault;

#[inline(always)]
pub(super) fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

/// Where `x` is among `keys`. They ascend, and a NaN, which stands for every NaN, comes last.
#[inline]
pub fn index_of<T: Copy + PartialOrd>(keys: &[T], x: T) -> Option<usize> {
    if is_nan(x) {
        return keys.last().is_some_and(is_nan).then(|| keys.len() - 1);
    }
    Some(keys.partition_point(|&key| key < x)).filter(|&at| keys.get(at) == Some(&x))
}

/// The value at each element's [`index_of`]. `values` ends with one more, for elements that are no key.
pub fn find<T: Copy + PartialOrd, V: Copy>(x: &[T], keys: &[T], values: &[V], out: &mut [V]) {
    x.iter().zip(out).for_each(|(&x, value)| *value = values[index_of(keys, x).unwrap_or(keys.len())]);
}

/// A row of `out` for each position, with a 1 there. A negative one gives only zeros, or fails if `is_strict`.
pub fn one_hot(positions: &[i64], width: usize, is_strict: bool, out: &mut [f32]) -> Result<(), Fault> {
    out.fill(0.0);
    for (row, &position) in positions.iter().enumerate() {
        match usize::try_from(position) {
            Ok(position) => out[row * width + position] = 1.0,
            Err(_) if is_strict => {
                return Err(Fault::new("element {} is in none of the {} categories", &[row as i64, width as i64]));
            }
            Err(_) => {}
        }
    }
    Ok(())
}
