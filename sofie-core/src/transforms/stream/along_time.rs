//! The nodes that work along the axis of time, but for windows.

use sofie_base::ElementType::{Bool, I64};

use super::{Operand, Signal, Streamer, refusal};
use crate::ir::fields::Operation;
use crate::ir::{
    Attention, Band, Border, Cell, Concat, Cumulative, Node, Pad, Primitive, Recurrent, Reduction, Tensor,
};
use crate::{Dim, Result};

impl Streamer<'_> {
    /// Translates a node that reads or writes an axis of time.
    pub(super) fn along_time(&mut self, mut node: Node, operands: Vec<Operand>) -> Result<()> {
        let axis = operands.iter().find_map(Operand::axis);
        let is_first = |wanted: &dyn Fn(usize) -> bool| operands.first().and_then(Operand::axis).is_some_and(wanted);
        let is_along_time = match &node.primitive {
            Primitive::Iota(_) => true,
            Primitive::Concat(concat) => axis == Some(concat.axis),
            Primitive::Cumulative(cumulative) => axis == Some(cumulative.axis),
            Primitive::Pad(pad) => is_first(&|axis| pad.pads[axis].iter().any(|pad| !pad.is(0))),
            Primitive::Resize(resize) => is_first(&|axis| resize.axes.iter().any(|resized| resized.axis == axis)),
            Primitive::Conv(_) | Primitive::Pool(_) => is_first(&|axis| axis >= 2),
            Primitive::Recurrent(_) => is_first(&|axis| axis == 0),
            Primitive::Attention(attention) => {
                let Attention { queries, mask, band: Band { lowest, highest }, .. } = &**attention;
                let is_local = mask.is_none()
                    && [lowest, highest].iter().all(|bound| bound.as_ref().and_then(Dim::fixed).is_some());
                is_local && operands.iter().all(|operand| operand.axis() == Some(queries.rank() - 2))
            }
            _ => false,
        };
        if !is_along_time {
            return self.in_parallel(node, operands);
        }
        let old = node.outputs[0].clone();
        let total = self.time_axis(&old).map(|axis| self.time.simplified(&old.shape[axis]))?;
        for (x, operand) in node.operands_mut().into_iter().zip(&operands) {
            *x = operand.clone().into_tensor();
        }
        let y = match node.primitive {
            Primitive::Iota(_) => self.positions(&total)?,
            Primitive::Concat(concat) => self.between_pads(operands, concat.axis, &old, &total)?,
            Primitive::Attention(attention) => self.local_attention(*attention, operands, &old)?,
            primitive => {
                // The zero point of a quantised signal is repeated along it.
                let others = &operands
                    [if matches!(&primitive, Primitive::Conv(conv) if conv.x.zero().is_some()) { 2 } else { 1 }..];
                let x = self.signal(operands[0].clone())?;
                if x.is_merged() || others.iter().any(|operand| operand.axis().is_some()) {
                    return Err(refusal(format!(
                        "this {} has time in another operand, or shares its axis with a batch",
                        primitive.name()
                    )));
                }
                match primitive {
                    Primitive::Cumulative(cumulative) => self.cumulative(*cumulative, x)?,
                    Primitive::Pad(pad) => self.border(*pad, &x, &old, &total)?,
                    Primitive::Recurrent(layer) => self.recurrent(*layer, x, &node.outputs)?,
                    Primitive::Resize(resize) => self.resize(*resize, &x, &old, &total)?,
                    Primitive::Conv(conv) => self.conv(*conv, &x, &old, &total)?,
                    Primitive::Pool(pool) => self.pool(*pool, &x, &old, &total)?,
                    _ => unreachable!("no other primitive works along time"),
                }
            }
        };
        self.store(&old, y)
    }

    /// The position of each frame in the whole signal.
    fn positions(&mut self, total: &Dim) -> Result<Signal> {
        let clock = self.time.clock(total, total)?;
        let (count, start) = (self.time.count(&clock)?, self.time.at_start(&clock.settled));
        let (steps, start) = (self.b.iota(count)?, self.b.size(I64, start)?);
        Ok(Signal::new(self.b.map([&steps, &start], |[step, start]| step + start)?, 0, clock))
    }

    /// One signal with other frames before and after it. Those come with its first frame and with its tail.
    fn between_pads(&mut self, parts: Vec<Operand>, axis: usize, old: &Tensor, total: &Dim) -> Result<Signal> {
        let Some(at) = parts.iter().position(|part| matches!(part, Operand::Signal(x) if !x.is_merged())) else {
            return Err(refusal("it joins no frames of the signal"));
        };
        let x = self.signal(parts[at].clone())?;
        let has_started = self.time.length.min(1);
        let is_first = self.time.at_end(&has_started) - self.time.at_start(&has_started);
        let (mut leading, mut blocks) = (Dim::ZERO, Vec::new());
        for (position, part) in parts.into_iter().enumerate() {
            let shown = match &part {
                _ if position == at => Dim::ONE,
                Operand::Steady(part) if position < at && part.shape[axis].fixed().is_some() => {
                    leading = leading + &part.shape[axis];
                    is_first.clone()
                }
                Operand::Steady(part) | Operand::Repeated(part, _)
                    if position > at && self.time.trend(&part.shape[axis])?.rate == 0.0 =>
                {
                    self.time.is_last.clone()
                }
                _ => {
                    return Err(refusal(
                        "it joins frames to a part whose length depends on the signal or on another size",
                    ));
                }
            };
            let part = part.into_tensor();
            let size = if position == at {
                part.shape[axis].clone()
            } else {
                (self.time.at_end(&part.shape[axis]) * shown).max(0)
            };
            blocks.push(part.sliced(axis, 0, size));
        }
        let mut clock = self.time.clock(total, total)?;
        clock.settled = leading * has_started + &x.clock.settled;
        let y = self.time.count(&clock).and_then(|count| self.resized(old, axis, &count))?;
        blocks.retain(|part| !part.shape[axis].is(0));
        self.require_long_signal(clock.total.equals(total))?;
        self.b.add_into(Concat { parts: blocks, axis }, vec![y.clone()]);
        Ok(Signal::new(y, axis, clock))
    }

    /// Padding with the signal's own frames, which are gathered from the latest ones.
    fn border(&mut self, mut pad: Pad, x: &Signal, old: &Tensor, total: &Dim) -> Result<Signal> {
        let [before, after] =
            std::mem::replace(&mut pad.pads[x.axis], [Dim::ZERO, Dim::ZERO]).map(|pad| self.time.simplified(&pad));
        let (Some(before), most_after, false) = (before.fixed(), self.time.trend(&after)?, pad.border == Border::Wrap)
        else {
            return Err(refusal("its first frames depend on the end of the signal"));
        };
        let (reflects, settled) = (pad.border == Border::Reflect, &x.clock.settled);
        let needed = if reflects { before } else { 0 };
        let available = (settled + before).min((settled - needed).max(0) * (before + needed + 1));
        let clock = self.time.clock(&available, total)?;
        let reflected = if reflects { after.max(before) } else { Dim::ZERO };
        self.require_long_signal(reflected.less(&x.clock.total))?;
        let kept = if reflects { before.max(super::trend::round_down(most_after.highest())) + 1 } else { 1 };
        let frames = self.recent(x, &(settled - kept))?;
        let (count, first) = (self.time.count(&clock)?, self.time.at_start(&clock.settled) - before);
        let (last, oldest) = (self.time.made(&x.clock)? - 1, self.time.at_start(settled) - kept);
        let (steps, sizes) = (self.b.iota(&count)?, self.b.sizes(&[first, last, oldest])?);
        let [first, last, oldest] = [0, 1, 2].map(|at| sizes.indexed(0, at));
        let indices = self.b.map([&steps, &first, &last, &oldest], |[step, first, last, oldest]| {
            let at = step + first;
            (if reflects { last - (last - at.abs()).abs() } else { at.max(0).min(last) }) - oldest
        })?;
        pad.x = self.b.gather(&frames, x.axis, &indices)?;
        if pad.pads.iter().flatten().all(|pad| pad.is(0)) {
            return Ok(Signal::new(pad.x, x.axis, clock));
        }
        let y = self.resized(old, x.axis, &count)?;
        self.b.add_into(pad, vec![y.clone()]);
        Ok(Signal::new(y, x.axis, clock))
    }

    /// `initial` until the first frame of `x` has passed, and from then on `state`.
    fn or_initial(&mut self, x: &Signal, state: &Tensor, initial: Option<Tensor>) -> Result<Tensor> {
        let Some(initial) = initial.filter(|initial| !self.b.values.is_zero(initial)) else { return Ok(state.clone()) };
        let has_begun = self.b.size(Bool, self.time.at_start(&x.clock.settled).select(1, 0))?;
        self.b.map([&has_begun, state, &initial], |[has_begun, state, initial]| has_begun.select(state, initial))
    }

    /// The running total goes on from the last one.
    fn cumulative(&mut self, cumulative: Cumulative, x: Signal) -> Result<Signal> {
        if cumulative.reverse {
            return Err(refusal("it runs backwards in time"));
        }
        let (axis, ty, count) = (x.axis, x.block.ty, x.block.shape[x.axis].clone());
        let state = self.b.fresh(ty, &x.block.sliced(axis, 0, 1).shape)?;
        let one = (cumulative.reduction == Reduction::Product).then(|| self.b.filled(ty, &state.shape, 1));
        let carried = self.or_initial(&x, &state, one)?;
        let terms = self.b.concat(&[carried, x.block], axis)?;
        let totals = self.b.add(Cumulative { x: terms.clone(), exclusive: false, ..cumulative }, ty, &terms.shape)?;
        self.add_state("total", state, totals.sliced(axis, &count, 1));
        Ok(Signal::new(totals.sliced(axis, usize::from(!cumulative.exclusive), count), axis, x.clock))
    }

    fn recurrent(&mut self, mut layer: Recurrent, x: Signal, old: &[Tensor]) -> Result<Signal> {
        if layer.recurrence.reverse {
            return Err(refusal("it runs backwards in time"));
        }
        if layer.lengths.is_some() {
            return Err(refusal("it takes the length of each whole sequence"));
        }
        let y = self.resized(&old[0], 0, &x.block.shape[0])?;
        let has_cell = matches!(layer.recurrence.cell, Cell::Lstm { .. });
        let states = [("hidden state", &mut layer.initial_hidden), ("cell state", &mut layer.initial_cell)];
        for ((role, initial), next) in states.into_iter().zip(&old[1..]).take(1 + usize::from(has_cell)) {
            let state = self.b.fresh(next.ty, &next.shape)?;
            *initial = Some(self.or_initial(&x, &state, initial.take())?);
            self.add_state(role, state, next.clone());
            self.summaries.insert(next.value);
        }
        layer.projected = x.block;
        self.b.add_into(layer, vec![y.clone(), old[1].clone(), old[2].clone()]);
        Ok(Signal::new(y, 0, x.clock))
    }

    /// Attention in which each frame sees a window of the keys around it.
    fn local_attention(&mut self, mut attention: Attention, operands: Vec<Operand>, old: &Tensor) -> Result<Signal> {
        let signals: Vec<Signal> = operands.into_iter().map(|operand| self.signal(operand)).collect::<Result<_>>()?;
        let ([queries, keys, values], Band { lowest: Some(lowest), highest: Some(highest) }) =
            (&signals[..], attention.band.clone())
        else {
            unreachable!("the band has both bounds, and there is no mask")
        };
        if signals.iter().any(Signal::is_merged) {
            return Err(refusal("its axis of time is shared with a batch"));
        }
        let both = self.time.join(&keys.clock, &values.clock)?;
        let available = queries.clock.settled.min(&both.settled - &highest);
        let clock = self.time.clock(&available, &queries.clock.total)?;
        let first = (&clock.settled + &lowest).max(0);
        let (axis, length) = (queries.axis, (self.time.made(&both)? - self.time.at_start(&first)).max(0));
        attention.queries = self.delayed(queries, &clock)?;
        attention.keys = self.recent(keys, &first)?.sliced(axis, 0, &length);
        attention.values = self.recent(values, &first)?.sliced(axis, 0, &length);
        let shift = self.time.at_start(&(&clock.settled - first));
        attention.band = Band { lowest: Some(lowest + &shift), highest: Some(highest + shift) };
        let y = self.resized(old, axis, &attention.queries.shape[axis])?;
        self.b.add_into(attention, vec![y.clone()]);
        Ok(Signal::new(y, axis, clock))
    }
}
