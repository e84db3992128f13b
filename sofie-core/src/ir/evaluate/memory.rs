//! Reads operands and writes outputs. Whatever the strides of a tensor, its elements come and go in row-major order.

use bytemuck::Pod;
use bytes::Bytes;
use sofie_base::element::Real;
use sofie_base::{Fault, Strided};

use super::Evaluator;
use super::numbers::{Numbers, Wide, each};
use crate::fallible::{self, into_bytes};
use crate::ir::Tensor;
use crate::{Error, Result};

impl Evaluator<'_> {
    /// All the elements of the value that `x` is a view of.
    pub(super) fn stored(&self, x: &Tensor) -> Result<&Bytes> {
        let stored = self.written.get(&x.value).or(self.values[x.value].data.as_ref());
        stored.ok_or_else(|| Error::internal(format!("nothing has written {x}")))
    }

    pub(super) fn bytes(&self, x: &Tensor) -> Result<Bytes> {
        if self.count(x)? == 0 {
            return Ok(Bytes::new());
        }
        let (data, layout) = (self.stored(x)?, self.layout(x)?);
        if !Strided::<u8>::fits(data.len() / x.ty.size(), layout.offset, &layout.strides, &layout.shape) {
            return Err(Error::internal(format!("the view {x} reaches outside its value")));
        }
        layout.in_row_major_order(data, x.ty.size())
    }

    /// The elements as they are stored. `T` has the size of one.
    pub(super) fn elements<T: Pod>(&self, x: &Tensor) -> Result<Vec<T>> {
        fallible::owned(fallible::aligned(&self.bytes(x)?)?)
    }

    pub(super) fn optional_elements<T: Pod>(&self, x: Option<&Tensor>) -> Result<Option<Vec<T>>> {
        x.map(|x| self.elements(x)).transpose()
    }

    /// The elements in the type that they are computed in.
    pub(super) fn numbers<T: Wide>(&self, x: &Tensor) -> Result<Vec<T>> {
        T::from_numbers(Numbers::read(x.ty, &self.bytes(x)?)?)
    }

    pub(super) fn optional_numbers<T: Wide>(&self, x: Option<&Tensor>) -> Result<Option<Vec<T>>> {
        x.map(|x| self.numbers(x)).transpose()
    }

    /// The one element of `x`.
    pub(super) fn single(&self, x: &Tensor) -> Result<f64> {
        Ok(self.numbers(x)?[0])
    }

    /// A zero for each element of `y`.
    pub(super) fn zeros<T: Pod>(&self, y: &Tensor) -> Result<Vec<T>> {
        Ok(fallible::zeros(self.count(y)?)?)
    }

    /// A zero for each byte of `y`.
    pub(super) fn zero_bytes(&self, y: &Tensor) -> Result<Vec<u8>> {
        Ok(fallible::zeros(self.count(y)?.checked_mul(y.ty.size()).ok_or(Fault::OVERFLOW)?)?)
    }

    /// Writes `y`, which is a whole value with its axes in any order.
    pub(super) fn write_bytes(&mut self, y: &Tensor, bytes: Bytes) -> Result<()> {
        let fits = self.count(y)?.checked_mul(y.ty.size()) == Some(bytes.len());
        let Some(order) = y.memory_order().filter(|_| fits) else {
            return Err(Error::internal(format!("{} bytes do not make the whole of {y}", bytes.len())));
        };
        self.written.insert(y.value, bytes);
        let in_memory = self.bytes(&Tensor::dense(y.value, y.ty, &y.shape).permuted(&order))?;
        self.written.insert(y.value, in_memory);
        Ok(())
    }

    /// Writes elements as they are stored, or their bytes.
    pub(super) fn write<T: Pod + Send>(&mut self, y: &Tensor, elements: Vec<T>) -> Result<()> {
        self.write_bytes(y, into_bytes(elements))
    }

    /// Writes numbers, rounded or wrapped to the type of `y`.
    pub(super) fn write_numbers<T: Wide>(&mut self, y: &Tensor, numbers: Vec<T>) -> Result<()> {
        let bytes = T::into_numbers(numbers).cast(y.ty)?.to_bytes(y.ty)?;
        self.write_bytes(y, bytes)
    }

    /// Writes the results of a reference that computes in the type of `y`.
    pub(super) fn write_floats<T: Real>(&mut self, y: &Tensor, floats: &[T]) -> Result<()> {
        self.write_numbers::<f64>(y, each!(floats, |x| x.to_f64()))
    }

    /// Writes the element at each position of `source`, which has elements of the type of `y`.
    pub(super) fn write_gathered(&mut self, y: &Tensor, source: &[u8], positions: &[usize]) -> Result<()> {
        let (mut bytes, size) = (self.zero_bytes(y)?, y.ty.size());
        for (element, &at) in bytes.chunks_exact_mut(size).zip(positions) {
            element.copy_from_slice(&source[at * size..][..size]);
        }
        self.write(y, bytes)
    }

    /// `0, 1, 2, …` for the elements of `x`. A reference that moves these shows how it would move any elements.
    pub(super) fn positions(&self, x: &Tensor) -> Result<Vec<usize>> {
        let mut positions = self.zeros(x)?;
        positions.iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
        Ok(positions)
    }
}
