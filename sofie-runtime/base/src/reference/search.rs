//! Finds the elements that are not zero.

use crate::Complex;
use crate::element::Number;

/// Whether each complex number differs from 0.
pub fn is_nonzero<T: Number>(x: &[Complex<T>], flags: &mut [u8]) {
    flags.iter_mut().zip(x).for_each(|(flag, x)| *flag = u8::from(x.re != T::ZERO || x.im != T::ZERO));
}

/// Writes the number of flags that are set.
pub fn count(flags: &[u8], out: &mut [i64]) {
    out.fill(flags.iter().filter(|&&flag| flag != 0).count() as i64);
}

/// The indices in `shape` of the flags that are set, with a row of `out` for each axis.
pub fn coordinates(flags: &[u8], shape: &[usize], out: &mut [i64]) {
    let Some((_, inner)) = shape.split_first().filter(|_| !out.is_empty()) else { return };
    let count = out.len() / shape.len();
    let (first, others) = out.split_at_mut(count);
    // Writing every position and moving on only after a set flag leaves no branch to mispredict.
    let mut found = 0;
    for (position, &flag) in (0..).zip(flags) {
        let Some(slot) = first.get_mut(found) else { break };
        *slot = position;
        found += usize::from(flag != 0);
    }
    for (row, &size) in others.chunks_exact_mut(count).zip(inner).rev() {
        for (index, rest) in row.iter_mut().zip(&mut *first) {
            (*rest, *index) = (*rest / size as i64, *rest % size as i64);
        }
    }
}
