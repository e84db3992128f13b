//! Random tensors. With a `seed` a node gives the same numbers in every run, and without one it gives new ones.

use super::prelude::*;

operators! {
    "Bernoulli" => bernoulli,
    "Multinomial" => multinomial,
    "RandomNormal" => |op: &mut Lowering| stated(op).and_then(|(ty, shape)| normal(op, ty, &shape)),
    "RandomNormalLike" => |op: &mut Lowering| alike(op).and_then(|(ty, shape)| normal(op, ty, &shape)),
    "RandomUniform" => |op: &mut Lowering| stated(op).and_then(|(ty, shape)| uniform(op, ty, &shape)),
    "RandomUniformLike" => |op: &mut Lowering| alike(op).and_then(|(ty, shape)| uniform(op, ty, &shape)),
}

fn bernoulli(op: &mut Lowering) -> Result<Tensor> {
    let probability = op.input_of(0, Class::Float)?;
    let (ty, drawn) = (op.get_or("dtype", probability.ty)?, unit(op, probability.ty, &probability.shape)?);
    op.map([&drawn, &probability], |[drawn, probability]| drawn.lt(probability.widened()).cast(ty))
}

fn multinomial(op: &mut Lowering) -> Result<Tensor> {
    op.input_of(0, Class::Float)?;
    let (logits, samples, ty) = (op.ranked(0, 2..=2)?, op.get_or("sample_size", 1usize)?, op.get_or("dtype", I32)?);
    ensure!(ty.is_integer(), "its dtype must be an integer type, but is {ty}");
    let multinomial = ir::Multinomial { logits: op.cast(&logits, F64)?, seed: seed(op)? };
    let y = op.add(multinomial, I64, &[logits.shape[0].clone(), samples.into()])?;
    op.cast(&y, ty)
}

/// The type and the shape that the attributes state.
fn stated(op: &mut Lowering) -> Result<(ElementType, Vec<Dim>)> {
    Ok((op.get_or("dtype", F32)?, op.need::<Vec<usize>>("shape")?.into_iter().map(Dim::from).collect()))
}

/// The input's shape and, unless another is stated, its type.
fn alike(op: &mut Lowering) -> Result<(ElementType, Vec<Dim>)> {
    let x = op.input(0)?;
    Ok((op.get_or("dtype", x.ty)?, x.shape))
}

fn normal(op: &mut Lowering, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
    let (mean, scale) = (op.get_or("mean", 0.0)?, op.get_or("scale", 1.0)?);
    let drawn = drawn(op, true, ty, shape)?;
    op.map([&drawn], |[drawn]| (drawn * scale + mean).cast(ty))
}

fn uniform(op: &mut Lowering, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
    let (low, high): (f64, f64) = (op.get_or("low", 0.0)?, op.get_or("high", 1.0)?);
    let drawn = unit(op, ty, shape)?;
    op.map([&drawn], |[drawn]| (drawn * (high - low) + low).cast(ty))
}

/// `Dropout` in training mode: `x` with this share of its elements 0 and the rest scaled up, and which those are.
pub(super) fn dropped(op: &mut Lowering, x: &Tensor, ratio: &Tensor) -> Result<[Tensor; 2]> {
    let drawn = unit(op, x.ty, &x.shape)?;
    let mask = op.map([&drawn, ratio], |[drawn, ratio]| drawn.ge(ratio))?;
    let y = op.map([x, &mask, ratio], |[x, keeps, ratio]| keeps.select(x.widened() / (1.0 - ratio), 0).cast(x.ty()))?;
    Ok([y, mask])
}

/// Uniform numbers in `[0, 1)`, in the type that `ty` is computed in.
fn unit(op: &mut Lowering, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
    drawn(op, false, ty, shape)
}

fn drawn(op: &mut Lowering, normal: bool, ty: ElementType, shape: &[Dim]) -> Result<Tensor> {
    ensure!(ty.is_float(), "it draws floats, but the type is {ty}");
    let seed = seed(op)?;
    op.add(ir::Random { normal, seed }, ty.widened(), shape)
}

/// `Dropout` has an integer for a seed, and the others have a float.
fn seed(op: &mut Lowering) -> Result<Option<u64>> {
    Ok(match op.attribute("seed") {
        Some(crate::Attribute::Int(seed)) => Some(seed.cast_unsigned()),
        _ => op.get::<f32>("seed")?.map(|seed| seed.to_bits().into()),
    })
}
