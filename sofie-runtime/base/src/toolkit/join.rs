//! Copies of views: whole, end to end, and cut into parts.

use alloc::vec::Vec;

use super::assemble::{Unwritten, assemble};
use super::axes::checked_axis;
use super::threads_for;
use crate::element::element_count;
use crate::tensor::Layout;
use crate::{Element, Error, Fault, Tensor, View};

/// What moving a byte costs, in the unit of `WORK_PER_THREAD`.
const WORK_PER_BYTE: usize = 1;

/// Reads a view in row-major order, a line at a time.
struct Cursor<'a, T, const N: usize> {
    /// The view with all the axes that continue its last one merged into it.
    view: View<'a, T, N>,
    index: [usize; N],
    /// Where the line of `index` starts.
    line: usize,
}

impl<'a, T: Clone, const N: usize> Cursor<'a, T, N> {
    /// A cursor at the element that is `position`th of a view that has axes and elements.
    fn new(mut view: View<'a, T, N>, mut position: usize) -> Self {
        let View { shape, strides, .. } = &mut view;
        for axis in (0..N - 1).rev() {
            if shape[N - 1] == 1 {
                strides[N - 1] = strides[axis];
            } else if shape[axis] != 1 && strides[axis] != strides[N - 1].wrapping_mul(shape[N - 1].cast_signed()) {
                break;
            }
            shape[N - 1] *= core::mem::replace(&mut shape[axis], 1);
        }
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], position) = (position % shape[axis], position / shape[axis]);
        }
        let step =
            |line: usize, axis: usize| line.wrapping_add(index[axis].wrapping_mul(view.strides[axis].cast_unsigned()));
        Self { line: (0..N - 1).fold(view.offset, step), view, index }
    }

    #[inline(always)]
    fn copy(&mut self, mut count: usize, out: &mut Unwritten<T>) {
        let View { data, shape, strides, .. } = &self.view;
        let step = strides[N - 1].cast_unsigned();
        while count > 0 {
            let len = count.min(shape[N - 1] - self.index[N - 1]);
            let start = self.line.wrapping_add(self.index[N - 1].wrapping_mul(step));
            match step {
                1 => out.push_slice(&data[start..][..len]),
                _ => out.push_with(len, |at| data[start.wrapping_add(at.wrapping_mul(step))].clone()),
            }
            count -= len;
            self.index[N - 1] += len;
            for axis in (0..N - 1).rev() {
                if self.index[axis + 1] < shape[axis + 1] {
                    break;
                }
                let done =
                    if axis + 2 == N { 0 } else { shape[axis + 1].wrapping_mul(strides[axis + 1].cast_unsigned()) };
                self.line = self.line.wrapping_sub(done).wrapping_add(strides[axis].cast_unsigned());
                (self.index[axis], self.index[axis + 1]) = (self.index[axis] + 1, 0);
            }
        }
    }
}

/// The elements of `rounds` rounds, in each of which every part gives its next elements in row-major order.
fn interleave<T: Element, const N: usize>(parts: &[View<T, N>], rounds: usize) -> Result<Vec<T>, Fault> {
    let parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).map(|&part| (part, part.len() / rounds)).collect();
    let round = parts.iter().map(|(_, share)| share).sum::<usize>();
    let threads = threads_for((rounds * round).saturating_mul(size_of::<T>() * WORK_PER_BYTE));
    assemble(threads, [rounds * round, 1], &|range, out| {
        // A run may start in the middle of a round.
        let (mut before, mut cursors) = (range.start % round, Vec::new());
        for &(part, share) in &parts {
            let done = before.min(share);
            cursors.push((Cursor::new(part, range.start / round * share + done), share - done, share));
            before -= done;
        }
        let mut left = range.len();
        while left > 0 {
            for (cursor, next, share) in &mut cursors {
                let count = core::mem::replace(next, *share).min(left);
                cursor.copy(count, out);
                left -= count;
            }
        }
    })
}

impl<T: Element, const N: usize> View<'_, T, N> {
    /// An owned copy whose elements lie in the order of `layout`.
    pub fn to_layout(&self, layout: Layout) -> Result<Tensor<T, N>, Error> {
        let data = if N == 0 { Ok(self.to_vec()) } else { interleave(&[self.in_order_of(layout)], 1) };
        Ok(Tensor { data: data.map_err(Error::refused)?, shape: self.shape, layout })
    }
}

impl<T, const N: usize> View<'_, T, N> {
    /// Views of neighbouring parts of `axis` that have these sizes. They must add up to the whole, and may be 0.
    pub fn split(&self, axis: isize, sizes: &[usize]) -> Result<Vec<Self>, Error> {
        let axis = checked_axis(axis, N)?;
        let total = sizes.iter().fold(0usize, |total, &size| total.saturating_add(size));
        if total != self.shape[axis] {
            return Err(Error::argument(
                "the parts add up to {}, but axis {} has {}",
                &[total, axis, self.shape[axis]],
            ));
        }
        let mut offset = self.offset;
        let part = |&size: &usize| {
            let mut part = Self { offset, ..*self };
            part.shape[axis] = size;
            offset = offset.wrapping_add(size.wrapping_mul(self.strides[axis].cast_unsigned()));
            if part.is_empty() { Self { offset: 0, ..part } } else { part }
        };
        Ok(sizes.iter().map(part).collect())
    }
}

impl<T: Element, const N: usize> Tensor<T, N> {
    /// The parts end to end along `axis`, in the order of `layout`. They may be empty, and may have any strides.
    pub fn concat(parts: &[View<'_, T, N>], axis: isize, layout: Layout) -> Result<Self, Error> {
        let (axis, overflow) = (checked_axis(axis, N)?, || Error::refused(Fault::OVERFLOW));
        let mut shape = parts.first().ok_or_else(|| Error::argument("there is nothing to concatenate", &[]))?.shape;
        for (at, part) in parts.iter().enumerate().skip(1) {
            if let Some(other) = (0..N).find(|&other| other != axis && part.shape[other] != shape[other]) {
                let facts = [at, part.shape[other], other, shape[other]];
                return Err(Error::argument("part {} has size {} on axis {}, but the first has {}", &facts));
            }
            shape[axis] = shape[axis].checked_add(part.shape[axis]).ok_or_else(overflow)?;
        }
        element_count(&shape).ok_or_else(overflow)?;
        let outer = if layout == Layout::RowMajor { &shape[..axis] } else { &shape[axis + 1..] };
        let parts: Vec<_> = parts.iter().map(|part| part.in_order_of(layout)).collect();
        let data = interleave(&parts, element_count(outer).unwrap_or(0));
        Ok(Self { data: data.map_err(Error::refused)?, shape, layout })
    }

    /// Copies, in this tensor's layout, of the parts that [`View::split`] gives.
    pub fn split(&self, axis: isize, sizes: &[usize]) -> Result<Vec<Self>, Error> {
        self.view().split(axis, sizes)?.iter().map(|part| part.to_layout(self.layout)).collect()
    }
}
