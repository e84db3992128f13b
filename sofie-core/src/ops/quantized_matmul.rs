//! Matmuls of two quantised operands.

use super::prelude::*;

operators! {
    "DynamicQuantizeLinear" => dynamic_quantize_linear,
    "MatMulInteger" => matmul_integer,
    "QLinearMatMul" => qlinear_matmul,
    "DynamicQuantizeMatMul" in "com.microsoft" => dynamic_quantize_matmul,
    "MatMulIntegerToFloat" in "com.microsoft" => matmul_integer_to_float,
    "QGemm" in "com.microsoft" => qgemm,
    "QLinearMatMul" in "com.microsoft" => qlinear_matmul,
}

/// Which operand of a matmul a scale or a zero point belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Left,
    Right,
}

/// A scale or a zero point with the axes of a matrix: a vector goes with the rows on the left, and else the columns.
fn aligned(parameter: &Tensor, side: Side) -> Tensor {
    match parameter.rank() {
        _ if parameter.count().is(1) => parameter.permuted(&[]),
        1 if side == Side::Left => parameter.unsqueezed(1),
        _ => parameter.clone(),
    }
}

/// `x`, and the zero point at input `at` in its shape.
fn with_zero(op: &mut Lowering, x: Tensor, at: usize, side: Side) -> Result<[Tensor; 2]> {
    let zero = op.optional(at)?.unwrap_or_else(|| op.scalar(x.ty, 0));
    ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {zero}");
    let zero = op.broadcast_to(&aligned(&zero, side), &x.shape)?;
    Ok([x, zero])
}

/// The scale at input `at`, as `f32`.
fn scale(op: &mut Lowering, at: usize, side: Side) -> Result<Tensor> {
    let scale = op.input_of(at, Class::Float)?;
    op.cast(&aligned(&scale, side), F32)
}

/// The matmul of the operands less their zero points: of bytes as `i32`, and of 8-bit floats as `f32`.
fn sums(op: &mut Lowering, a: &[Tensor; 2], b: &[Tensor; 2]) -> Result<Tensor> {
    if !(a[0].ty.is_float() || b[0].ty.is_float()) {
        return op.int8_matmul(a.each_ref(), b.each_ref());
    }
    let a = op.map(a.each_ref(), |[x, zero]| x.cast(F32) - zero.cast(F32))?;
    let b = op.map(b.each_ref(), |[x, zero]| x.cast(F32) - zero.cast(F32))?;
    op.matmul(&a, &b)
}

/// `sums × scale + bias` in `f32`.
pub(super) fn scaled(op: &mut Lowering, sums: &Tensor, scale: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
    let (floats, scale) = (op.cast(sums, F32)?, op.broadcast_to(scale, &sums.shape)?);
    let y = op.map([&floats, &scale], |[sums, scale]| sums * scale)?;
    let Some(bias) = bias else { return Ok(y) };
    let bias = op.cast(&bias, F32)?;
    let bias = op.broadcast_to(&bias, &y.shape)?;
    op.map([&y, &bias], |[y, bias]| y + bias)
}

/// The quantised values of `steps`, which count in units of the result's scale, around its `zero`.
fn requantized(op: &mut Lowering, steps: &Tensor, zero: &Tensor) -> Result<Tensor> {
    let (ty, zero) = (zero.ty, op.broadcast_to(&aligned(zero, Side::Right), &steps.shape)?);
    ensure!(ty.size() == 1 && Class::Number.has(ty), "the result must have 8 bits, but its zero point is {ty}");
    op.map([steps, &zero], |[steps, zero]| {
        if ty.is_float() {
            return (steps + zero.cast(F32)).saturate(ty);
        }
        let (low, high) = ty.range();
        (steps.round() + zero.cast(F32)).clamp(low as f64, high as f64).cast(ty)
    })
}

/// `x` as `u8`, and the scale and the zero point that span its values and 0.
pub(super) fn quantize_dynamically(op: &mut Lowering, x: &Tensor) -> Result<[Tensor; 3]> {
    let outputs = [op.fresh(U8, &x.shape)?, op.fresh(F32, &[])?, op.fresh(U8, &[])?];
    op.add_into(ir::QuantizeDynamically { x: x.clone() }, outputs.to_vec());
    Ok(outputs)
}

fn dynamic_quantize_linear(op: &mut Lowering) -> Result<[Tensor; 3]> {
    let x = op.input_of(0, F32)?;
    quantize_dynamically(op, &x)
}

fn matmul_integer(op: &mut Lowering) -> Result<Tensor> {
    let [a, b] = op.inputs()?;
    let (a, b) = (with_zero(op, a, 2, Side::Left)?, with_zero(op, b, 3, Side::Right)?);
    op.int8_matmul(a.each_ref(), b.each_ref())
}

fn qlinear_matmul(op: &mut Lowering) -> Result<Tensor> {
    let (a, b) = (op.input(0)?, op.input(3)?);
    let (a, b) = (with_zero(op, a, 2, Side::Left)?, with_zero(op, b, 5, Side::Right)?);
    let scales = [scale(op, 1, Side::Left)?, scale(op, 4, Side::Right)?, scale(op, 6, Side::Right)?];
    let factor = op.map(scales.each_ref(), |[a, b, y]| a * b / y)?;
    let (sums, zero) = (sums(op, &a, &b)?, op.input(7)?);
    let steps = scaled(op, &sums, &factor, None)?;
    requantized(op, &steps, &zero)
}

fn dynamic_quantize_matmul(op: &mut Lowering) -> Result<Tensor> {
    let (x, b) = (op.input_of(0, F32)?, op.input(1)?);
    let [a, a_scale, a_zero] = quantize_dynamically(op, &x)?;
    let (b, b_scale) = (with_zero(op, b, 3, Side::Right)?, scale(op, 2, Side::Right)?);
    let sums = op.int8_matmul([&a, &a_zero.broadcast(&a.shape)], b.each_ref())?;
    let (factor, bias) = (op.map([&a_scale, &b_scale], |[a, b]| a * b)?, op.optional(4)?);
    scaled(op, &sums, &factor, bias)
}

fn matmul_integer_to_float(op: &mut Lowering) -> Result<Tensor> {
    let ([a, b, typed], bias) = (op.inputs()?, op.optional(6)?);
    let y = dequantized_matmul(op, [a, b], [2, 3], [4, 5], bias)?;
    op.cast(&y, typed.ty)
}

/// `a × b + bias` in `f32`, for operands of 8 bits. `scales` and `zeros` say which inputs their parameters are.
pub(super) fn dequantized_matmul(
    op: &mut Lowering,
    [a, b]: [Tensor; 2],
    scales: [usize; 2],
    zeros: [usize; 2],
    bias: Option<Tensor>,
) -> Result<Tensor> {
    let (a, b) = (with_zero(op, a, zeros[0], Side::Left)?, with_zero(op, b, zeros[1], Side::Right)?);
    let sums = op.int8_matmul(a.each_ref(), b.each_ref())?;
    // ONNX Runtime takes a vector for either operand as a scale for each column.
    let scales = [scale(op, scales[0], Side::Right)?, scale(op, scales[1], Side::Right)?];
    let factor = op.map(scales.each_ref(), |[a, b]| a * b)?;
    scaled(op, &sums, &factor, bias)
}

/// `alpha · (A × B + C)`, where `C` counts in the units of the sums.
fn qgemm(op: &mut Lowering) -> Result<Tensor> {
    let (a, b) = (op.ranked(0, 2..=2)?, op.ranked(3, 2..=2)?);
    let a = if op.get_or("transA", false)? { a.transposed() } else { a };
    let b = if op.get_or("transB", false)? { b.transposed() } else { b };
    let (a, b) = (with_zero(op, a, 2, Side::Left)?, with_zero(op, b, 5, Side::Right)?);
    let sums = op.int8_matmul(a.each_ref(), b.each_ref())?;
    let (alpha, is_quantized) = (op.get_or("alpha", 1.0)?, op.optional(7)?.is_some());
    let y_scale = if is_quantized { scale(op, 7, Side::Right)? } else { op.scalar(F32, 1.0) };
    let scales = [scale(op, 1, Side::Left)?, scale(op, 4, Side::Right)?, y_scale];
    let factor = op.map(scales.each_ref(), |[a, b, y]| a * alpha * b / y)?;
    let bias = op.optional(6)?.map(|c| op.map([&c, &factor], |[c, factor]| c.cast(F32) * factor)).transpose()?;
    let y = scaled(op, &sums, &factor, bias)?;
    if !is_quantized {
        return Ok(y);
    }
    let zero = op.input(8)?;
    requantized(op, &y, &zero)
}
