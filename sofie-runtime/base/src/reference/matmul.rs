//! Matrix multiplication for any type of number, without scratch memory.

use crate::element::Number;

/// `y = a × b` for a stack of matrices. `a` is `[…, m, k]` and `b` is given transposed, as `[…, n, k]`.
pub fn matmul<T: Number>([m, k, n]: [usize; 3], a: &[T], b: &[T], y: &mut [T]) {
    if m == 0 || k == 0 || n == 0 {
        return y.fill(T::ZERO);
    }
    let matrices = a.chunks_exact(m.saturating_mul(k)).zip(b.chunks_exact(n.saturating_mul(k)));
    for ((a, b), y) in matrices.zip(y.chunks_exact_mut(m.saturating_mul(n))) {
        for (row, y) in a.chunks_exact(k).zip(y.chunks_exact_mut(n)) {
            for (column, y) in b.chunks_exact(k).zip(y) {
                *y = row.iter().zip(column).fold(T::ZERO, |sum, (&a, &b)| sum.plus(a.times(b)));
            }
        }
    }
}
