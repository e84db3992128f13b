//! Matrix multiplication.

use sofie_base::ElementType::{self, F32, I8, I32, U8};
use sofie_base::reference::quantize::quantize_weights;

use super::Builder;
use crate::ir::fields::Fields;
use crate::ir::{Category, MatMul, Operand, Precision, Quantization, Tensor};
use crate::{Error, Result, ensure, fallible};

/// Checks that `x` has 8 bits, and that its zero point has its type.
pub(super) fn check_int8([x, zero]: [&Tensor; 2]) -> Result<()> {
    ensure!(matches!(x.ty, U8 | I8), "the operands must be u8 or i8, but one is {x}");
    ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {}", zero.ty);
    Ok(())
}

/// Takes the same view of an operand's values and of its quantisation parameters, which have their shape.
fn viewed(mut operand: Operand, view: impl Fn(&Tensor) -> Tensor) -> Operand {
    operand.visit_mut(&mut |x| *x = view(x));
    operand
}

impl Builder {
    /// The product as NumPy's `matmul` has it: leading axes broadcast, and an operand of one axis is a vector.
    pub fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        ensure!(a.ty == b.ty, "the operands have different types: {} and {}", a.ty, b.ty);
        ensure!(a.ty.is_float() || a.ty.is_integer(), "cannot multiply {a} by {b}");
        let y = self.broadcast_matmul(a.clone().into(), b.clone().into(), a.ty.widened())?;
        self.cast(&y, a.ty)
    }

    /// `(a - a_zero) × (b - b_zero)` in `i32`. Each operand has 8 bits, and a zero point of its own type and shape.
    pub fn int8_matmul(&mut self, a: [&Tensor; 2], b: [&Tensor; 2]) -> Result<Tensor> {
        [a, b].into_iter().try_for_each(check_int8)?;
        let [a, b] = [a, b].map(|[values, zero]| Operand::with_zero(values.clone(), zero.clone()));
        self.broadcast_matmul(a, b, I32)
    }

    /// `a` times the matrix `(values - zero) × scale`, in `f32`. The two parameters are `f32`, with a row for each `block`
    /// rows of the matrix.
    pub fn weight_only_matmul(
        &mut self,
        a: &Tensor,
        block: usize,
        [values, scale, zero]: [Tensor; 3],
        allows_int8: bool,
    ) -> Result<Tensor> {
        let (last, k, n) = (a.rank() - 1, values.shape[0].clone(), values.shape[1].clone());
        ensure!(!a.shape[last].equals(&k).is(0), "cannot multiply {a} by {values}: the inner sizes differ");
        self.same(&a.shape[last], &k, "the inner sizes of the product differ: {} and {}")?;
        let mut rows = self.flatten(a, 0..last)?;
        rows.shape[1] = k;
        let shape = [rows.shape[0].clone(), n.clone()];
        let b = Operand {
            values,
            quantization: Some(Quantization { zero, scale: Some(scale), block: Some(block), allows_int8 }),
        };
        let y = self.add(
            MatMul { a: rows.into(), b, bias: None, accumulator: F32, precision: Precision::Full },
            F32,
            &shape,
        )?;
        self.reshape(&y, &[&a.shape[..last], &[n]].concat())
    }

    /// Constant floats as `i8` in row-major order, and the scale of each index of their first axis.
    pub fn quantized_weights(&mut self, weights: &Tensor) -> Result<[Tensor; 2]> {
        let wide = self.cast(weights, F32)?;
        self.make_constant(&wide);
        let floats =
            self.values.floats(&wide).ok_or_else(|| Error::limit("there is no memory to quantise its weights"))?;
        let (mut bytes, len) =
            (fallible::zeros::<i8>(floats.len())?, weights.around(0)[2].to_usize().unwrap_or(0).max(1));
        let scales =
            floats.chunks(len).zip(bytes.chunks_mut(len)).map(|(row, bytes)| quantize_weights(row, bytes)).collect();
        let both = [self.vector(bytes).unflattened(0, &weights.shape), self.vector::<f32>(scales)];
        both.iter().for_each(|x| self.name_after(x, weights));
        Ok(both)
    }

    fn broadcast_matmul(&mut self, a: Operand, b: Operand, accumulator: ElementType) -> Result<Tensor> {
        let (left, right) = (&a.values.clone(), &b.values.clone());
        ensure!(left.rank() > 0 && right.rank() > 0, "cannot multiply {left} by {right}");
        if right.rank() == 1 {
            let y = self.broadcast_matmul(a, viewed(b, |x| x.unsqueezed(1)), accumulator)?;
            return Ok(y.indexed(y.rank() - 1, 0));
        }
        let (inner_a, inner_b) = (&left.shape[left.rank() - 1], &right.shape[right.rank() - 2]);
        ensure!(
            !inner_a.equals(inner_b).is(0),
            "cannot multiply {left} by {right}: the inner sizes are {inner_a} and {inner_b}"
        );
        let k = self.same(inner_a, inner_b, "the inner sizes of the product differ: {} and {}")?;
        if left.rank() == 1 {
            let y = self.broadcast_matmul(viewed(a, |x| x.unsqueezed(0)), b, accumulator)?;
            return Ok(y.indexed(y.rank() - 2, 0));
        }
        let (m, n) = (&left.shape[left.rank() - 2], &right.shape[right.rank() - 1]);
        let batch = self.broadcast_shapes(&[&left.shape[..left.rank() - 2], &right.shape[..right.rank() - 2]])?;
        let in_batch = |x: &Tensor, matrix: [&crate::Dim; 2]| {
            let mut x = x.clone();
            x.shape.truncate(x.rank() - 2);
            x.shape.extend(matrix.map(Clone::clone));
            x.broadcast(&[&batch[..], &x.shape[x.rank() - 2..]].concat())
        };
        let (mut a, mut b) = (viewed(a, |x| in_batch(x, [m, &k])), viewed(b, |x| in_batch(x, [&k, n])));

        // One right operand for the whole batch makes one tall matmul.
        let batch_axes: Vec<usize> = (0..batch.len()).collect();
        if [&b.values].into_iter().chain(b.zero()).all(|x| x.permuted(&batch_axes).is_uniform()) {
            b = viewed(b, |x| x.permuted(&[batch.len(), batch.len() + 1]));
            a.values = self.flatten(&a.values, 0..batch.len() + 1)?;
            if let Some(Quantization { zero, .. }) = &mut a.quantization {
                *zero = self.flatten(zero, 0..batch.len() + 1)?;
            }
        }
        let shape = [&a.values.shape[..a.values.rank() - 1], std::slice::from_ref(n)].concat();
        let y =
            self.add(MatMul { a, b, bias: None, accumulator, precision: Precision::of(left.ty) }, accumulator, &shape)?;
        self.reshape(&y, &[&batch[..], &[m.clone(), n.clone()]].concat())
    }
}
