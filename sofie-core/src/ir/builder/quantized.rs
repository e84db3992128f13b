//! Products of quantised matrices.

use sofie_base::ElementType::{F32, I8, I32, U8};

use super::Builder;
use crate::ir::code::out;
use crate::ir::{ByteProduct, NarrowProduct, Primitive, Tensor};
use crate::{Result, code, ensure};

/// Up to this depth, a sum of products of two differences of bytes is below 2^24, and so exact in `f32`.
pub(super) const EXACT_DEPTH: i64 = (1 << 24) / (255 * 255);

impl Builder {
    /// `x` as unsigned bytes on the grid that spans its values and 0, and that grid's scale and zero point.
    pub fn quantize_dynamically(&mut self, x: &Tensor) -> Result<[Tensor; 3]> {
        let (y, scale, zero) = (self.fresh(U8, &x.shape)?, self.fresh(F32, &[])?, self.fresh(U8, &[])?);
        let template = "kernels::int8::quantize_dynamically(cx.cpu, {}, {}, {}, {})";
        self.call(code!(template, x, out(&y), out(&scale), out(&zero)))?;
        Ok([y, scale, zero])
    }

    /// `(a - a_zero) × (b - b_zero)` in `i32`, for bytes. Each zero point has its operand's type and shape.
    pub fn byte_matmul(&mut self, [a, a_zero]: [&Tensor; 2], [b, b_zero]: [&Tensor; 2]) -> Result<Tensor> {
        for (x, zero) in [(a, a_zero), (b, b_zero)] {
            ensure!(matches!(x.ty, U8 | I8), "the operands must be u8 or i8, but one is {x}");
            ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {}", zero.ty);
        }
        let is_constant = b.rank() == 2 && self.values.is_constant(b) && self.values.is_constant(b_zero);
        if is_constant && a.rank() > 0 && a_zero.is_uniform() && !b.is_empty() && b_zero.permuted(&[0]).is_uniform() {
            let inputs = vec![a_zero.permuted(&[]), b.clone(), b_zero.permuted(&[1])];
            return self.over_matrix(Primitive::ByteProduct(ByteProduct::default()), a, b, inputs);
        }
        let wide = if a.shape.last().is_some_and(|k| k.is_at_most(EXACT_DEPTH)) { F32 } else { I32 };
        let a = self.map([a, a_zero], |[x, zero]| x.cast(wide) - zero.cast(wide))?;
        let b = self.map([b, b_zero], |[x, zero]| x.cast(wide) - zero.cast(wide))?;
        let sums = self.matmul(&a, &b)?;
        self.cast(&sums, I32)
    }

    /// `a` times the constant matrix `(codes - zeros) × scales`, as [`NarrowProduct`] has it.
    pub fn narrow_matmul(&mut self, a: &Tensor, block: usize, weights: [Tensor; 3]) -> Result<Tensor> {
        let primitive = Primitive::NarrowProduct(NarrowProduct { block, ..NarrowProduct::default() });
        let wide = self.widen(a)?;
        self.over_matrix(primitive, &wide, &weights[0].clone(), weights.into())
    }

    /// Adds a product of all the rows of `a` with the matrix `b`. `rest` are the inputs after `a`.
    fn over_matrix(&mut self, primitive: Primitive, a: &Tensor, b: &Tensor, mut rest: Vec<Tensor>) -> Result<Tensor> {
        let (last, k, n) = (a.rank() - 1, &b.shape[0], &b.shape[1..]);
        ensure!(!a.shape[last].equals(k).is(0), "cannot multiply {a} by {b}: the inner sizes differ");
        self.same(&a.shape[last], k, "the inner sizes of the product differ: {} and {}")?;
        let mut rows = self.flatten(a, 0..last)?;
        rows.shape[1] = k.clone();
        let shape = [rows.shape[0].clone(), n[0].clone()];
        rest.insert(0, rows);
        let y = self.add(primitive, rest, if a.ty == F32 { F32 } else { I32 }, &shape)?;
        self.reshape(&y, &[&a.shape[..last], n].concat())
    }
}
