//! Views that rearrange axes: permutations, reshapes and broadcasts.

use crate::element::element_count;
use crate::{Error, Fault, View};

/// An axis counted from the start, even if it was negative.
pub(super) fn checked_axis(axis: isize, rank: usize) -> Result<usize, Error> {
    let counted = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis.cast_unsigned()) };
    let fault = || Error::signed("axis {} is out of range for rank {}", &[axis as i64, rank as i64]);
    counted.filter(|&axis| axis < rank).ok_or_else(fault)
}

/// For each axis of `N`, whether `axes` has it. None may be there twice.
pub(super) fn axis_set<const N: usize>(axes: &[isize]) -> Result<[bool; N], Error> {
    let mut set = [false; N];
    for &axis in axes {
        let axis = checked_axis(axis, N)?;
        if core::mem::replace(&mut set[axis], true) {
            return Err(Error::argument("axis {} is named twice", &[axis]));
        }
    }
    Ok(set)
}

/// Enlarges `common` so that `shape`, which has no more axes, broadcasts to it.
fn widen(common: &mut [usize], shape: &[usize]) -> Result<(), Error> {
    for (both, &size) in common.iter_mut().rev().zip(shape.iter().rev()).filter(|(_, size)| **size != 1) {
        if *both != 1 && *both != size {
            return Err(Error::argument("sizes {} and {} do not broadcast", &[*both, size]));
        }
        *both = size;
    }
    Ok(())
}

/// The smallest shape that all of `shapes` broadcast to, by the rules of NumPy and ONNX.
#[cfg(feature = "alloc")]
pub fn broadcast_shapes(shapes: &[&[usize]]) -> Result<alloc::vec::Vec<usize>, Error> {
    let mut common = alloc::vec![1; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    shapes.iter().try_for_each(|shape| widen(&mut common, shape))?;
    Ok(common)
}

impl<'a, T, const N: usize> View<'a, T, N> {
    /// The view whose axis `i` is `axes[i]` of this one.
    pub fn permuted(self, axes: [isize; N]) -> Result<Self, Error> {
        axis_set::<N>(&axes)?;
        Ok(self.reordered(axes.map(|axis| axis.rem_euclid(N as isize).cast_unsigned())))
    }

    pub(super) fn reordered(self, axes: [usize; N]) -> Self {
        Self { shape: axes.map(|axis| self.shape[axis]), strides: axes.map(|axis| self.strides[axis]), ..self }
    }

    /// The same elements under another shape. They must lie in row-major order without gaps.
    pub fn reshaped<const M: usize>(self, shape: [usize; M]) -> Result<View<'a, T, M>, Error> {
        let scattered =
            || Error::argument("only elements in row-major order can be reshaped: call to_tensor first", &[]);
        View::new(self.as_slice().ok_or_else(scattered)?, shape)
    }

    /// The view repeated along new first axes, and along its axes of size 1, until it has this shape.
    pub fn broadcast_to<const M: usize>(self, shape: [usize; M]) -> Result<View<'a, T, M>, Error> {
        let added = M.checked_sub(N).ok_or_else(|| Error::argument("{} axes do not broadcast to {}", &[N, M]))?;
        element_count(&shape).ok_or(Error::refused(Fault::OVERFLOW))?;
        let mut strides = [0; M];
        for (axis, &size) in self.shape.iter().enumerate().filter(|(_, size)| **size != 1) {
            if size != shape[added + axis] {
                return Err(Error::argument("size {} does not broadcast to {}", &[size, shape[added + axis]]));
            }
            strides[added + axis] = self.strides[axis];
        }
        Ok(View { data: self.data, offset: self.offset, shape, strides })
    }

    /// Both views, broadcast to the smallest shape of `M` axes that they fit.
    pub fn broadcast_with<'b, U, const K: usize, const M: usize>(
        self,
        other: View<'b, U, K>,
    ) -> Result<(View<'a, T, M>, View<'b, U, M>), Error> {
        let mut shape = [1; M];
        widen(&mut shape, &self.shape)?;
        widen(&mut shape, &other.shape)?;
        Ok((self.broadcast_to(shape)?, other.broadcast_to(shape)?))
    }
}
