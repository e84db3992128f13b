//! Branches and loops.

use super::prelude::*;
use crate::lower::{Bounds, Iteration};
use crate::{Graph, ValueType};

operators! {
    "If" => branch,
    "Loop" => general_loop,
    "Scan" => scan,
}

fn branch(op: &mut Lowering) -> Result<Vec<Item>> {
    let condition = op.input_of(0, Bool)?;
    let (condition, graphs) = (op.int(&condition)?, [op.need::<&Graph>("then_branch")?, op.need("else_branch")?]);
    let ([yes, no], wanted) = (graphs.map(|graph| graph.outputs.len()), op.output_count());
    ensure!(yes == no && yes >= wanted, "it has {wanted} outputs, but its branches give {yes} and {no}");
    op.branch_to_subgraphs(condition, graphs);
    Ok(Vec::new())
}

/// The body's condition counts even if the node has none of its own, as in ONNX Runtime and ONNX's reference.
fn general_loop(op: &mut Lowering) -> Result<Vec<Item>> {
    let body: &Graph = op.need("body")?;
    let [trip_count, condition] = [0, 1].map(|at| op.optional(at)?.map(|x| op.int(&x)).transpose());
    let bounds = Bounds { trip_count: trip_count?, condition: condition?.unwrap_or(Dim::ONE) };
    let initial: Vec<Item> = (2..op.input_count()).map(|at| op.item(at)).collect::<Result<_>>()?;
    let (carried, given) = (initial.len(), body.outputs.len());
    ensure!(given > carried, "its body must give a condition and {carried} carried values, but has {given} outputs");
    let as_declared = |x: Tensor, at: usize| match body.inputs.get(at).and_then(|input| input.value_type.as_ref()) {
        Some(ValueType::Tensor(_, Some(shape))) if shape.len() == 1 => Item::from(x.unsqueezed(0)),
        _ => x.into(),
    };

    // Some exporters carry the weights around the loop. Such invariant values need no variable, and stay constants.
    let names: Vec<&String> = body.required_inputs().skip(2).map(|input| &input.name).collect();
    let is_invariant = |at: usize| names.get(at) == Some(&&body.outputs[1 + at].name);
    let varying: Vec<usize> = (0..carried).filter(|&at| !is_invariant(at)).collect();
    let only_varying = |all: &[Item]| varying.iter().map(|&at| all[at].clone()).collect::<Vec<_>>();
    let with_invariants = |values: Vec<Item>| {
        let mut all = initial.clone();
        varying.iter().zip(values).for_each(|(&at, value)| all[at] = value);
        all.into_iter()
    };
    op.general_loop(
        &bounds,
        &only_varying(&initial),
        |op, index, values| {
            let first = [as_declared(op.size(I64, index)?, 0), as_declared(op.scalar(Bool, 1), 1)];
            let outputs = op.inline(body, first.into_iter().chain(with_invariants(values)).collect())?;
            let (condition, scan_outputs) = (op.int(outputs[0].tensor()?)?, stacked(&outputs[1 + carried..])?);
            Ok(Iteration { condition, carried: only_varying(&outputs[1..]), scan_outputs })
        },
        |end| with_invariants(end.carried).chain(end.scan_outputs.into_iter().map(Item::from)).collect(),
    )
}

/// Each tensor as one slice of a scan output.
fn stacked(items: &[Item]) -> Result<Vec<Tensor>> {
    items.iter().map(|item| Ok(item.tensor()?.unsqueezed(0))).collect()
}

fn scan(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (body, scanned): (&Graph, usize) = (op.need("body")?, op.need("num_scan_inputs")?);
    let first = usize::from(op.opset < 9);
    let mut states: Vec<Tensor> = (first..op.input_count()).map(|at| op.input(at)).collect::<Result<_>>()?;
    ensure!((1..=states.len()).contains(&scanned), "it scans {scanned} of its {} inputs", states.len());
    let mut inputs = states.split_off(states.len() - scanned);
    let given = body.outputs.len();
    ensure!(given >= states.len(), "it has {} states, but its body gives {given} outputs", states.len());
    if op.opset < 9 {
        return batched_scan(op, body, &states, &inputs);
    }
    let (axes, directions) = (list(op, "scan_input_axes", scanned)?, list(op, "scan_input_directions", scanned)?);
    for (x, (axis, direction)) in inputs.iter_mut().zip(axes.into_iter().zip(directions)) {
        *x = in_direction(x.moved(checked_axis(axis, x.rank())?, 0), direction)?;
    }
    let count = given - states.len();
    let (axes, directions) = (list(op, "scan_output_axes", count)?, list(op, "scan_output_directions", count)?);
    let (mut finals, outputs) = scan_first_axis(op, body, states, &inputs)?;
    for (y, (axis, direction)) in outputs.into_iter().zip(axes.into_iter().zip(directions)) {
        let axis = checked_axis(axis, y.rank())?;
        finals.push(in_direction(y, direction)?.moved(0, axis));
    }
    Ok(finals)
}

/// An attribute with one integer for each of `count` tensors, which are 0 by default.
fn list(op: &mut Lowering, name: &str, count: usize) -> Result<Vec<i64>> {
    let values = op.get_or(name, vec![0; count])?;
    ensure!(values.len() == count, "attribute {name:?} has {} values, but needs {count}", values.len());
    Ok(values)
}

fn in_direction(x: Tensor, direction: i64) -> Result<Tensor> {
    ensure!(direction == 0 || direction == 1, "a direction is {direction}, but must be 0 or 1");
    Ok(if direction == 1 { x.flipped(0) } else { x })
}

/// The last states and the outputs of a scan along the first axis.
fn scan_first_axis<'m>(
    op: &mut Lowering<'_, 'm>,
    body: &'m Graph,
    states: Vec<Tensor>,
    inputs: &[Tensor],
) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
    let (length, carried) = (common_size(op, inputs, 0)?, states.len());
    let end = op.counted_loop(length, states.into_iter().map(Item::from).collect(), |op, iteration, states| {
        let slices = inputs.iter().map(|x| x.indexed(0, iteration).into());
        let mut outputs = op.inline(body, states.into_iter().chain(slices).collect())?;
        let scan_outputs = stacked(&outputs.split_off(carried))?;
        Ok(Iteration::new(outputs, scan_outputs))
    })?;
    Ok((end.carried.iter().map(|state| state.tensor().cloned()).collect::<Result<_>>()?, end.scan_outputs))
}

fn common_size(op: &mut Lowering, tensors: &[Tensor], axis: usize) -> Result<Dim> {
    ensure!(tensors.iter().all(|x| x.rank() > axis), "an input has no axis {axis} to scan along");
    let message = "the inputs are scanned together, but have the sizes {} and {}";
    tensors.iter().try_fold(tensors[0].shape[axis].clone(), |size, x| op.same(&size, &x.shape[axis], message))
}

/// The scan of opset 8, in which every tensor starts with a batch. Outputs are 0 past the length of their sequence.
fn batched_scan<'m>(
    op: &mut Lowering<'_, 'm>,
    body: &'m Graph,
    states: &[Tensor],
    inputs: &[Tensor],
) -> Result<Vec<Tensor>> {
    let (batch, longest) = (common_size(op, &[states, inputs].concat(), 0)?, common_size(op, inputs, 1)?);
    let lengths =
        op.optional(0)?.map(|x| op.expect_shape(&x, std::slice::from_ref(&batch), "the lengths")).transpose()?;
    let directions = list(op, "directions", inputs.len())?;
    let end = op.counted_loop(batch, Vec::new(), |op, at, _| {
        let length = lengths.as_ref().map_or_else(|| Ok(longest.clone()), |all| op.int(&all.indexed(0, at)))?;
        let fits = length.less(0).not().and(length.at_most(&longest));
        op.require(fits, "a length is {}, but the inputs have {} steps", &[&length, &longest])?;
        let slices = inputs
            .iter()
            .zip(&directions)
            .map(|(x, &way)| in_direction(x.indexed(0, at).sliced(0, 0, length.max(0)), way));
        let slices = slices.collect::<Result<Vec<_>>>()?;
        let (mut results, outputs) =
            scan_first_axis(op, body, states.iter().map(|x| x.indexed(0, at)).collect(), &slices)?;
        for y in outputs {
            let rest = op.filled(y.ty, &y.sliced(0, 0, &longest - &y.shape[0]).shape, 0);
            results.push(op.concat(&[y, rest], 0)?);
        }
        Ok(Iteration::new(Vec::new(), results.iter().map(|y| y.unsqueezed(0)).collect()))
    })?;
    Ok(end.scan_outputs)
}
