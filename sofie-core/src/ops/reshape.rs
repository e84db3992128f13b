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
        // Only a number that the model spells out or is fed can be the special -1 or 0.
        let may_be_special = size.fixed().is_some() || size.depends_on_data() && !size.is_at_least(0);
        let (least, fault) = (if may_be_special { -1 } else { 0 }, format!("it has size {{}} on axis {axis}"));
        require_of_target(op, size.less(least).not(), &given, &fault, &[size])?;
        let size = match x.shape.get(axis) {
            _ if allows_zero => size.clone(),
            Some(old) if may_be_special => size.select(size, old),
            Some(old) if old == size => size.clone(),
            // A size that follows from shapes is taken as it is, which keeps the formulas of later sizes simple.
            Some(old) => {
                let fault = "a computed size is 0, which would copy the input's {}: set allowzero";
                require_of_target(op, size.or(old.not()), &given, fault, &[old])?;
                size.clone()
            }
            None => {
                require_of_target(op, size.select(1, 0), &given, "it has 0 on an axis that the input lacks", &[])?;
                size.clone()
            }
        };
        let is_inferred = if may_be_special { size.less(0) } else { Dim::ZERO };
        sizes.push(if may_be_special { is_inferred.select(1, size.max(0)) } else { size });
        inferred.push(is_inferred);
    }
    let (free, known, count) = (inferred.iter().sum::<Dim>(), sizes.iter().product::<Dim>(), x.count());
    require_of_target(op, free.at_most(1), &given, "it has -1 on {} axes, but only one can be inferred", &[&free])?;
    if free.is(1) && known.is(0) && count.fixed().is_some() {
        bail!("cannot reshape to {given:?}: no size fits the -1, as the other sizes multiply to 0");
    }
    let rest = count.div_floor(known);
    let shape: Vec<Dim> =
        inferred.iter().zip(sizes).map(|(is_inferred, size)| is_inferred.select(&rest, size)).collect();
    Builder::check_limits(x.ty, &shape)?;
    let (fault, facts) = match x.fixed_shape() {
        Some(shape) => (format!("the input has shape {shape:?} and {count} elements"), vec![]),
        None => ("the input has {} elements".to_owned(), vec![&count]),
    };
    require_of_target(op, count.equals(shape.iter().product::<Dim>()), &given, &fault, &facts)?;
    op.reshape(&x, &shape)
}

/// Like [`Builder::require`], with a message that starts with the target shape as the model gave it.
///
/// A message at run time has room for four numbers. Sizes of the target that find none are shown as `?`.
fn require_of_target(op: &mut Lowering, condition: Dim, target: &[Dim], fault: &str, facts: &[&Dim]) -> Result<()> {
    if op.holds(&condition) {
        return Ok(());
    }
    let room = if condition.is(0) { usize::MAX } else { 4 - facts.len() };
    let (mut texts, mut shown) = (Vec::new(), Vec::new());
    for size in target {
        texts.push(match size.fixed() {
            Some(number) => number.to_string(),
            None if shown.len() < room => {
                shown.push(size);
                "{}".to_owned()
            }
            None => "?".to_owned(),
        });
    }
    shown.extend(facts);
    op.require(condition, &format!("cannot reshape to [{}]: {fault}", texts.join(", ")), &shown)
}

fn flatten(op: &mut Lowering) -> Result<Tensor> {
    let (x, axis) = (op.input(0)?, op.get_or("axis", 1)?);
    let axis = if axis == x.rank() as i64 { x.rank() } else { checked_axis(axis, x.rank())? };
    op.reshape(&x, &[x.shape[..axis].iter().product(), x.shape[axis..].iter().product()])
}

fn squeeze(op: &mut Lowering) -> Result<Vec<Item>> {
    let x = op.input(0)?;
    let Some(given) = op.ints_of("axes", 1)?.filter(|axes| !axes.is_empty()) else { return squeeze_all(op, &x) };
    let axes = Axes::new(op, &given, x.rank())?;
    let is_dropped: Vec<Dim> = (0..x.rank()).map(|axis| axes.has(axis)).collect();
    for (axis, size) in x.shape.iter().enumerate() {
        let message = format!("cannot squeeze axis {axis}, which has size {{}}");
        op.require(is_dropped[axis].select(size.equals(1), 1), &message, &[size])?;
    }
    Ok(vec![without_axes(&x, &is_dropped, axes.len()).into()])
}

/// Drops every axis of size 1. There is a case for each number of open sizes that are 1, whichever those are.
fn squeeze_all(op: &mut Lowering, x: &Tensor) -> Result<Vec<Item>> {
    let x = x.permuted(&(0..x.rank()).filter(|&axis| !x.shape[axis].is(1)).collect::<Vec<_>>());
    let is_one: Vec<Dim> = x.shape.iter().map(|size| size.equals(1)).collect();
    let (ones, open) = (is_one.iter().sum::<Dim>(), is_one.iter().filter(|flag| !flag.is(0)).count());
    let conditions: Vec<Dim> = (0..=open).map(|count| ones.equals(count)).collect();
    let refusal = "an open size of its input is 1, which changes the rank: name the axes, or fix the size with --dim";
    op.branch_on_rank(&conditions, refusal, |op, count| {
        let y = match count {
            0 => x.clone(),
            _ if count == open => {
                is_one.iter().filter(|flag| !flag.is(0)).for_each(|flag| op.assume(flag.clone()));
                x.permuted(&(0..x.rank()).filter(|&axis| is_one[axis].is(0)).collect::<Vec<_>>())
            }
            _ => without_axes(&x, &is_one, count),
        };
        Ok(vec![y.into()])
    })
}

/// `x` without the `count` axes whose flag is 1. The flags may be known only at run time.
pub(super) fn without_axes(x: &Tensor, is_dropped: &[Dim], count: usize) -> Tensor {
    let mut y = x.permuted(&(0..x.rank() - count).collect::<Vec<_>>());
    let mut dropped_before = Dim::ZERO;
    for (axis, flag) in is_dropped.iter().enumerate() {
        // An axis moves left by as many positions as axes before it are dropped.
        for shift in (1..=count.min(axis)).filter(|shift| axis - shift < x.rank() - count) {
            copy_axis_if(&flag.select(0, dropped_before.equals(shift)), (x, axis), (&mut y, axis - shift));
        }
        dropped_before = dropped_before + flag;
    }
    y
}

fn unsqueeze(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let Some(given) = op.ints_of("axes", 1)? else { bail!("the axes are missing") };
    let mut y = x.permuted(&[]).broadcast(&vec![Dim::ONE; x.rank() + given.len()]);
    Builder::check_limits(y.ty, &y.shape)?;
    let (axes, mut taken) = (Axes::new(op, &given, y.rank())?, Dim::ZERO);
    for position in 0..y.rank() {
        for axis in 0..x.rank() {
            copy_axis_if(&axes.has(position).select(0, taken.equals(axis)), (&x, axis), (&mut y, position));
        }
        taken = taken + axes.has(position).not();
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
    Ok((0..rank).map(|axis| axes.value_for(axis, &count, 1)).collect())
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
