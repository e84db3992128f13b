//! Operators that cut tensors into ranges, and join them.

use super::axes::{Axes, natural};
use super::prelude::*;

operators! {
    "Slice" => slice,
    "Split" => split,
    "Concat" => concat,
    // Experimental operators of the first opsets.
    "Crop" => crop,
    "DynamicSlice" => slice,
}

/// No axis is this long, and arithmetic on it does not overflow.
const FAR: i64 = 1 << 61;

fn slice(op: &mut Lowering) -> Result<Tensor> {
    let mut y = op.input(0)?;
    let (Some(starts), Some(ends)) = (op.ints_of("starts", 1)?, op.ints_of("ends", 2)?) else {
        bail!("the starts or the ends are missing")
    };
    let given = op.ints_of("axes", 3)?;
    let axes = Axes::or_first(op, given, starts.len(), y.rank())?;
    let steps = op.optional(4)?.map_or_else(|| Ok(vec![Dim::ONE; starts.len()]), |steps| op.ints(&steps))?;
    let lengths = [starts.len(), ends.len(), axes.len(), steps.len()];
    ensure!(lengths == [starts.len(); 4], "starts, ends, axes and steps must be equally long, but have {lengths:?}");
    for step in &steps {
        op.require(step.select(1, 0), "a step is 0", &[])?;
    }
    for axis in (0..y.rank()).filter(|&axis| !axes.has(axis).is(0)) {
        let size = y.shape[axis].clone();
        let [start, end] =
            [axes.value_for(axis, &starts, 0), axes.value_for(axis, &ends, &size)].map(|at| bounded(&at, &size));
        let step = axes.value_for(axis, &steps, 1);
        let is_short = step.fixed().is_some_and(|step| step.unsigned_abs() < 1 << 16);
        let step = if is_short { step } else { step.clamp(-&size - 1, &size + 1) };
        let forward = span(&size, &start, &end, &step.max(1));
        // Backward is forward along the flipped axis, except that a start before the first element is that element.
        let flipped_start = if start.is(-1) { Dim::ZERO } else { (-start - 1).min(&size - 1) };
        let (skipped, count) = span(&size, &flipped_start, &(-end - 1), &(-&step).max(1));
        let backward = step.less(0);
        let first = backward.select((&size - 1 - skipped).max(0), forward.0);
        y = y.stepped(axis, first, backward.select(count, forward.1), step);
    }
    Ok(y)
}

/// A position with the same meaning on an axis of `size`, but far from the limits of `i64`.
fn bounded(position: &Dim, size: &Dim) -> Dim {
    match position.fixed() {
        // Exporters that count in 32 bits say "to the end" with their own limits.
        Some(limit) if limit == i32::MAX.into() && size.fixed().is_none() => FAR.into(),
        Some(position) => position.clamp(-FAR, FAR).into(),
        None if position.depends_on_data() && position != size => position.clamp(-size - 1, size),
        None => position.clone(),
    }
}

/// The first index and the length of a slice with a positive step. Each bound is clamped only where that counts, so
/// that `x[1:]` and `x[:-1]` get one formula for their length.
fn span(size: &Dim, start: &Dim, end: &Dim, step: &Dim) -> (Dim, Dim) {
    let end = match end.fixed() {
        Some(FAR..) => size.clone(),
        _ if end == size => size.clone(),
        _ => end.less(0).select(end + size, end.min(size)),
    };
    let start = if start.is_at_most(-FAR) { &Dim::ZERO } else { start };
    if start.is(0) && end == *size {
        return (Dim::ZERO, size.div_ceil(step));
    }
    let from_end = start.less(0);
    let first = from_end.select((start + size).max(0), start.min(size));
    let length = from_end.select((&end - size - start).min(&end), &end - start);
    (first, length.max(0).div_ceil(step))
}

/// Takes `border`, which is left, top, right and bottom, off an image. With `scale`, that is the size which stays.
fn crop(op: &mut Lowering) -> Result<Tensor> {
    let (mut y, border) = (op.ranked(0, 4..=4)?, op.need::<Vec<usize>>("border")?);
    let &[left, top, right, bottom] = &border[..] else { bail!("border is {border:?}, but must have 4 numbers") };
    let sizes = op.get_or("scale", Vec::<usize>::new())?;
    ensure!(matches!(sizes.len(), 0 | 2), "scale is {sizes:?}, but must be a height and a width");
    for (axis, before, after) in [(2, top, bottom), (3, left, right)] {
        let size = y.shape[axis].clone();
        let kept = sizes.get(axis - 2).map_or_else(|| &size - before - after, |&kept| kept.into());
        let fits = kept.less(0).not().and((&kept + before).at_most(&size));
        let message = format!("cannot keep {{}} elements from {before} on, as axis {axis} has {{}}");
        op.require(fits, &message, &[&kept, &size])?;
        y = y.sliced(axis, before, kept.max(0));
    }
    Ok(y)
}

fn split(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (x, parts) = (op.input(0)?, op.output_count());
    let axis = op.axis(0, x.rank())?;
    let (size, asked) = (&x.shape[axis], op.get::<usize>("num_outputs")?);
    ensure!(parts > 0, "it has no outputs");
    ensure!(asked.is_none_or(|asked| asked == parts), "\"num_outputs\" is {}, but it has {parts}", asked.unwrap_or(0));
    let lengths = match op.ints_of("split", 1)?.filter(|lengths| !lengths.is_empty()) {
        Some(lengths) => lengths,
        None if asked.is_none() => vec![size.div_floor(parts); parts],
        None => {
            let mut lengths = vec![size.div_ceil(parts); parts];
            lengths[parts - 1] = size - &lengths[0] * (parts - 1);
            lengths
        }
    };
    ensure!(lengths.len() == parts, "{} lengths are given for {parts} outputs", lengths.len());
    let (mut start, mut outputs) = (Dim::ZERO, Vec::new());
    for length in &lengths {
        let length = natural(op, length)?;
        outputs.push(x.sliced(axis, &start, &length));
        start = start + length;
    }
    op.same(&start, size, &format!("the parts add up to {{}}, but axis {axis} has size {{}}"))?;
    Ok(outputs)
}

fn concat(op: &mut Lowering) -> Result<Tensor> {
    let parts = op.all_inputs()?;
    let axis = if op.opset < 4 { op.get_or("axis", 1)? } else { op.need("axis")? };
    op.concat(&parts, checked_axis(axis, parts[0].rank())?)
}
