//! A constant matrix that is mostly zeros, times dense ones.

use crate::simd::{Cpu, Kernel, Simd};

/// A matrix as compressed sparse rows.
#[derive(Clone, Copy, Debug)]
pub struct Sparse<'a> {
    /// Where the entries of each row start, and then where those of the last end.
    pub starts: &'a [u32],
    pub columns: &'a [u32],
    pub values: &'a [f32],
}

impl Sparse<'_> {
    #[inline(always)]
    fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let entries = self.starts[row] as usize..self.starts[row + 1] as usize;
        (&self.columns[entries.clone()], &self.values[entries])
    }
}

/// `y = a × x` for each `k × n` matrix of `x`. All are row-major.
///
/// # Panics
/// If an operand is too short, or an entry of `a` is not in one of `k` columns.
pub fn matmul(cpu: Cpu, a: Sparse, [k, n]: [usize; 2], x: &[f32], y: &mut [f32]) {
    let m = a.starts.len() - 1;
    let cpu = cpu.for_work((y.len() / m.max(1)).saturating_mul(a.values.len()).saturating_mul(3));
    cpu.for_each_chunk(y, n, &mut [(); 0], &|mut first, mut rest, _| {
        while !rest.is_empty() {
            let (matrix, row, y);
            (matrix, row) = (first / m, first % m);
            (y, rest) = rest.split_at_mut(rest.len().min((m - row) * n));
            first += y.len() / n;
            cpu.isa.run(SparseRows { a, row, n, x: &x[matrix * k * n..][..k * n], y });
        }
    });
}

/// Rows of one result, from `row` on.
struct SparseRows<'a> {
    a: Sparse<'a>,
    row: usize,
    n: usize,
    x: &'a [f32],
    y: &'a mut [f32],
}

impl SparseRows<'_> {
    /// Computes `width` columns from `column` on, which are `V` vectors or a part of one.
    #[inline(always)]
    fn strip<S: Simd, const V: usize>(&mut self, s: S, column: usize, width: usize) {
        for (row, y) in (self.row..).zip(self.y.chunks_exact_mut(self.n)) {
            let ((columns, values), mut sums) = (self.a.row(row), [s.zero(); V]);
            for (&at, &value) in columns.iter().zip(values) {
                let x = &self.x[at as usize * self.n + column..][..width];
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = s.mul_add(s.splat(value), s.load(&x[vector * S::LANES..]), *sum);
                }
            }
            for (vector, sum) in sums.into_iter().enumerate() {
                s.store(&mut y[column..][..width][vector * S::LANES..], sum);
            }
        }
    }
}

impl Kernel for SparseRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        if self.n == 1 {
            for (row, y) in (self.row..).zip(self.y) {
                let (columns, values) = self.a.row(row);
                *y = columns.iter().zip(values).fold(0.0, |sum, (&at, value)| sum + value * self.x[at as usize]);
            }
            return;
        }
        let mut column = 0;
        while self.n - column >= 4 * S::LANES {
            self.strip::<S, 4>(s, column, 4 * S::LANES);
            column += 4 * S::LANES;
        }
        for column in (column..self.n).step_by(S::LANES) {
            self.strip::<S, 1>(s, column, S::LANES.min(self.n - column));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use super::*;
    use crate::kernels::layouts::{Random, assert_alike};

    #[test]
    fn a_sparse_matmul_matches_the_naive_sum() {
        let a = Sparse { starts: &[0, 2, 2, 5], columns: &[1, 3, 0, 2, 3], values: &[2.0, -1.0, 0.5, 3.0, 1.5] };
        let dense = [[0.0, 2.0, 0.0, -1.0], [0.0; 4], [0.5, 0.0, 3.0, 1.5]];
        for n in [0, 1, 5, 16, 83] {
            let x = Random(1).floats(2 * 4 * n);
            let sum = |at: usize| {
                (0..4).map(|i| dense[at / n % 3][i] * f64::from(x[(at / n / 3 * 4 + i) * n + at % n])).sum()
            };
            let expected: Vec<f64> = (0..2 * 3 * n).map(sum).collect();
            assert_alike(&expected, 1e-6, &n, &|cpu| {
                let mut y = vec![f32::NAN; expected.len()];
                matmul(cpu, a, [4, n], &x, &mut y);
                y
            });
        }
    }
}
