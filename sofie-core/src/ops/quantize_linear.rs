//! Between real numbers and their quantised form, `x = (q - zero) · scale`, as plain maps.

use sofie_base::ElementType::{Bf16, F16};

use super::prelude::*;

operators! {
    "DequantizeLinear" => dequantize_linear,
    "QuantizeLinear" => quantize_linear,
    "DequantizeLinear" in "com.microsoft" => dequantize_linear,
    "QuantizeLinear" in "com.microsoft" => quantize_linear,
}

/// Which elements share a scale and a zero point, if not all do.
#[derive(Clone, Copy)]
pub(super) struct Granularity {
    pub axis: i64,
    /// The length of a block along the axis. With 0, each slice across the axis has its own parameters.
    pub block: usize,
}

impl Granularity {
    fn of(op: &mut Lowering) -> Result<Self> {
        Ok(Self { axis: op.get_or("axis", 1)?, block: op.get_or("block_size", 0)? })
    }
}

fn quantize_linear(op: &mut Lowering) -> Result<Tensor> {
    let (x, scale, zero) = (op.input_of(0, Class::Number)?, op.input_of(1, Class::Number)?, op.optional(2)?);
    let ty = type_or_zero(op, "output_dtype")?.or(zero.as_ref().map(|zero| zero.ty)).unwrap_or(U8);
    ensure!(Class::Number.has(ty), "cannot quantise to {ty}");
    let precision = type_or_zero(op, "precision")?.unwrap_or(scale.ty);
    let precision = if matches!(precision, F16 | Bf16 | F64) { precision } else { F32 };
    // Floats of fewer than 8 bits have no infinity to overflow to.
    let saturates = op.get_or("saturate", true)? || ty.bits() < 8;
    let wide = if ty.bits() > 16 { F64 } else { precision.widened() };
    let granularity = Granularity::of(op)?;
    with_parameters(op, &x, &scale, zero, granularity, ty, |x, scale, zero| {
        let steps = (x.cast(precision) / scale.cast(precision)).cast(wide);
        let steps = if ty.is_integer() { steps.round() } else { steps };
        let steps = zero.map_or(steps, |zero| steps + zero.cast(wide));
        match () {
            () if ty.is_integer() => steps.clamp(ty.range().0, ty.range().1).cast(ty),
            () if saturates => steps.saturate(ty),
            () => steps.cast(ty),
        }
    })
}

fn dequantize_linear(op: &mut Lowering) -> Result<Tensor> {
    let (x, scale, zero) = (op.input_of(0, Class::Number)?, op.input_of(1, Class::Float)?, op.optional(2)?);
    let ty = type_or_zero(op, "output_dtype")?.unwrap_or(scale.ty);
    ensure!(ty.is_float(), "cannot dequantise to {ty}");
    let granularity = Granularity::of(op)?;
    dequantize(op, &x, &scale, zero, granularity, ty)
}

/// `(x - zero) · scale`, as `ty`.
pub(super) fn dequantize(
    op: &mut Lowering,
    x: &Tensor,
    scale: &Tensor,
    zero: Option<Tensor>,
    granularity: Granularity,
    ty: ElementType,
) -> Result<Tensor> {
    let wide = ty.widened();
    with_parameters(op, x, scale, zero, granularity, x.ty, |x, scale, zero| {
        (zero.map_or(x.cast(wide), |zero| x.cast(wide) - zero.cast(wide)) * scale.cast(wide)).cast(ty)
    })
}

/// An attribute that names a type, in which 0 names none.
fn type_or_zero(op: &mut Lowering, name: &str) -> Result<Option<ElementType>> {
    if op.get_or(name, 0i64)? == 0 { Ok(None) } else { op.get(name) }
}

/// Maps each element of `x` with its own scale and zero point: those of the tensor, of its slice or of its block.
fn with_parameters(
    op: &mut Lowering,
    x: &Tensor,
    scale: &Tensor,
    zero: Option<Tensor>,
    Granularity { axis, block }: Granularity,
    quantised: ElementType,
    write: impl for<'a> FnOnce(Elem<'a>, Elem<'a>, Option<Elem<'a>>) -> Elem<'a>,
) -> Result<Tensor> {
    if let Some(zero) = &zero {
        ensure!(zero.ty == quantised, "the zero point is {}, but the quantised type is {quantised}", zero.ty);
    }
    let mut operands: Vec<Tensor> = [x.clone(), scale.clone()].into_iter().chain(zero).collect();
    let mut split = None;
    for (parameter, what) in operands[1..].iter_mut().zip(["the scale", "the zero point"]) {
        *parameter = if parameter.rank() == 0 || block == 0 && parameter.count().is(1) {
            parameter.permuted(&[])
        } else if block == 0 {
            let axis = checked_axis(axis, x.rank())?;
            op.expect_shape(parameter, &x.shape[axis..=axis], what)?.along(axis, x.rank())
        } else {
            let axis = checked_axis(axis, x.rank())?;
            let mut shape = x.shape.clone();
            shape[axis] = x.shape[axis].div_ceil(block);
            let blocks = op.expect_shape(parameter, &shape, what)?;
            if &shape[axis] * block == x.shape[axis] {
                split = Some((axis, [shape[axis].clone(), block.into()]));
                blocks.unsqueezed(axis + 1)
            } else {
                let positions = op.iota(&x.shape[axis])?;
                let block_indices = op.map([&positions], |[position]| position / block as i64)?;
                op.gather(&blocks, axis, &block_indices)?
            }
        };
    }
    if let Some((axis, sizes)) = split {
        operands[0] = x.unflattened(axis, &sizes);
    }
    let y = op.map_all(&operands, |all| write(all[0], all[1], all.get(2).copied()))?;
    op.reshape(&y, &x.shape)
}
