//! The attention operators of the standard.

use super::heads::{self, Heads};
use super::mask::Mask;
use crate::ops::prelude::*;

pub(super) fn attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let [mut q, mut k, mut v] = op.inputs()?;
    let is_packed = q.rank() == 3;
    for (x, name) in [(&mut q, "q_num_heads"), (&mut k, "kv_num_heads"), (&mut v, "kv_num_heads")] {
        if is_packed {
            *x = op.need::<usize>(name).and_then(|count| heads::split(op, x, count))?;
        } else if let (Some(count), 4) = (op.get::<usize>(name)?, x.rank()) {
            op.same(&x.shape[1], &count.into(), &format!("an input has {{}} heads, but {name} is {{}}"))?;
        }
    }
    let [past_keys, past_values] = heads::past(op, 4)?;
    let (k, v) = (heads::after(op, past_keys.as_ref(), k)?, heads::after(op, past_values.as_ref(), v)?);
    let heads = Heads::new(op, &q, &k, &v)?;
    let (mask, fully_masked) = mask(op, &heads, past_keys.map(|past| past.shape[2].clone()))?;

    let raw = op.get("scale").and_then(|scale| heads.scores(op, scale))?;
    let capped = heads::capped(op, &raw)?;
    let biased = heads.biased(op, &capped, mask.sum.as_ref())?;
    let precise = if op.get("softmax_precision")? == Some(F64) { op.cast(&biased, F64)? } else { biased.clone() };
    let weights = heads::weights(op, &precise)?;
    // The weights of a query that sees no key are NaN, and the standard wants zeros.
    let finished = |op: &mut Lowering, y: &Tensor| match &fully_masked {
        Some(fully_masked) => {
            op.map([fully_masked, y], |[fully_masked, y]| fully_masked.select(y.like(0), y).cast(q.ty))
        }
        None => op.cast(y, q.ty),
    };
    // Where the weights are an output, they exist anyway, and their NaN then stay out of the values' derivative.
    let stage = op.get_or("qk_matmul_output_mode", 0usize)?;
    let weights = match &fully_masked {
        Some(fully_masked) if stage == 3 && op.wants(3) => {
            let fully_masked = heads.grouped(&op.broadcast_to(fully_masked, &heads.shape)?);
            op.map([&fully_masked, &weights], |[fully_masked, x]| fully_masked.select(x.like(0), x))?
        }
        _ => weights,
    };
    let y = heads.weighted_values(op, &weights).and_then(|y| finished(op, &y))?;
    let mut outputs = vec![if is_packed { heads::join(op, &y)? } else { y }, k, v];

    let Some(shown) = [raw, capped, biased, weights].into_iter().nth(stage) else {
        bail!("qk_matmul_output_mode is {stage}, but must be from 0 to 3")
    };
    if op.wants(3) {
        let shown = heads.ungrouped(op, &shown)?;
        outputs.push(if stage == 3 { finished(op, &shown)? } else { op.cast(&shown, q.ty)? });
    }
    Ok(outputs)
}

/// The mask, and the queries that see no key, if there can be any. `past` counts the cached keys.
fn mask(op: &mut Lowering, heads: &Heads, past: Option<Dim>) -> Result<(Mask, Option<Tensor>)> {
    let (mut mask, keys) = (Mask::new(heads), &heads.shape[3]);
    let given = op.optional(3)?;
    if let Some(given) = &given {
        let given = if given.rank() == 0 { given.repeated(0, keys) } else { given.clone() };
        let (axis, width) = (given.rank() - 1, &given.shape[given.rank() - 1]);
        op.require(width.at_most(keys), "the mask is for {} keys, but there are only {}", &[width, keys])?;
        let term = op.map([&given], |[x]| match x.ty() {
            Bool => x.select(x.constant(0, heads.ty()), f64::NEG_INFINITY),
            _ => x.cast(heads.ty()),
        })?;
        let rest = op.filled(term.ty, &given.sliced(axis, 0, (keys - width).max(0)).shape, f64::NEG_INFINITY);
        let whole = op.concat(&[term, rest], axis)?.sliced(axis, 0, keys);
        mask.add(op, &whole)?;
    }
    let lengths = op.optional(6)?.map(|_| op.input_of(6, I64)).transpose()?;
    let first = match &lengths {
        Some(lengths) => {
            ensure!(past.is_none(), "nonpad_kv_seqlen cannot be given with past keys");
            let lengths = op.expect_shape(lengths, &heads.shape[..1], "nonpad_kv_seqlen")?;
            mask.span(op, f64::NEG_INFINITY, None, &lengths)?;
            let queries = op.size(I64, &heads.shape[2])?;
            op.map([&lengths, &queries], |[length, queries]| length - queries)?
        }
        None => op.size(I64, past.unwrap_or(Dim::ZERO))?,
    };
    let mut window = |name: &str| match op.get_or(name, -1i64)? {
        size @ ..-1 => bail!("{name} is {size}, but must be -1 or more"),
        size => Ok((size >= 0).then_some(size)),
    };
    let (before, after) = (window("left_window_size")?, window("right_window_size")?);
    let after = if op.get_or("is_causal", false)? { Some(0) } else { after };
    mask.band(op, &first, before, after)?;
    let fully_masked =
        if given.is_some() || lengths.is_some() || before.is_some() { mask.fully_masked_queries(op)? } else { None };
    Ok((mask, fully_masked))
}

pub(super) fn flex_attention(op: &mut Lowering) -> Result<Tensor> {
    let [q, k, v] = op.inputs()?;
    let heads = Heads::new(op, &q, &k, &v)?;
    let precision = op.get_or("softmax_precision", heads.ty())?;
    let scores = op.get("scale").and_then(|scale| heads.scores(op, scale))?;
    let scores = op.cast(&scores, precision).and_then(|scores| modified(op, &heads, scores, "score_mod"))?;
    let weights = heads::weights(op, &scores).and_then(|weights| modified(op, &heads, weights, "prob_mod"))?;
    heads.weighted_values(op, &weights).and_then(|y| op.cast(&y, q.ty))
}

/// `x` after the subgraph of this name, if there is one.
fn modified(op: &mut Lowering, heads: &Heads, x: Tensor, name: &str) -> Result<Tensor> {
    let Some(graph) = op.get(name)? else { return Ok(x) };
    let input = heads.ungrouped(op, &x)?;
    let outputs = op.inline(graph, vec![input.into()]).map_err(|error| error.within(name))?;
    let [y] = &outputs[..] else { bail!("{name} has {} outputs, but must have 1", outputs.len()) };
    let y = op.expect_shape(y.tensor()?, &heads.shape, &format!("the output of {name}"))?;
    ensure!(y.ty == x.ty, "{name} takes {}, but gives {}", x.ty, y.ty);
    Ok(heads.grouped(&y))
}
