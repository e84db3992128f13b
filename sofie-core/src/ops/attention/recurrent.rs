//! What stands in for attention in models that carry a state of fixed size from step to step.

use super::heads;
use crate::lower::Iteration;
use crate::ops::prelude::*;

pub(super) fn linear_attention(op: &mut Lowering) -> Result<Vec<Tensor>> {
    op.ignore(&["chunk_size"]);
    let (count, shared) = (op.need::<usize>("q_num_heads")?, op.need::<usize>("kv_num_heads")?);
    ensure!(shared > 0 && count.is_multiple_of(shared), "{count} heads of queries cannot share {shared} heads of keys");
    let (ty, group) = (op.input_of(0, Class::Float)?.ty, count / shared);
    ensure!(ty != F64, "the queries are f64, but the operator is defined only up to f32");
    let (mut q, mut k) = (operand(op, 0, count)?, operand(op, 1, shared)?);
    // The state has a head for each head of values. With `v_num_heads`, several share their queries and keys.
    let shared = match op.get_or("v_num_heads", 0usize)? {
        0 => shared,
        heads => {
            let fits = count == shared && heads.is_multiple_of(shared);
            ensure!(fits, "{heads} heads of values cannot share {count} heads of queries and {shared} of keys");
            (q, k) =
                (op.flatten(&q.repeated(2, heads / shared), 1..3)?, op.flatten(&k.repeated(2, heads / shared), 1..3)?);
            heads
        }
    };
    let v = operand(op, 2, shared)?;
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
    let attention = ir::LinearAttention { state: op.cast(&past, F32)?, queries: q, keys: k, values: v, decays, rates };
    let [state, y] = recur(op, attention.clone())?;
    let y = op.cast(&y.swapped(1, 2), ty)?;
    let mut outputs = vec![op.flatten(&y, 2..5)?, op.cast(&state, past.ty)?];
    if op.wants(2) {
        outputs.push(all_states(op, &attention).and_then(|states| op.cast(&states, past.ty))?);
    }
    Ok(outputs)
}

/// The last state and the results.
fn recur(op: &mut Lowering, attention: ir::LinearAttention) -> Result<[Tensor; 2]> {
    let shape = [&attention.queries.shape[..4], &attention.values.shape[3..]].concat();
    let outputs = [op.fresh(F32, &attention.state.shape)?, op.fresh(F32, &shape)?];
    op.add_into(attention, outputs.to_vec());
    Ok(outputs)
}

/// `[batch, steps, heads, depth, width]`: the state after each step.
fn all_states(op: &mut Lowering, whole: &ir::LinearAttention) -> Result<Tensor> {
    let end = op.counted_loop(whole.keys.shape[2].clone(), vec![whole.state.clone().into()], |op, step, carried| {
        let at_step = |x: &Tensor| x.sliced(2, step, 1);
        let attention = ir::LinearAttention {
            state: carried[0].tensor()?.clone(),
            queries: at_step(&whole.queries),
            keys: at_step(&whole.keys),
            values: at_step(&whole.values),
            decays: whole.decays.as_ref().map(at_step),
            rates: whole.rates.as_ref().map(at_step),
        };
        let [state, _] = recur(op, attention)?;
        Ok(Iteration::new(vec![state.clone().into()], vec![state.unsqueezed(0)]))
    })?;
    Ok(end.scan_outputs[0].swapped(0, 1))
}

/// An input as `f32`, split into `count` heads.
fn operand(op: &mut Lowering, at: usize, count: usize) -> Result<Tensor> {
    let x = op.input_of(at, Class::Float).and_then(|x| op.cast(&x, F32))?;
    heads::split(op, &x, count)
}
