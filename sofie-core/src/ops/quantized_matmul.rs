//! Matmuls of quantised operands.

use sofie_base::ElementType::U4;

use super::prelude::*;

operators! {
    "DynamicQuantizeLinear" => dynamic_quantize_linear,
    "MatMulInteger" => matmul_integer,
    "QLinearMatMul" => qlinear_matmul,
    "DynamicQuantizeMatMul" in "com.microsoft" => dynamic_quantize_matmul,
    "MatMulIntegerToFloat" in "com.microsoft" => matmul_integer_to_float,
    "MatMulNBits" in "com.microsoft" => matmul_n_bits,
    "QGemm" in "com.microsoft" => qgemm,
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

/// The product of the operands less their zero points: of bytes as `i32`, and of 8-bit floats as `f32`.
fn sums(op: &mut Lowering, a: &[Tensor; 2], b: &[Tensor; 2]) -> Result<Tensor> {
    if !(a[0].ty.is_float() || b[0].ty.is_float()) {
        return op.int8_matmul(a.each_ref(), b.each_ref());
    }
    let a = op.map(a.each_ref(), |[x, zero]| x.cast(F32) - zero.cast(F32))?;
    let b = op.map(b.each_ref(), |[x, zero]| x.cast(F32) - zero.cast(F32))?;
    op.matmul(&a, &b)
}

/// `sums × scale + bias` in `f32`.
fn scaled(op: &mut Lowering, sums: &Tensor, scale: &Tensor, bias: Option<Tensor>) -> Result<Tensor> {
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
fn quantize_dynamically(op: &mut Lowering, x: &Tensor) -> Result<[Tensor; 3]> {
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
    let [a, b, typed] = op.inputs()?;
    let (a, b) = (with_zero(op, a, 4, Side::Left)?, with_zero(op, b, 5, Side::Right)?);
    let sums = op.int8_matmul(a.each_ref(), b.each_ref())?;
    // This operator defines a vector in either place as a scale for each column.
    let scales = [scale(op, 2, Side::Right)?, scale(op, 3, Side::Right)?];
    let (factor, bias) = (op.map(scales.each_ref(), |[a, b]| a * b)?, op.optional(6)?);
    let y = scaled(op, &sums, &factor, bias)?;
    op.cast(&y, typed.ty)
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

/// `A × (values - zeros) · scales + bias`. The values of a column are packed along `K`, in blocks that share a scale.
fn matmul_n_bits(op: &mut Lowering) -> Result<Tensor> {
    // It permits a coarser result, and never asks for one.
    op.ignore(&["accuracy_level"]);
    let [k, n, block]: [usize; 3] = [op.need("K")?, op.need("N")?, op.need("block_size")?];
    let bits: usize = op.get_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), "attribute \"bits\" is {bits}, but must be 2, 4 or 8");
    ensure!(block >= 16 && block.is_power_of_two(), "the block size is {block}, but must be a power of 2 from 16 on");
    ensure!(!op.get_or("weight_prepacked", false)?, "the weights are packed for a GPU: quantise them without that");
    let (a, packed) = (op.ranked(0, 1..)?, op.input_of(1, U8)?);
    ensure!(a.ty.is_float() && a.ty.widened() == F32, "input 0 must be f32, f16 or bf16, but is {a}");
    let (scales, zeros, groups) = (op.input_of(2, Class::Float)?, op.optional(3)?, op.optional(4)?);
    let y = if packed.is_empty() {
        op.filled(F32, &[&a.shape[..a.rank() - 1], &[n.into()]].concat(), 0.0)
    } else {
        let blocks = [Dim::from(n), k.div_ceil(block).into()];
        let values = unpacked(op, &packed, bits, [blocks[0].clone(), &blocks[1] * block])?.sliced(1, 0, k);
        let zeros = match zeros {
            Some(zeros) if zeros.ty == U8 => unpacked(op, &zeros, bits, blocks.clone())?,
            Some(zeros) => op.reshape(&zeros, &blocks)?,
            None => op.filled(F32, &blocks, 1i64 << (bits - 1)),
        };
        let scales = op.reshape(&scales, &blocks)?;
        let (scales, zeros) = (constant_floats(op, &scales)?, constant_floats(op, &zeros)?);
        blockwise_matmul(op, &a, block, [values, scales, zeros], groups)?
    };
    let one = op.scalar(F32, 1.0);
    let bias = op.optional(5)?;
    let y = scaled(op, &y, &one, bias)?;
    op.cast(&y, a.ty)
}

/// `x` as `f32`, and still a constant if it is one.
fn constant_floats(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let floats = op.cast(x, F32)?;
    op.make_constant(&floats);
    Ok(floats)
}

/// The matrix of this shape whose rows are packed into whole bytes, the first value in the lowest bits.
fn unpacked(op: &mut Lowering, packed: &Tensor, bits: usize, [rows, columns]: [Dim; 2]) -> Result<Tensor> {
    let (per_byte, mask) = (8 / bits, u8::MAX >> (8 - bits));
    let bytes = op.reshape(packed, &[rows.clone(), columns.div_ceil(per_byte)])?;
    let shape = [rows, &bytes.shape[1] * per_byte];
    let values = if bits == 8 {
        bytes
    } else if let Some(data) = op.values.bytes(&bytes) {
        let mut values = crate::fallible::zeros(data.len() * per_byte)?;
        for place in 0..per_byte {
            let pairs = values.iter_mut().skip(place).step_by(per_byte).zip(&data);
            pairs.for_each(|(value, byte)| *value = byte >> (place * bits) & mask);
        }
        op.values.add_vec(U4, values).unflattened(0, &shape)
    } else {
        let shifts = op.numbers(U8, (0..8i64).step_by(bits));
        let values = op.map([&bytes.unsqueezed(2), &shifts], |[byte, shift]| (byte >> shift) & i64::from(mask))?;
        op.reshape(&values, &shape)?
    };
    Ok(values.sliced(1, 0, columns))
}

/// `a` times the transpose of `(values - zeros) · scales`. `groups` names the block of each step, if they are not in order.
fn blockwise_matmul(
    op: &mut Lowering,
    a: &Tensor,
    block: usize,
    weights: [Tensor; 3],
    groups: Option<Tensor>,
) -> Result<Tensor> {
    let in_order = |groups: Vec<i64>| groups.iter().enumerate().all(|(step, &group)| group == (step / block) as i64);
    let groups = groups.filter(|groups| !op.constant_ints(groups).is_some_and(in_order));
    if groups.is_none() && weights.iter().all(|x| op.values.is_constant(x)) {
        return op.weight_only_matmul(a, block, weights.map(|x| x.transposed()));
    }
    let [values, scales, zeros] = weights;
    let groups = match groups {
        Some(groups) => op.reshape(&groups, &values.shape[1..])?,
        None => {
            let steps = op.iota(&values.shape[1])?;
            op.map([&steps], |[step]| step / block as i64)?
        }
    };
    let (scales, zeros) = (op.gather(&scales, 1, &groups)?, op.gather(&zeros, 1, &groups)?);
    let b = op.map([&values, &scales, &zeros], |[value, scale, zero]| (value.cast(F32) - zero) * scale)?;
    let a = op.widen(a)?;
    op.matmul(&a, &b.transposed())
}
