//! The LSTM that ONNX Runtime's dynamic quantiser writes: a loop whose matmuls have operands of 8 bits.
//!
//! The input is quantised as a whole, and the hidden state again at each step, for each sequence by itself.

use super::activation::activate;
use super::gather::{index_input, within};
use super::prelude::*;
use super::quantized_layers::quantize;
use super::quantized_matmul::{quantize_dynamically, scaled};
use super::recurrent::{directions, join_directions};
use crate::ir::{Cell, Recurrence};
use crate::lower::Iteration;

operators! {
    "DynamicQuantizeLSTM" in "com.microsoft" => dynamic_quantize_lstm,
}

/// An operand of a matmul, with parameters that broadcast to its values.
struct Int8Operand {
    values: Tensor,
    zero: Tensor,
    scale: Tensor,
}

/// One direction.
struct Layer {
    recurrence: Recurrence,
    /// `[steps, batch, 4 × hidden]`: the input times its weights, with the biases.
    projected: Tensor,
    /// `[hidden, 4 × hidden]`
    weights: Int8Operand,
    /// `[3, hidden]`
    peepholes: Option<Tensor>,
    /// `[batch, 1]`. Without it, every sequence has all steps.
    lengths: Option<Tensor>,
}

fn dynamic_quantize_lstm(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let cell = Cell::Lstm { input_forget: op.get_or("input_forget", false)? };
    let (directions, mut x) = (directions(op, cell)?, op.ranked(0, 3..=3).and_then(|_| op.input_of(0, F32))?);
    let hidden = match op.get::<usize>("hidden_size")? {
        Some(hidden) => hidden.into(),
        None => op.ranked(2, 3..=3)?.shape[1].clone(),
    };
    let ([steps, batch, features], count) = (x.around(1), Dim::from(directions.len()));
    let input_weights = weights(op, 1, 8, &[count.clone(), features, &hidden * 4])?;
    let hidden_weights = weights(op, 2, 10, &[count.clone(), hidden.clone(), &hidden * 4])?;
    let biases = or_zeros(op, 3, "B", &[count.clone(), &hidden * 8])?.unflattened(1, &[2.into(), &hidden * 4]);
    let peepholes = or_zeros(op, 7, "P", &[count.clone(), &hidden * 3])?.unflattened(1, &[3.into(), hidden.clone()]);
    let peepholes = op.optional(7)?.and(Some(peepholes));
    let state = [count, batch.clone(), hidden];
    let mut initial = [or_zeros(op, 5, "initial_h", &state)?, or_zeros(op, 6, "initial_c", &state)?];

    let mut lengths = None;
    if op.optional(4)?.is_some() {
        let given = index_input(op, 4).and_then(|given| op.expect_shape(&given, &[batch], "sequence_lens"))?;
        let given = within(op, &given, &steps, "sequence_lens has {}, but there are {} steps")?.unsqueezed(1);
        // Steps past the longest sequence do not count towards the input's range.
        let (times, longest) = (op.iota(&steps)?.along(0, 3), op.reduce(&given, Reduction::Max, &[0])?);
        x = op.map([&x, &times, &longest], |[x, time, longest]| time.lt(longest).select(x, 0))?;
        for state in &mut initial {
            *state = op.map([state, &given], |[state, length]| length.gt(0).select(state, 0))?;
        }
        lengths = Some(given);
    }

    let [values, scale, zero] = quantize_dynamically(op, &x)?;
    let x = Int8Operand { values, zero, scale };
    let mut results = [const { Vec::new() }; 3];
    for (direction, recurrence) in directions.into_iter().enumerate() {
        let own = |x: &Tensor| x.indexed(0, direction);
        let own_weights =
            |all: &Int8Operand| Int8Operand { values: own(&all.values), zero: own(&all.zero), scale: own(&all.scale) };
        let bias =
            op.map([&own(&biases).indexed(0, 0), &own(&biases).indexed(0, 1)], |[outer, inner]| outer + inner)?;
        let projected = matmul(op, &x, &own_weights(&input_weights), bias)?;
        let (weights, peepholes) = (own_weights(&hidden_weights), peepholes.as_ref().map(own));
        let layer = Layer { recurrence, projected, weights, peepholes, lengths: lengths.clone() };
        for (parts, result) in results.iter_mut().zip(layer.run(op, initial.each_ref().map(own))?) {
            parts.push(result);
        }
    }
    join_directions(op, &results, false)
}

/// Input `at`, which must be `f32` of this shape, or else zeros.
fn or_zeros(op: &mut Lowering, at: usize, what: &str, shape: &[Dim]) -> Result<Tensor> {
    match op.optional(at)? {
        Some(_) => op.input_of(at, F32).and_then(|x| op.expect_shape(&x, shape, what)),
        None => Ok(op.filled(F32, shape, 0)),
    }
}

/// The weights that are input `at`. Their scale is input `scale_at`, and their zero point the next. Each has a number
/// for a direction or for each of its columns.
fn weights(op: &mut Lowering, at: usize, scale_at: usize, shape: &[Dim; 3]) -> Result<Int8Operand> {
    let values = op.input(at).and_then(|values| op.expect_shape(&values, shape, "a tensor of weights"))?;
    let mut parameter = |at: usize, ty: ElementType, what: &str| {
        let given = op.input_of(at, ty)?;
        match given.rank() {
            1 => op.expect_shape(&given, &shape[..1], what).map(|x| x.unsqueezed(1)),
            _ => op.expect_shape(&given, &[shape[0].clone(), shape[2].clone()], what),
        }
    };
    let (scale, zero) = (parameter(scale_at, F32, "a scale")?, parameter(scale_at + 1, values.ty, "a zero point")?);
    Ok(Int8Operand { values, zero, scale })
}

/// `a × b + bias` in `f32`. The parameters of `a` broadcast along its rows, and those of `b` along its columns.
fn matmul(op: &mut Lowering, a: &Int8Operand, b: &Int8Operand, bias: Tensor) -> Result<Tensor> {
    let [a_zero, b_zero] = [a, b].map(|operand| operand.zero.broadcast(&operand.values.shape));
    let sums = op.int8_matmul([&a.values, &a_zero], [&b.values, &b_zero])?;
    let factor = op.map([&a.scale, &b.scale], |[a, b]| a * b)?;
    scaled(op, &sums, &factor, Some(bias))
}

/// Each row of `x` as `u8`, with the parameters that span its values and 0.
fn quantize_rows(op: &mut Lowering, x: &Tensor) -> Result<Int8Operand> {
    if x.shape[0].is(1) {
        let [values, scale, zero] = quantize_dynamically(op, x)?;
        return Ok(Int8Operand { values, zero, scale });
    }
    let (low, high) = (op.reduce(x, Reduction::Min, &[1])?, op.reduce(x, Reduction::Max, &[1])?);
    let scale = op.map([&low, &high], |[low, high]| {
        let range = high.max(0) - low.min(0);
        range.equals(0).select(range.like(1), range / 255.0)
    })?;
    let zero = op.map([&low, &scale], |[low, scale]| (-low.min(0) / scale).round().clamp(0, 255).cast(U8))?;
    Ok(Int8Operand { values: quantize(op, x, &scale, &zero)?, zero, scale })
}

impl Layer {
    /// The hidden states of all steps, the last hidden state and the last cell state.
    fn run(&self, op: &mut Lowering, initial: [Tensor; 2]) -> Result<[Tensor; 3]> {
        let in_order = |x: &Tensor| if self.recurrence.reverse { x.flipped(0) } else { x.clone() };
        let (steps, projected) = (&self.projected.shape[0], in_order(&self.projected));
        let shape = [std::slice::from_ref(steps), &initial[0].shape].concat();
        let end = op.counted_loop(steps.clone(), initial.map(Item::from).into(), |op, iteration, carried| {
            let old = [carried[0].tensor()?, carried[1].tensor()?];
            let mut new = self.step(op, projected.indexed(0, iteration), old)?;
            let mut y = new[0].clone();
            if let Some(lengths) = &self.lengths {
                let time =
                    op.size(I64, if self.recurrence.reverse { steps - 1 - iteration } else { iteration.clone() })?;
                let is_active = op.map([&time, lengths], |[time, length]| time.lt(length))?;
                y = op.map([&is_active, &y], |[is_active, y]| is_active.select(y, 0))?;
                for (new, old) in new.iter_mut().zip(old) {
                    *new = op.map([&is_active, new, old], |[is_active, new, old]| is_active.select(new, old))?;
                }
            }
            Ok(Iteration::new(new.map(Item::from).into(), vec![y.unsqueezed(0)]))
        })?;
        let all = op.expect_shape(&end.scan_outputs[0], &shape, "the result")?;
        Ok([in_order(&all), end.carried[0].tensor()?.clone(), end.carried[1].tensor()?.clone()])
    }

    /// The next hidden state and cell state.
    fn step(&self, op: &mut Lowering, projected: Tensor, [hidden, cell]: [&Tensor; 2]) -> Result<[Tensor; 2]> {
        let Recurrence { activations: [f, g, h], clip, .. } = self.recurrence;
        let is_coupled = self.recurrence.cell == Cell::Lstm { input_forget: true };
        let sums = quantize_rows(op, hidden).and_then(|hidden| matmul(op, &hidden, &self.weights, projected))?;
        let gates = sums.unflattened(1, &[4.into(), self.weights.values.shape[0].clone()]);
        // The gates are in the order input, output, forget, candidate. The first three may look at a cell state.
        let gate = |op: &mut Lowering, at: usize, cell: &Tensor| {
            let mut x = gates.indexed(1, at);
            if let Some(peepholes) = self.peepholes.as_ref().filter(|_| at < 3) {
                x = op.map([&x, &peepholes.indexed(0, at), cell], |[x, peephole, cell]| x + peephole * cell)?;
            }
            op.map([&x], |[x]| activate(if at < 3 { f } else { g }, clip.map_or(x, |bound| x.clamp(-bound, bound))))
        };
        let (input, candidate) = (gate(op, 0, cell)?, gate(op, 3, cell)?);
        let forget = if is_coupled { op.map([&input], |[input]| 1.0 - input)? } else { gate(op, 2, cell)? };
        let cell = op.map([&forget, cell, &input, &candidate], |[forget, cell, input, candidate]| {
            forget * cell + input * candidate
        })?;
        let output = gate(op, 1, &cell)?;
        Ok([op.map([&output, &cell], |[output, cell]| output * activate(h, cell))?, cell])
    }
}
