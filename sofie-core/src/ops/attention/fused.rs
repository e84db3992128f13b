//! The attention that ONNX Runtime's optimiser makes of an encoder's or a decoder's layer.

use super::heads::{self, Heads};
use super::mask::Mask;
use crate::ops::prelude::*;
use crate::ops::quantized_matmul::dequantized_matmul;

/// Self-attention, with the projections of the queries, keys and values in one matrix.
pub(super) fn attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (x, projection, bias) = (op.ranked(0, 3..=3)?, op.ranked(1, 2..=2)?, op.optional(2)?);
    let projected = op.matmul(&x, &projection).and_then(|projected| with_bias(op, projected, bias.as_ref()))?;
    let (padding, bias) = (op.optional(3)?, op.optional(5)?);
    self_attention(op, &projected, padding, bias, 4)
}

/// The same with a projection of 8 bits. The rest is computed in floats.
pub(super) fn quantized_attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (x, projection, bias) = (op.ranked(0, 3..=3)?, op.ranked(1, 2..=2)?, op.input_of(2, Class::Float)?);
    let projected = dequantized_matmul(op, [x, projection], [3, 4], [6, 7], Some(bias.clone()))?;
    let (projected, padding) = (op.cast(&projected, bias.ty)?, op.optional(5)?);
    self_attention(op, &projected, padding, None, 8)
}

/// `projected` has the queries, keys and values side by side. Input `past_at` may have earlier keys and values.
fn self_attention(
    op: &mut Lowering,
    projected: &Tensor,
    padding: Option<Tensor>,
    bias: Option<Tensor>,
    past_at: usize,
) -> Result<Vec<Tensor>> {
    refuse_flag(op, "past_present_share_buffer")?;
    refuse_flag(op, "do_rotary")?;
    op.ignore(&["rotary_embedding_dim"]);
    let (total, count) = (&projected.shape[2], op.need::<usize>("num_heads")?);
    let widths: Vec<Dim> = match op.get::<Vec<usize>>("qkv_hidden_sizes")?.filter(|widths| !widths.is_empty()) {
        Some(widths) => widths.into_iter().map(Dim::from).collect(),
        None => vec![total.div_floor(3); 3],
    };
    ensure!(widths.len() == 3, "qkv_hidden_sizes is {widths:?}, but must have 3 numbers");
    op.same(total, &widths.iter().sum(), "the weights have {} columns, but the queries, keys and values take {}")?;
    let mut part =
        |at: usize| heads::split(op, &projected.sliced(2, widths[..at].iter().sum::<Dim>(), &widths[at]), count);
    let (q, mut k, mut v) = (part(0)?, part(1)?, part(2)?);
    if op.optional(past_at)?.is_some() {
        let past = op.ranked(past_at, 5..=5)?;
        op.same(&past.shape[0], &2.into(), "the past has {} parts, but keys and values are {}")?;
        (k, v) = (heads::after(op, Some(&past.indexed(0, 0)), k)?, heads::after(op, Some(&past.indexed(0, 1)), v)?);
    }
    let first = &k.shape[2] - &q.shape[2];
    let (y, _) = attend(op, [&q, &k, &v], padding, bias, &first)?;
    Ok(if op.wants(1) { vec![y, op.stack(&[k, v], 0)?] } else { vec![y] })
}

pub(super) fn multi_head_attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    for (at, name) in [(8, "past_sequence_length"), (9, "cache_indirection")] {
        refuse_input(op, at, name)?;
    }
    let (count, query) = (op.need::<usize>("num_heads")?, op.input(0)?);
    let packed = |op: &mut Lowering, x: &Tensor, parts: usize| {
        let shape = [&x.shape[..2], &[count.into(), parts.into()], &x.shape[4..]].concat();
        op.expect_shape(x, &shape, "a packed input").map(|x| x.swapped(1, 2))
    };
    let mut operands = match (op.optional(1)?, op.optional(2)?) {
        (None, None) if query.rank() == 5 => packed(op, &query, 3).map(|all| [0, 1, 2].map(|at| all.indexed(3, at)))?,
        (Some(key), None) if key.rank() == 5 => {
            let both = packed(op, &key, 2)?;
            [query, both.indexed(3, 0), both.indexed(3, 1)]
        }
        (Some(key), Some(value)) => [query, key, value],
        _ => bail!("it needs keys and values, by themselves or packed"),
    };
    // Keys and values that come split into heads are a cache, which has its bias already.
    let biased = if operands[1].rank() == 4 && op.optional(2)?.is_some() { 1 } else { 3 };
    for x in operands.iter_mut().filter(|x| x.rank() != 4) {
        *x = heads::split(op, x, count)?;
    }
    if let Some(bias) = op.optional(3)? {
        let widths = operands.each_ref().map(|x| &x.shape[3] * count);
        let bias = op.expect_shape(&bias, &[widths.iter().sum()], "the bias")?;
        for (at, x) in operands.iter_mut().enumerate().take(biased) {
            let own = bias.sliced(0, widths[..at].iter().sum::<Dim>(), &widths[at]);
            let own = own.unflattened(0, &[count.into(), Dim::ONE, x.shape[3].clone()]);
            *x = op.map([x, &own], |[x, bias]| x + bias)?;
        }
    }
    let ([q, k, v], [past_keys, past_values]) = (operands, heads::past(op, 6)?);
    let (k, v) = (heads::after(op, past_keys.as_ref(), k)?, heads::after(op, past_values.as_ref(), v)?);
    let (padding, bias) = (op.optional(4)?, op.optional(5)?);
    let first = past_keys.map_or(Dim::ZERO, |past| past.shape[2].clone());
    let (y, scores) = attend(op, [&q, &k, &v], padding, bias, &first)?;
    Ok(if op.wants(3) { vec![y, k, v, op.cast(&scores, q.ty)?] } else { vec![y, k, v] })
}

fn with_bias(op: &mut Lowering, x: Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
    let Some(bias) = bias else { return Ok(x) };
    let bias = op.expect_shape(bias, &x.shape[2..], "the bias")?;
    op.map([&x, &bias], |[x, bias]| x + bias)
}

/// The result with its heads joined, and the scores. `first` counts the keys before that of the first query.
fn attend(
    op: &mut Lowering,
    [q, k, v]: [&Tensor; 3],
    padding: Option<Tensor>,
    bias: Option<Tensor>,
    first: &Dim,
) -> Result<(Tensor, Tensor)> {
    let heads = Heads::new(op, q, k, v)?;
    let (mut mask, penalty) = (Mask::new(&heads), op.get_or("mask_filter_value", -10000.0)?);
    if let Some(padding) = padding {
        hide_padding(op, &mut mask, &heads, &padding, penalty)?;
    }
    // One query comes after all the keys that it is given.
    if op.get_or("unidirectional", false)? && !q.shape[2].is(1) {
        mask.causal(op, &q.shape[2].equals(1).select(&heads.shape[3], first))?;
    }
    bias.iter().try_for_each(|bias| mask.add(op, bias))?;
    let scores = heads::nonzero_scale(op).and_then(|scale| heads.scores(op, scale))?;
    let scores = heads.biased(op, &scores, mask.sum.as_ref())?;
    let y = heads::weights(op, &scores).and_then(|weights| heads.weighted_values(op, &weights))?;
    let y = op.cast(&y, q.ty)?;
    Ok((heads::join(op, &y)?, heads.ungrouped(op, &scores)?))
}

/// Takes a flag for each key, or else the end of each sequence's keys. After the ends may come the starts, or
/// `2 × batch + 2` offsets that only kernels for GPUs read.
fn hide_padding(op: &mut Lowering, mask: &mut Mask, heads: &Heads, padding: &Tensor, penalty: f64) -> Result<()> {
    ensure!(padding.ty.is_integer(), "the mask must be integers, but is {padding}");
    let flags = match padding.rank() {
        1 => {
            let (batch, len) = (&heads.shape[0], &padding.shape[0]);
            let has_starts = len.equals(batch * 2);
            let fits = len.equals(batch).or(&has_starts).or(len.equals(batch * 3 + 2));
            op.require(fits, "the mask has {} numbers for a batch of {}", &[len, batch])?;
            let (last, has_starts) = (padding.sliced(0, len - batch, batch), op.size(padding.ty, has_starts)?);
            let starts = op.map([&last, &has_starts], |[last, has_starts]| last * has_starts)?;
            return mask.span(op, penalty, Some(&starts), &padding.sliced(0, 0, batch));
        }
        2 => padding.unsqueezed(1).unsqueezed(1),
        3 => padding.unsqueezed(1),
        _ => return Err(Error::unsupported(format!("the mask is {padding}, but must have 1, 2 or 3 axes"))),
    };
    mask.allow(op, penalty, [&flags], |[flag]| flag.gt(0))
}

const ONLY_FOR_ONNX_RUNTIME: &str = "use the model as it was before ONNX Runtime's tools rewrote it";

/// Refuses a variant that an attribute other than 0 asks for.
pub(super) fn refuse_flag(op: &mut Lowering, name: &str) -> Result<()> {
    if op.get_or(name, false)? {
        return Err(Error::unsupported(format!("{name} is not supported")).with_help(ONLY_FOR_ONNX_RUNTIME));
    }
    Ok(())
}

/// Refuses a variant that an input asks for.
pub(super) fn refuse_input(op: &mut Lowering, at: usize, name: &str) -> Result<()> {
    if op.optional_item(at).is_some() {
        return Err(Error::unsupported(format!("the input {name} is not supported")).with_help(ONLY_FOR_ONNX_RUNTIME));
    }
    Ok(())
}
