//! Determinants, by elimination with the largest pivot of each column.

use crate::element::Real;

/// The elements of scratch memory that [`determinants`] takes for `count` matrices.
#[inline]
pub const fn determinants_scratch(count: usize, size: usize) -> usize {
    if count == 0 { 0 } else { size.saturating_mul(size) }
}

/// The determinant of each matrix of `x`, which has `size` rows and columns.
pub fn determinants<T: Real>(x: &[T], size: usize, y: &mut [T], scratch: &mut [f64]) {
    let matrix = &mut scratch[..determinants_scratch(y.len(), size)];
    for (at, y) in y.iter_mut().enumerate() {
        matrix.iter_mut().zip(&x[at * size * size..]).for_each(|(wide, x)| *wide = x.to_f64());
        *y = T::from_f64(eliminate(matrix, size));
    }
}

fn eliminate(matrix: &mut [f64], size: usize) -> f64 {
    let mut product = 1.0;
    for step in 0..size {
        let (top, below) = matrix[step * size..].split_at_mut(size);
        let largest = below.chunks_exact_mut(size).max_by(|a, b| a[step].abs().total_cmp(&b[step].abs()));
        if let Some(row) = largest.filter(|row| row[step].abs().total_cmp(&top[step].abs()).is_gt()) {
            top.swap_with_slice(row);
            product = -product;
        }
        product *= top[step];
        for row in below.chunks_exact_mut(size).filter(|_| top[step] != 0.0) {
            let factor = row[step] / top[step];
            row[step..].iter_mut().zip(&top[step..]).for_each(|(element, above)| *element -= factor * above);
        }
    }
    product
}
