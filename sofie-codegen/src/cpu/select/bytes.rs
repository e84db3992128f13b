//! Finds the bytes behind an operand of floats, for the kernels that can read them as they are.

use sofie_base::ElementType::{F32, I8, U8};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Op};
use sofie_core::ir::{Map, Tensor};

/// Floats that are `(bytes - zero_point) × scale`.
pub(super) struct Dequantized {
    pub bytes: Tensor,
    pub zero_point: i64,
    pub scale: f64,
}

impl Dequantized {
    /// `x` in this form, if a map of this block computes it so from bytes that lie like it.
    pub fn of(b: &Builder, x: &Tensor) -> Option<Self> {
        let node = b.producer(x)?;
        let (Map { expr, inputs }, written) = (node.get()?, &node.outputs[0]);
        let [bytes @ Tensor { ty: U8 | I8, .. }] = &inputs[..] else { return None };
        let (mut at, mut zero_point, mut scale) = (expr.root(), 0.0, 1.0);
        if let Op::Binary(Binary::Mul, inner, factor) = expr.op(at) {
            (at, scale) = (inner, expr.constant(factor).filter(|scale| scale.is_finite())?);
        }
        if let Op::Binary(Binary::Sub, inner, zero) = expr.op(at) {
            (at, zero_point) = (inner, expr.constant(zero).filter(|zero| zero.fract() == 0.0 && zero.abs() < 256.0)?);
        }
        let is_cast = matches!(expr.op(at), Op::Cast(input) if expr.op(input) == Op::Input(0));
        if !is_cast || [x.ty, written.ty] != [F32; 2] || !bytes.is_laid_out_like(written) {
            return None;
        }
        let bytes = Tensor { value: bytes.value, ty: bytes.ty, offset: &bytes.offset + &x.offset, ..x.clone() };
        Some(Self { bytes, zero_point: zero_point as i64, scale })
    }
}
