//! Reasoning about strides: whether a view is dense, and which other views strides can express.

use bytemuck::Pod;
use bytes::Bytes;
use sofie_base::Strided;
use sofie_base::reference::copy::copy;

use super::Tensor;
use crate::{Dim, Result, fallible};

/// The layout of a tensor in which nothing is symbolic.
#[derive(Clone, Debug)]
pub struct Fixed {
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
}

impl Fixed {
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// The operand of a kernel, given all the elements of the tensor's value.
    pub fn over<'a, T>(&'a self, data: &'a [T]) -> Strided<'a, T> {
        Strided::new(data, self.offset, &self.strides)
    }

    fn is_dense(&self) -> bool {
        let mut inner = 1;
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            if size != 1 && stride != inner {
                return false;
            }
            inner = inner.saturating_mul(size.cast_signed());
        }
        true
    }

    /// The bytes of the elements, which have `size` bytes each and lie inside `data`. They are copied only if need be.
    pub(super) fn in_row_major_order(&self, data: &Bytes, size: usize) -> Result<Bytes> {
        match size {
            _ if self.count() == 0 => Ok(Bytes::new()),
            _ if self.is_dense() => Ok(data.slice(self.offset * size..(self.offset + self.count()) * size)),
            1 => self.copied::<u8>(data),
            2 => self.copied::<u16>(data),
            4 => self.copied::<u32>(data),
            8 => self.copied::<u64>(data),
            _ => self.copied::<[u64; 2]>(data),
        }
    }

    fn copied<T: Pod + Send>(&self, data: &[u8]) -> Result<Bytes> {
        let mut elements = fallible::zeros::<T>(self.count())?;
        copy(&self.shape, self.over(&fallible::aligned(data)?), &mut elements);
        Ok(fallible::into_bytes(elements))
    }

    /// Where in the value each element is, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.count()).map(|mut position| {
            self.shape.iter().zip(&self.strides).rev().fold(self.offset, |at, (&size, &stride)| {
                let index = position % size;
                position /= size;
                at.wrapping_add(index.wrapping_mul(stride.cast_unsigned()))
            })
        })
    }
}

/// The permutation that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &axis)| inverse[axis] = position);
    inverse
}

/// Drops the axes of size 1 from tensors of one shape, and joins neighbouring axes that are contiguous in all of them.
pub fn merge_axes(tensors: &mut [Tensor]) {
    for axis in (0..tensors[0].rank()).rev() {
        let shape = &tensors[0].shape;
        let joins = |tensor: &Tensor| tensor.strides[axis] == &tensor.strides[axis + 1] * &shape[axis + 1];
        let is_unit = shape[axis].is(1);
        if is_unit || axis + 1 < shape.len() && tensors.iter().all(joins) {
            for tensor in &mut *tensors {
                let size = tensor.shape.remove(axis);
                tensor.strides.remove(axis);
                if !is_unit {
                    tensor.shape[axis] = &tensor.shape[axis] * size;
                }
            }
        }
    }
}

impl Tensor {
    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.iter().map(Dim::to_usize).collect()
    }

    pub fn fixed(&self) -> Option<Fixed> {
        let strides = self.strides.iter().map(|stride| isize::try_from(stride.fixed()?).ok());
        let offset = if self.is_empty() { 0 } else { self.offset.to_usize()? };
        Some(Fixed { shape: self.fixed_shape()?, strides: strides.collect::<Option<_>>()?, offset })
    }

    /// Whether it is known to have no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.iter().any(|size| size.is(0))
    }

    /// Whether the elements lie in row-major order without gaps.
    pub fn is_dense(&self) -> bool {
        self.is_empty() || self.is_laid_out_like(&Self::dense(self.value, self.ty, &self.shape))
    }

    /// Whether the elements are the same at every index of `axis`.
    pub fn repeats_along(&self, axis: usize) -> bool {
        self.strides[axis].is(0) || self.shape[axis].is(1)
    }

    /// Whether all its elements are one element of the value.
    pub fn is_uniform(&self) -> bool {
        (0..self.rank()).all(|axis| self.repeats_along(axis))
    }

    /// The one axis along which the elements may differ, if they differ along no other.
    pub fn only_along(&self, axis: usize) -> Option<Self> {
        self.indexed(axis, 0).is_uniform().then(|| self.permuted(&[axis]))
    }

    /// Whether the shapes and the strides that count are the same.
    pub fn is_laid_out_like(&self, other: &Self) -> bool {
        self.shape == other.shape
            && (0..self.rank()).all(|axis| self.shape[axis].is(1) || self.strides[axis] == other.strides[axis])
    }

    /// The axes from the largest stride to the smallest. Those along which nothing moves keep their places.
    pub fn likely_order(&self) -> Vec<usize> {
        let moves = |axis: &usize| !self.repeats_along(*axis);
        let mut moving: Vec<usize> = (0..self.rank()).filter(moves).collect();
        moving.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].estimate().unsigned_abs()));
        let mut moving = moving.into_iter();
        (0..self.rank()).map(|axis| if moves(&axis) { moving.next().unwrap_or(axis) } else { axis }).collect()
    }

    /// [`Tensor::memory_order`] if there is one, and else [`Tensor::likely_order`].
    pub fn axis_order(&self) -> Vec<usize> {
        self.memory_order().unwrap_or_else(|| self.likely_order())
    }

    /// The permutation that makes the tensor dense, if there is one.
    pub fn memory_order(&self) -> Option<Vec<usize>> {
        let mut left: Vec<usize> = (0..self.rank()).collect();
        let (mut order, mut stride) = (Vec::new(), Dim::ONE);
        while !left.is_empty() {
            let fits = |&axis: &usize| self.shape[axis].is(1) || self.strides[axis] == stride || self.is_empty();
            let axis = left.remove(left.iter().rposition(fits)?);
            stride = stride * &self.shape[axis];
            order.insert(0, axis);
        }
        Some(order)
    }

    /// The same elements in row-major order under `shape`, which has as many, if strides can express that.
    pub fn reshaped(&self, shape: &[Dim]) -> Option<Self> {
        let mut view = Self { offset: self.offset.clone(), ..Self::dense(self.value, self.ty, shape) };
        if self.is_dense() {
            return Some(view);
        }
        let mut runs = [self.clone()];
        merge_axes(&mut runs);
        let [Self { shape: sizes, strides: steps, .. }] = runs;
        let mut axis = shape.len();
        for (run, (size, step)) in sizes.iter().zip(&steps).enumerate().rev() {
            let mut taken = Dim::ONE;
            while if run == 0 { axis > 0 } else { taken != *size } {
                axis = axis.checked_sub(1)?;
                view.strides[axis] = &taken * step;
                taken = taken * &shape[axis];
            }
        }
        Some(view)
    }

    /// Applies to this tensor the view that turns `written` into `seen`, such as a transpose or a reshape, if strides can
    /// express the result. This tensor has the shape of `written`, and `seen` has each element of `written` once.
    pub fn seen_as(&self, written: &Self, seen: &Self) -> Option<Self> {
        if written.offset != seen.offset || written.count() != seen.count() {
            return None;
        }
        let order = seen.memory_order()?;
        let view = self.permuted(&written.memory_order()?).reshaped(&seen.permuted(&order).shape)?;
        Some(view.permuted(&inverse(&order)))
    }
}
