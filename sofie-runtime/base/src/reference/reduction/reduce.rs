//! Sums, products and extremes over any axes of a dense tensor, for any type of number.

use crate::MAX_RANK;
use crate::element::Number;

/// How the elements along the reduced axes are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
}

impl Reduction {
    /// The result for no elements.
    #[inline]
    pub fn identity<T: Number>(self) -> T {
        match self {
            Self::Sum => T::ZERO,
            Self::Product => T::ONE,
            Self::Min => T::HIGHEST,
            Self::Max => T::LOWEST,
        }
    }

    #[inline(always)]
    pub fn combine<T: Number>(self, a: T, b: T) -> T {
        match self {
            Self::Sum => a.plus(b),
            Self::Product => a.times(b),
            Self::Min => a.lesser(b),
            Self::Max => a.greater(b),
        }
    }
}

/// Reduces `x`, which has `shape`, to `y`, whose shape `kept` has 1 on the reduced axes.
///
/// # Panics
/// If the shapes do not match in this way, or a slice is too short for its shape.
#[inline]
pub fn reduce<T: Number>(op: Reduction, x: &[T], shape: &[usize], kept: &[usize], y: &mut [T]) {
    let groups = Groups::new(shape, kept);
    let (x, y) = (&x[..groups.input], &mut y[..groups.output]);
    y.fill(op.identity());
    groups.each_block(&mut |from, to| {
        let [rows, length, width] = groups.block;
        let blocks = x[from..].chunks_exact(length * width).zip(y[to..].chunks_exact_mut(width));
        for (x, y) in blocks.take(rows) {
            if let [y] = y {
                *y = op.combine(*y, reduce_row(op, x));
                continue;
            }
            for x in x.chunks_exact(width) {
                y.iter_mut().zip(x).for_each(|(y, &x)| *y = op.combine(*y, x));
            }
        }
    });
}

/// Eight partial results do not wait for each other, and fill vectors.
#[inline(always)]
fn reduce_row<T: Number>(op: Reduction, row: &[T]) -> T {
    let (runs, rest) = row.as_chunks::<8>();
    let mut partial = [op.identity(); 8];
    for run in runs {
        for (partial, &x) in partial.iter_mut().zip(run) {
            *partial = op.combine(*partial, x);
        }
    }
    let partial = if runs.is_empty() { &[] } else { &partial[..] };
    partial.iter().chain(rest).fold(op.identity(), |total, &x| op.combine(total, x))
}

/// Writes where along the middle axis of `x` the first extreme is, or the `last`. NaN is beyond every number.
///
/// # Panics
/// If a slice is too short for the shape.
#[inline]
pub fn arg_extreme<T: Number>(largest: bool, last: bool, [_, length, inner]: [usize; 3], x: &[T], y: &mut [i64]) {
    if length == 0 {
        return y.fill(0);
    }
    // Most elements are behind the best so far, which one comparison shows.
    let is_behind = |x: T, best: T| if largest { x < best } else { x > best };
    for (line, y) in y.iter_mut().enumerate() {
        let line = &x[line / inner * length * inner + line % inner..][..(length - 1) * inner + 1];
        let mut best = line[0];
        *y = 0;
        for (at, &x) in line.iter().step_by(inner).enumerate() {
            if !is_behind(x, best) && if best.is_nan() { last && x.is_nan() } else { last || x != best } {
                (best, *y) = (x, at as i64);
            }
        }
    }
}

/// The axes of a reduction, with neighbours of one kind merged.
pub struct Groups {
    /// Elements of the operand and of the result.
    pub input: usize,
    pub output: usize,
    /// The innermost sizes: kept, reduced, kept.
    pub block: [usize; 3],
    /// The sizes outside the block, from the inside out: reduced, kept, reduced and so on.
    outer: [usize; MAX_RANK],
    outer_rank: usize,
}

impl Groups {
    #[inline]
    pub fn new(shape: &[usize], kept: &[usize]) -> Self {
        assert!(shape.len() == kept.len() && shape.len() <= MAX_RANK, "the shapes of a reduction differ in rank");
        let volume = |shape: &[usize]| shape.iter().fold(1usize, |product, &size| product.saturating_mul(size));
        let mut groups =
            Self { input: volume(shape), output: volume(kept), block: [1; 3], outer: [1; MAX_RANK], outer_rank: 0 };
        // Groups are counted from the inside, and the odd ones are reduced.
        let mut group = 0;
        for (&size, &kept) in shape.iter().zip(kept).rev().filter(|&(&size, &kept)| size != 1 || kept != 1) {
            assert!(kept == size || kept == 1, "an axis of size {size} cannot be reduced to {kept}");
            group += usize::from((group % 2 == 1) != (kept != size));
            let slot = if group < 3 { &mut groups.block[2 - group] } else { &mut groups.outer[group - 3] };
            *slot = slot.saturating_mul(size);
        }
        groups.outer_rank = group.saturating_sub(2);
        groups
    }

    /// Whether there is only one block.
    #[inline]
    pub fn is_single(&self) -> bool {
        self.outer_rank == 0
    }

    /// Calls `visit` with the offsets of each block in the operand and in the result, unless the operand is empty.
    pub fn each_block(&self, visit: &mut dyn FnMut(usize, usize)) {
        if self.input == 0 {
            return;
        }
        let [rows, length, width] = self.block;
        for (mut index, from) in (0..self.input).step_by(rows * length * width).enumerate() {
            let (mut to, mut stride) = (0, rows * width);
            for (group, &size) in self.outer[..self.outer_rank].iter().enumerate() {
                if group % 2 == 1 {
                    (to, stride) = (to + index % size * stride, stride * size);
                }
                index /= size;
            }
            visit(from, to);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternating_axes() {
        let x: [i32; 32] = core::array::from_fn(|i| i as i32);
        let mut y = [0; 4];
        reduce(Reduction::Sum, &x, &[2; 5], &[1, 2, 1, 2, 1], &mut y);
        assert_eq!(y, [84, 100, 148, 164]);
        reduce(Reduction::Max, &x, &[2, 1, 8, 2], &[2, 1, 1, 2], &mut y);
        assert_eq!(y, [14, 15, 30, 31]);
    }

    #[test]
    fn extremes_break_ties_either_way_and_prefer_nan() {
        let (x, mut y) = ([1.0, 7.0, 3.0, f32::NAN, 3.0, 9.0, 1.0, f32::NAN], [0; 2]);
        for (largest, last, expected) in [(true, false, [1, 1]), (true, true, [2, 3]), (false, false, [0, 1])] {
            arg_extreme(largest, last, [1, 4, 2], &x, &mut y);
            assert_eq!(y, expected);
        }
    }

    #[test]
    fn an_empty_axis_gives_the_identity() {
        let mut y = [0.0; 2];
        reduce(Reduction::Min, &[], &[2, 0], &[2, 1], &mut y);
        assert_eq!(y, [f64::INFINITY; 2]);
    }
}
