//! Operators that add or remove elements at the borders, or outside a triangle.

use super::axes::{Axes, natural_sizes};
use super::prelude::*;
use crate::ir::Border;

operators! {
    "Pad" => pad,
    "CenterCropPad" => center_crop_pad,
    "Trilu" => trilu,
    "EyeLike" => eye_like,
}

fn pad(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let attribute = if op.opset < 2 { "paddings" } else { "pads" };
    let Some(pads) = op.ints_of(attribute, 1)? else { bail!("the pads are missing") };
    let value = match op.optional(2)?.filter(|value| !value.is_empty()) {
        Some(_) => op.input_of(2, x.ty).and_then(|value| op.single(&value))?,
        None => op.get_or("value", 0.0).map(|value: f64| op.scalar(x.ty, value))?,
    };
    let modes = [
        ("constant", None),
        ("reflect", Some(Border::Reflect)),
        ("edge", Some(Border::Edge)),
        ("wrap", Some(Border::Wrap)),
    ];
    let border = op.choice("mode", &modes)?;
    let given = op.optional(3)?.map(|axes| op.ints(&axes)).transpose()?;
    let axes = Axes::or_first(op, given, x.rank(), x.rank())?;
    ensure!(
        pads.len() == 2 * axes.len(),
        "padding {} axes of {x} takes {} pads, not {}",
        axes.len(),
        2 * axes.len(),
        pads.len()
    );
    let (before, after) = pads.split_at(axes.len());
    let pads_of = |axis: usize| [before, after].map(|side| axes.value_for(axis, side, 0));
    if let Some(border) = border {
        return extended(op, &x, (0..x.rank()).map(pads_of).collect(), border);
    }
    let mut y = x.clone();
    for axis in x.likely_order().into_iter().rev() {
        y = filled(op, &y, axis, pads_of(axis), &value)?;
    }
    Ok(y)
}

fn center_crop_pad(op: &mut Lowering) -> Result<Tensor> {
    let (mut y, sizes) = (op.input(0)?, natural_sizes(op, 1)?);
    let given = op.get::<Vec<i64>>("axes")?.map(|axes| axes.into_iter().map(Dim::from).collect());
    let axes = Axes::or_first(op, given, y.rank(), y.rank())?;
    ensure!(sizes.len() == axes.len(), "{} sizes are given for {} axes", sizes.len(), axes.len());
    let zero = op.scalar(y.ty, 0);
    for axis in 0..y.rank() {
        let size = axes.value_for(axis, &sizes, &y.shape[axis]);
        let growth = &size - &y.shape[axis];
        let before = growth.less(0).select(growth.div_ceil(2), growth.div_floor(2));
        y = filled(op, &y, axis, [before.clone(), growth - before], &zero)?;
        y.shape[axis] = size;
    }
    Ok(y)
}

/// An axis from which the negative pads have been removed.
struct Cropped {
    x: Tensor,
    /// What is left to add at each end, and the size of the axis after that.
    pads: [Dim; 2],
    size: Dim,
}

/// A negative pad removes elements, before any are added.
fn cropped(op: &mut Lowering, x: &Tensor, axis: usize, pads: [Dim; 2]) -> Result<Cropped> {
    if pads.iter().all(|pad| pad.is(0)) {
        return Ok(Cropped { x: x.clone(), pads, size: x.shape[axis].clone() });
    }
    let (old, [before, after]) = (&x.shape[axis], &pads);
    let size = old + before + after;
    let message = format!("pads of {{}} and {{}} remove more than the {{}} elements of axis {axis}");
    op.require(size.less(0).not(), &message, &[before, after, old])?;
    let kept = if before.min(after).is_at_least(0) { old.clone() } else { (old + before.min(0) + after.min(0)).max(0) };
    let x = x.sliced(axis, if before.is_at_least(0) { Dim::ZERO } else { (-before).clamp(0, old) }, &kept);
    // One side may remove so much that it reaches into what the other adds.
    let added = &size - &kept;
    let before = if after.is_at_least(0) { before.max(0) } else { before.clamp(0, &added) };
    Ok(Cropped { x, pads: [before.clone(), added - before], size })
}

/// `x` with `value` added at each end of `axis`.
fn filled(op: &mut Lowering, x: &Tensor, axis: usize, pads: [Dim; 2], value: &Tensor) -> Result<Tensor> {
    if pads.iter().all(|pad| pad.is(0)) {
        return Ok(x.clone());
    }
    let Cropped { x, pads, size } = cropped(op, x, axis, pads)?;
    let [before, after] = pads.map(|count| value.broadcast(&x.sliced(axis, 0, count).shape));
    let mut y = op.concat(&[before, x, after], axis)?;
    y.shape[axis] = size;
    Ok(y)
}

/// `x` with copies of its own elements at each end of each axis.
fn extended(op: &mut Lowering, x: &Tensor, given: Vec<[Dim; 2]>, border: Border) -> Result<Tensor> {
    let (mut x, mut pads, mut shape) = (x.clone(), Vec::new(), Vec::new());
    for (axis, given) in given.into_iter().enumerate() {
        let cropped = cropped(op, &x, axis, given)?;
        x = cropped.x;
        pads.push(cropped.pads);
        shape.push(cropped.size);
    }
    if pads.iter().all(|[before, after]| (before + after).is(0)) {
        return Ok(Tensor { shape, ..x });
    }
    op.add_like(ir::Pad { x: x.clone(), pads, border }, x.ty, &shape, &x)
}

/// For a matrix of this shape, how many steps each element is above the main diagonal.
fn diagonals(op: &mut Lowering, shape: &[Dim]) -> Result<Tensor> {
    let (rows, columns) = (op.iota(&shape[0])?.unsqueezed(1), op.iota(&shape[1])?);
    op.map([&rows, &columns], |[row, column]| column - row)
}

fn trilu(op: &mut Lowering) -> Result<Tensor> {
    let (x, is_upper) = (op.ranked(0, 2..)?, op.get_or("upper", true)?);
    let k = op.optional(1)?.map(|k| op.single(&k)).unwrap_or_else(|| Ok(op.scalar(I64, 0)))?;
    let (diagonals, zero) = (diagonals(op, &x.shape[x.rank() - 2..])?, op.scalar(x.ty, 0));
    let kept = op.map([&diagonals, &k], |[diagonal, k]| if is_upper { diagonal.ge(k) } else { diagonal.le(k) })?;
    op.map([&kept, &x, &zero], |[kept, x, zero]| kept.select(x, zero))
}

fn eye_like(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..=2)?;
    let (ty, k) = (op.get_or("dtype", x.ty)?, op.get_or("k", 0i64)?);
    let diagonals = diagonals(op, &x.shape)?;
    op.map([&diagonals], |[diagonal]| diagonal.equals(k).cast(ty))
}
