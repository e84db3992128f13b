//! The attention of language models that are exported for ONNX Runtime, which updates their cache as well.

use super::fused::{refuse_flag, refuse_input};
use super::heads::{self, Heads};
use super::mask::Mask;
use super::rotary;
use crate::ops::prelude::*;

pub(super) fn group_query_attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    refuse_flag(op, "sliding_window_cache")?;
    for (at, name) in [(12, "k_scale"), (13, "v_scale"), (16, "query_seqlens")] {
        refuse_input(op, at, name)?;
    }
    op.choice("k_quant_type", &[("NONE", ())])?;
    op.choice("v_quant_type", &[("NONE", ())])?;
    op.ignore(&["kv_cache_bit_width"]);
    let [q, k, v] = operands(op)?;
    let (mut q, mut k) = (normalised(op, q, 14, "q_norm_epsilon")?, normalised(op, k, 15, "k_norm_epsilon")?);
    let (batch, steps) = (q.shape[0].clone(), q.shape[2].clone());
    // A layer that reads the cache of another brings no keys of its own.
    let fits = k.shape[2].equals(&steps).or(k.shape[2].not());
    op.require(
        fits,
        "there are {} new keys, but there must be none or one for each of {} queries",
        &[&k.shape[2], &steps],
    )?;
    let total = op.input(6).and_then(|total| op.int(&total))?;
    op.require(steps.at_most(&total), "it has {} new steps, but {} in all", &[&steps, &total])?;
    let total = total.max(0);
    let lasts = op.input_of(5, Class::Integer).and_then(|lasts| op.reshape(&lasts, &[batch]))?;
    let ends = op.map([&lasts], |[last]| last.cast(I64) + 1)?;
    let (is_prompt, new) = (op.size(Bool, steps.equals(&total))?, op.size(I64, &steps)?);
    let starts = op.map([&is_prompt, &ends, &new], |[is_prompt, end, new]| is_prompt.select(end.like(0), end - new))?;

    let (cos, sin, ids) = (op.optional(7)?, op.optional(8)?, op.optional(9)?);
    let interleaved = op.get_or("rotary_interleaved", false)?;
    if op.get_or("do_rotary", false)? {
        let (Some(cos), Some(sin)) = (cos, sin) else { bail!("do_rotary needs cos_cache and sin_cache") };
        let ids = match ids {
            Some(ids) => given_positions(op, &ids, &is_prompt, &steps)?,
            None => rotary::counted_from(op, &starts, &steps)?,
        };
        let cos_sin = rotary::looked_up(op, [cos, sin], &ids)?;
        q = rotary::rotated(op, &q, &cos_sin, interleaved)?;
        k = rotary::rotated(op, &k, &cos_sin.map(|table| table.sliced(1, 0, &k.shape[2])), interleaved)?;
    }
    let [past_keys, past_values] = heads::past(op, 3)?;
    let (k, v) = (cached(op, past_keys, &k, &starts, &total)?, cached(op, past_values, &v, &starts, &total)?);

    let heads = Heads::new(op, &q, &k.sliced(2, 0, &total), &v.sliced(2, 0, &total))?;
    let mut mask = Mask::new(&heads);
    mask.span(op, f64::NEG_INFINITY, None, &ends)?;
    let before = Some(op.get_or("local_window_size", -1i64)?).filter(|&size| size > 0).map(|size| size - 1);
    let after = op.get_or("causal", true)?.then_some(0);
    mask.band(op, &starts, before, after)?;
    op.optional(10)?.iter().try_for_each(|bias| mask.add(op, bias))?;
    let scores = heads::nonzero_scale(op).and_then(|scale| heads.scores(op, scale))?;
    let scores = heads::capped(op, &scores).and_then(|scores| heads.biased(op, &scores, mask.sum.as_ref()))?;
    let weights = weights_with_sink(op, &heads, &scores)?;
    let mut y = heads.weighted_values(op, &weights)?;
    // Padding may lie so far past the last key that its window has none.
    if let Some(fully_masked) = before.map(|_| mask.fully_masked_queries(op)).transpose()?.flatten() {
        y = op.map([&fully_masked, &y], |[fully_masked, y]| fully_masked.select(y.like(0), y))?;
    }
    let y = op.cast(&y, q.ty)?;
    refuse_flag(op, "qk_output")?;
    Ok(vec![heads::join(op, &y)?, k, v])
}

/// The queries, keys and values, which may be side by side in the first input.
fn operands(op: &mut Lowering) -> Result<[Tensor; 3]> {
    let (heads, shared, query) = (op.need::<usize>("num_heads")?, op.need::<usize>("kv_num_heads")?, op.input(0)?);
    if op.optional(1)?.is_some() {
        let [_, k, v] = op.inputs()?;
        return Ok([heads::split(op, &query, heads)?, heads::split(op, &k, shared)?, heads::split(op, &v, shared)?]);
    }
    let (heads, shared) = (Dim::from(heads), Dim::from(shared));
    let all = heads::split(op, &query, &heads + &shared * 2)?;
    Ok([all.sliced(1, 0, &heads), all.sliced(1, &heads, &shared), all.sliced(1, heads + &shared, shared)])
}

/// The positions that `position_ids` gives. On the first prompt they count on from its first element.
fn given_positions(op: &mut Lowering, ids: &Tensor, is_prompt: &Tensor, steps: &Dim) -> Result<Tensor> {
    ensure!(ids.ty == I64 && ids.rank() == 2, "position_ids must be i64 with two axes, but is {ids}");
    op.require(steps.at_most(&ids.shape[1]), "position_ids has {} steps, but needs {}", &[&ids.shape[1], steps])?;
    let counted = rotary::counted_from(op, &ids.permuted(&[]), steps)?;
    op.map([is_prompt, &counted, &ids.sliced(1, 0, steps)], |[is_prompt, counted, id]| is_prompt.select(counted, id))
}

/// Each head of `x` over its root mean square, if input `at` has weights for that.
fn normalised(op: &mut Lowering, x: Tensor, at: usize, epsilon: &str) -> Result<Tensor> {
    let epsilon = op.get_or("qk_norm_epsilon", 1e-6).and_then(|common| op.get_or(epsilon, common))?;
    op.optional(at)?.map_or(Ok(x.clone()), |weights| op.norm(&x, epsilon, false, Some(&weights), None))
}

/// The past, with room for `total` steps, and with `new` written from each sequence's start on.
fn cached(op: &mut Lowering, past: Option<Tensor>, new: &Tensor, starts: &Tensor, total: &Dim) -> Result<Tensor> {
    let with_steps = |steps: &Dim| new.sliced(2, 0, steps).shape;
    let held = past.as_ref().and_then(|past| past.shape.get(2)).map_or(Dim::ZERO, Dim::clone);
    let past = past.map(|past| op.expect_shape(&past, &with_steps(&held), "the past")).transpose()?;
    let (room, sizes) = (held.max(total), &new.shape);
    let before = total - &sizes[2];
    op.require(before.at_most(&held), "{} steps come before the new ones, but the past has {}", &[&before, &held])?;
    let zeros = op.filled(new.ty, &with_steps(&(&room - held).max(0)), 0);
    let grown = heads::after(op, past.as_ref(), zeros)?;
    if new.is_empty() {
        return Ok(grown);
    }
    op.write_cache(&grown, new, starts, false)
}

/// The softmax of the scores. A sink is one more score of each head, which takes weight but has no value.
fn weights_with_sink(op: &mut Lowering, heads: &Heads, scores: &Tensor) -> Result<Tensor> {
    let is_smooth = op.get_or("smooth_softmax", -1i64)? == 1;
    let sink = match op.optional(11)? {
        Some(sink) => op.expect_shape(&sink, &heads.shape[1..2], "head_sink")?.along(1, 4),
        None if is_smooth => op.scalar(scores.ty, 0),
        None => return heads::weights(op, scores),
    };
    let sink = op.cast(&sink, scores.ty)?.broadcast(&[&heads.shape[..3], &[Dim::ONE]].concat());
    let axis = scores.rank() - 1;
    let all = op.concat(&[scores.clone(), heads.grouped(&sink)], axis)?;
    Ok(heads::weights(op, &all)?.sliced(axis, 0, &heads.shape[3]))
}
