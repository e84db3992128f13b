//! The primitives that move elements.

use bytes::Bytes;
use sofie_base::Complex;
use sofie_base::reference::gather::{gather, iota, position};
use sofie_base::reference::index::{complex_product, complex_sum};
use sofie_base::reference::pad::pad;

use super::Evaluator;
use super::numbers::{Numbers, Wide, part_type};
use crate::fallible::{joined, room_for};
use crate::ir::{Category, Concat, Gather, GatherIndexed, Index, IndexMode, Pad, Reduction, Scatter, Tensor, inverse};
use crate::{Dim, Result};

impl Evaluator<'_> {
    /// [`Tensor::around`], with the last size in bytes.
    fn around_in_bytes(&self, x: &Tensor, axis: usize) -> Result<[usize; 3]> {
        self.around(&x.repeated(x.rank(), x.ty.size()), axis)
    }

    pub(super) fn concat(&mut self, Concat { parts, axis }: &Concat, y: &Tensor) -> Result<()> {
        let order = y.axis_order();
        let (y, axis) = (&y.permuted(&order), inverse(&order)[*axis]);
        let mut parts: Vec<Bytes> = parts.iter().map(|x| self.bytes(&x.permuted(&order))).collect::<Result<_>>()?;
        parts.retain(|part| !part.is_empty());
        let (rows, mut bytes) = (self.around(y, axis)?[0], room_for(parts.iter().map(Bytes::len).sum())?);
        for row in 0..if parts.is_empty() { 0 } else { rows } {
            for part in &parts {
                let width = part.len() / rows;
                bytes.extend_from_slice(&part[row * width..][..width]);
            }
        }
        self.write(y, bytes)
    }

    pub(super) fn iota(&mut self, y: &Tensor) -> Result<()> {
        let mut steps = self.zeros(y)?;
        iota(&mut steps);
        self.write(y, steps)
    }

    pub(super) fn gather(&mut self, Gather { x, axis, indices }: &Gather, y: &Tensor) -> Result<()> {
        let mut bytes = self.zero_bytes(y)?;
        gather(&self.bytes(x)?, self.around_in_bytes(x, *axis)?, &self.elements(indices)?, &mut bytes)?;
        self.write(y, bytes)
    }

    pub(super) fn pad(&mut self, Pad { x, pads, border }: &Pad, y: &Tensor) -> Result<()> {
        let pads = pads.iter().map(|[before, after]| Ok([self.size(before)?, self.size(after)?]));
        let (pads, mut bytes) = (pads.collect::<Result<Vec<_>>>()?, self.zero_bytes(y)?);
        // The bytes of an element are one more axis, which has no pads.
        let (shape, pads) = ([self.sizes(&x.shape)?, vec![x.ty.size()]].concat(), [pads, vec![[0, 0]]].concat());
        pad(*border, &self.bytes(x)?, &shape, &pads, &mut bytes)?;
        self.write(y, bytes)
    }

    /// Where in `x` each element of `named` is. That has the shape of all that `index` names.
    fn places(&self, x: &Tensor, Index { indices, mode }: &Index, named: &Tensor) -> Result<Vec<usize>> {
        let (sizes, numbers) = (self.sizes(&x.shape)?, self.elements::<i64>(indices)?);
        let mut places = room_for(self.count(named)?)?;
        match *mode {
            IndexMode::Elements { axis } => {
                // The elements at the indices' own positions, but at the start of the axis.
                let mut starts = self.layout(&Tensor::dense(x.value, x.ty, &x.shape))?;
                let pitch = std::mem::take(&mut starts.strides[axis]).cast_unsigned();
                starts.shape = self.sizes(&indices.shape)?;
                for (start, &index) in starts.positions().zip(&numbers) {
                    places.push(start + position(index, sizes[axis])? * pitch);
                }
            }
            IndexMode::Slices { batch } => {
                let [depth] = self.last_sizes(indices)?;
                let per_batch = self.size(&indices.shape[batch..indices.rank() - 1].iter().product())?;
                let width = self.size(&x.shape[batch + depth..].iter().product::<Dim>())?;
                for (at, coordinates) in numbers.chunks_exact(depth).enumerate() {
                    let mut slice = at / per_batch;
                    for (&index, &size) in coordinates.iter().zip(&sizes[batch..]) {
                        slice = slice * size + position(index, size)?;
                    }
                    places.extend(slice * width..(slice + 1) * width);
                }
            }
        }
        Ok(places)
    }

    pub(super) fn gather_indexed(&mut self, GatherIndexed { x, index }: &GatherIndexed, y: &Tensor) -> Result<()> {
        self.write_gathered(y, &self.bytes(x)?, &self.places(x, index, y)?)
    }

    pub(super) fn scatter(&mut self, Scatter { x, index, updates, reduction }: &Scatter, y: &Tensor) -> Result<()> {
        let places = self.places(x, index, updates)?;
        match *reduction {
            None => {
                let (mut bytes, size) = (joined(&[self.bytes(x)?])?, x.ty.size());
                for (update, place) in self.bytes(updates)?.chunks_exact(size).zip(places) {
                    bytes[place * size..][..size].copy_from_slice(update);
                }
                self.write(y, bytes)
            }
            Some(how) if part_type(x.ty) != x.ty => self.combine_complex(how, [x, updates], &places, y),
            Some(how) if x.ty.is_float() => self.combine::<f64>(how, [x, updates], &places, y),
            Some(how) => self.combine::<i128>(how, [x, updates], &places, y),
        }
    }

    fn combine<T: Wide>(
        &mut self,
        how: Reduction,
        [x, updates]: [&Tensor; 2],
        places: &[usize],
        y: &Tensor,
    ) -> Result<()> {
        let mut numbers = self.numbers::<T>(x)?;
        for (update, &place) in self.numbers(updates)?.into_iter().zip(places) {
            numbers[place] = how.combine(numbers[place], update);
        }
        self.write_numbers(y, numbers)
    }

    fn combine_complex(
        &mut self,
        how: Reduction,
        [x, updates]: [&Tensor; 2],
        places: &[usize],
        y: &Tensor,
    ) -> Result<()> {
        let (mut parts, updates) = (self.complex_parts(x)?, self.complex_parts(updates)?);
        let combine = if how == Reduction::Sum { complex_sum } else { complex_product };
        let numbers: &mut [Complex<f64>] = bytemuck::cast_slice_mut(&mut parts);
        for (&update, &place) in bytemuck::cast_slice(&updates).iter().zip(places) {
            numbers[place] = combine(numbers[place], update);
        }
        self.write_bytes(y, Numbers::Reals(parts).to_bytes(part_type(y.ty))?)
    }

    /// The real and the imaginary part of each element.
    pub(super) fn complex_parts(&self, x: &Tensor) -> Result<Vec<f64>> {
        f64::from_numbers(Numbers::read(part_type(x.ty), &self.bytes(x)?)?)
    }
}
