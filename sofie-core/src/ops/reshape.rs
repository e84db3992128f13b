//! Operators that rearrange or repeat all the elements of a tensor.

use super::axes::{Axes, natural, natural_sizes, shape_input};
use super::prelude::*;
use crate::ir::builder::Builder;

operators! {
    "Reshape" => reshape,
    "Flatten" => flatten,
    "Squeeze" => squeeze,
    "Unsqueeze" => unsqueeze,
    "Transpose" => transpose,
    "Expand" => expand,
    "Tile" => tile,
    "DepthToSpace" => depth_to_space,
    "SpaceToDepth" => space_to_depth,
}

fn reshape(op: &mut Lowering) -> Result<Tensor> {
    let (x, allows_zero) = (op.input(0)?, op.get_or("allowzero", false)?);
    let given = match op.opset {
        ..5 => op.need::<Vec<i64>>("shape")?.into_iter().map(Dim::from).collect(),
        _ => shape_input(op, 1)?,
    };
    // Each axis has a flag that says whether its size is inferred, and its size or else 1.
    let (mut inferred, mut sizes) = (Vec::new(), Vec::new());
    for (axis, size) in given.iter().enumerate() {
        let is_literal = size.fixed().is_some() || size.depends_on_data() && !size.is_at_least(0);
        let least = if is_literal { -1 } else { 0 };
        op.require(size.less(least).not(), &format!("the new shape has size {{}} on axis {axis}"), &[size])?;
        let size = if allows_zero { size.clone() } else { zero_as_copy(op, size, x.shape.get(axis), is_literal)? };
        let is_inferred = if is_literal { size.less(0) } else { Dim::ZERO };
        sizes.push(if is_literal { is_inferred.select(1, size.max(0)) } else { size });
        inferred.push(is_inferred);
    }
    let (free, known) = (inferred.iter().sum::<Dim>(), sizes.iter().product::<Dim>());
    op.require(free.at_most(1), "the new shape has -1 on {} axes, but only one size can be inferred", &[&free])?;
    if let (Some(count), Some(known), true) = (x.count().fixed(), known.fixed(), free.is(1)) {
        let divides = count.checked_rem(known) == Some(0);
        ensure!(divides, "cannot reshape {:?} ({count} elements) to {given:?}: no size fits the -1", x.shape);
    }
    let rest = x.count().div_floor(known);
    let shape: Vec<Dim> =
        inferred.iter().zip(sizes).map(|(is_inferred, size)| is_inferred.select(&rest, size)).collect();
    op.reshape(&x, &shape)
}

/// The size that 0 stands for is `old`. One that follows from shapes is taken as it is, which keeps the formulas of
/// all later sizes simple, and is checked where that could change its meaning.
fn zero_as_copy(op: &mut Lowering, size: &Dim, old: Option<&Dim>, is_literal: bool) -> Result<Dim> {
    match old {
        Some(old) if is_literal => return Ok(size.select(size, old)),
        Some(old) if old == size => {}
        Some(old) => {
            let message = "a computed size of the new shape is 0, which would copy the input's {}: set allowzero";
            op.require(size.or(old.not()), message, &[old])?;
        }
        None => op.require(size.select(1, 0), "the new shape has 0 on an axis that the input does not have", &[])?,
    }
    Ok(size.clone())
}

fn flatten(op: &mut Lowering) -> Result<Tensor> {
    let (x, axis) = (op.input(0)?, op.get_or("axis", 1)?);
    let axis = if axis == x.rank() as i64 { x.rank() } else { checked_axis(axis, x.rank())? };
    op.reshape(&x, &[x.shape[..axis].iter().product(), x.shape[axis..].iter().product()])
}

fn squeeze(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let Some(given) = op.ints_of("axes", 1)?.filter(|axes| !axes.is_empty()) else {
        let kept: Vec<usize> = (0..x.rank()).filter(|&axis| !x.shape[axis].is(1)).collect();
        for &axis in &kept {
            let message =
                format!("axis {axis} has size 1, which changes the rank: name the axes, or fix it with --dim");
            op.require(x.shape[axis].equals(1).not(), &message, &[])?;
        }
        return Ok(x.permuted(&kept));
    };
    let axes = Axes::new(op, &given, x.rank())?;
    let mut y = x.permuted(&(0..x.rank() - axes.len()).collect::<Vec<_>>());
    let mut kept = Dim::ZERO;
    for (axis, size) in x.shape.iter().enumerate() {
        let message = format!("cannot squeeze axis {axis}, which has size {{}}");
        op.require(axes.has(axis).select(size.equals(1), 1), &message, &[size])?;
        for place in 0..y.rank() {
            copy_axis_if(&axes.has(axis).select(0, kept.equals(place)), (&x, axis), (&mut y, place));
        }
        kept = kept + axes.has(axis).not();
    }
    Ok(y)
}

fn unsqueeze(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let Some(given) = op.ints_of("axes", 1)? else { bail!("the axes are missing") };
    let mut y = x.permuted(&[]).broadcast(&vec![Dim::ONE; x.rank() + given.len()]);
    Builder::check_limits(y.ty, &y.shape)?;
    let (axes, mut taken) = (Axes::new(op, &given, y.rank())?, Dim::ZERO);
    for place in 0..y.rank() {
        for axis in 0..x.rank() {
            copy_axis_if(&axes.has(place).select(0, taken.equals(axis)), (&x, axis), (&mut y, place));
        }
        taken = taken + axes.has(place).not();
    }
    Ok(y)
}

fn copy_axis_if(condition: &Dim, (x, from): (&Tensor, usize), (y, to): (&mut Tensor, usize)) {
    y.shape[to] = condition.select(&x.shape[from], &y.shape[to]);
    y.strides[to] = condition.select(&x.strides[from], &y.strides[to]);
}

fn transpose(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let order: Vec<usize> = op.get_or("perm", (0..x.rank()).rev().collect())?;
    let is_permutation = order.len() == x.rank() && (0..x.rank()).all(|axis| order.contains(&axis));
    ensure!(is_permutation, "attribute \"perm\" is {order:?}, which is no permutation of the axes of {x}");
    Ok(x.permuted(&order))
}

fn expand(op: &mut Lowering) -> Result<Tensor> {
    let (x, wanted) = (op.input(0)?, natural_sizes(op, 1)?);
    Ok(x.broadcast(&op.broadcast_shapes(&[&x.shape, &wanted])?))
}

fn tile(op: &mut Lowering) -> Result<Tensor> {
    let mut y = op.input(0)?;
    let repeats = if op.opset < 6 { old_repeats(op, y.rank())? } else { natural_sizes(op, 1)? };
    ensure!(repeats.len() == y.rank(), "{} repeats are given for {y}", repeats.len());
    // An axis at a time, so that the rank never doubles. Each copy is at most half as large as the next.
    for (axis, count) in repeats.iter().enumerate().rev().filter(|(_, count)| !count.is(1)) {
        y = op.flatten(&y.repeated(axis, count), axis..axis + 2)?;
    }
    Ok(y)
}

/// Before opset 6 the inputs are one count and its axis, and may be floats.
fn old_repeats(op: &mut Lowering, rank: usize) -> Result<Vec<Dim>> {
    let mut number = |at| op.input(at).and_then(|x| op.cast(&x, I64)).and_then(|x| op.int(&x));
    let (count, axis) = (number(1)?, number(2)?);
    let (count, axes) = ([natural(op, &count)?], Axes::new(op, &[axis], rank)?);
    Ok((0..rank).map(|axis| axes.pick(axis, &count, 1)).collect())
}

/// The side of a block, and whether the position in it is the slower part of a channel's index.
fn blocks(op: &mut Lowering) -> Result<(Dim, bool)> {
    let side: usize = op.need("blocksize")?;
    ensure!(side > 0, "attribute \"blocksize\" must be positive, but is 0");
    Ok((side.into(), op.choice("mode", &[("DCR", true), ("CRD", false)])?))
}

fn exact_quotient(op: &mut Lowering, size: &Dim, divisor: &Dim) -> Result<Dim> {
    op.require(size.modulo(divisor).not(), "size {} is not a multiple of {}, as the blocks need", &[size, divisor])?;
    Ok(size.div_floor(divisor))
}

fn depth_to_space(op: &mut Lowering) -> Result<Tensor> {
    let (x, (side, is_block_first)) = (op.ranked(0, 4..=4)?, blocks(op)?);
    let channels = exact_quotient(op, &x.shape[1], &(&side * &side))?;
    let split = match is_block_first {
        true => x.unflattened(1, &[side.clone(), side.clone(), channels.clone()]).moved(3, 1),
        false => x.unflattened(1, &[channels.clone(), side.clone(), side.clone()]),
    };
    let shape = [x.shape[0].clone(), channels, &x.shape[2] * &side, &x.shape[3] * &side];
    op.reshape(&split.permuted(&[0, 1, 4, 2, 5, 3]), &shape)
}

fn space_to_depth(op: &mut Lowering) -> Result<Tensor> {
    let (x, (side, is_block_first)) = (op.ranked(0, 4..=4)?, blocks(op)?);
    let (height, width) = (exact_quotient(op, &x.shape[2], &side)?, exact_quotient(op, &x.shape[3], &side)?);
    let split = x.unflattened(3, &[width, side.clone()]).unflattened(2, &[height, side]);
    op.flatten(&split.permuted(if is_block_first { &[0, 3, 5, 1, 2, 4] } else { &[0, 1, 3, 5, 2, 4] }), 1..4)
}
