//! Rotary position embedding: pairs of a head's elements rotate by an angle that depends on their step.

use super::fused::refuse_flag;
use super::heads;
use crate::ops::prelude::*;

pub(super) fn rotary_embedding(op: &mut Lowering) -> Result<Tensor> {
    let [x, cos, sin] = op.inputs()?;
    let cos_sin = op.optional(3)?.map_or(Ok([cos.clone(), sin.clone()]), |ids| looked_up(op, [cos, sin], &ids))?;
    let count = op.get_or("num_heads", 0usize)?;
    embed(op, &x, count.into(), &cos_sin)
}

pub(super) fn microsoft_rotary_embedding(op: &mut Lowering) -> Result<Tensor> {
    refuse_flag(op, "is_packed_batching")?;
    // ONNX Runtime does not use it either.
    op.ignore(&["scale"]);
    let (x, ids) = (op.ranked(0, 3..=4)?, op.input(1)?);
    let ids = if ids.rank() < 2 {
        op.single(&ids).and_then(|id| counted_from(op, &id, &x.shape[x.rank() - 2]))?
    } else {
        ids
    };
    let (cos, sin) = (op.ranked(2, 2..=2)?, op.ranked(3, 2..=2)?);
    let count = match op.get_or("num_heads", 0usize)? {
        0 => x.shape[2].div_floor((&cos.shape[1] * 2).max(1)),
        count => count.into(),
    };
    let head = if x.rank() == 4 { x.shape[3].clone() } else { x.shape[2].div_floor(count.max(1)) };
    let caches = [partial_cache(op, cos, &head)?, partial_cache(op, sin, &head)?];
    let cos_sin = looked_up(op, caches, &ids)?;
    embed(op, &x, count, &cos_sin)
}

/// A cache may be as wide as half a head although `rotary_embedding_dim` rotates less. ONNX Runtime then reads it as a
/// flat list with the shorter rows end to end, and does not take the start of each wide row.
fn partial_cache(op: &mut Lowering, cache: Tensor, head: &Dim) -> Result<Tensor> {
    let (pairs, width) = (Dim::from(op.get_or("rotary_embedding_dim", 0usize)? / 2), &cache.shape[1]);
    if pairs.is(0) || *width == pairs {
        return Ok(cache);
    }
    let fits = width.equals(&pairs).or(width.equals(head.div_floor(2)).and(pairs.at_most(width)));
    op.require(fits, "a cache is for {} pairs, but a head of {} rotates {}", &[width, head, &pairs])?;
    let shape = [cache.shape[0].clone(), pairs];
    Ok(op.flatten(&cache, 0..2)?.sliced(0, 0, &shape[0] * &shape[1]).unflattened(0, &shape))
}

/// Rotates `x`, which has `count` heads side by side if it has three axes.
fn embed(op: &mut Lowering, x: &Tensor, count: Dim, cos_sin: &[Tensor; 2]) -> Result<Tensor> {
    let split = if x.rank() == 4 { x.clone() } else { heads::split(op, x, count)? };
    let width = match op.get_or("rotary_embedding_dim", 0usize)? {
        0 => split.shape[3].clone(),
        width => width.into(),
    };
    let pairs = cos_sin[0].shape.last().unwrap_or(&Dim::ZERO).clone();
    op.same(&pairs, &width.div_floor(2), "the caches are for {} pairs, but a head rotates {}")?;
    let interleaved = op.get_or("interleaved", false)?;
    let y = rotated(op, &split, cos_sin, interleaved)?;
    if x.rank() == 4 { Ok(y) } else { heads::join(op, &y) }
}

/// `[batch, steps]`: the positions from each of `starts` on.
pub(super) fn counted_from(op: &mut Lowering, starts: &Tensor, steps: &Dim) -> Result<Tensor> {
    let steps = op.iota(steps)?;
    op.map([&starts.along(0, 2), &steps], |[start, step]| start.cast(I64) + step)
}

/// The rows of the caches of cosines and sines that `ids` name.
pub(super) fn looked_up(op: &mut Lowering, [cos, sin]: [Tensor; 2], ids: &Tensor) -> Result<[Tensor; 2]> {
    let is_sound = [&cos, &sin, ids].iter().all(|x| x.rank() == 2);
    ensure!(is_sound, "the caches {cos} and {sin} and the positions {ids} must have two axes each");
    Ok([op.gather(&cos, 0, ids)?, op.gather(&sin, 0, ids)?])
}

/// Rotates the first elements of each head of `x`. The cosines and sines are `[batch, steps, pairs]`.
pub(super) fn rotated(op: &mut Lowering, x: &Tensor, [cos, sin]: &[Tensor; 2], interleaved: bool) -> Result<Tensor> {
    ensure!(x.ty.is_float() && cos.rank() == 3, "cannot rotate {x} by cosines that are {cos}");
    let (pairs, width) = (&cos.shape[2], &x.shape[3]);
    let rotary_dim = pairs * 2;
    op.require(rotary_dim.at_most(width), "{} elements are rotated, but a head has {}", &[&rotary_dim, width])?;
    let shape = [x.shape[0].clone(), x.shape[2].clone(), pairs.clone()];
    let (cos, sin) = (op.broadcast_to(cos, &shape)?, op.broadcast_to(sin, &shape)?);
    let (sizes, axis) = if interleaved { ([pairs.clone(), 2.into()], 4) } else { ([2.into(), pairs.clone()], 3) };
    // Each element is `own · cos + partner · sin`, where the first of a pair takes the sine negated.
    let negated = op.map([&sin], |[sin]| -sin)?;
    let sin = op.stack(&[negated, sin], axis - 1)?.unsqueezed(1);
    let (own, cos) = (x.sliced(3, 0, &rotary_dim).unflattened(3, &sizes), cos.unsqueezed(1).unsqueezed(axis));
    let y = op.map([&own, &own.flipped(axis), &cos, &sin], |[own, partner, cos, sin]| own * cos + partner * sin)?;
    let y = op.flatten(&y, 3..5)?;
    Ok(op.concat(&[y, x.sliced(3, &rotary_dim, (width - &rotary_dim).max(0))], 3)?.sliced(3, 0, width))
}
