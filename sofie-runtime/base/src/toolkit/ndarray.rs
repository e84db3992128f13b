//! Conversions to and from the arrays of `ndarray`.

use core::array::from_fn;

use ndarray::{Array, ArrayView, Dim, Dimension, IntoDimension, ShapeBuilder};

use crate::tensor::Layout;
use crate::{Error, Tensor, View};

/// How far before the first element the lowest one lies.
fn reach_back(shape: &[usize], strides: &[isize]) -> usize {
    let reach = |(&size, &stride): (&usize, &isize)| (size - 1) * stride.min(0).unsigned_abs();
    if shape.contains(&0) { 0 } else { shape.iter().zip(strides).map(reach).sum() }
}

fn too_large<E>(_: E) -> Error {
    Error::argument("the shape is too large for ndarray", &[])
}

/// Borrows an array whose axes lie in any order and direction, but which has no gaps: others may be writing to those.
impl<'a, T, const N: usize> TryFrom<ArrayView<'a, T, Dim<[usize; N]>>> for View<'a, T, N>
where
    Dim<[usize; N]>: Dimension,
{
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, Dim<[usize; N]>>) -> Result<Self, Error> {
        let (shape, strides) = (from_fn(|axis| array.shape()[axis]), from_fn(|axis| array.strides()[axis]));
        let has_gaps = || Error::argument("an array with gaps cannot be borrowed: call as_standard_layout first", &[]);
        let data = if array.is_empty() { &[] } else { array.to_slice_memory_order().ok_or_else(has_gaps)? };
        View::strided(data, shape, strides, reach_back(&shape, &strides))
    }
}

/// Borrows the same elements.
impl<'a, T, const N: usize> TryFrom<View<'a, T, N>> for ArrayView<'a, T, Dim<[usize; N]>>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    type Error = Error;

    fn try_from(view: View<'a, T, N>) -> Result<Self, Error> {
        if view.is_empty() {
            return Self::from_shape(view.shape, &[]).map_err(too_large);
        }
        let lowest = view.offset - reach_back(&view.shape, &view.strides);
        Self::from_shape(view.shape.strides(view.strides.map(isize::cast_unsigned)), &view.data[lowest..])
            .map_err(too_large)
    }
}

/// Moves the elements to a row-major tensor.
impl<T, const N: usize> From<Array<T, Dim<[usize; N]>>> for Tensor<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    fn from(array: Array<T, Dim<[usize; N]>>) -> Self {
        let (shape, len) = (from_fn(|axis| array.shape()[axis]), array.len());
        let data = if array.is_standard_layout() {
            let (mut data, first) = array.into_raw_vec_and_offset();
            data.drain(..first.unwrap_or(0));
            data.truncate(len);
            data
        } else {
            array.into_iter().collect()
        };
        Self { data, shape, layout: Layout::RowMajor }
    }
}

/// Keeps the memory and the layout.
impl<T, const N: usize> TryFrom<Tensor<T, N>> for Array<T, Dim<[usize; N]>>
where
    [usize; N]: IntoDimension<Dim = Dim<[usize; N]>>,
    Dim<[usize; N]>: Dimension,
{
    type Error = Error;

    fn try_from(tensor: Tensor<T, N>) -> Result<Self, Error> {
        Self::from_shape_vec(tensor.shape.set_f(tensor.layout == Layout::ColumnMajor), tensor.data).map_err(too_large)
    }
}
