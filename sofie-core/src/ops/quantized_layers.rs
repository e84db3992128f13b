//! Int8 convolution, and the operators that ONNX Runtime's quantiser puts between such convolutions.

use super::activation::activate;
use super::convolution::{image, layer};
use super::pooling::pooled;
use super::prelude::*;
use crate::ir::{Activation, Pooling};

operators! {
    "ConvInteger" => conv_integer,
    "QLinearConv" => qlinear_conv,
    "NhwcMaxPool" in "com.microsoft" => nhwc_max_pool,
    "QLinearAdd" in "com.microsoft" => |op| binary(op, Binary::Add),
    "QLinearAveragePool" in "com.microsoft" => |op| pool(op, average_pool),
    "QLinearConcat" in "com.microsoft" => concat,
    "QLinearConv" in "com.microsoft" => qlinear_conv,
    "QLinearGlobalAveragePool" in "com.microsoft" => |op| pool(op, global_average_pool),
    "QLinearLeakyRelu" in "com.microsoft" => leaky_relu,
    "QLinearMul" in "com.microsoft" => |op| binary(op, Binary::Mul),
    "QLinearSigmoid" in "com.microsoft" => |op| unary(op, |op, x| op.map([x], |[x]| x.sigmoid())),
    "QLinearSoftmax" in "com.microsoft" => softmax,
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
    dequantize(op, &x, at + 1, at + 2)
}

/// The floats that `x` stands for. The arguments say which inputs its scale and its zero point are.
pub(super) fn dequantize(op: &mut Lowering, x: &Tensor, scale_at: usize, zero_at: usize) -> Result<Tensor> {
    let (scale, zero) = (scale(op, scale_at)?, zero_point(op, zero_at, x.ty)?);
    ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {}", zero.ty);
    op.map([x, &scale, &zero], |[x, scale, zero]| (x.cast(F32) - zero.cast(F32)) * scale)
}

/// `y` quantised with the scale that is input `at`. Its zero point follows, and is by default of the type of input `like`.
fn quantized(op: &mut Lowering, y: &Tensor, at: usize, like: usize) -> Result<Tensor> {
    let ty = op.input(like)?.ty;
    let (scale, zero) = (scale(op, at)?, zero_point(op, at + 1, ty)?);
    quantize(op, y, &scale, &zero)
}

pub(super) fn quantize(op: &mut Lowering, y: &Tensor, scale: &Tensor, zero: &Tensor) -> Result<Tensor> {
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

fn nhwc_max_pool(op: &mut Lowering) -> Result<Tensor> {
    let x = image(op, Class::Integer)?;
    let last = x.rank() - 1;
    Ok(pooled(op, &x.moved(last, 1), Pooling::Max)?.0.moved(1, last))
}

fn pool(op: &mut Lowering, apply: fn(&mut Lowering, &Tensor) -> Result<Tensor>) -> Result<Tensor> {
    let x = image(op, Class::Integer)?;
    with_channels_second(op, &x, apply)
}

/// Means of integers often lie halfway between two, so the bytes depend on the order of operations. It is ONNX Runtime's.
fn average_pool(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let floats = dequantize(op, x, 1, 2)?;
    let (sums, windows) = pooled(op, &floats, Pooling::Sum)?;
    let counts = if op.get_or("count_include_pad", false)? {
        // Unlike in `AveragePool`, what overhangs the padding counts too.
        op.size(F32, windows.iter().map(|window| &window.kernel).product::<Dim>())?
    } else {
        let ones = op.filled(F32, &[&[Dim::ONE, Dim::ONE], &x.shape[2..]].concat(), 1);
        pooled(op, &ones, Pooling::Sum)?.0
    };
    let (scale, zero) = (scale(op, 3)?, zero_point(op, 4, x.ty)?);
    let (ty, (low, high)) = (zero.ty, zero.ty.range());
    let y = op.map([&sums, &counts, &scale, &zero], |[sum, count, scale, zero]| {
        (sum / count / scale + zero.cast(F32)).round().clamp(low, high).cast(ty)
    })?;

    // One window over the whole image is a global pool, which rounds in its own way.
    let is_global = windows.iter().zip(&x.shape[2..]).fold(Dim::ONE, |so_far, (window, size)| {
        so_far.and(window.kernel.equals(size)).and(window.padded(size).equals(size))
    });
    let (is_global, global) = (op.size(Bool, is_global)?, global_average_pool(op, x)?);
    op.map([&is_global, &global, &y], |[is_global, global, y]| is_global.select(global, y))
}

/// As in ONNX Runtime, the integers are summed and then scaled once.
fn global_average_pool(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let (zero, pixels) = (zero_point(op, 2, x.ty)?, x.shape[2..].iter().product::<Dim>());
    // `f32` has the faster kernels, and is exact up to this many terms of 8 bits.
    let ty = if pixels.is_at_most(1 << 16) { F32 } else { I64 };
    let steps = op.map([x, &zero], |[x, zero]| x.cast(ty) - zero.cast(ty))?;
    let sums = op.reduce(&steps, Reduction::Sum, &(2..x.rank()).collect::<Vec<_>>())?;
    let (x_scale, y_scale, pixels) = (scale(op, 1)?, scale(op, 3)?, op.size(F32, pixels)?);
    let factor = op.map([&x_scale, &y_scale, &pixels], |[x_scale, y_scale, pixels]| x_scale / (y_scale * pixels))?;
    let steps = op.map([&sums, &factor], |[sum, factor]| sum.cast(F32) * factor)?;
    let (one, zero) = (op.scalar(F32, 1.0), zero_point(op, 4, x.ty)?);
    quantize(op, &steps, &one, &zero)
}

fn leaky_relu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 0.01f32)?;
    unary(op, |op, x| op.map([x], |[x]| activate(Activation::LeakyRelu(alpha), x)))
}

/// The attribute `opset` says which `Softmax` this stands for. Before 13 that spans all the axes from `axis` on.
///
/// The bytes are ONNX Runtime's: it sums tabulated exponentials in order, and rounds `1 / scale` down to an integer.
fn softmax(op: &mut Lowering) -> Result<Tensor> {
    let given = op.input(0)?;
    ensure!(matches!(given.ty, U8 | I8), "the input must be u8 or i8, but is {given}");
    let axis = op.axis(-1, given.rank())?;
    let end = if op.need::<i64>("opset")? < 13 { given.rank() } else { axis + 1 };
    let x = op.flatten(&given, axis..end)?;
    // The input's zero point cancels out.
    zero_point(op, 2, x.ty)?;

    let (length, peaks) = (&x.shape[axis], op.reduce(&x, Reduction::Max, &[axis])?);
    let gaps = op.map([&x, &peaks], |[x, peak]| peak.cast(I64) - x.cast(I64))?;
    let powers = exponentials(op, length).and_then(|table| op.gather(&table, 0, &gaps))?;
    let running =
        ir::Cumulative { x: powers.clone(), axis, reduction: Reduction::Sum, exclusive: false, reverse: false };
    let totals = op.add(running, F32, &x.shape)?.sliced(axis, (length - 1).max(0), length.min(1));

    let (scale, zero) = (scale(op, 3)?, zero_point(op, 4, x.ty)?);
    let (ty, (low, high)) = (zero.ty, zero.ty.range());
    let levels = op.map([&scale], |[scale]| (1.0 / scale).floor().cast(F64))?;
    let y = op.map([&powers, &totals.broadcast(&x.shape), &levels, &zero], |[power, total, levels, zero]| {
        ((power.cast(F64) * levels / total.cast(F64)).round() + zero.cast(F64)).clamp(low, high).cast(ty)
    })?;
    op.reshape(&y, &given.shape)
}

/// `exp(-gap · scale)` for each gap between two bytes, times a factor that leaves `f32` just room to sum `length` of them.
fn exponentials(op: &mut Lowering, length: &Dim) -> Result<Tensor> {
    let (gaps, length, scale) = (op.iota(256)?, op.size(F32, length.max(1))?, scale(op, 1)?);
    op.map([&gaps, &length, &scale], |[gap, length, scale]| {
        let headroom = (length.like(f32::MAX) / length).cast(F64).ln().cast(F32).cast(F64) - 5.0;
        let scale = scale.cast(F64);
        ((headroom / scale - gap.cast(F64)) * scale).exp().cast(F32)
    })
}

/// The result's quantisation parameters come first, and then each part with its own.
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
