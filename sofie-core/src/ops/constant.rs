//! Tensors that are made from attributes and sizes, and operators that hand on their input.

use super::axes::natural_sizes;
use super::prelude::*;
use crate::InitializedTensor;

operators! {
    "Constant" => constant,
    "ConstantOfShape" => constant_of_shape,
    "Range" => range,
    "Shape" => shape,
    "Size" => size,
    "Identity" => |op| op.item(0),
    "Dropout" => dropout,
}

fn constant(op: &mut Lowering) -> Result<Tensor> {
    let mut given = Vec::new();
    for name in ["value", "sparse_value"] {
        given.extend(op.get(name)?.map(|tensor| op.initialized(tensor)));
    }
    given.extend(op.get::<f32>("value_float")?.map(|number| op.scalar(F32, number)));
    given.extend(op.get::<Vec<f32>>("value_floats")?.map(|numbers| op.vector(numbers)));
    given.extend(op.get::<i64>("value_int")?.map(|number| op.scalar(I64, number)));
    given.extend(op.get::<Vec<i64>>("value_ints")?.map(|numbers| op.vector(numbers)));
    given.extend(op.get::<&str>("value_string")?.map(|text| op.texts(&[text]).indexed(0, 0)));
    given.extend(op.get::<&[String]>("value_strings")?.map(|texts| op.texts(texts)));
    ensure!(given.len() == 1, "exactly one attribute must give the value, but {} do", given.len());
    Ok(op.literal(given.remove(0)))
}

fn constant_of_shape(op: &mut Lowering) -> Result<Tensor> {
    let shape = natural_sizes(op, 0)?;
    let value = match op.get::<&InitializedTensor>("value")? {
        Some(value) => op.initialized(value),
        None => op.scalar(F32, 0),
    };
    let value = op.literal(value);
    Ok(op.single(&value)?.broadcast(&shape))
}

fn range(op: &mut Lowering) -> Result<Tensor> {
    let ty = op.input_of(0, Class::Number)?.ty;
    let mut scalar = |at| op.input_of(at, ty).and_then(|x| op.single(&x));
    let (start, limit, delta) = (scalar(0)?, scalar(1)?, scalar(2)?);
    let stash = op.get_or("stash_type", F32)?;
    let working = if ty.widened() != ty && stash == F64 { F64 } else { ty.widened() };
    let moves = op.map([&delta], |[delta]| !delta.equals(0))?;
    let moves = op.int(&moves)?;
    op.require(moves, "the step is 0", &[])?;
    let count = if ty.is_integer() {
        let count = (op.int(&limit)? - op.int(&start)?).div_ceil(op.int(&delta)?);
        // The length of a tensor keeps its formula, so that the two are known to be equal.
        let is_size = count.broadcast_members().iter().all(|size| op.holds(&Dim::ZERO.at_most(size)));
        if is_size { count } else { count.max(0) }
    } else {
        let count = op.map([&start, &limit, &delta], |[start, limit, delta]| {
            ((limit.cast(F64) - start.cast(F64)) / delta.cast(F64)).ceil().max(0).cast(I64)
        })?;
        op.count(&count)?
    };
    let steps = op.iota(count)?;
    op.map([&steps, &start, &delta], |[steps, start, delta]| {
        (steps.cast(working) * delta.cast(working) + start.cast(working)).cast(ty)
    })
}

fn shape(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    let rank = x.rank() as i64;
    let clamped = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let (start, end) = (clamped(op.get_or("start", 0)?), clamped(op.get_or("end", rank)?));
    op.sizes(&x.shape[start..end.max(start)])
}

fn size(op: &mut Lowering) -> Result<Tensor> {
    let count = op.input(0)?.count();
    op.size(I64, count)
}

/// Drops nothing, unless the input `training_mode` says so.
fn dropout(op: &mut Lowering) -> Result<[Tensor; 2]> {
    op.ignore(&["is_test", "ratio", "seed"]);
    let (x, ratio) = (op.input(0)?, op.optional(1)?);
    if let Some(training) = op.optional(2)? {
        let ratio = ratio.unwrap_or_else(|| op.scalar(F32, 0.5));
        let (training, ratio) = (op.single(&training)?, op.single(&ratio)?);
        let ratio = op.map([&training, &ratio], |[training, ratio]| training.select(ratio, 0).cast(x.ty.widened()))?;
        if op.values.uniform(&ratio).is_none_or(|ratio| ratio.to_f64() != 0.0) {
            return super::random::dropped(op, &x, &ratio);
        }
    }
    let mask_type = if op.opset < 10 { x.ty } else { Bool };
    let mask = op.filled(mask_type, &x.shape, 1);
    Ok([x, mask])
}
