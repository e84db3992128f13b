//! The earlier frames that a node still needs, which a state keeps.

use sofie_base::ElementType;

use super::{Clock, Signal, Streamer, refusal};
use crate::ir::{Concat, Tensor, inverse};
use crate::{Dim, Result};

impl Streamer<'_> {
    /// The frames of `x` up to the end of this call, from the one that `first` names at its start. Those before the start
    /// of the signal are zeros. A state has the frames outermost, and then the other axes in this `order`.
    pub(super) fn frames_from(&mut self, x: &Signal, first: &Dim, order: &[usize]) -> Result<Tensor> {
        let (kept, count) = (self.time.lead(&x.clock.settled, first)?, &x.block.shape[x.axis]);
        let skipped = self.time.at_start(&(first - &x.clock.settled + kept)).max(0);
        let left = (count + kept - &skipped).max(0);
        if kept == 0 {
            return Ok(x.block.sliced(x.axis, skipped, left));
        }
        if x.block.ty == ElementType::String {
            return Err(refusal("it needs earlier frames, and strings cannot be kept"));
        }
        self.time.keep(&x.clock, kept)?;
        let order = [&[x.axis], order].concat();
        let new = x.block.permuted(&order);
        let old = self.b.fresh(new.ty, &new.sliced(0, 0, kept).shape)?;
        let shape = new.sliced(0, 0, count + kept).shape;
        let all = self.b.add(Concat { parts: vec![old.clone(), new], axis: 0 }, old.ty, &shape)?;
        self.add_state("history", old, all.sliced(0, count, kept));
        Ok(all.sliced(0, skipped, left).permuted(&inverse(&order)))
    }

    /// [`Streamer::frames_from`], with the other axes of the state in the order that they have in `x`.
    pub(super) fn recent(&mut self, x: &Signal, first: &Dim) -> Result<Tensor> {
        let order: Vec<usize> = x.block.likely_order().into_iter().filter(|&axis| axis != x.axis).collect();
        self.frames_from(x, first, &order)
    }

    /// The frames of `x` that `clock` counts in this call. It is never ahead of the clock of `x`.
    pub(super) fn delayed(&mut self, x: &Signal, clock: &Clock) -> Result<Tensor> {
        if x.clock == *clock {
            return Ok(x.block.clone());
        }
        self.require_long_signal(x.clock.total.equals(&clock.total))?;
        let (count, axis, [before, after]) = (self.time.count(clock)?, x.axis, x.merged.clone());
        if !x.is_merged() {
            return Ok(self.recent(x, &clock.settled)?.sliced(axis, 0, count));
        }
        let apart = x.block.unflattened(axis, &[before, self.time.count(&x.clock)?, after]);
        let frames = self.recent(&Signal::new(apart, axis + 1, x.clock.clone()), &clock.settled)?;
        self.b.flatten(&frames.sliced(axis + 1, 0, count), axis..axis + 3)
    }
}
