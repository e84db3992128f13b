//! The rules of matmul, convolution, pooling, attention and recurrent layers.

use sofie_base::ElementType::{self, F32, I32};

use super::expect::*;
use crate::ir::*;
use crate::{Dim, Result, ensure};

/// Checks a factor of a product that is summed in `accumulator`, and whose values must have this shape.
fn operand(what: &str, operand: &Operand, accumulator: ElementType, shape: &[Dim]) -> Result<()> {
    let values = &operand.values;
    ensure!(NUMBER.contains(&accumulator), "nothing can be summed in {accumulator}");
    shaped(what, values, shape)?;
    let Some(Quantization { zero, scale, block, .. }) = &operand.quantization else {
        ensure!(values.ty.widened() == accumulator, "{what} is {values}, which is not computed in {accumulator}");
        return Ok(());
    };
    ensure!(values.ty.is_integer(), "{what} is quantised, so it must be of integers, but is {values}");
    ensure!(scale.is_none() || accumulator.is_float(), "{what} has a scale, so it cannot be summed in {accumulator}");
    let mut shape = shape.to_vec();
    if let Some(block) = *block {
        ensure!(
            what == "b" && values.rank() == 2 && block > 0,
            "{what} is {values}, which has no blocks of {block} rows"
        );
        shape[0] = shape[0].div_ceil(block);
    }
    typed("a zero point", zero, &[values.ty, accumulator])?;
    shaped("a zero point", zero, &shape)?;
    optional("a scale", scale, accumulator, &shape)
}

pub(super) fn matmul(MatMul { a, b, bias, accumulator, .. }: &MatMul, all: &[Tensor]) -> Result<()> {
    let ((batch, [m, k]), (_, [n])) = (stack("a", &a.values)?, stack("b", &b.values)?);
    operand("a", a, *accumulator, &a.values.shape)?;
    operand("b", b, *accumulator, &join(batch, [k, n.clone()]))?;
    optional("bias", bias, *accumulator, std::slice::from_ref(&n))?;
    output(all, *accumulator, &join(batch, [m, n]))
}

/// Checks that `x` has a batch, channels, and an axis for each window.
pub(super) fn image(what: &str, x: &Tensor, windows: &[Window]) -> Result<()> {
    ensure!(x.rank() == windows.len() + 2, "{what} is {x}, but there are {} windows", windows.len());
    let moves = |window: &Window| window.stride > 0 && window.dilation > 0;
    ensure!(windows.iter().all(moves), "a window has a stride or a dilation of 0");
    Ok(())
}

pub(super) fn conv(Conv { x, weights, bias, geometry, accumulator, .. }: &Conv, all: &[Tensor]) -> Result<()> {
    let ConvGeometry { windows, groups, transposed } = geometry;
    image("x", &x.values, windows)?;
    image("weights", &weights.values, windows)?;
    let (first, second) = (&weights.values.shape[0], &weights.values.shape[1]);
    ensure!(*groups > 0 && !differ(&first.modulo(*groups), &Dim::ZERO), "{first} does not split into {groups} groups");
    let [channels, filters] =
        if *transposed { [first.clone(), second * *groups] } else { [second * *groups, first.clone()] };
    let kernel: Vec<Dim> = windows.iter().map(|window| window.kernel.clone()).collect();
    operand("weights", weights, *accumulator, &join(&weights.values.shape[..2], kernel))?;
    operand("x", x, *accumulator, &resized("x", &x.values, 1, channels)?)?;
    optional("bias", bias, *accumulator, std::slice::from_ref(&filters))?;
    let mut shape = resized("x", &x.values, 1, filters)?;
    for (size, window) in shape[2..].iter_mut().zip(windows) {
        *size = if *transposed { window.covered(size) } else { window.positions(size, false) };
    }
    output(all, *accumulator, &shape)
}

/// Checks an output of the type `ty` with an element for each window.
pub(super) fn pool(x: &Tensor, windows: &[Window], ty: ElementType, all: &[Tensor]) -> Result<()> {
    let ([y], mut shape) = (outputs(all)?, x.shape.clone());
    typed("x", x, NUMBER)?;
    image("x", x, windows)?;
    for (axis, window) in (2..).zip(windows) {
        let overhangs = differ(&size_along("the output", y, axis)?, &window.positions(&shape[axis], false));
        shape[axis] = window.positions(&shape[axis], overhangs);
    }
    output(all, ty, &shape)
}

pub(super) fn attention(attention: &Attention, all: &[Tensor]) -> Result<()> {
    let ((batch, [queries, depth]), (_, [keys, width])) =
        (stack("queries", &attention.queries)?, stack("values", &attention.values)?);
    let matrices = |rows: &Dim, columns: &Dim| join(batch, [rows.clone(), columns.clone()]);
    typed("queries", &attention.queries, &[F32])?;
    is("keys", &attention.keys, F32, &matrices(&keys, &depth))?;
    is("values", &attention.values, F32, &matrices(&keys, &width))?;
    optional("mask", &attention.mask, F32, &matrices(&queries, &keys))?;
    output(all, F32, &matrices(&queries, &width))?;
    let (y, last) = (&all[0], batch.len() + 1);
    let has_whole_rows = y.strides[last].is(1) || y.shape[last].is(1) || y.is_empty();
    ensure!(has_whole_rows, "the last axis of the output must be its innermost, but the strides are {:?}", y.strides);
    if let Band { lowest: Some(lowest), highest: Some(highest) } = &attention.band {
        ensure!(!lowest.at_most(highest).is(0), "the band from {lowest} to {highest} is out of order");
    }
    let mut found = attention.clone();
    found.find_group();
    ensure!(
        found.group == attention.group,
        "the group is {:?}, but the strides make it {:?}",
        attention.group,
        found.group
    );
    Ok(())
}

pub(super) fn recurrent(layer: &Recurrent, all: &[Tensor]) -> Result<()> {
    let (cell, ty, [every_step, last_hidden, last_cell]) = (layer.recurrence.cell, layer.projected.ty, outputs(all)?);
    let ([steps, batch, _], [hidden, _]) = (sizes("projected", &layer.projected)?, sizes("weights", &layer.weights)?);
    let (width, state) = (&hidden * cell.gates(), [batch.clone(), hidden.clone()]);
    let is_lstm = matches!(cell, Cell::Lstm { .. });
    let has_its_operands = (is_lstm || layer.peepholes.is_none() && layer.initial_cell.is_none())
        && (cell == Cell::Gru { linear_before_reset: true } || layer.candidate_bias.is_none());
    ensure!(has_its_operands, "it has an operand that {cell:?} does not take");
    typed("projected", &layer.projected, REAL)?;
    shaped("projected", &layer.projected, &[steps.clone(), batch.clone(), width.clone()])?;
    is("weights", &layer.weights, ty, &[hidden.clone(), width])?;
    optional("candidate_bias", &layer.candidate_bias, ty, &state[1..])?;
    optional("peepholes", &layer.peepholes, ty, &[&hidden * 3])?;
    optional("lengths", &layer.lengths, I32, &state[..1])?;
    optional("initial_hidden", &layer.initial_hidden, ty, &state)?;
    optional("initial_cell", &layer.initial_cell, ty, &state)?;
    is("the output of all steps", every_step, ty, &join(&[steps], &state))?;
    is("the last hidden state", last_hidden, ty, &state)?;
    is("the last cell state", last_cell, ty, &[if is_lstm { batch } else { Dim::ZERO }, hidden])
}

pub(super) fn recurrent_gradient(op: &RecurrentGradient, all: &[Tensor]) -> Result<()> {
    let (cell, ty, [gates, first_hidden, first_cell, work]) = (op.recurrence.cell, op.seeds.ty, outputs(all)?);
    let [steps, batch, hidden] = sizes("seeds", &op.seeds)?;
    let (width, state) = (&hidden * cell.gates(), [batch.clone(), hidden.clone()]);
    let parts = if cell == Cell::Rnn { 1 } else { 4 };
    ensure!(op.recurrence == Recurrence::new(cell), "it takes only a forward layer with the default activations");
    typed("seeds", &op.seeds, REAL)?;
    is("inputs", &op.inputs, ty, &[steps.clone(), batch.clone(), &hidden * parts])?;
    is("earlier", &op.earlier, ty, if matches!(cell, Cell::Gru { .. }) { &op.seeds.shape } else { &state })?;
    is("weights", &op.weights, ty, &[width.clone(), hidden])?;
    for x in [&op.last_hidden, &op.last_cell, first_hidden, first_cell] {
        is("a state", x, ty, &state)?;
    }
    is("the memory to work in", work, ty, &join(&[steps.max(3)], &state))?;
    is("the output of all steps", gates, ty, &[steps, batch, width])
}
