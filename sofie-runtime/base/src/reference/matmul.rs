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
            y.fill(T::ZERO);
            add_dots(row, b, y);
        }
    }
}

/// [`matmul`], compiled with this package. That is optimised where the generator is not.
pub fn matmul_f64(sizes: [usize; 3], a: &[f64], b: &[f64], y: &mut [f64]) {
    matmul(sizes, a, b, y);
}

/// Adds to each of `sums` the products of `x`, which is not empty, with the next row of `rows`, in their order.
pub(super) fn add_dots<T: Number>(x: &[T], rows: &[T], sums: &mut [T]) {
    // Four sums at a time hide the latency of an addition.
    let (fours, rest) = sums.as_chunks_mut::<4>();
    let row = |at: usize| &rows[at * x.len()..][..x.len()];
    for (at, sums) in fours.iter_mut().enumerate() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| row(4 * at + i));
        let mut own = *sums;
        for (i, &x) in x.iter().enumerate() {
            own = [
                own[0].plus(x.times(a[i])),
                own[1].plus(x.times(b[i])),
                own[2].plus(x.times(c[i])),
                own[3].plus(x.times(d[i])),
            ];
        }
        *sums = own;
    }
    for (at, sum) in (4 * fours.len()..).zip(rest) {
        *sum = x.iter().zip(row(at)).fold(*sum, |sum, (&x, &weight)| sum.plus(x.times(weight)));
    }
}

/// `y = a × b` for `a` of `[m, k]`, where column `j` of `b` is row `j` of `bytes` times `scales[j]`.
pub fn matmul_by_bytes(k: usize, a: &[f32], bytes: &[i8], scales: &[f32], y: &mut [f32]) {
    y.fill(0.0);
    for (row, y) in a.chunks_exact(k.max(1)).zip(y.chunks_exact_mut(scales.len().max(1))) {
        for ((column, scale), y) in bytes.chunks_exact(k.max(1)).zip(scales).zip(y) {
            *y = row.iter().zip(column).fold(0.0, |sum, (&a, &b)| sum + a * f32::from(b)) * scale;
        }
    }
}
