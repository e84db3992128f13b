//! Sequences of tensors. One whose length and order are known is only a list of tensors, and costs nothing.

use super::axes::natural;
use super::prelude::*;
use crate::lower::{Iteration, Ragged, Sequence};
use crate::{Graph, ValueType};

operators! {
    "ConcatFromSequence" => concat,
    "SequenceAt" => at,
    "SequenceConstruct" => construct,
    "SequenceEmpty" => empty,
    "SequenceErase" => erase,
    "SequenceInsert" => insert,
    "SequenceLength" => length,
    "SequenceMap" => map,
    "SplitToSequence" => split,
}

/// The most parts of a split that are lowered one by one. A longer one is made by a loop.
const MOST_STATIC: usize = 1024;

fn sequence(op: &mut Lowering) -> Result<Sequence> {
    op.item(0)?.sequence().cloned().map_err(|error| error.within("input 0"))
}

/// The position in an input, or else `default`. Negative ones count from `len`, and all are less than `len + slack`.
fn position(op: &mut Lowering, input: usize, default: Dim, len: &Dim, slack: i64) -> Result<Dim> {
    let at = op.optional(input)?.map_or(Ok(default), |x| op.int(&x))?;
    let fits = at.less(len + slack).and((-len).at_most(&at));
    op.require(fits, "position {} is out of range for a sequence of {} tensors", &[&at, len])?;
    Ok(at.less(0).select(&at + len, &at))
}

fn empty(op: &mut Lowering) -> Result<Sequence> {
    Ok(Sequence::empty(op.get_or("dtype", F32)?))
}

fn construct(op: &mut Lowering) -> Result<Sequence> {
    let tensors = op.all_inputs()?;
    let ty = tensors[0].ty;
    tensors.iter().find(|x| x.ty != ty).map_or(Ok(()), |x| bail!("a sequence of {ty} cannot hold {x}"))?;
    Ok(Sequence::Static(ty, tensors.into()))
}

fn length(op: &mut Lowering) -> Result<Tensor> {
    let len = sequence(op)?.len();
    op.size(I64, len)
}

fn at(op: &mut Lowering) -> Result<Tensor> {
    let (sequence, _) = (sequence(op)?, op.input(1)?);
    let at = position(op, 1, Dim::ZERO, &sequence.len(), 0)?;
    op.nth(&sequence, &at)
}

fn insert(op: &mut Lowering) -> Result<Sequence> {
    let (sequence, x) = (sequence(op)?, op.input(1)?);
    let at = position(op, 2, sequence.len(), &sequence.len(), 1)?;
    op.with_tensor(sequence, &at, x)
}

fn erase(op: &mut Lowering) -> Result<Sequence> {
    let sequence = sequence(op)?;
    let (at, len) = (position(op, 1, (-1).into(), &sequence.len(), 0)?, sequence.len());
    match (sequence, at.to_usize()) {
        (Sequence::Static(ty, mut tensors), Some(at)) => {
            tensors.remove(at);
            Ok(Sequence::Static(ty, tensors))
        }
        (sequence, _) => {
            let ragged = op.ragged(&sequence)?;
            let rows = [ragged.table.sliced(0, 0, &at), ragged.table.sliced(0, &at + 1, len - at - 1)];
            Ok(Sequence::Ragged(Ragged { table: op.concat(&rows, 0)?, ..ragged }))
        }
    }
}

fn concat(op: &mut Lowering) -> Result<Tensor> {
    let (sequence, axis, stacks): (_, i64, _) = (sequence(op)?, op.need("axis")?, op.get_or("new_axis", false)?);
    op.require(sequence.len().select(1, 0), "the sequence is empty", &[])?;
    let part = |x: &Tensor| {
        let axis = checked_axis(axis, x.rank() + usize::from(stacks))?;
        Ok((if stacks { x.unsqueezed(axis) } else { x.clone() }, axis))
    };
    if let Sequence::Static(_, tensors) = &sequence {
        let (parts, axes): (Vec<Tensor>, Vec<usize>) = tensors.to_vec().iter().map(part).collect::<Result<_>>()?;
        return op.concat(&parts, axes[0]);
    }
    let end = op.counted_loop(sequence.len(), Vec::new(), |op, iteration, _| {
        let (x, axis) = part(&op.nth(&sequence, iteration)?)?;
        Ok(Iteration::new(Vec::new(), vec![x.moved(axis, 0)]))
    })?;
    let y = &end.scan_outputs[0];
    Ok(y.moved(0, checked_axis(axis, y.rank())?))
}

fn split(op: &mut Lowering) -> Result<Sequence> {
    let (x, given, keeps_axis) = (op.input(0)?, op.optional(1)?, op.get_or("keepdims", true)?);
    let axis = op.axis(0, x.rank())?;
    let size = &x.shape[axis];
    match given {
        Some(lengths) if lengths.rank() > 0 => split_by_lengths(op, &x, axis, &lengths),
        _ => {
            let chunk = given.as_ref().map_or(Ok(Dim::ONE), |chunk| op.int(chunk))?;
            op.require(Dim::ZERO.less(&chunk), "the length of a part is {}, but must be positive", &[&chunk])?;
            let chunk = chunk.max(1);
            let parts = sequences_from_fn(op, size.div_ceil(&chunk), &[x.ty], |_, at| {
                let length = if chunk.is(1) { Dim::ONE } else { (size - at * &chunk).min(&chunk) };
                let keeps_axis = keeps_axis || given.is_some();
                Ok(vec![if keeps_axis { x.sliced(axis, at * &chunk, length) } else { x.indexed(axis, at) }])
            });
            Ok(parts?.remove(0))
        }
    }
}

fn split_by_lengths(op: &mut Lowering, x: &Tensor, axis: usize, lengths: &Tensor) -> Result<Sequence> {
    ensure!(lengths.rank() == 1, "the lengths must have one axis, but are {lengths}");
    let (size, message) = (&x.shape[axis], format!("the parts add up to {{}}, but axis {axis} has size {{}}"));
    let cut = |op: &mut Lowering, parts: Sequence, start: &Dim, length: &Dim| {
        let length = natural(op, length)?;
        let (end, last) = (start + &length, parts.len());
        op.require(end.at_most(size), &message, &[&end, size])?;
        Ok::<_, Error>((op.with_tensor(parts, &last, x.sliced(axis, start, length))?, end))
    };
    let (mut parts, mut end) = (Sequence::empty(x.ty), Dim::ZERO);
    if lengths.shape[0].to_usize().is_some_and(|count| count <= MOST_STATIC) {
        for length in op.ints(lengths)? {
            (parts, end) = cut(op, parts, &end, &length)?;
        }
    } else {
        let initial = vec![parts.into(), op.scalar(I64, 0).into()];
        let last = op.counted_loop(lengths.shape[0].clone(), initial, |op, iteration, carried| {
            let (start, length) = (op.count(carried[1].tensor()?)?, op.int(&lengths.indexed(0, iteration))?);
            let (parts, end) = cut(op, carried[0].sequence()?.clone(), &start, &length)?;
            Ok(Iteration::new(vec![parts.into(), op.size(I64, end)?.into()], Vec::new()))
        })?;
        (parts, end) = (last.carried[0].sequence()?.clone(), op.count(last.carried[1].tensor()?)?);
    }
    op.same(&end, size, &message)?;
    Ok(parts)
}

fn map(op: &mut Lowering) -> Result<Vec<Sequence>> {
    let (body, mut len): (&Graph, _) = (op.need("body")?, sequence(op)?.len());
    let inputs: Vec<Item> = (0..op.input_count()).map(|at| op.item(at)).collect::<Result<_>>()?;
    for other in inputs.iter().filter_map(|item| item.sequence().ok()) {
        len = op.same(&len, &other.len(), "its sequences have {} and {} tensors")?;
    }
    let declared = body.outputs.iter().map(|output| match output.value_type {
        Some(ValueType::Tensor(ty, _)) => Ok(ty),
        _ => bail!("the body's output {:?} must be declared as a tensor", output.name),
    });
    sequences_from_fn(op, len, &declared.collect::<Result<Vec<_>>>()?, |op, at| {
        let argument = |item: &Item| item.sequence().map_or(Ok(item.clone()), |all| op.nth(all, at).map(Item::from));
        let arguments = inputs.iter().map(argument).collect::<Result<_>>()?;
        op.inline(body, arguments)?.iter().map(|item| item.tensor().cloned()).collect()
    })
}

/// Sequences of these types, each with `count` tensors. `make` gives the tensors at one position.
fn sequences_from_fn<'w, 'm>(
    op: &mut Lowering<'w, 'm>,
    count: Dim,
    types: &[ElementType],
    mut make: impl FnMut(&mut Lowering<'w, 'm>, &Dim) -> Result<Vec<Tensor>>,
) -> Result<Vec<Sequence>> {
    let mut append = |op: &mut Lowering<'w, 'm>, at: &Dim, sequences: Vec<Sequence>| -> Result<Vec<Sequence>> {
        let pairs = make(op, at)?.into_iter().zip(sequences.into_iter().map(|all| (all.len(), all)));
        pairs.map(|(x, (last, all))| op.with_tensor(all, &last, x)).collect()
    };
    let empty: Vec<Sequence> = types.iter().map(|&ty| Sequence::empty(ty)).collect();
    if let Some(count) = count.to_usize().filter(|&count| count <= MOST_STATIC) {
        return (0..count).try_fold(empty, |sequences, at| append(op, &at.into(), sequences));
    }
    let sequences = |items: &[Item]| items.iter().map(|item| item.sequence().cloned()).collect::<Result<Vec<_>>>();
    let end = op.counted_loop(count, empty.into_iter().map(Item::from).collect(), |op, iteration, carried| {
        Ok(Iteration::new(
            append(op, iteration, sequences(&carried)?)?.into_iter().map(Item::from).collect(),
            Vec::new(),
        ))
    })?;
    sequences(&end.carried)
}
