//! Operators that read the elements that indices name.

use super::axes::natural;
use super::prelude::*;
use crate::ir::{Index, IndexMode};

operators! {
    "Gather" => gather,
    "GatherElements" => gather_elements,
    "GatherND" => gather_nd,
    "ReverseSequence" => reverse_sequence,
    "OneHot" => one_hot,
}

fn gather(op: &mut Lowering) -> Result<Tensor> {
    let [x, indices] = op.inputs()?;
    let axis = op.axis(0, x.rank())?;
    op.gather(&x, axis, &indices)
}

fn gather_elements(op: &mut Lowering) -> Result<Tensor> {
    let (x, indices) = (op.input(0)?, index_input(op, 1)?);
    let axis = op.axis(0, x.rank())?;
    elements(op, &x, axis, &indices)
}

/// An input of indices, as `i64`.
pub(super) fn index_input(op: &mut Lowering, at: usize) -> Result<Tensor> {
    let indices = op.input_of(at, Class::Integer)?;
    op.cast(&indices, I64)
}

/// `indices` as an index of single elements along `axis` of `x`.
pub(super) fn element_index(op: &mut Lowering, x: &Tensor, axis: usize, indices: &Tensor) -> Result<Index> {
    ensure!(x.rank() == indices.rank(), "the data is {x} and the indices are {indices}, but their ranks must be equal");
    for other in (0..x.rank()).filter(|&other| other != axis) {
        let (wanted, size) = (&indices.shape[other], &x.shape[other]);
        let message = format!("the indices have size {{}} on axis {other}, but the data has only {{}}");
        op.require(wanted.at_most(size), &message, &[wanted, size])?;
    }
    Ok(Index { indices: indices.clone(), mode: IndexMode::Elements { axis } })
}

/// Each element of `indices` replaced by the one of `x` at the same position, but at that index of `axis`.
fn elements(op: &mut Lowering, x: &Tensor, axis: usize, indices: &Tensor) -> Result<Tensor> {
    let index = element_index(op, x, axis, indices)?;
    let mut others = (0..x.rank()).filter(|&other| other != axis);
    if others.clone().all(|other| indices.repeats_along(other) && indices.shape[other].is_at_least(1)) {
        let x = others.by_ref().fold(x.clone(), |x, other| x.sliced(other, 0, &indices.shape[other]));
        return op.gather(&x, axis, &indices.permuted(&[axis]));
    }
    op.add(ir::GatherIndexed { x: x.clone(), index }, x.ty, &indices.shape)
}

/// `indices` as an index of slices of `x`, and the shape of all the slices that it names.
pub(super) fn slice_index(op: &mut Lowering, x: &Tensor, batch: usize, indices: &Tensor) -> Result<(Index, Vec<Dim>)> {
    ensure!(batch < x.rank().min(indices.rank()), "{x} and {indices} must have more than {batch} axes");
    let (index_shape, depth) = indices.shape.split_at(indices.rank() - 1);
    let Some(depth) = depth[0].to_usize() else {
        let facts = format!("the last size of the indices {indices} settles a rank, so it must be known");
        return Err(Error::unsupported(facts).with_help("fix it with --dim NAME=VALUE"));
    };
    let most = x.rank() - batch;
    ensure!((1..=most).contains(&depth), "an index into {x} must have 1 to {most} parts, but has {depth}");
    for (size, wanted) in x.shape.iter().zip(index_shape).take(batch) {
        op.same(size, wanted, "the data has a batch size of {}, but the indices have {}")?;
    }
    let index = Index { indices: indices.clone(), mode: IndexMode::Slices { batch } };
    Ok((index, [index_shape, &x.shape[batch + depth..]].concat()))
}

fn gather_nd(op: &mut Lowering) -> Result<Tensor> {
    let (x, indices, batch) = (op.input(0)?, index_input(op, 1)?, op.get_or("batch_dims", 0)?);
    let (index, shape) = slice_index(op, &x, batch, &indices)?;
    let last = indices.rank() - 1;
    if batch == 0 && indices.shape[last].is(1) {
        return op.gather(&x, 0, &indices.indexed(last, 0));
    }
    op.add(ir::GatherIndexed { x: x.clone(), index }, x.ty, &shape)
}

fn reverse_sequence(op: &mut Lowering) -> Result<Tensor> {
    let (x, lengths) = (op.ranked(0, 2..)?, index_input(op, 1)?);
    let (batch, time) = (op.get_or("batch_axis", 1usize)?, op.get_or("time_axis", 0usize)?);
    ensure!(matches!((batch, time), (0, 1) | (1, 0)), "the axes must be 0 and 1, but are {batch} and {time}");
    let lengths = op.expect_shape(&lengths, &x.shape[batch..=batch], "the list of lengths")?;
    let lengths = within(op, &lengths, &x.shape[time], "a length is {}, but must be between 0 and {}")?;
    let steps = op.iota(&x.shape[time])?.along(time, x.rank());
    let indices = op.map([&steps, &lengths.along(batch, x.rank())], |[step, length]| {
        step.lt(length).select(length - 1 - step, step)
    })?;
    elements(op, &x, time, &indices.broadcast(&x.shape))
}

/// A copy of `numbers`, which fails with `message` if one is negative or above `most`.
pub(super) fn within(op: &mut Lowering, numbers: &Tensor, most: &Dim, message: &'static str) -> Result<Tensor> {
    op.add(ir::CheckRange { x: numbers.clone(), most: most.clone(), message }, I64, &numbers.shape)
}

fn one_hot(op: &mut Lowering) -> Result<Tensor> {
    let (indices, depth, values) = (op.input_of(0, Class::Number)?, op.input_of(1, Class::Number)?, op.input(2)?);
    let (rank, values) = (indices.rank() + 1, op.expect_shape(&values, &[2.into()], "the pair of values")?);
    let (axis, depth) = (op.axis(-1, rank)?, op.cast(&depth, I64).and_then(|depth| op.single(&depth))?);
    let size = op.int(&depth).and_then(|size| natural(op, &size))?;
    let classes = op.iota(size)?.along(axis, rank);
    let indices = op.map([&indices.unsqueezed(axis), &depth], |[index, depth]| {
        let index = index.cast(I64);
        index.lt(0).select(index + depth, index)
    })?;
    let [off, on] = [0, 1].map(|at| values.indexed(0, at));
    op.map([&indices, &classes, &on, &off], |[index, class, on, off]| index.equals(class).select(on, off))
}
