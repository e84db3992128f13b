//! Reductions over axes, global pooling, and the positions of extremes.

use super::prelude::*;
use super::reshape::without_axes;

operators! {
    "ArgMax" => |op| arg_extreme(op, true),
    "ArgMin" => |op| arg_extreme(op, false),
    "GlobalAveragePool" => |op| global_pool(op, mean),
    "GlobalLpPool" => global_lp_pool,
    "GlobalMaxPool" => |op| global_pool(op, max),
    "ReduceL1" => |op| reduce(op, l1),
    "ReduceL2" => |op| reduce(op, l2),
    "ReduceLogSum" => |op| reduce(op, log_sum),
    "ReduceLogSumExp" => |op| reduce(op, log_sum_exp),
    "ReduceMax" => |op| reduce(op, max),
    "ReduceMean" => |op| reduce(op, mean),
    "ReduceMin" => |op| reduce(op, |op, x, flags| extreme(op, x, Reduction::Min, flags)),
    "ReduceProd" => |op| reduce(op, |op, x, flags| op.reduce_where(x, Reduction::Product, flags)),
    "ReduceSum" => |op| reduce(op, sum),
    "ReduceSumSquare" => |op| reduce(op, sum_square),
}

/// What the `Reduce` operators share. `statistic` gets a flag for each axis, and keeps the flagged ones with size 1.
fn reduce(op: &mut Lowering, statistic: fn(&mut Lowering, &Tensor, &[Dim]) -> Result<Tensor>) -> Result<Tensor> {
    let (x, axes) = (op.input(0)?, op.ints_of("axes", 1)?.unwrap_or_default());
    let (keeps_rank, empty_means_none) = (op.get_or("keepdims", true)?, op.get_or("noop_with_empty_axes", false)?);
    let flags =
        if axes.is_empty() && !empty_means_none { vec![Dim::ONE; x.rank()] } else { flags(op, &axes, x.rank())? };
    let wide = op.widen(&x)?;
    let y = statistic(op, &wide, &flags)?;
    let y = op.cast(&y, x.ty)?;
    if keeps_rank {
        return Ok(y);
    }
    // The rank of the result must be known, so axes that arrive at run time may not repeat.
    let distinct: Dim = flags.iter().sum();
    let count = distinct.to_usize().unwrap_or(axes.len());
    ensure!(count <= y.rank(), "it has {count} axes to drop, but the rank is {}", y.rank());
    op.require(distinct.equals(count), "the {} axes to drop must differ, but only {} do", &[&count.into(), &distinct])?;
    Ok(without_axes(&y, &flags, count))
}

/// For each axis of `rank`, 1 if it is among `axes`, and else 0.
fn flags(op: &mut Lowering, axes: &[Dim], rank: usize) -> Result<Vec<Dim>> {
    let (mut flags, rank) = (vec![Dim::ZERO; rank], Dim::from(rank));
    for axis in axes {
        let fits = axis.less(&rank).and((-&rank).at_most(axis));
        op.require(fits, "axis {} is out of range for rank {}", &[axis, &rank])?;
        let counted = axis.less(0).select(axis + &rank, axis);
        for (at, flag) in flags.iter_mut().enumerate() {
            *flag = flag.or(counted.equals(at));
        }
    }
    Ok(flags)
}

fn sum(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    op.reduce_where(x, Reduction::Sum, flags)
}

fn mean(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    op.mean_where(x, flags)
}

fn max(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    extreme(op, x, Reduction::Max, flags)
}

fn extreme(op: &mut Lowering, x: &Tensor, which: Reduction, flags: &[Dim]) -> Result<Tensor> {
    let numbers = op.cast(x, if x.ty == Bool { U8 } else { x.ty })?;
    op.reduce_where(&numbers, which, flags)
}

fn sum_square(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    let squares = op.map([x], |[x]| x * x)?;
    sum(op, &squares, flags)
}

fn l1(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    let magnitudes = op.map([x], |[x]| x.abs())?;
    sum(op, &magnitudes, flags)
}

fn l2(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    let x = real(op, x)?;
    let total = sum_square(op, &x, flags)?;
    op.map([&total], |[total]| total.sqrt())
}

fn log_sum(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    let x = real(op, x)?;
    let total = sum(op, &x, flags)?;
    op.map([&total], |[total]| total.ln())
}

/// The largest element is taken out first if it is finite, so that no exponential overflows.
fn log_sum_exp(op: &mut Lowering, x: &Tensor, flags: &[Dim]) -> Result<Tensor> {
    let x = real(op, x)?;
    let peak = max(op, &x, flags)?;
    let shift = op.map([&peak], |[peak]| peak.abs().lt(f64::INFINITY).select(peak, 0.0))?;
    let powers = op.map([&x, &shift.broadcast(&x.shape)], |[x, shift]| (x - shift).exp())?;
    let total = sum(op, &powers, flags)?;
    op.map([&total, &shift], |[total, shift]| total.ln() + shift)
}

/// Integers as `f64`, and anything else as it is.
fn real(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    op.cast(x, if x.ty.is_integer() { F64 } else { x.ty })
}

/// A statistic of all axes but the first two.
fn global_pool(
    op: &mut Lowering,
    statistic: impl FnOnce(&mut Lowering, &Tensor, &[Dim]) -> Result<Tensor>,
) -> Result<Tensor> {
    let x = op.ranked(0, 2..)?;
    let flags: Vec<Dim> = (0..x.rank()).map(|axis| i64::from(axis >= 2).into()).collect();
    let wide = op.widen(&x)?;
    let y = statistic(op, &wide, &flags)?;
    op.cast(&y, x.ty)
}

/// `(Σ |x|^p)^(1/p)`
fn global_lp_pool(op: &mut Lowering) -> Result<Tensor> {
    let p = if op.opset < 2 { op.get_or("p", 2.0)? } else { op.get_or("p", 2i64)? as f64 };
    ensure!(p > 0.0, "attribute \"p\" must be positive, but is {p}");
    if p == 2.0 {
        return global_pool(op, l2);
    }
    global_pool(op, |op, x, flags| {
        let powers = op.map([x], |[x]| x.abs().pow(p))?;
        let total = sum(op, &powers, flags)?;
        op.map([&total], |[total]| total.pow(1.0 / p))
    })
}

fn arg_extreme(op: &mut Lowering, largest: bool) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    // ONNX Runtime takes a scalar for a list of one element, and gives a scalar.
    let keeps_axis = op.get_or("keepdims", true)? && x.rank() > 0;
    let x = if x.rank() == 0 { x.unsqueezed(0) } else { x };
    let (axis, last) = (op.axis(0, x.rank())?, op.get_or("select_last_index", false)?);
    let y = op.arg_extreme(&x, axis, largest, last)?;
    op.require(x.shape[axis].or(y.count().not()), &format!("axis {axis} is empty, so it has no extreme"), &[])?;
    Ok(if keeps_axis { y } else { y.indexed(axis, 0) })
}
