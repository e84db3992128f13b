//! An operand that a kernel reads through strides.

use crate::MAX_RANK;

/// Element `[i, j, …]` is `data[offset + i * strides[0] + j * strides[1] + …]`. The kernel's call gives the shape.
#[derive(Clone, Copy, Debug)]
pub struct Strided<'a, T> {
    pub data: &'a [T],
    pub offset: usize,
    pub strides: &'a [isize],
}

impl<'a, T> Strided<'a, T> {
    #[inline]
    pub fn new(data: &'a [T], offset: usize, strides: &'a [isize]) -> Self {
        Self { data, offset, strides }
    }

    /// Whether every element of `shape` lies inside the data.
    #[inline]
    pub fn covers(&self, shape: &[usize]) -> bool {
        Self::fits(self.data.len(), self.offset, self.strides, shape)
    }

    /// Whether every element of a stack of matrices, `[batch…, rows, columns]`, lies inside the data.
    pub fn covers_stack(&self, batch: &[usize], matrix: [usize; 2]) -> bool {
        let mut shape = [0; MAX_RANK + 2];
        let Some(shape) = shape.get_mut(..batch.len() + 2) else { return false };
        shape[..batch.len()].copy_from_slice(batch);
        shape[batch.len()..].copy_from_slice(&matrix);
        self.covers(shape)
    }

    /// Whether every element of `shape` lies inside `len` elements.
    pub fn fits(len: usize, offset: usize, strides: &[isize], shape: &[usize]) -> bool {
        let span = || {
            let (mut first, mut last) = (offset, offset);
            for (&size, &stride) in shape.iter().zip(strides) {
                let reach = (size - 1).checked_mul(stride.unsigned_abs())?;
                if stride < 0 {
                    first = first.checked_sub(reach)?;
                } else {
                    last = last.checked_add(reach)?;
                }
            }
            Some(last)
        };
        strides.len() == shape.len() && (shape.contains(&0) || span().is_some_and(|last| last < len))
    }
}

/// The place in the data of the element that is `position`th in row-major order.
#[inline]
pub fn locate(mut position: usize, offset: usize, shape: &[usize], strides: &[isize]) -> usize {
    shape.iter().zip(strides).rev().fold(offset, |place, (&size, &stride)| {
        let index = position % size;
        position /= size;
        place.wrapping_add(index.wrapping_mul(stride.cast_unsigned()))
    })
}
