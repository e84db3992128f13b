//! Cumulative sums and products.

use super::prelude::*;
use crate::lower::Iteration;

operators! {
    "CumSum" => |op| cumulate(op, Reduction::Sum),
    "CumProd" => |op| cumulate(op, Reduction::Product),
    "LogCumSumExp" => log_cum_sum_exp,
}

fn cumulate(op: &mut Lowering, reduction: Reduction) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    let (given, rank) = (op.input(1).and_then(|axis| op.int(&axis))?, Dim::from(x.rank()));
    let fits = given.less(&rank).and((-&rank).at_most(&given));
    op.require(fits, "axis {} is out of range for rank {}", &[&given, &rank])?;
    let wide = op.widen(&x)?;
    let (wide, axis) = around_axis(op, &wide, &given.less(0).select(&given + rank, &given), x.rank())?;
    let (exclusive, reverse, shape) =
        (op.get_or("exclusive", false)?, op.get_or("reverse", false)?, wide.shape.clone());
    let y = op.add(ir::Cumulative { x: wide, axis, reduction, exclusive, reverse }, x.ty.widened(), &shape)?;
    op.cast(&Tensor::dense(y.value, y.ty, &x.shape), x.ty)
}

/// No one shift keeps the exponentials of all prefixes in range, so each step adds in the log domain. The total is
/// `f64`, because the late terms of a long axis change its logarithm by less than `f32` resolves.
fn log_cum_sum_exp(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    let axis = op.axis(0, x.rank())?;
    let steps = x.moved(axis, 0);
    let start = op.filled(F64, &steps.shape[1..], f64::NEG_INFINITY);
    let end = op.counted_loop(steps.shape[0].clone(), vec![start.into()], |op, step, carried| {
        let total = op.map([carried[0].tensor()?, &steps.indexed(0, step)], |[total, term]| {
            let term = term.cast(F64);
            // Equal infinities have no difference.
            let gap = total.equals(term).select(total.like(0), (total - term).abs());
            total.max(term) + (-gap).exp().ln1p()
        })?;
        let y = op.cast(&total.unsqueezed(0), x.ty)?;
        Ok(Iteration::new(vec![total.into()], vec![y]))
    })?;
    Ok(op.expect_shape(&end.scan_outputs[0], &steps.shape, "the result")?.moved(0, axis))
}

/// A view of `x` in which `axis`, one of its first `rank`, has a position that is known, and that position. If the axis
/// is settled only at run time, those before it are merged into one, and so are those after it up to `rank`.
pub(super) fn around_axis(op: &mut Lowering, x: &Tensor, axis: &Dim, rank: usize) -> Result<(Tensor, usize)> {
    if let Some(axis) = axis.to_usize() {
        return Ok((x.clone(), axis));
    }
    let merged = |counts: &dyn Fn(usize) -> Dim| (0..rank).map(|at| counts(at).select(&x.shape[at], 1)).product();
    let around = [merged(&|at| Dim::from(at).less(axis)), merged(&|at| axis.equals(at)), merged(&|at| axis.less(at))];
    let dense = op.dense(x)?;
    Ok((Tensor { offset: dense.offset, ..Tensor::dense(dense.value, x.ty, &[&around, &x.shape[rank..]].concat()) }, 1))
}
