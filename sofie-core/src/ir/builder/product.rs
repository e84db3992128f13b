//! Matrix products.

use super::Builder;
use crate::ir::{Category, Epilogue, Primitive, Tensor};
use crate::{Result, ensure};

impl Builder {
    /// The product as NumPy's `matmul` has it: leading axes broadcast, and an operand of one axis is a vector.
    pub fn matmul(&mut self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        ensure!(a.ty == b.ty, "the operands have different types: {} and {}", a.ty, b.ty);
        ensure!(a.rank() > 0 && b.rank() > 0 && (a.ty.is_float() || a.ty.is_integer()), "cannot multiply {a} by {b}");
        if b.rank() == 1 {
            let y = self.matmul(a, &b.unsqueezed(1))?;
            return Ok(y.indexed(y.rank() - 1, 0));
        }
        let (inner_a, inner_b) = (&a.shape[a.rank() - 1], &b.shape[b.rank() - 2]);
        ensure!(
            !inner_a.equals(inner_b).is(0),
            "cannot multiply {a} by {b}: the inner sizes are {inner_a} and {inner_b}"
        );
        let k = self.same(inner_a, inner_b, "the inner sizes of the product differ: {} and {}")?;
        if a.rank() == 1 {
            let y = self.matmul(&a.unsqueezed(0), b)?;
            return Ok(y.indexed(y.rank() - 2, 0));
        }
        let (ty, m, n) = (a.ty, a.shape[a.rank() - 2].clone(), b.shape[b.rank() - 1].clone());
        let batch = self.broadcast_shapes(&[&a.shape[..a.rank() - 2], &b.shape[..b.rank() - 2]])?;
        let shape = |rows, columns| [&batch[..], &[rows, columns]].concat();
        let (mut a, mut b) = (self.widen(a)?, self.widen(b)?);
        let (last_a, last_b) = (a.rank() - 1, b.rank() - 2);
        (a.shape[last_a], b.shape[last_b]) = (k.clone(), k.clone());
        (a, b) = (a.broadcast(&shape(m.clone(), k.clone())), b.broadcast(&shape(k, n.clone())));
        // One right operand for the whole batch makes one tall product.
        let rank = b.rank();
        if b.permuted(&(0..rank - 2).collect::<Vec<_>>()).is_uniform() {
            (a, b) = (self.flatten(&a, 0..rank - 1)?, b.permuted(&[rank - 2, rank - 1]));
        }
        let product = [&a.shape[..a.rank() - 1], std::slice::from_ref(&n)].concat();
        let y = self.add(Primitive::MatMul(Epilogue::default()), vec![a, b], ty.widened(), &product)?;
        let y = self.reshape(&y, &shape(m, n))?;
        self.cast(&y, ty)
    }
}
