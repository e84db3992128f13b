//! Takes the cotangent of a view back to its value: a broadcast becomes a sum, and a slice is padded with zeros.

use super::backward::Backward;
use crate::ir::{Index, IndexMode, Reduction, Scatter, Tensor, inverse};
use crate::{Dim, Result};

/// The zeros before and after a run of elements.
type Margins = [Dim; 2];

impl Backward<'_> {
    /// The cotangent of the whole value `written`, given that of a view of it.
    pub(super) fn undo_view(&mut self, written: &Tensor, view: Tensor, cotangent: Tensor) -> Result<Tensor> {
        let (view, cotangent) = self.without_repeats(view, cotangent)?;
        if view.offset.is(0) && view.is_laid_out_like(written) {
            return Ok(cotangent);
        }
        let order = view.axis_order();
        let in_memory = cotangent.permuted(&after_directions(&order));
        let elements = match margins(&view.permuted(&order), &written.count()) {
            _ if self.values.is_whole(&view) => in_memory,
            Some(margins) => self.padded(in_memory, &margins)?,
            None => {
                let zeros = self.zeros_for(written);
                return self.scattered(written, zeros, view, cotangent);
            }
        };
        self.as_written(&elements, written)
    }

    /// Adds the cotangent of a view to `total`, that of its whole value. It takes time only for the view's elements.
    pub(super) fn scattered(
        &mut self,
        written: &Tensor,
        total: Tensor,
        view: Tensor,
        cotangent: Tensor,
    ) -> Result<Tensor> {
        let (view, cotangent) = self.without_repeats(view, cotangent)?;
        let mut places = self.sizes(std::slice::from_ref(&view.offset))?.indexed(0, 0);
        for axis in (0..view.rank()).filter(|&axis| !view.shape[axis].is(1)) {
            let (steps, stride) =
                (self.iota(&view.shape[axis])?, self.sizes(&view.strides[axis..=axis])?.indexed(0, 0));
            let steps = steps.along(axis, view.rank());
            places = self.map([&places, &steps, &stride], |[place, step, stride]| place + step * stride)?;
        }
        let indices = self.flatten(&places.broadcast(&view.shape), 0..view.rank())?.repeated(0, &self.directions);
        let x = self.flatten(&total.permuted(&after_directions(&written.axis_order())), 1..total.rank())?;
        let (index, updates) =
            (Index { indices, mode: IndexMode::Elements { axis: 1 } }, self.flatten(&cotangent, 1..view.rank() + 1)?);
        let sums =
            self.add(Scatter { x: x.clone(), index, updates, reduction: Some(Reduction::Sum) }, x.ty, &x.shape)?;
        self.as_written(&sums, written)
    }

    /// The same elements of the value with no axis that repeats them or runs backwards, and their cotangent.
    fn without_repeats(&mut self, mut view: Tensor, mut cotangent: Tensor) -> Result<(Tensor, Tensor)> {
        for axis in 0..view.rank() {
            let stride = view.strides[axis].clone();
            if stride.is(0) {
                view.shape[axis] = Dim::ONE;
            } else if stride.is_at_most(-1) {
                (view, cotangent) = (view.flipped(axis), cotangent.flipped(axis + 1));
            }
        }
        let shape = self.with_directions(&view.shape);
        Ok((view, self.reduced_to(&cotangent, Reduction::Sum, &shape)?))
    }

    /// A cotangent whose elements are in the order in which those of `written` lie, in the shape of that.
    fn as_written(&mut self, elements: &Tensor, written: &Tensor) -> Result<Tensor> {
        let order = written.axis_order();
        let shape = self.with_directions(&written.permuted(&order).shape);
        Ok(self.reshape(elements, &shape)?.permuted(&after_directions(&inverse(&order))))
    }

    /// Joins the axes of a cotangent from the last on, and puts each of `margins` around what has been joined so far.
    fn padded(&mut self, cotangent: Tensor, margins: &[Margins]) -> Result<Tensor> {
        let mut run = cotangent.unsqueezed(cotangent.rank());
        for (at, margins) in margins.iter().enumerate() {
            if at > 0 {
                run = self.flatten(&run, run.rank() - 2..run.rank())?;
            }
            let last = run.rank() - 1;
            let [before, after] =
                margins.each_ref().map(|count| self.filled(run.ty, &run.sliced(last, 0, count).shape, 0));
            run = self.concat(&[before, run, after], last)?;
        }
        Ok(run)
    }
}

/// The same permutation for a cotangent.
pub(super) fn after_directions(order: &[usize]) -> Vec<usize> {
    [0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect()
}

/// What a view skips of a value of `len` elements: around one element, and then around each longer run of its last
/// axes. `None` unless it is certain that the runs lie apart.
fn margins(view: &Tensor, len: &Dim) -> Option<Vec<Margins>> {
    let (mut all, mut run, mut offset) = (Vec::new(), Dim::ONE, view.offset.clone());
    for (size, stride) in view.shape.iter().zip(&view.strides).rev() {
        let stride = if size.is(1) { &run } else { stride };
        let before = if *stride == run { Dim::ZERO } else { offset.modulo(stride) };
        let after = stride - &before - &run;
        // The margin after the last run must be inside the value too.
        if !(before.is_at_least(0) && after.is_at_least(0) && (after.is(0) || len.div_exact(stride).is_some())) {
            return None;
        }
        (offset, run) = (offset - &before, stride * size);
        all.push([before, after]);
    }
    // The offset of a view without elements may be anything.
    let before = if run.is_at_least(1) { offset } else { run.select(offset, 0) };
    all.push([before.clone(), len - before - run]);
    Some(all)
}
