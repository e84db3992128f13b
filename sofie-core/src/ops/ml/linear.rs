//! Linear models.

use super::scores::{self, Transform};
use super::{floats, length, samples};
use crate::ops::prelude::*;

pub fn classifier(op: &mut Lowering) -> Result<[Tensor; 2]> {
    op.ignore(&["multi_class"]);
    let (labels, transform) = (scores::labels(op, "classlabels_ints")?, Transform::of(op)?);
    let (classes, x, intercepts) = (length(&labels), features(op)?, floats(op, "intercepts")?);
    // Two classes may share one row of coefficients, which scores the second.
    let has_one_row = match intercepts.len() {
        0 => x.shape[1].is(floats(op, "coefficients")?.len() as i64),
        count => count == 1,
    };
    if classes == 2 && has_one_row {
        let second = affine(op, &x, 1, intercepts)?;
        return Ok([scores::either(op, &labels, &second, 0.0)?, transform.apply_to_second(op, &second, true)?]);
    }
    let raw = affine(op, &x, classes, intercepts)?;
    Ok([scores::best(op, &labels, &raw)?, transform.apply(op, &raw)?])
}

pub fn regressor(op: &mut Lowering) -> Result<Tensor> {
    let (x, targets, intercepts) = (features(op)?, op.get_or("targets", 1)?, floats(op, "intercepts")?);
    let raw = affine(op, &x, targets, intercepts)?;
    Transform::of(op)?.apply(op, &raw)
}

/// The input as samples of `f32`.
pub fn features(op: &mut Lowering) -> Result<Tensor> {
    let x = samples(op, 0)?;
    op.cast(&x, F32)
}

/// The attribute `name` as `count` rows, each with a number for every feature of `x`.
pub fn matrix(op: &mut Lowering, name: &str, count: usize, x: &Tensor) -> Result<Tensor> {
    let numbers = floats(op, name)?;
    let total = numbers.len();
    ensure!(count > 0 && total % count == 0, "attribute {name:?} has {total} numbers, which do not make {count} rows");
    let width = Dim::from(total / count);
    op.same(&x.shape[1], &width, "the input has {} features, but the model has {}")?;
    Ok(op.vector(numbers).unflattened(0, &[count.into(), width]))
}

/// `x · coefficientsᵀ + intercepts`, with `count` columns. The intercepts may be left out.
pub fn affine(op: &mut Lowering, x: &Tensor, count: usize, intercepts: Vec<f32>) -> Result<Tensor> {
    let coefficients = matrix(op, "coefficients", count, x)?;
    let dots = op.matmul(x, &coefficients.transposed())?;
    if intercepts.is_empty() {
        return Ok(dots);
    }
    ensure!(intercepts.len() == count, "it has {} intercepts for {count} scores", intercepts.len());
    let intercepts = op.vector(intercepts);
    op.map([&dots, &intercepts], |[dot, intercept]| dot + intercept)
}
