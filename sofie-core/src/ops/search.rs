//! Operators that find elements by their values.

use sofie_base::ElementType::{Complex64, Complex128, U32};

use super::axes::natural;
use super::prelude::*;

operators! {
    "NonZero" => non_zero,
    "Compress" => compress,
    "TopK" => top_k,
    "Unique" => unique,
}

fn non_zero(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let flags = match x.ty {
        Complex64 | Complex128 => op.add(ir::IsNonZero { x: x.clone() }, Bool, &x.shape)?,
        // The empty string has the handle 0.
        ElementType::String => op.cast(&x.reinterpreted(U32), Bool)?,
        _ => op.cast(&x, Bool)?,
    };
    coordinates(op, &flags)
}

/// The indices of the flags that are set, with a row for each axis.
pub(super) fn coordinates(op: &mut Lowering, flags: &Tensor) -> Result<Tensor> {
    let flags = op.dense(flags)?;
    let count = match op.values.uniform(&flags) {
        Some(flag) => flags.count() * i64::from(flag.to_i128() != 0),
        None => op.add(ir::CountTrue { flags: flags.clone() }, I64, &[]).and_then(|y| op.count(&y))?,
    };
    let shape = [flags.rank().into(), count];
    op.add(ir::TrueIndices { flags }, I64, &shape)
}

/// The first input and the attribute `axis`. Without that attribute the input is flattened.
fn along_axis_or_flat(op: &mut Lowering) -> Result<(Tensor, usize)> {
    let x = op.input(0)?;
    match op.get("axis")? {
        Some(axis) => checked_axis(axis, x.rank()).map(|axis| (x, axis)),
        None => Ok((op.reshape(&x, &[x.count()])?, 0)),
    }
}

fn compress(op: &mut Lowering) -> Result<Tensor> {
    let ((x, axis), flags) = (along_axis_or_flat(op)?, op.input_of(1, Bool)?);
    ensure!(flags.rank() == 1, "the condition must have one axis, but is {flags}");
    let indices = match op.constant_ints(&flags) {
        Some(flags) => op.vector((0i64..).zip(flags).filter(|&(_, flag)| flag != 0).map(|(at, _)| at).collect()),
        None => coordinates(op, &flags)?.indexed(0, 0),
    };
    op.gather(&x, axis, &indices)
}

/// The results are sorted even where they need not be.
fn top_k(op: &mut Lowering) -> Result<[Tensor; 2]> {
    op.ignore(&["sorted"]);
    let (x, largest) = (op.input_of(0, Class::Number)?, op.get_or("largest", true)?);
    let (axis, last) = (op.axis(-1, x.rank())?, x.rank() - 1);
    let k = if op.opset < 10 { op.need::<i64>("k")?.into() } else { op.input(1).and_then(|k| op.int(&k))? };
    let size = &x.shape[axis];
    op.require(k.less(0).not().and(k.at_most(size)), "k is {}, but the axis has {} elements", &[&k, size])?;
    let (k, wide) = (natural(op, &k)?, op.widen(&x)?.moved(axis, last));
    let shape = wide.sliced(last, 0, &k).shape;
    let (values, indices) = (op.fresh(wide.ty, &shape)?, op.fresh(I64, &shape)?);
    op.add_into(ir::TopK { x: wide, largest }, vec![values.clone(), indices.clone()]);
    Ok([op.cast(&values, x.ty)?.moved(last, axis), indices.moved(last, axis)])
}

fn unique(op: &mut Lowering) -> Result<[Tensor; 4]> {
    let ((x, axis), sorted) = (along_axis_or_flat(op)?, op.get_or("sorted", true)?);
    unique_along(op, &x, axis, sorted)
}

/// The distinct parts of `x` along `axis`, where each first occurs, which one each part of `x` is, and their counts.
pub(super) fn unique_along(op: &mut Lowering, x: &Tensor, axis: usize, sorted: bool) -> Result<[Tensor; 4]> {
    let (wide, size) = (op.widen(x)?.moved(axis, 0), &x.shape[axis..=axis]);
    let mut list = || op.fresh(I64, size);
    let (firsts, inverse, counts, found) = (list()?, list()?, list()?, op.fresh(I64, &[])?);
    op.add_into(ir::Unique { x: wide, sorted }, vec![firsts.clone(), inverse.clone(), counts.clone(), found.clone()]);
    let found = op.count(&found)?;
    let [firsts, counts] = [firsts, counts].map(|list| list.sliced(0, 0, &found));
    Ok([op.gather(x, axis, &firsts)?, firsts, inverse, counts])
}
