//! Int8 convolution, and the operators that ONNX Runtime's quantiser puts between such convolutions.

use super::convolution::{image, layer};
use super::pooling::averaged;
use super::prelude::*;

operators! {
    "ConvInteger" => conv_integer,
    "QLinearConv" => qlinear_conv,
    "QLinearAdd" in "com.microsoft" => |op| binary(op, Binary::Add),
    "QLinearAveragePool" in "com.microsoft" => |op| pool(op, averaged),
    "QLinearConcat" in "com.microsoft" => concat,
    "QLinearConv" in "com.microsoft" => qlinear_conv,
    "QLinearGlobalAveragePool" in "com.microsoft" => |op| pool(op, global_mean),
    "QLinearLeakyRelu" in "com.microsoft" => leaky_relu,
    "QLinearMul" in "com.microsoft" => |op| binary(op, Binary::Mul),
    "QLinearSigmoid" in "com.microsoft" => |op| unary(op, |op, x| op.map([x], |[x]| x.sigmoid())),
    "QLinearSoftmax" in "com.microsoft" => |op| unary(op, softmax),
    "QLinearWhere" in "com.microsoft" => select,
}

/// The one zero point at input `at`, or 0 of the type `ty`.
fn zero_point(op: &mut Lowering, at: usize, ty: ElementType) -> Result<Tensor> {
    let zero = op.optional(at)?.unwrap_or_else(|| op.scalar(ty, 0));
    ensure!(matches!(zero.ty, U8 | I8), "input {at} must be a zero point of u8 or i8, but is {zero}");
    op.single(&zero)
}

fn scale(op: &mut Lowering, at: usize) -> Result<Tensor> {
    op.input_of(at, F32).and_then(|scale| op.single(&scale))
}

/// One number for each filter of `weights`, from one for all or for each.
fn per_filter(op: &mut Lowering, parameter: &Tensor, weights: &Tensor, what: &str) -> Result<Tensor> {
    match parameter.count().is(1) {
        true => Ok(parameter.permuted(&[]).broadcast(&weights.shape[..1])),
        false => op.expect_shape(parameter, &weights.shape[..1], what),
    }
}

/// The sums of a convolution of `x`, and its weights. The arguments say which inputs the other operands are.
fn sums(op: &mut Lowering, x: &Tensor, [x_zero, weights, zeros]: [usize; 3]) -> Result<[Tensor; 2]> {
    let (x_zero, (weights, conv)) = (zero_point(op, x_zero, x.ty)?, layer(op, x, weights)?);
    let zeros = op.optional(zeros)?.unwrap_or_else(|| op.scalar(weights.ty, 0));
    let zeros = per_filter(op, &zeros, &weights, "the weights' zero point")?;
    Ok([op.int8_conv([x, &x_zero], [&weights, &zeros], conv)?, weights])
}

fn conv_integer(op: &mut Lowering) -> Result<Tensor> {
    let x = image(op, Class::Integer)?;
    sums(op, &x, [2, 1, 3]).map(|[sums, _]| sums)
}

/// The bias counts in the units of the sums.
fn qlinear_conv(op: &mut Lowering) -> Result<Tensor> {
    let x = image(op, Class::Integer)?;
    with_channels_second(op, &x, |op, x| {
        let ([sums, weights], scales) = (sums(op, x, [2, 3, 5])?, op.input_of(4, F32)?);
        let scales = [scale(op, 1)?, per_filter(op, &scales, &weights, "the weights' scale")?, scale(op, 6)?];
        let factors = op.map(scales.each_ref(), |[x, weight, y]| x * weight / y)?;
        let floats = op.cast(&sums, F32)?;
        let mut steps = op.map([&floats, &factors.along(1, x.rank())], |[sum, factor]| sum * factor)?;
        if op.optional(8)?.is_some() {
            let bias = op.input_of(8, I32).and_then(|bias| op.expect_shape(&bias, &weights.shape[..1], "the bias"))?;
            let bias = op.map([&bias, &factors], |[bias, factor]| bias.cast(F32) * factor)?;
            steps = op.map([&steps, &bias.along(1, x.rank())], |[steps, bias]| steps + bias)?;
        }
        let (one, zero) = (op.scalar(F32, 1.0), zero_point(op, 7, x.ty)?);
        quantize(op, &steps, &one, &zero)
    })
}

/// Applies `apply` to `x`, whose channels are last if the attribute `channels_last` says so.
fn with_channels_second(
    op: &mut Lowering,
    x: &Tensor,
    apply: impl FnOnce(&mut Lowering, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let axis = if op.get_or("channels_last", false)? { x.rank() - 1 } else { 1 };
    Ok(apply(op, &x.moved(axis, 1))?.moved(1, axis))
}

/// The floats that input `at` stands for. Its scale and its zero point follow it.
fn dequantized(op: &mut Lowering, at: usize) -> Result<Tensor> {
    let x = op.input(at)?;
    let (scale, zero) = (scale(op, at + 1)?, zero_point(op, at + 2, x.ty)?);
    ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {}", zero.ty);
    op.map([&x, &scale, &zero], |[x, scale, zero]| (x.cast(F32) - zero.cast(F32)) * scale)
}

/// `y` quantised with the scale that is input `at`. Its zero point follows, and is by default of the type of input `like`.
fn quantized(op: &mut Lowering, y: &Tensor, at: usize, like: usize) -> Result<Tensor> {
    let ty = op.input(like)?.ty;
    let (scale, zero) = (scale(op, at)?, zero_point(op, at + 1, ty)?);
    quantize(op, y, &scale, &zero)
}

fn quantize(op: &mut Lowering, y: &Tensor, scale: &Tensor, zero: &Tensor) -> Result<Tensor> {
    let (ty, (low, high)) = (zero.ty, zero.ty.range());
    op.map([y, scale, zero], |[y, scale, zero]| ((y / scale).round() + zero.cast(F32)).clamp(low, high).cast(ty))
}

fn unary(op: &mut Lowering, apply: impl FnOnce(&mut Lowering, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = dequantized(op, 0)?;
    let y = apply(op, &x)?;
    quantized(op, &y, 3, 0)
}

fn binary(op: &mut Lowering, operation: Binary) -> Result<Tensor> {
    let (a, b) = (dequantized(op, 0)?, dequantized(op, 3)?);
    let y = op.map([&a, &b], |[a, b]| a.binary(operation, b))?;
    quantized(op, &y, 6, 0)
}

fn pool(op: &mut Lowering, apply: fn(&mut Lowering, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    image(op, Class::Integer)?;
    unary(op, |op, x| with_channels_second(op, x, apply))
}

fn global_mean(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    op.mean_where(x, &(0..x.rank()).map(|axis| i64::from(axis >= 2).into()).collect::<Vec<_>>())
}

fn leaky_relu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 0.01f32)?;
    unary(op, |op, x| op.map([x], |[x]| x.lt(0.0).select(x * alpha, x)))
}

/// The attribute `opset` says which `Softmax` this stands for. Before 13 that spans all the axes from `axis` on.
fn softmax(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let axis = op.axis(-1, x.rank())?;
    let end = if op.need::<i64>("opset")? < 13 { x.rank() } else { axis + 1 };
    let rows = op.flatten(x, axis..end)?;
    let y = op.softmax(&rows, axis, false)?;
    op.reshape(&y, &x.shape)
}

/// The result's grid comes first, and then each part with its own.
fn concat(op: &mut Lowering) -> Result<Tensor> {
    let count = op.input_count().max(3);
    let part = |at| dequantized(op, at).and_then(|part| quantized(op, &part, 0, 2));
    let parts: Vec<Tensor> = (2..count).step_by(3).map(part).collect::<Result<_>>()?;
    let axis = checked_axis(op.need("axis")?, parts[0].rank())?;
    op.concat(&parts, axis)
}

fn select(op: &mut Lowering) -> Result<Tensor> {
    let (condition, yes, no) = (op.input_of(0, Bool)?, dequantized(op, 1)?, dequantized(op, 4)?);
    let y = op.map([&condition, &yes, &no], |[condition, yes, no]| condition.select(yes, no))?;
    quantized(op, &y, 7, 1)
}
