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
    let attention = ir::LinearAttention { state: start, queries: q, keys: k, values: v, decays, rates };
    op.add_into(attention, vec![state.clone(), y.clone()]);
    let y = op.cast(&y.swapped(1, 2), ty)?;
    Ok([op.flatten(&y, 2..5)?, op.cast(&state, past.ty)?])
}

/// An input as `f32`, split into `count` heads.
fn operand(op: &mut Lowering, at: usize, count: usize) -> Result<Tensor> {
    let x = op.input_of(at, Class::Float).and_then(|x| op.cast(&x, F32))?;
    heads::split(op, &x, count)
}
