//! A borrowed tensor whose element type and rank are in its type.

use core::ops::Index;

use crate::element::{element_count, locate};
use crate::{Error, Strided};

/// Borrowed elements of type `T`, seen as a tensor of `N` axes.
///
/// ```
/// # use sofie_base as sofie_runtime;
/// use sofie_runtime::View;
///
/// let hits = View::new(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// assert_eq!(hits[[1, 0]], 4.0);
/// # Ok::<(), sofie_runtime::Error>(())
/// ```
#[derive(Debug)]
pub struct View<'a, T, const N: usize> {
    pub(crate) data: &'a [T],
    pub(crate) offset: usize,
    pub(crate) shape: [usize; N],
    pub(crate) strides: [isize; N],
}

impl<T, const N: usize> Clone for View<'_, T, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const N: usize> Copy for View<'_, T, N> {}

#[inline]
pub(crate) fn check_length(shape: &[usize], len: usize) -> Result<(), Error> {
    match element_count(shape) {
        Some(count) if count == len => Ok(()),
        count => Err(Error::argument("the shape has {} elements, but the data has {}", &[count.unwrap_or(!0), len])),
    }
}

pub(crate) fn check_strides(len: usize, offset: usize, strides: &[isize], shape: &[usize]) -> Result<(), Error> {
    if element_count(shape).is_some() && Strided::<u8>::fits(len, offset, strides, shape) {
        return Ok(());
    }
    Err(Error::argument("the strides, from offset {}, reach outside the {} elements of the data", &[offset, len]))
}

/// Whether `strides` walk through `shape` in row-major order without gaps.
#[inline]
pub(crate) fn is_row_major(shape: &[usize], strides: &[isize]) -> bool {
    let mut expected = 1usize;
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        if size != 1 && stride.cast_unsigned() != expected {
            return shape.contains(&0);
        }
        expected = expected.wrapping_mul(size);
    }
    true
}

impl<'a, T, const N: usize> View<'a, T, N> {
    /// A view of `data` in row-major order, which must have exactly the elements of `shape`.
    #[inline]
    pub fn new(data: &'a [T], shape: [usize; N]) -> Result<Self, Error> {
        check_length(&shape, data.len())?;
        Ok(Self::row_major(data, shape))
    }

    /// [`View::new`] for a caller that knows the length to fit.
    #[doc(hidden)]
    #[inline]
    pub fn row_major(data: &'a [T], shape: [usize; N]) -> Self {
        let mut strides = [1isize; N];
        for axis in (1..N).rev() {
            strides[axis - 1] = strides[axis].wrapping_mul(shape[axis].cast_signed());
        }
        Self { data, offset: 0, shape, strides }
    }

    /// A view whose element `[i, j, …]` is `data[offset + i * strides[0] + j * strides[1] + …]`.
    pub fn strided(data: &'a [T], shape: [usize; N], strides: [isize; N], offset: usize) -> Result<Self, Error> {
        check_strides(data.len(), offset, &strides, &shape)?;
        Ok(Self { data, offset: offset.min(data.len()), shape, strides })
    }

    /// The size of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> [isize; N] {
        self.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |count, &size| count.wrapping_mul(size))
    }

    /// Whether an axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The elements, if they lie in row-major order without gaps. Those of a model's outputs always do.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        is_row_major(&self.shape, &self.strides).then(|| &self.data[self.offset..][..self.len()])
    }

    /// The element at `index`, or `None` if that is out of range.
    pub fn get(&self, index: [usize; N]) -> Option<&'a T> {
        let place = (0..N).try_fold(self.offset, |place, axis| {
            let step = index[axis].wrapping_mul(self.strides[axis].cast_unsigned());
            (index[axis] < self.shape[axis]).then(|| place.wrapping_add(step))
        });
        self.data.get(place?)
    }

    /// The elements in row-major order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &'a T> + DoubleEndedIterator + use<'a, T, N> {
        let (Self { data, offset, shape, strides }, dense) = (*self, self.as_slice());
        (0..self.len()).map(move |i| dense.map_or_else(|| &data[locate(i, offset, &shape, &strides)], |all| &all[i]))
    }

    /// A copy of the elements in row-major order.
    #[cfg(feature = "alloc")]
    pub fn to_vec(&self) -> alloc::vec::Vec<T>
    where
        T: Clone,
    {
        self.as_slice().map_or_else(|| self.iter().cloned().collect(), <[T]>::to_vec)
    }

    /// An owned copy in row-major order.
    #[cfg(feature = "alloc")]
    pub fn to_tensor(&self) -> crate::Tensor<T, N>
    where
        T: Clone,
    {
        crate::Tensor { data: self.to_vec(), shape: self.shape, layout: super::Layout::RowMajor }
    }
}

impl<T, const N: usize> Index<[usize; N]> for View<'_, T, N> {
    type Output = T;

    /// Panics if the index is out of range, as a slice does.
    fn index(&self, index: [usize; N]) -> &T {
        self.get(index).unwrap_or_else(|| panic!("index {index:?} is out of range for shape {:?}", self.shape))
    }
}

impl<'a, T> From<&'a T> for View<'a, T, 0> {
    fn from(value: &'a T) -> Self {
        Self::row_major(core::slice::from_ref(value), [])
    }
}

impl<'a, T> From<&'a [T]> for View<'a, T, 1> {
    fn from(data: &'a [T]) -> Self {
        Self::row_major(data, [data.len()])
    }
}

impl<'a, T, const COLUMNS: usize> From<&'a [[T; COLUMNS]]> for View<'a, T, 2> {
    fn from(rows: &'a [[T; COLUMNS]]) -> Self {
        Self::row_major(rows.as_flattened(), [rows.len(), COLUMNS])
    }
}
