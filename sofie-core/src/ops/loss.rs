//! Losses of a classifier.

use super::prelude::*;

operators! {
    "NegativeLogLikelihoodLoss" => negative_log_likelihood_loss,
    "SoftmaxCrossEntropyLoss" => softmax_cross_entropy_loss,
}

fn negative_log_likelihood_loss(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let wide = op.widen(&x)?;
    loss(op, &wide).and_then(|loss| op.cast(&loss, x.ty))
}

fn softmax_cross_entropy_loss(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let logs = op.widen(&x).and_then(|wide| op.softmax(&wide, 1, true))?;
    let loss = loss(op, &logs)?;
    Ok([op.cast(&loss, x.ty)?, op.cast(&logs, x.ty)?])
}

/// Minus the weighted logarithm of each target's probability. `logs` has the classes on axis 1.
fn loss(op: &mut Lowering, logs: &Tensor) -> Result<Tensor> {
    let (classes, shape) = (&logs.shape[1], logs.indexed(1, 0).shape);
    let targets = op.input_of(1, Class::Integer)?;
    let targets = op.expect_shape(&targets, &shape, "the target")?;
    let ignored = op.get::<i64>("ignore_index")?;
    let skips =
        op.map([&targets], |[target]| ignored.map_or(target.constant(false, Bool), |it| target.cast(I64).equals(it)))?;
    let targets = op.map([&skips, &targets], |[skip, target]| skip.select(target.like(0), target))?;
    let weights = match op.optional(2)? {
        Some(weights) => op.expect_shape(&weights, &logs.shape[1..2], "the list of weights")?,
        None => op.filled(logs.ty, &logs.shape[1..2], 1),
    };
    let weights = op.gather(&weights, 0, &targets)?;
    let weights = op.map([&skips, &weights], |[skip, weight]| skip.select(weight.like(0), weight).widened())?;

    // Looking a target up among the classes checks it, and counts a negative one from the end.
    let targets = op.iota(classes).and_then(|all| op.gather(&all, 0, &targets))?;
    let (samples, classes) = (op.iota(targets.count())?.unflattened(0, &shape), op.size(I64, classes)?);
    let positions = op.map([&samples, &classes, &targets], |[sample, classes, target]| sample * classes + target)?;
    let flat = op.flatten(&logs.moved(1, logs.rank() - 1), 0..logs.rank())?;
    let gathered = op.gather(&flat, 0, &positions)?;
    let losses =
        op.map([&skips, &gathered, &weights], |[skip, log, weight]| skip.select(log.like(0), -log * weight))?;

    let Some(is_mean) = op.choice("reduction", &[("mean", Some(true)), ("sum", Some(false)), ("none", None)])? else {
        return Ok(losses);
    };
    let axes: Vec<usize> = (0..shape.len()).collect();
    let total = op.reduce(&losses, Reduction::Sum, &axes)?.permuted(&[]);
    if !is_mean {
        return Ok(total);
    }
    let weight = op.reduce(&weights, Reduction::Sum, &axes)?.permuted(&[]);
    op.map([&total, &weight], |[total, weight]| total / weight)
}
