//! Convolutions of floats.

use super::activation::{activate, by_name, hard_swish};
use super::prelude::*;
use super::windows;
use crate::ir::{Activation, ConvGeometry, Window};

operators! {
    "CausalConvWithState" => causal_conv_with_state,
    "Conv" => conv,
    "ConvTranspose" => conv_transpose,
    "DeformConv" => deform_conv,
    "FusedConv" in "com.microsoft" => fused_conv,
}

/// The first input, which is `[batch, channels, spatial…]`.
pub(super) fn image(op: &mut Lowering, class: Class) -> Result<Tensor> {
    op.input_of(0, class)?;
    op.ranked(0, 3..)
}

/// The weights that are input `at`, and how they slide over `x`.
pub(super) fn layer(op: &mut Lowering, x: &Tensor, at: usize) -> Result<(Tensor, ConvGeometry)> {
    let weights = windows::weights(op, at, x)?;
    let conv = ConvGeometry::new(windows::over(op, x, &weights.shape[2..])?, op.get_or("group", 1)?);
    Ok((weights, conv))
}

fn conv(op: &mut Lowering) -> Result<Tensor> {
    let (x, bias) = (image(op, Class::Float)?, op.optional(2)?);
    let (weights, conv) = layer(op, &x, 1)?;
    op.conv(&x, &weights, bias.as_ref(), conv)
}

fn conv_transpose(op: &mut Lowering) -> Result<Tensor> {
    let (x, bias) = (image(op, Class::Float)?, op.optional(2)?);
    let weights = windows::weights(op, 1, &x)?;
    let conv = ConvGeometry::new(windows::under(op, &x, &weights.shape[2..])?, op.get_or("group", 1)?);
    op.conv(&x, &weights, bias.as_ref(), ConvGeometry { transposed: true, ..conv })
}

/// `activation(conv(x) + z)`
fn fused_conv(op: &mut Lowering) -> Result<Tensor> {
    let mut y = conv(op)?;
    if let Some(z) = op.optional(3)? {
        let z = op.expect_shape(&z, &y.shape, "the input Z")?;
        y = op.map([&y, &z], |[y, z]| y + z)?;
    }
    let parameters: Vec<f32> = op.get_or("activation_params", vec![])?;
    match (op.get_or("activation", "")?, &parameters[..]) {
        ("", _) => Ok(y),
        (name @ ("Relu" | "Sigmoid" | "Tanh"), _) => by_name(op, name, "", &y),
        ("LeakyRelu", &[alpha]) => op.map([&y], |[y]| activate(Activation::LeakyRelu(alpha), y)),
        ("Clip", &[low, high]) => op.map([&y], |[y]| y.clamp(low, high)),
        ("HardSigmoid", &[alpha, beta]) => op.map([&y], |[y]| activate(Activation::HardSigmoid(alpha, beta), y)),
        ("HardSwish", _) => op.map([&y], |[y]| hard_swish(y)),
        (name, _) => bail!("the activation {name:?} is unknown, or does not take the parameters {parameters:?}"),
    }
}

/// A depthwise convolution over the past samples and the new ones, and the samples that the next call needs.
fn causal_conv_with_state(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (x, weights, bias) = (op.input_of(0, Class::Float)?, op.ranked(1, 3..=3)?, op.optional(2)?);
    let is_gated = op.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    let window = Window { dilation: op.get_or("dilation", 1)?, ..Window::new(&weights.shape[2]) };
    ensure!(x.rank() == 3, "the input is {x}, but must have 3 axes");
    ensure!(window.dilation > 0, "dilation is 0, but must be positive");
    op.require(Dim::ZERO.less(&window.kernel), "the kernel has size {}, but must not be empty", &[&window.kernel])?;
    let Some(groups) = weights.shape[0].to_usize().or(x.shape[1].to_usize()) else {
        return Err(Error::unsupported("the number of channels is not known").with_help("fix it with --dim"));
    };
    let weights =
        op.expect_shape(&weights, &[groups.into(), Dim::ONE, window.kernel.clone()], "the weights' tensor")?;
    let kept = [x.shape[0].clone(), x.shape[1].clone(), window.span() - 1];
    let past = match op.optional(3)? {
        Some(past) => op.expect_shape(&past, &kept, "the past state")?,
        None => op.filled(x.ty, &kept, 0),
    };
    let samples = op.concat(&[past, x.clone()], 2)?;
    let (wide, weights) = (op.widen(&samples)?, op.widen(&weights)?);
    let bias = bias.map(|bias| op.widen(&bias)).transpose()?;
    let y = op.conv(&wide, &weights, bias.as_ref(), ConvGeometry::new(vec![window], groups))?;
    let y = op.map([&y], |[y]| if is_gated { y * y.sigmoid() } else { y }.cast(x.ty))?;
    Ok([y, samples.sliced(2, &x.shape[2], &kept[2])])
}

/// The displaced taps of each position are sampled as its channels, which a pointwise convolution then weighs.
fn deform_conv(op: &mut Lowering) -> Result<Tensor> {
    let (x, bias) = (image(op, Class::Float)?, op.optional(3)?);
    let (weights, conv) = layer(op, &x, 1)?;
    let (x, mut shape) = op.convolved_shape(&x, &weights, &conv)?;
    let (sets, rank): (usize, _) = (op.get_or("offset_group", 1)?, conv.windows.len());
    ensure!(sets > 0, "offset_group is 0, but must be positive");
    let message = "input has {} channels, which offset_group {} does not divide";
    op.require(x.shape[1].modulo(sets).equals(0), message, &[&x.shape[1], &sets.into()])?;

    let (taps, last) = (weights.shape[2..].iter().product::<Dim>(), x.rank() - 1);
    let mut per_tap = |op: &mut Lowering, operand: &Tensor, count: usize, what| {
        ensure!(operand.ty == x.ty, "the input and {what} have different types: {} and {}", x.ty, operand.ty);
        shape[1] = &taps * sets * count;
        let operand = op.expect_shape(operand, &shape, what)?;
        Ok(op.widen(&operand)?.moved(1, last))
    };
    let offsets = op.input(2)?;
    let offsets = per_tap(op, &offsets, rank, "the offset")?;
    let mask = op.optional(4)?.map(|mask| per_tap(op, &mask, 1, "the mask")).transpose()?;
    shape.remove(1);
    shape.push(&x.shape[1] * &taps);
    let (image, windows) = (op.widen(&x)?.moved(1, last), conv.windows.clone());
    let taps = ir::DeformedTaps { image, offsets, mask, windows, offset_groups: sets };
    let samples = op.add(taps, x.ty.widened(), &shape)?.moved(last, 1);

    let weights = op.flatten(&weights, 1..x.rank())?;
    let weights = op.widen(&(0..rank).fold(weights, |view, _| view.unsqueezed(2)))?;
    let bias = bias.map(|bias| op.widen(&bias)).transpose()?;
    let y = op.conv(&samples, &weights, bias.as_ref(), ConvGeometry::new(vec![Window::new(1); rank], conv.groups))?;
    op.cast(&y, x.ty)
}
