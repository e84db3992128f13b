//! What stands in for attention in models that carry a state of fixed size from step to step.

use super::heads;
use crate::ops::prelude::*;

pub(super) fn linear_attention(op: &mut Lowering) -> Result<[Tensor; 2]> {
    op.ignore(&["chunk_size"]);
    let (count, shared) = (op.need::<usize>("q_num_heads")?, op.need::<usize>("kv_num_heads")?);
    ensure!(shared > 0 && count.is_multiple_of(shared), "{count} heads of queries cannot share {shared} heads of keys");
    let (ty, group) = (op.input_of(0, Class::Float)?.ty, count / shared);
    ensure!(ty != F64, "the queries are f64, but the operator is defined only up to f32");
    let (q, k, v) = (operand(op, 0, count)?, operand(op, 1, shared)?, operand(op, 2, shared)?);
    let ([batch, steps, depth], width) = ([0, 2, 3].map(|axis| q.shape[axis].clone()), v.shape[3].clone());
    let shape = |rows: &Dim, columns: &Dim| [batch.clone(), shared.into(), rows.clone(), columns.clone()];
    let k = op.expect_shape(&k, &shape(&steps, &depth), "the tensor of keys")?;
    let v = op.expect_shape(&v, &shape(&steps, &width), "the tensor of values")?;
    let q = heads::nonzero_scale(op).and_then(|scale| heads::scaled(op, &q, scale, &depth))?;
    let q = q.unflattened(1, &[shared.into(), group.into()]).swapped(2, 3);

    let rules =
        [("gated_delta", [true, true]), ("linear", [false, false]), ("gated", [true, false]), ("delta", [false, true])];
    let [is_gated, is_delta] = op.choice("update_rule", &rules)?;
    let (mut decays, mut rates) = (None, None);
    if is_gated {
        let factors = operand(op, 4, shared).and_then(|logs| op.map([&logs], |[log]| log.exp()))?;
        decays = Some(op.broadcast_to(&factors, &k.shape).map_err(|error| error.within("the decay"))?);
    }
    if is_delta {
        let beta = op.ranked(5, 3..=3).and_then(|beta| op.cast(&beta.transposed(), F32))?;
        rates = Some(op.broadcast_to(&beta, &k.shape[..3]).map_err(|error| error.within("beta"))?);
    }
    let past = match op.optional(3)? {
        Some(past) => op.expect_shape(&past, &shape(&depth, &width), "the past state")?,
        None => op.filled(ty, &shape(&depth, &width), 0),
    };
    let (start, state) = (op.cast(&past, F32)?, op.fresh(F32, &past.shape)?);
    let y = op.fresh(F32, &[&q.shape[..4], std::slice::from_ref(&width)].concat())?;
    let sizes = code!("steps: {}, group: {}, depth: {}, width: {}", &steps, group, &depth, &width);
    let operands =
        code!("queries: {}, keys: {}, values: {}, decays: {}, rates: {}", &q, &k, &v, decays.as_ref(), rates.as_ref());
    let template = "kernels::linear_attention::recur(cx, &reference::linear_attention::Steps { {}, {} }, {}, {})?";
    let call = op.call(code!(template, sizes, operands, updated(&state, &start), out(&y)))?;
    call.scratch((depth + width) * 8).flops(state.count() * steps * (2 * group + 4));
    let y = op.cast(&y.swapped(1, 2), ty)?;
    Ok([op.flatten(&y, 2..5)?, op.cast(&state, past.ty)?])
}

/// An input as `f32`, split into `count` heads.
fn operand(op: &mut Lowering, at: usize, count: usize) -> Result<Tensor> {
    let x = op.input_of(at, Class::Float).and_then(|x| op.cast(&x, F32))?;
    heads::split(op, &x, count)
}

/// A depthwise convolution over the past and the present steps.
pub(super) fn causal_conv_with_state(op: &mut Lowering) -> Result<[Tensor; 2]> {
    /// Up to this many taps make one map. More make a product.
    const MOST_UNROLLED: usize = 8;
    let (x, weights) = (op.ranked(0, 3..=3).and_then(|_| op.input_of(0, Class::Float))?, op.ranked(1, 3..=3)?);
    let (channels, steps, taps) = (&x.shape[1], &x.shape[2], &weights.shape[2].clone());
    let weights = op.expect_shape(&weights, &[channels.clone(), Dim::ONE, taps.clone()], "the kernel")?;
    op.require(Dim::ZERO.less(taps), "the kernel has {} taps, but must not be empty", &[taps])?;
    let kept = x.sliced(2, 0, (taps - 1).max(0)).shape;
    let past = match op.optional(3)? {
        Some(past) => op.expect_shape(&past, &kept, "the past state")?,
        None => op.filled(x.ty, &kept, 0),
    };
    let all = op.concat(&[past, x.clone()], 2)?;
    let (wide, weights) = (op.widen(&all)?, op.widen(&weights)?);
    let sums = if let Some(taps) = taps.to_usize().filter(|&taps| taps <= MOST_UNROLLED) {
        let terms: Vec<_> = (0..taps).flat_map(|tap| [wide.sliced(2, tap, steps), weights.indexed(2, tap)]).collect();
        op.map_all(&terms, |all| all[2..].chunks(2).fold(all[0] * all[1], |sum, pair| sum + pair[0] * pair[1]))?
    } else {
        let mut windows = wide.sliced(2, 0, steps).repeated(2, taps);
        windows.strides[2] = wide.strides[2].clone();
        op.matmul(&weights, &windows)?.indexed(2, 0)
    };
    let bias = match op.optional(2)? {
        Some(bias) => op.expect_shape(&bias, &x.shape[1..2], "the bias")?.unsqueezed(1),
        None => op.scalar(x.ty, 0),
    };
    let is_swish = op.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let y = op.map([&sums, &bias], |[sum, bias]| {
        let y = sum + bias.widened();
        if is_swish { y * y.sigmoid() } else { y }.cast(x.ty)
    })?;
    Ok([y, all.sliced(2, steps, &kept[2])])
}
