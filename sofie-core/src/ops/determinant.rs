//! Determinants.

use super::prelude::*;

operators! {
    "Det" => det,
}

fn det(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let (batch, matrix) = x.shape.split_at(x.rank() - 2);
    op.same(&matrix[0], &matrix[1], "the matrix has {} rows and {} columns, but must be square")?;
    let wide = op.widen(&x)?;
    let y = op.add(ir::Determinant { x: wide }, x.ty.widened(), batch)?;
    op.cast(&y, x.ty)
}
