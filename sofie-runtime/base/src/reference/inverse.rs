//! Inverses of matrices, by Gauss-Jordan elimination with partial pivoting.

use crate::element::Real;

/// The elements of scratch memory that [`inverses`] takes for an output of `len` elements.
#[inline]
pub const fn inverses_scratch(len: usize, size: usize) -> usize {
    if len == 0 { 0 } else { size.saturating_mul(size).saturating_mul(2) }
}

/// The inverse of each matrix of `x`, which has `size` rows and columns. That of a singular matrix is not finite.
pub fn inverses<T: Real>(x: &[T], size: usize, y: &mut [T], scratch: &mut [f64]) {
    if y.is_empty() {
        return;
    }
    // The matrix stands beside the identity, which becomes its inverse as the matrix becomes the identity.
    let augmented = &mut scratch[..inverses_scratch(y.len(), size)];
    for (x, y) in x.chunks_exact(size * size).zip(y.chunks_exact_mut(size * size)) {
        augmented.fill(0.0);
        for (at, (row, x)) in augmented.chunks_exact_mut(2 * size).zip(x.chunks_exact(size)).enumerate() {
            row.iter_mut().zip(x).for_each(|(wide, x)| *wide = x.to_f64());
            row[size + at] = 1.0;
        }
        eliminate(augmented, size);
        for (row, y) in augmented.chunks_exact(2 * size).zip(y.chunks_exact_mut(size)) {
            y.iter_mut().zip(&row[size..]).for_each(|(y, &wide)| *y = T::from_f64(wide));
        }
    }
}

fn eliminate(augmented: &mut [f64], size: usize) {
    let width = 2 * size;
    for column in 0..size {
        let (above, rest) = augmented.split_at_mut(column * width);
        let (pivot_row, below) = rest.split_at_mut(width);
        for row in below.chunks_exact_mut(width) {
            if row[column].abs() > pivot_row[column].abs() {
                pivot_row.swap_with_slice(row);
            }
        }
        let pivot = pivot_row[column];
        pivot_row.iter_mut().for_each(|element| *element /= pivot);
        for row in above.chunks_exact_mut(width).chain(below.chunks_exact_mut(width)) {
            let factor = row[column];
            row.iter_mut().zip(&*pivot_row).for_each(|(element, other)| *element -= factor * other);
        }
    }
}
