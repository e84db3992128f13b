//! Determinants, inverses and pairwise distances.

use super::prelude::*;

operators! {
    "Det" => det,
    "CDist" in "com.microsoft" => cdist,
    "Inverse" in "com.microsoft" => inverse,
}

/// The first input, which must be a batch of square matrices of floats.
fn square_matrices(op: &mut Lowering) -> Result<Tensor> {
    let x = op.ranked(0, 2..).and_then(|_| op.input_of(0, Class::Float))?;
    let matrix = &x.shape[x.rank() - 2..];
    op.same(&matrix[0], &matrix[1], "the matrix has {} rows and {} columns, but must be square")?;
    Ok(x)
}

fn det(op: &mut Lowering) -> Result<Tensor> {
    let x = square_matrices(op)?;
    let wide = op.widen(&x)?;
    let y = op.add(ir::Determinant { x: wide }, x.ty.widened(), &x.shape[..x.rank() - 2])?;
    op.cast(&y, x.ty)
}

fn inverse(op: &mut Lowering) -> Result<Tensor> {
    let x = square_matrices(op)?;
    let wide = op.widen(&x)?;
    let y = op.add(ir::Inverse { x: wide }, x.ty.widened(), &x.shape)?;
    op.cast(&y, x.ty)
}

/// The distance of each row of the first input from each row of the second. ONNX Runtime has no other metrics.
fn cdist(op: &mut Lowering) -> Result<Tensor> {
    let is_squared = op.choice("metric", &[("sqeuclidean", true), ("euclidean", false)])?;
    let (ty, a, b) = (op.input_of(0, Class::Float)?.ty, op.ranked(0, 2..=2)?, op.ranked(1, 2..=2)?);
    op.input_of(1, ty)?;
    op.same(&a.shape[1], &b.shape[1], "the points have {} and {} features")?;
    let squares = if ty == F32 && !b.is_empty() && op.make_constant(&b) {
        let shape = [a.shape[0].clone(), b.shape[0].clone()];
        op.add(ir::SquaredDistances { x: a, vectors: b }, F32, &shape)?
    } else {
        // `‖a‖² + ‖b‖² - 2 a·b` loses digits for near points, so it is taken in `f64`.
        let (a, b) = (op.cast(&a, F64)?, op.cast(&b.transposed(), F64)?);
        let (left, right, dots) = (squared_norms(op, &a, 1)?, squared_norms(op, &b, 0)?, op.matmul(&a, &b)?);
        op.map([&left, &right, &dots], |[left, right, dot]| (left + right - dot * 2.0).max(0))?
    };
    op.map([&squares], |[square]| if is_squared { square } else { square.sqrt() }.cast(ty))
}

fn squared_norms(op: &mut Lowering, x: &Tensor, axis: usize) -> Result<Tensor> {
    let squares = op.map([x], |[x]| x * x)?;
    op.reduce(&squares, Reduction::Sum, &[axis])
}
