//! The loop around an element-wise expression that does not run on vectors of `f32`.

use crate::{Fault, MAX_RANK, Strided};

/// One line along the last axis.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The index on each other axis.
    index: &'a [usize],
    len: usize,
}

impl Row<'_> {
    #[inline(always)]
    fn start<T>(self, x: Strided<'_, T>) -> usize {
        let step =
            |start: usize, (&index, &stride): (&usize, &isize)| start.wrapping_add(index.wrapping_mul(stride as usize));
        self.index.iter().zip(x.strides).fold(x.offset, step)
    }

    /// The row of an operand whose last stride is 1.
    #[inline(always)]
    pub fn all<'a, T>(self, x: Strided<'a, T>) -> &'a [T] {
        &x.data[self.start(x)..][..self.len]
    }

    /// The element that an operand whose last stride is 0 repeats.
    #[inline(always)]
    pub fn first<T: Copy>(self, x: Strided<'_, T>) -> T {
        x.data[self.start(x)]
    }

    /// The row of any operand, as a function of the position.
    #[inline(always)]
    pub fn each<T: Copy>(self, x: Strided<'_, T>) -> impl Fn(usize) -> T {
        let (start, stride) = (self.start(x), x.strides.last().map_or(0, |&stride| stride as usize));
        move |i| x.data[start.wrapping_add(i.wrapping_mul(stride))]
    }
}

/// Calls `fill` for each row of `out`, which is dense and of `shape`.
#[inline(always)]
pub fn rows<T>(
    shape: &[usize],
    out: &mut [T],
    mut fill: impl FnMut(Row<'_>, &mut [T]) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (&len, outer) = shape.split_last().unwrap_or((&1, &[]));
    let index = &mut [0; MAX_RANK][..outer.len()];
    for row in out.chunks_exact_mut(len.max(1)) {
        fill(Row { index, len: row.len() }, row)?;
        for (index, &size) in index.iter_mut().zip(outer).rev() {
            *index = if *index + 1 < size { *index + 1 } else { 0 };
            if *index != 0 {
                break;
            }
        }
    }
    Ok(())
}
