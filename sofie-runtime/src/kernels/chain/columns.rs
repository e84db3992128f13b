//! The input of a chain as parts side by side, which is what a `Concat` of `Gather`s makes in a graph network.
//!
//! The parts are never joined: the first layer is a sum with a term for each. Where indices gather each row of a part
//! several times over, the part is multiplied by its weights before it is gathered.

use sofie_base::packing::gemm::PANEL;
use sofie_base::reference::gather::position;
use sofie_base::{Fault, Strided};

use super::Layer;
use crate::kernels::gemm::block::Panels;
use crate::kernels::gemm::blocking::Gemm;
use crate::kernels::gemm::tile::opaque;
use crate::kernels::gemm::{Epilogue, misfit};
use crate::simd::Cpu;

/// Some adjacent columns of a chain's input.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    width: usize,
    x: Strided<'a, f32>,
    /// The rows that `x` has, and which of them each row of the input is.
    gather: Option<(usize, &'a [i64])>,
}

impl<'a> Columns<'a> {
    /// The matrix `x` of `width` columns. The elements of a row are adjacent.
    #[inline]
    pub fn new(width: usize, x: Strided<'a, f32>) -> Self {
        Self { width, x, gather: None }
    }

    /// The rows that `indices` name, of the `rows` that the matrix has. Negative indices count from the end.
    #[inline]
    pub fn gathered(self, rows: usize, indices: &'a [i64]) -> Self {
        Self { gather: Some((rows, indices)), ..self }
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// The term for the steps from `offset` on, once it is checked that this has all the rows of a GEMM of `sizes`.
    pub(super) fn term(&self, offset: usize, sizes: [usize; 3]) -> Result<Term, Fault> {
        let rows = self.gather.map_or(sizes[0], |(rows, _)| rows);
        if !(self.x.covers(&[rows, self.width]) && (self.width <= 1 || self.x.strides[1] == 1)) {
            return Err(misfit(sizes));
        }
        let (first, steps) = (self.x.data.as_ptr().wrapping_add(self.x.offset), Some((offset, self.width)));
        let term = Term { first, stride: self.x.strides[0], indices: core::ptr::null(), len: rows, steps };
        let Some((_, indices)) = self.gather else { return Ok(term) };
        let indices = indices.get(..sizes[0]).ok_or_else(|| misfit(sizes))?;
        // An index is in `0..rows` if neither it nor its distance from the last row is negative. Or-ing all of those
        // shows that in one sign, without a branch for each index.
        let last = (rows as i64).wrapping_sub(1);
        if indices.iter().fold(last | rows as i64, |signs, &index| signs | index | last.wrapping_sub(index)) < 0 {
            for &index in indices {
                position(index, rows)?;
            }
        }
        Ok(Term { indices: indices.as_ptr(), ..term })
    }

    /// The floats that this takes once it is multiplied for `rows` rows of `layer`, or 0 if that would not pay.
    pub(super) fn projection(&self, layer: &Layer, rows: usize) -> usize {
        match self.gather {
            Some((own, _)) if own <= rows / 2 && self.width >= 4 => own.saturating_mul(layer.n.next_multiple_of(PANEL)),
            _ => 0,
        }
    }
}

/// Rows that add to the sums of a layer.
#[derive(Clone, Copy)]
pub(super) struct Term {
    first: *const f32,
    stride: isize,
    /// Which of the `len` rows each row of the layer reads, or null if they are in order.
    indices: *const i64,
    len: usize,
    /// The first step of the weights that they are multiplied by, and how many. `None` if they are multiplied already.
    pub steps: Option<(usize, usize)>,
}

// SAFETY: the pointers are only read through, by unsafe methods.
unsafe impl Sync for Term {}

impl Term {
    pub const NONE: Self = Self::matrix(core::ptr::null(), 0, 0);

    /// All the `k` inputs of a layer.
    #[inline(always)]
    pub const fn matrix(first: *const f32, stride: isize, k: usize) -> Self {
        Self { first, stride, indices: core::ptr::null(), len: 0, steps: Some((0, k)) }
    }

    /// The stride of its rows, if they are in order.
    pub fn in_order(&self) -> Option<isize> {
        self.indices.is_null().then_some(self.stride)
    }

    /// Where `R` rows from `start` on are.
    ///
    /// # Safety
    /// The term was checked for these rows.
    #[inline(always)]
    pub unsafe fn rows<const R: usize>(&self, start: usize) -> [*const f32; R] {
        let mut rows = [self.first.wrapping_offset((start as isize).wrapping_mul(self.stride)); R];
        if self.indices.is_null() {
            for r in 1..R {
                rows[r] = opaque(rows[r - 1].wrapping_offset(self.stride));
            }
            return rows;
        }
        for (r, row) in rows.iter_mut().enumerate() {
            // SAFETY: `Columns::term` has checked that there is an index for each row of the layer.
            let index = unsafe { self.indices.add(start + r).read_volatile() } as isize;
            let position = index.wrapping_add(index >> (isize::BITS - 1) & self.len as isize).cast_unsigned();
            // The indices may be the array of a caller in Python or C, where another thread can change them after
            // `Columns::term` has checked them. So each is read once and clamped. That check has seen that `len > 0`.
            *row = self.first.wrapping_offset(position.min(self.len - 1).cast_signed().wrapping_mul(self.stride));
        }
        rows
    }

    /// The term whose rows, which are written to `room`, are these times their part of `weights`.
    ///
    /// # Safety
    /// The weights are those of `layer`, and `room` has the floats that [`Columns::projection`] says.
    pub unsafe fn projected(&self, cpu: Cpu, layer: &Layer, weights: Panels, room: *mut f32) -> Self {
        let Some((offset, k)) = self.steps else { return *self };
        let (n, b) = (layer.n.next_multiple_of(PANEL), weights.at(offset, 0));
        let (sizes, epilogue) = ([self.len, k, n], Epilogue::NONE);
        // SAFETY: `Columns::term` has checked the `len` rows of `k` floats, whole panels of the weights can be read at
        // every step, and the room holds `len` padded rows.
        unsafe { Gemm { sizes, first: self.first, stride: self.stride, b, epilogue, y: room, y_stride: n }.run(cpu) };
        Self { first: room, stride: n as isize, steps: None, ..*self }
    }

    /// Copies one row to its place among the inputs of the layer, which start at `to`.
    ///
    /// # Safety
    /// The term was checked for this row, and all the layer's inputs are writable at `to`.
    pub unsafe fn copy_row(&self, row: usize, to: *mut f32) {
        if let Some((offset, k @ 1..)) = self.steps {
            // SAFETY: `Columns::term` has checked the row's `k` floats, and `run_joined` that `offset + k` is within
            // the layer's inputs.
            unsafe { to.add(offset).copy_from_nonoverlapping(self.rows::<1>(row)[0], k) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_that_change_after_the_check_still_name_rows_of_the_matrix() {
        let matrix = [0.0; 12];
        let columns = Columns::new(2, Strided::new(&matrix, 0, &[2, 1])).gathered(6, &[0, -1, 5, -6]);
        let changed = [6, -7, i64::MAX, i64::MIN];
        let term = Term { indices: changed.as_ptr(), ..columns.term(0, [4, 2, 3]).unwrap() };
        // SAFETY: the term has four indices.
        let rows = unsafe { term.rows::<4>(0) };
        assert!(rows.iter().all(|&row| matrix.chunks(2).any(|real| real.as_ptr() == row)));
    }
}
