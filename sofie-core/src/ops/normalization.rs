//! Normalisation over batches, layers, groups and neighbouring channels.

use super::prelude::*;

operators! {
    "BatchNormalization" => batch,
    "GroupNormalization" => group,
    "ImageScaler" => image_scaler,
    "InstanceNormalization" => instance,
    "LRN" => local_response,
    "LayerNormalization" => |op| layer(op, true),
    "LpNormalization" => lp,
    "MeanVarianceNormalization" => mean_variance,
    "RMSNormalization" => |op| layer(op, false),
    "SimplifiedLayerNormalization" => |op| layer(op, false),
}

/// Input `at` in the type `ty`. It must be floats of this shape.
fn parameter(op: &mut Lowering, at: usize, what: &str, shape: &[Dim], ty: ElementType) -> Result<Tensor> {
    let given = op.input_of(at, Class::Float)?;
    let given = op.expect_shape(&given, shape, what)?;
    op.cast(&given, ty)
}

/// `(x - mean) / √(variance + epsilon) · scale + bias`, as one multiplication and one addition for each element.
fn batch(op: &mut Lowering) -> Result<Vec<Tensor>> {
    op.ignore(&["consumed_inputs"]);
    let given = op.ranked(0, 1..)?;
    let (epsilon, momentum) = (op.get_or("epsilon", f64::from(1e-5f32))?, op.get_or("momentum", f64::from(0.9f32))?);
    let is_training = match op.opset {
        ..7 => !op.get_or("is_test", false)?,
        7..14 => (1..5).any(|output| op.wants(output)),
        _ => op.get_or("training_mode", false)?,
    };
    let x = op.input_of(0, Class::Float)?;
    let x = op.widen(&if x.rank() == 1 { x.unsqueezed(1) } else { x })?;
    let own_axes = 1..if op.get_or("spatial", true)? { 2 } else { x.rank() };
    let mut read = |at, what| parameter(op, at, what, &x.shape[own_axes.clone()], x.ty);
    let (scale, bias) = (read(1, "the scale")?, read(2, "the bias")?);
    let stored = [read(3, "the mean")?, read(4, "the variance")?];
    let (mut moments, mut outputs) = (stored.clone(), Vec::new());
    if is_training {
        let others: Vec<usize> = (0..x.rank()).filter(|axis| !own_axes.contains(axis)).collect();
        moments = op.moments(&x, &others)?.map(|moment| moment.permuted(&own_axes.clone().collect::<Vec<_>>()));
        let ty = op.input(3)?.ty;
        for (old, new) in stored.iter().zip(&moments) {
            outputs.push(op.map([old, new], |[old, new]| (old * momentum + new * (1.0 - momentum)).cast(ty))?);
        }
        for moment in moments.iter().filter(|_| op.opset < 14).collect::<Vec<_>>() {
            outputs.push(op.cast(moment, ty)?);
        }
    }
    let spread =
        |values: &Tensor| (own_axes.end..x.rank()).fold(values.clone(), |view, _| view.unsqueezed(view.rank()));
    let [mean, variance] = &moments;
    let factor = op.map([&scale, variance], |[scale, variance]| scale / (variance + epsilon).sqrt())?;
    let shift = op.map([&bias, mean, &factor], |[bias, mean, factor]| bias - mean * factor)?;
    let y = op.map([&x, &spread(&factor), &spread(&shift)], |[x, factor, shift]| x * factor + shift)?;
    outputs.insert(0, op.cast(&if given.rank() == 1 { y.indexed(1, 0) } else { y }, given.ty)?);
    Ok(outputs)
}

/// Input 0 in the type that its statistics are taken in, which is never less exact than the attribute `stash_type`.
fn stashed(op: &mut Lowering) -> Result<(Tensor, ElementType)> {
    let (x, stash) = (op.input_of(0, Class::Float)?, op.get_or("stash_type", F32)?);
    ensure!(stash.is_float(), "attribute \"stash_type\" must be a type of floats, but is {stash}");
    Ok((op.cast(&x, if stash == F64 { F64 } else { x.ty.widened() })?, stash))
}

/// Over all axes from `axis` on. Without `centred`, by the root mean square and with no bias.
fn layer(op: &mut Lowering, centred: bool) -> Result<Vec<Tensor>> {
    let ((x, stash), scale) = (stashed(op)?, op.input_of(1, Class::Float)?);
    let ty = if centred { op.input(0)?.ty } else { scale.ty };
    let (axis, epsilon) = (op.axis(-1, x.rank())?, op.get_or("epsilon", 1e-5f32)?);
    let mut affine = Vec::new();
    for operand in [Some(scale), if centred { op.optional(2)? } else { None }].into_iter().flatten() {
        let operand = op.cast(&operand, x.ty)?;
        affine.push(op.broadcast_to(&operand, &x.shape)?);
    }
    let (outer, inner): (Vec<usize>, Vec<usize>) = (0..x.rank()).partition(|&other| other < axis);
    let flat = op.flatten(&x, axis..x.rank())?;
    let y = if affine.iter().all(|operand| operand.permuted(&outer).is_uniform()) {
        let parameters = affine.iter().map(|operand| op.flatten(&operand.permuted(&inner), 0..inner.len()));
        let parameters: Vec<Tensor> = parameters.collect::<Result<_>>()?;
        op.norm(&flat, epsilon, centred, parameters.first(), parameters.get(1))?.unflattened(axis, &x.shape[axis..])
    } else {
        affine.insert(0, op.norm(&flat, epsilon, centred, None, None)?.unflattened(axis, &x.shape[axis..]));
        op.map_all(&affine, |all| all.get(2).map_or(all[0] * all[1], |&bias| all[0] * all[1] + bias))?
    };
    let mut outputs = vec![op.cast(&y, ty)?];
    if op.output_count() > 1 {
        outputs.extend(statistics(op, &x, &inner, epsilon, centred, stash)?);
    }
    Ok(outputs)
}

/// The mean if `centred`, and then the reciprocal of the deviation, as a normalisation over `axes` takes them.
pub(super) fn statistics(
    op: &mut Lowering,
    x: &Tensor,
    axes: &[usize],
    epsilon: f32,
    centred: bool,
    ty: ElementType,
) -> Result<Vec<Tensor>> {
    let [mean, variance] = op.moments(x, axes)?;
    let reciprocal = op.map([&mean, &variance], |[mean, variance]| {
        let square = if centred { variance } else { variance + mean * mean };
        (1.0 / (square + epsilon).sqrt()).cast(ty)
    })?;
    Ok(if centred { vec![op.cast(&mean, ty)?, reciprocal] } else { vec![reciprocal] })
}

fn instance(op: &mut Lowering) -> Result<Tensor> {
    op.ignore(&["consumed_inputs"]);
    let (x, ty) = (op.ranked(0, 2..)?, op.input_of(0, Class::Float)?.ty);
    let (x, epsilon) = (op.widen(&x)?, op.get_or("epsilon", 1e-5f32)?);
    let flat = op.flatten(&x, 2..x.rank())?;
    let y = op.norm(&flat, epsilon, true, None, None)?.unflattened(2, &x.shape[2..]);
    let y = scaled_and_shifted(op, &y)?;
    op.cast(&y, ty)
}

/// Before opset 21, the scale and the bias have a value for each group and not for each channel.
fn group(op: &mut Lowering) -> Result<Tensor> {
    let (ty, (x, _)) = (op.ranked(0, 2..)?.ty, stashed(op)?);
    let (groups, epsilon) = (Dim::from(op.need::<usize>("num_groups")?), op.get_or("epsilon", 1e-5f32)?);
    ensure!(!groups.is(0), "attribute \"num_groups\" must be positive, but is 0");
    let channels = &x.shape[1];
    op.require(channels.modulo(&groups).not(), "{} channels do not divide into {} groups", &[channels, &groups])?;
    let grouped = x.unflattened(1, &[groups.clone(), channels.div_floor(&groups)]);
    let flat = op.flatten(&grouped, 2..grouped.rank())?;
    let mut y = op.norm(&flat, epsilon, true, None, None)?;
    if op.opset < 21 {
        y = scaled_and_shifted(op, &y)?;
    }
    y = op.reshape(&y, &x.shape)?;
    if op.opset >= 21 {
        y = scaled_and_shifted(op, &y)?;
    }
    op.cast(&y, ty)
}

/// `y` times input 1, plus input 2. Both lie along axis 1.
fn scaled_and_shifted(op: &mut Lowering, y: &Tensor) -> Result<Tensor> {
    let scale = parameter(op, 1, "the scale", &y.shape[1..2], y.ty)?.along(1, y.rank());
    let bias = parameter(op, 2, "the bias", &y.shape[1..2], y.ty)?.along(1, y.rank());
    op.map([y, &scale, &bias], |[y, scale, bias]| y * scale + bias)
}

/// `x / ‖x‖`, or 0 where that is `0 / 0`. Each line is first scaled by its largest magnitude, so no square overflows.
fn lp(op: &mut Lowering) -> Result<Tensor> {
    let given = op.input_of(0, Class::Float)?;
    let (axis, p) = (op.axis(-1, given.rank())?, op.get_or("p", 2i64)?);
    ensure!(p == 1 || p == 2, "attribute \"p\" must be 1 or 2, but is {p}");
    let x = op.widen(&given)?;
    let magnitudes = op.map([&x], |[x]| x.abs())?;
    let peak = op.reduce(&magnitudes, Reduction::Max, &[axis])?;
    let x = op.map([&x, &peak], |[x, peak]| x / (peak.gt(0.0) & peak.lt(f64::INFINITY)).select(peak, 1.0))?;
    let powers = op.map([&x], |[x]| if p == 1 { x.abs() } else { x * x })?;
    let total = op.reduce(&powers, Reduction::Sum, &[axis])?;
    let length =
        op.map([&total], |[total]| total.equals(0.0).select(total.like(1), if p == 1 { total } else { total.sqrt() }))?;
    op.map([&x, &length], |[x, length]| (x / length).cast(given.ty))
}

/// `(x - mean) / (√variance + epsilon)`
fn mean_variance(op: &mut Lowering) -> Result<Tensor> {
    let given = op.input_of(0, Class::Float)?;
    // Before opset 9 the operator was experimental, and had flags in place of axes.
    let is_across_channels = op.opset < 9 && op.get_or("across_channels", false)?;
    let divides = op.opset >= 9 || op.get_or("normalize_variance", true)?;
    let epsilon = if op.opset >= 29 { op.get_or("epsilon", 1e-9f32)? } else { 1e-9 };
    let axes = op.get_or("axes", if is_across_channels { vec![0i64, 1, 2, 3] } else { vec![0, 2, 3] })?;
    let mut axes: Vec<usize> = axes.into_iter().map(|axis| checked_axis(axis, given.rank())).collect::<Result<_>>()?;
    if axes.is_empty() {
        axes.extend(0..given.rank());
    }
    let x = op.widen(&given)?;
    let [mean, variance] = op.moments(&x, &axes)?;
    let deviation =
        op.map([&variance], |[variance]| if divides { variance.sqrt() + epsilon } else { variance.like(1) })?;
    op.map([&x, &mean, &deviation], |[x, mean, deviation]| ((x - mean) / deviation).cast(given.ty))
}

/// `x · scale + bias`, with a bias for each channel. It was an experimental operator of the first opsets.
fn image_scaler(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let (scale, bias) = (op.get_or("scale", 1.0f32)?, op.get_or("bias", Vec::<f32>::new())?);
    let bias = if bias.is_empty() {
        op.scalar(x.ty.widened(), 0)
    } else {
        op.same(&x.shape[1], &bias.len().into(), "the input has {} channels, but the bias has {} numbers")?;
        op.numbers(x.ty.widened(), bias).along(1, x.rank())
    };
    op.map([&x, &bias], |[x, bias]| (x.widened() * scale + bias).cast(x.ty()))
}

/// `x / (bias + alpha / size · Σ x²)^beta`, where the sum is over a window of channels.
fn local_response(op: &mut Lowering) -> Result<Tensor> {
    let (given, size) = (op.ranked(0, 2..)?, op.need::<usize>("size")?);
    ensure!(size > 0, "attribute \"size\" must be positive, but is 0");
    let (alpha, beta) = (op.get_or("alpha", f64::from(1e-4f32))? / size as f64, op.get_or("beta", 0.75)?);
    let (bias, x) = (op.get_or("bias", 1.0)?, op.widen(&given)?);
    let channels = &x.shape[1];
    let [before, after] = [(size - 1) / 2, size / 2].map(|reach| match channels.to_usize() {
        Some(channels) => reach.min(channels),
        None => reach,
    });
    let mut zeros = |count: usize| op.filled(x.ty, &x.sliced(1, 0, count).shape, 0);
    let parts = [zeros(before), zeros(after)];
    let squares = op.map([&x], |[x]| x * x)?;
    let padded = op.concat(&[parts[0].clone(), squares, parts[1].clone()], 1)?;
    let mut windows = padded.sliced(1, 0, channels).repeated(0, before + after + 1);
    windows.strides[0] = padded.strides[1].clone();
    let sums = op.reduce(&windows, Reduction::Sum, &[0])?.indexed(0, 0);
    op.map([&x, &sums], |[x, sum]| {
        let base = sum * alpha + bias;
        // Only the last of these does not run on vectors.
        let power = match () {
            () if beta == 0.75 => base.sqrt() * base.sqrt().sqrt(),
            () if bias > 0.0 && alpha >= 0.0 && beta != 0.0 => (base.ln() * beta).exp(),
            () => base.pow(beta),
        };
        (x / power).cast(given.ty)
    })
}
