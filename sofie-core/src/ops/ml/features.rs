//! Selecting, scaling and repairing features.

use super::{floats, needed, samples};
use crate::ops::prelude::*;

pub fn array_feature_extractor(op: &mut Lowering) -> Result<Tensor> {
    let (x, indices) = (op.ranked(0, 1..)?, op.input_of(1, Class::Integer)?);
    let x = if x.rank() == 1 { x.unsqueezed(0) } else { x };
    let indices = op.flatten(&indices, 0..indices.rank())?;
    op.gather(&x, x.rank() - 1, &indices)
}

pub fn binarizer(op: &mut Lowering) -> Result<Tensor> {
    let (x, threshold) = (op.input_of(0, Class::Number)?, op.get_or("threshold", 0.0)?);
    op.map([&x], |[x]| if x.ty().is_float() { x } else { x.cast(F64) }.gt(threshold).cast(x.ty()))
}

/// Puts the inputs side by side, each cut or padded with zeros to its stated width.
pub fn feature_vectorizer(op: &mut Lowering) -> Result<Tensor> {
    let (widths, count) = (op.get::<Vec<usize>>("inputdimensions")?, op.input_count());
    if let Some(widths) = &widths {
        ensure!(widths.len() == count, "it has {count} inputs, but {} inputdimensions", widths.len());
    }
    let mut parts = Vec::new();
    for at in 0..count {
        op.input_of(at, Class::Number)?;
        let x = op.ranked(at, 1..)?;
        let x = if x.rank() == 1 { x.unsqueezed(0) } else { op.flatten(&x, 1..x.rank())? };
        let width = widths.as_ref().map_or_else(|| x.shape[1].clone(), |widths| widths[at].into());
        let kept = x.shape[1].min(&width);
        parts.push(op.cast(&x.sliced(1, 0, &kept), F32)?);
        parts.push(op.filled(F32, &[x.shape[0].clone(), width - kept], 0));
    }
    op.concat(&parts, 1)
}

pub fn imputer(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    let imputed = needed(op, &["imputed_value_floats", "imputed_value_int64s"])?;
    ensure!(imputed.ty.is_float() == x.ty.is_float(), "the input is {x}, but the imputed values are {}", imputed.ty);
    let (float, int) = (op.get_or("replaced_value_float", 0.0f32)?, op.get_or("replaced_value_int64", 0i64)?);
    let imputed = per_feature(op, &imputed, &x, "the imputed values")?;
    op.map([&x, &imputed], |[x, imputed]| {
        let is_missing = match x.ty().is_float() {
            true if float.is_nan() => x.is_nan(),
            true => x.equals(float),
            false => x.cast(I64).equals(int),
        };
        is_missing.select(imputed.cast(x.ty()), x)
    })
}

/// Divides each sample by its norm, unless that is 0.
pub fn normalizer(op: &mut Lowering) -> Result<Tensor> {
    let x = samples(op, 0)?;
    let x = op.cast(&x, F32)?;
    let power = op.choice("norm", &[("MAX", 0), ("L1", 1), ("L2", 2)])?;
    let terms = op.map([&x], |[x]| [x, x.abs(), x * x][power])?;
    let norm = op.reduce(&terms, if power == 0 { Reduction::Max } else { Reduction::Sum }, &[1])?;
    let norm =
        op.map([&norm], |[norm]| norm.equals(0).select(norm.like(1), if power == 2 { norm.sqrt() } else { norm }))?;
    let y = op.map([&x, &norm], |[x, norm]| x / norm)?;
    Ok(if op.input(0)?.rank() == 1 { y.indexed(0, 0) } else { y })
}

/// `(x - offset) · scale`
pub fn scaler(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    let mut operand = |name, default| {
        let numbers = floats(op, name)?;
        let numbers = op.vector(if numbers.is_empty() { vec![default] } else { numbers });
        per_feature(op, &numbers, &x, name)
    };
    let (offset, scale) = (operand("offset", 0.0)?, operand("scale", 1.0)?);
    let ty = if x.ty == F64 { F64 } else { F32 };
    op.map([&x, &offset, &scale], |[x, offset, scale]| ((x.cast(ty) - offset.cast(ty)) * scale.cast(ty)).cast(F32))
}

/// A list with one number for all features of `x`, or one for each.
fn per_feature(op: &mut Lowering, list: &Tensor, x: &Tensor, what: &str) -> Result<Tensor> {
    if list.count().is(1) {
        return Ok(list.indexed(0, 0));
    }
    let features = x.shape.last().unwrap_or(&Dim::ONE).clone();
    op.same(&features, &list.count(), &format!("the input has {{}} features, against {{}} numbers in {what}"))?;
    Ok(list.clone())
}
