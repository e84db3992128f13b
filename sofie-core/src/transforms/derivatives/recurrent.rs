//! Backpropagation through time.
//!
//! The layer gives its hidden states, so the gates of all steps and their slopes are found at once, by large matmuls and
//! maps. That leaves a few products and one matmul for each step of the loop. Those steps are so small
//! that the usual cells have one primitive for the whole loop.

use sofie_base::ElementType::{F32, I32};

use super::backward::Backward;
use crate::ir::builder::{Builder, OpenBlock};
use crate::ir::expr::Elem;
use crate::ir::{Cell, Loop, Recurrence, Recurrent, RecurrentGradient, Reduction, Tensor};
use crate::ops::activate;
use crate::{Dim, Result};

/// A layer whose steps are in the order in which it takes them.
struct Steps<'a> {
    layer: &'a Recurrent,
    /// `[steps, batch, gates × hidden]`
    projected: Tensor,
    /// `[steps, batch, hidden]`: the hidden state before each step.
    before: Tensor,
    /// `[steps, batch, 1]`: whether a sequence takes the step, if they have lengths.
    takes: Option<Tensor>,
    /// The cotangent of the hidden states, with the directions first.
    seeds: Tensor,
}

/// What the loop gives: the cotangents of the gates' inputs at every step, and those of the initial states.
type Found = (Tensor, Vec<Tensor>);

impl Backward<'_> {
    pub(super) fn recurrent(
        &mut self,
        layer: &Recurrent,
        states: &Tensor,
        cotangents: &[Option<Tensor>],
    ) -> Result<()> {
        let in_order = |x: &Tensor, axis: usize| if layer.recurrence.reverse { x.flipped(axis) } else { x.clone() };
        let (count, zeros) = (&states.shape[0], self.filled(states.ty, &states.shape[1..], 0));
        let initial = layer.initial_hidden.as_ref().unwrap_or(&zeros);
        let mut before = self.concat(&[initial.unsqueezed(0), in_order(states, 0)], 0)?.sliced(0, 0, count);
        let mut seeds = in_order(&cotangents[0].clone().unwrap_or_else(|| self.zeros_for(states)), 1);
        let mut last: Vec<Tensor> =
            cotangents[1..].iter().map(|g| g.clone().unwrap_or_else(|| self.zeros_for(&zeros))).collect();
        let mut takes = None;
        if let Some(lengths) = &layer.lengths {
            let (times, lengths) = (in_order(&self.iota(count)?, 0).along(0, 3), lengths.unsqueezed(1));
            let taken = takes.insert(self.map([&times, &lengths], |[time, length]| time.cast(I32).lt(length))?);
            seeds = self.map([&seeds, taken], |[g, takes]| takes.select(g, 0))?;
            // Backwards, a sequence starts at its own end.
            if layer.recurrence.reverse {
                before = self.map([&before, initial, &times, &lengths], |[h, initial, time, length]| {
                    (time.cast(I32) + 1).lt(length).select(h, initial)
                })?;
            }
            for g in &mut last {
                *g = self.map([g, &lengths], |[g, length]| length.gt(0).select(g, 0))?;
            }
        }
        let steps = Steps { layer, projected: in_order(&layer.projected, 0), before, takes, seeds };
        let (gates, initial) = match layer.recurrence.cell {
            _ if self.is_usual(layer) => {
                self.in_one_loop(&steps, layer.initial_cell.as_ref().unwrap_or(&zeros), last)?
            }
            Cell::Rnn => self.rnn(&steps, last)?,
            Cell::Gru { linear_before_reset } => self.gru(&steps, linear_before_reset, last)?,
            Cell::Lstm { .. } => self.lstm(&steps, layer.initial_cell.as_ref().unwrap_or(&zeros), last)?,
        };
        self.add_to(&layer.projected, |_| Ok(in_order(&gates, 1)))?;
        for (state, g) in [&layer.initial_hidden, &layer.initial_cell].into_iter().zip(initial) {
            state.iter().try_for_each(|state| self.add_to(state, |_| Ok(g.clone())))?;
        }
        Ok(())
    }

    /// Whether [`RecurrentGradient`] gives all that is wanted of this layer.
    fn is_usual(&self, layer: &Recurrent) -> bool {
        let Recurrent { weights, candidate_bias, recurrence: how, .. } = layer;
        let is_plain = matches!(
            how.cell,
            Cell::Rnn | Cell::Gru { linear_before_reset: true } | Cell::Lstm { input_forget: false }
        ) && Recurrence { reverse: false, ..*how } == Recurrence::new(how.cell)
            && layer.peepholes.is_none()
            && layer.lengths.is_none();
        let has_set_weights =
            weights.fixed_shape().is_some() && candidate_bias.iter().chain([weights]).all(|x| !self.is_active(x));
        is_plain && has_set_weights && weights.ty == F32 && self.is_last && self.directions.is(1)
    }

    fn in_one_loop(&mut self, steps: &Steps, initial_cell: &Tensor, last: Vec<Tensor>) -> Result<Found> {
        let Steps { layer: Recurrent { weights, candidate_bias, recurrence, .. }, before, projected, seeds, .. } =
            steps;
        let (hidden, state) = (&before.shape[2], &before.shape[1..]);
        let (inputs, earlier) = if let Cell::Gru { .. } = recurrence.cell {
            let gates = self.gate_inputs(
                steps,
                before,
                &weights.sliced(1, 0, hidden * 2),
                &projected.sliced(2, 0, hidden * 2),
            )?;
            let bias = candidate_bias.clone().unwrap_or_else(|| self.scalar(F32, 0));
            let recalled = self.gate_inputs(steps, before, &weights.sliced(1, hidden * 2, hidden), &bias)?;
            (self.concat(&[gates, projected.sliced(2, hidden * 2, hidden), recalled], 2)?, before)
        } else {
            (self.gate_inputs(steps, before, weights, projected)?, initial_cell)
        };
        let has_cell = matches!(recurrence.cell, Cell::Lstm { .. });
        let gradient = RecurrentGradient {
            inputs,
            earlier: earlier.clone(),
            weights: weights.transposed(),
            seeds: seeds.indexed(0, 0),
            last_hidden: last[0].indexed(0, 0),
            last_cell: if has_cell { last[1].indexed(0, 0) } else { self.filled(F32, state, 0) },
            recurrence: Recurrence::new(recurrence.cell),
        };
        let work = [&[before.shape[0].max(3)], state].concat();
        let outputs: Vec<Tensor> = [&projected.shape[..], state, state, &work]
            .iter()
            .map(|shape| self.fresh(F32, shape))
            .collect::<Result<_>>()?;
        self.add_into(gradient, outputs.clone());
        Ok((outputs[0].unsqueezed(0), vec![outputs[1].unsqueezed(0), outputs[2].unsqueezed(0)]))
    }

    fn rnn(&mut self, steps: &Steps, last: Vec<Tensor>) -> Result<Found> {
        let (how, weights) = (&steps.layer.recurrence, &steps.layer.weights);
        let inputs = self.gate_inputs(steps, &steps.before, weights, &steps.projected)?;
        let slope = self.slopes(steps, &[&inputs], |all| squashed(how, 0, all[0]))?.remove(0);
        let (gates, first) = self.scan_back(steps, &last[..1], |b, at, g| {
            let gates = times(b, &g[0], &slope, at)?;
            Ok((vec![b.matmul(&gates, &weights.transposed())?], gates))
        })?;
        self.add_to(weights, |b| b.outer_products(&steps.before, &gates))?;
        Ok((gates, first))
    }

    fn gru(&mut self, steps: &Steps, resets_after: bool, last: Vec<Tensor>) -> Result<Found> {
        let Steps { layer: Recurrent { weights, candidate_bias, recurrence: how, .. }, before, projected, .. } = steps;
        let hidden = &before.shape[2];
        let (joint, own) = (weights.sliced(1, 0, hidden * 2), weights.sliced(1, hidden * 2, hidden));
        let inputs = self.gate_inputs(steps, before, &joint, &projected.sliced(2, 0, hidden * 2))?;
        let [update, reset, fresh] =
            [(&inputs, 0), (&inputs, 1), (projected, 2)].map(|(all, gate)| all.sliced(2, hidden * gate, hidden));
        let source =
            if resets_after { before.clone() } else { self.map([&reset, before], |[r, h]| squashed(how, 0, r) * h)? };
        let bias = candidate_bias.clone().unwrap_or_else(|| self.scalar(before.ty, 0));
        let recalled = self.gate_inputs(steps, &source, &own, &bias)?;
        let slopes = self.slopes(steps, &[&update, &reset, &fresh, &recalled, before], |all| {
            let recalled = if resets_after { all[3] * squashed(how, 0, all[1]) } else { all[3] };
            let update = squashed(how, 0, all[0]);
            (1.0 - update) * squashed(how, 1, recalled + all[2]) + update * all[4]
        })?;
        let of_source = self.slopes(steps, &[&reset, before], |all| squashed(how, 0, all[0]) * all[1])?;
        // A row has the cotangents of the three gates' inputs, and that of what the candidate recalls.
        let (rows, first) = self.scan_back(steps, &last[..1], |b, at, g| {
            let mut parts: Vec<Tensor> =
                slopes.iter().map(|slope| times(b, &g[0], slope, at)).collect::<Result<_>>()?;
            let mut through = b.matmul(&parts[3], &own.transposed())?;
            if !resets_after {
                (parts[1], through) = (times(b, &through, &of_source[0], at)?, times(b, &through, &of_source[1], at)?);
            }
            let row = b.concat(&parts[..4], 2)?;
            let gated = b.matmul(&row.sliced(2, 0, hidden * 2), &joint.transposed())?;
            Ok((vec![b.map([&gated, &through, &parts[4]], |[a, b, c]| a + b + c)?], row))
        })?;
        let of_recalled = rows.sliced(3, hidden * 3, hidden);
        self.add_to(&joint, |b| b.outer_products(before, &rows.sliced(3, 0, hidden * 2)))?;
        self.add_to(&own, |b| b.outer_products(&source, &of_recalled))?;
        self.add_to(&bias, |b| b.over_all_steps(&of_recalled))?;
        Ok((rows.sliced(3, 0, hidden * 3), first))
    }

    fn lstm(&mut self, steps: &Steps, initial_cell: &Tensor, last: Vec<Tensor>) -> Result<Found> {
        let Steps { layer: Recurrent { weights, peepholes, recurrence: how, .. }, before, projected, takes, .. } =
            steps;
        let (count, hidden) = (&before.shape[0], &before.shape[2]);
        let inputs = self.gate_inputs(steps, before, weights, projected)?;
        let [input, output, forget, fresh] = [0, 1, 2, 3].map(|gate| inputs.sliced(2, hidden * gate, hidden));
        let peeps = peepholes.as_ref().map(|all| [0, 1, 2].map(|gate| all.sliced(0, hidden * gate, hidden)));
        let for_cell = Vec::from_iter(peeps.iter().flat_map(|peeps| [&peeps[0], &peeps[2]]));
        let (cells, _) = scan(self, count, std::slice::from_ref(initial_cell), |b, at, cell| {
            let gates = [&input, &forget, &fresh].map(|gate| gate.indexed(0, at));
            let operands = Vec::from_iter(gates.iter().chain(cell).chain(for_cell.iter().copied()).cloned());
            let mut next = b.map_all(&operands, |all| next_cell(how, all))?;
            if let Some(takes) = takes {
                next = b.map([&takes.indexed(0, at), &next, &cell[0]], |[takes, next, old]| takes.select(next, old))?;
            }
            Ok((vec![next.clone()], next))
        })?;
        let earlier = self.concat(&[initial_cell.unsqueezed(0), cells.clone()], 0)?.sliced(0, 0, count);
        let of_cell = self.slopes(steps, &[&[&input, &forget, &fresh, &earlier], &for_cell[..]].concat(), |all| {
            next_cell(how, all)
        })?;
        let for_hidden = Vec::from_iter([&output, &cells].into_iter().chain(peeps.as_ref().map(|peeps| &peeps[1])));
        let of_hidden = self.slopes(steps, &for_hidden, |all| {
            squashed(how, 0, all.get(2).map_or(all[0], |&peephole| all[0] + peephole * all[1]))
                * activate(how.activations[2], all[1])
        })?;
        let (gates, first) = self.scan_back(steps, &last, |b, at, g| {
            let cell =
                b.map([&g[1], &g[0], &of_hidden[1].indexed(0, at)], |[cell, hidden, slope]| cell + hidden * slope)?;
            let factors = [(&cell, &of_cell[0]), (&g[0], &of_hidden[0]), (&cell, &of_cell[1]), (&cell, &of_cell[2])];
            let gates: Vec<Tensor> = factors.iter().map(|(g, slope)| times(b, g, slope, at)).collect::<Result<_>>()?;
            let (gates, cell) = (b.concat(&gates, 2)?, times(b, &cell, &of_cell[3], at)?);
            Ok((vec![b.matmul(&gates, &weights.transposed())?, cell], gates))
        })?;
        self.add_to(weights, |b| b.outer_products(before, &gates))?;
        for (gate, (peephole, cell)) in peeps.iter().flatten().zip([&earlier, &cells, &earlier]).enumerate() {
            self.add_to(peephole, |b| {
                b.map([&gates.sliced(3, hidden * gate, hidden), cell], |[g, cell]| g * cell)
                    .and_then(|terms| b.over_all_steps(&terms))
            })?;
        }
        Ok((gates, first))
    }

    /// `states × weights + added` for all steps. It is 0 where a step is not taken, whatever the padding holds.
    fn gate_inputs(&mut self, steps: &Steps, states: &Tensor, weights: &Tensor, added: &Tensor) -> Result<Tensor> {
        let sums = self.matmul(states, weights)?;
        let inputs = self.map([&sums, added], |[sum, added]| sum + added)?;
        steps
            .takes
            .as_ref()
            .map_or(Ok(inputs.clone()), |takes| self.map([&inputs, takes], |[x, takes]| takes.select(x, 0)))
    }

    /// The derivative of a formula by each of its operands, at every step. It is 0 where a step is not taken.
    fn slopes(
        &mut self,
        steps: &Steps,
        operands: &[&Tensor],
        formula: impl for<'a> FnOnce(&[Elem<'a>]) -> Elem<'a>,
    ) -> Result<Vec<Tensor>> {
        let operands = Vec::from_iter(operands.iter().map(|x| x.broadcast(&steps.before.shape)));
        let mut slopes = self.partial_derivatives(&operands, formula)?;
        for (slope, takes) in slopes.iter_mut().zip(steps.takes.iter().cycle()) {
            *slope = self.map([slope, takes], |[slope, takes]| takes.select(slope, 0))?;
        }
        Ok(slopes)
    }

    /// Goes back through the steps. `body` gets the step and the cotangents of the states after it, and gives those of the
    /// states before it and a row to keep. Those rows come back in the order of the steps, after the directions.
    fn scan_back(
        &mut self,
        steps: &Steps,
        last: &[Tensor],
        mut body: impl FnMut(&mut Builder, &Dim, &[Tensor]) -> Result<(Vec<Tensor>, Tensor)>,
    ) -> Result<Found> {
        let count = &steps.before.shape[0];
        let (rows, first) = scan(self, count, last, |b, done, carried| {
            let (at, mut after) = (count - 1 - done, carried.to_vec());
            after[0] = b.map([&after[0], &steps.seeds.indexed(1, &at)], |[later, own]| later + own)?;
            let (mut before, row) = body(b, &at, &after)?;
            for ((before, after), takes) in before.iter_mut().zip(&after).zip(steps.takes.iter().cycle()) {
                *before = b.map([&takes.indexed(0, &at), before, after], |[takes, before, after]| {
                    takes.select(before, after)
                })?;
            }
            Ok((before, row))
        })?;
        Ok((rows.flipped(0).swapped(0, 1), first))
    }

    /// The cotangent of the weights that multiply `states`, given that of the products.
    fn outer_products(&mut self, states: &Tensor, g: &Tensor) -> Result<Tensor> {
        let (states, g) = (self.flatten(states, 0..2)?, self.flatten(g, 1..3)?);
        self.matmul(&states.transposed(), &g)
    }

    fn over_all_steps(&mut self, g: &Tensor) -> Result<Tensor> {
        Ok(self.reduce(g, Reduction::Sum, &[1, 2])?.permuted(&[0, 3]))
    }
}

/// A cotangent times the slope at one step.
fn times(b: &mut Builder, g: &Tensor, slopes: &Tensor, step: &Dim) -> Result<Tensor> {
    b.map([g, &slopes.indexed(0, step)], |[g, slope]| g * slope)
}

/// One of the layer's activations, after its clip.
fn squashed<'a>(how: &Recurrence, which: usize, x: Elem<'a>) -> Elem<'a> {
    activate(how.activations[which], how.clip.map_or(x, |bound| x.clamp(-bound, bound)))
}

/// The next cell state of an LSTM. `all` has the inputs of the input gate, the forget gate and the candidate, the cell
/// state, and perhaps the peepholes of the two gates.
fn next_cell<'a>(how: &Recurrence, all: &[Elem<'a>]) -> Elem<'a> {
    let gate = |at: usize| squashed(how, 0, all.get(4 + at).map_or(all[at], |&peephole| all[at] + peephole * all[3]));
    let forget = if how.cell == (Cell::Lstm { input_forget: true }) { 1.0 - gate(0) } else { gate(1) };
    forget * all[3] + gate(0) * squashed(how, 1, all[2])
}

/// A loop of `count` iterations, each of which gives the next carried values and a row. Gives all rows, and the last values.
fn scan(
    b: &mut Builder,
    count: &Dim,
    initial: &[Tensor],
    body: impl FnOnce(&mut Builder, &Dim, &[Tensor]) -> Result<(Vec<Tensor>, Tensor)>,
) -> Result<(Tensor, Vec<Tensor>)> {
    let [index, runs, len] = ["step", "runs", "elements"].map(|hint| b.new_param(hint, false));
    let carried: Vec<Tensor> = initial.iter().map(|x| b.fresh(x.ty, &x.shape)).collect::<Result<_>>()?;
    let all = b.fresh(initial[0].ty, std::slice::from_ref(&len))?;
    b.open(OpenBlock::default());
    let (mut next, row) = body(b, &index, &carried)?;
    let flat = b.flatten(&row, 0..row.rank())?;
    next.push(b.concat(&[all.clone(), flat], 0)?);
    let sizes = |index_then: Dim, len_then: Dim| {
        vec![(runs.clone(), index_then.less(count)), (index.clone(), index_then), (len.clone(), len_then)]
    };
    let body = b.close().finish(next, sizes(&index + 1, &len + row.count()));
    let start = OpenBlock::default()
        .finish([initial, &[b.filled(all.ty, &[Dim::ZERO], 0)]].concat(), sizes(Dim::ZERO, Dim::ZERO));
    b.add_control(Loop { condition: runs.clone(), start, body }, [&carried[..], std::slice::from_ref(&all)].concat());
    Ok((Tensor::dense(all.value, all.ty, &[std::slice::from_ref(count), &row.shape].concat()), carried))
}
