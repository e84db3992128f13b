//! Matrix products of floats and plain integers.

use super::prelude::*;

operators! {
    "Gemm" => gemm,
    "MatMul" => matmul,
    "FusedMatMul" in "com.microsoft" => fused_matmul,
}

fn matmul(op: &mut Lowering) -> Result<Tensor> {
    let [a, b] = op.inputs()?;
    op.matmul(&a, &b)
}

/// `alpha · A × B + beta · C`
fn gemm(op: &mut Lowering) -> Result<Tensor> {
    op.ignore(&["broadcast"]);
    let (a, b) = (op.ranked(0, 2..=2)?, op.ranked(1, 2..=2)?);
    let (a, b) = (transposed_if(op, "transA", a)?, transposed_if(op, "transB", b)?);
    let (alpha, beta) = (op.get_or("alpha", 1.0)?, op.get_or("beta", 1.0)?);
    ensure!(a.ty == b.ty, "the operands have different types: {} and {}", a.ty, b.ty);
    let (wide_a, wide_b) = (op.widen(&a)?, op.widen(&b)?);
    let product = op.matmul(&wide_a, &wide_b)?;
    let mut y = scaled(op, &product, alpha)?;
    if let Some(c) = op.optional(2)?.filter(|_| beta != 0.0) {
        let c = op.widen(&c)?;
        let c = scaled(op, &c, beta)?;
        let c = op.broadcast_to(&c, &y.shape)?;
        y = op.map([&y, &c], |[y, c]| y + c)?;
    }
    op.cast(&y, a.ty)
}

/// `alpha · A × B`. With `transBatch`, an operand's first axis goes after its batch axes before it is transposed.
fn fused_matmul(op: &mut Lowering) -> Result<Tensor> {
    let mut operand = |at, batch, transpose| {
        let x = op.ranked(at, 1..)?;
        let x = if op.get_or(batch, false)? && x.rank() > 2 { x.moved(0, x.rank() - 2) } else { x };
        transposed_if(op, transpose, x)
    };
    let (a, b) = (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    let (product, alpha) = (op.matmul(&a, &b)?, op.get_or("alpha", 1.0)?);
    scaled(op, &product, alpha)
}

fn transposed_if(op: &mut Lowering, flag: &str, x: Tensor) -> Result<Tensor> {
    Ok(if op.get_or(flag, 0i64)? != 0 && x.rank() > 1 { x.transposed() } else { x })
}

fn scaled(op: &mut Lowering, x: &Tensor, factor: f64) -> Result<Tensor> {
    let is_exact = x.ty.is_float() || factor.fract() == 0.0;
    op.map([x], |[x]| if is_exact { x * factor } else { (x.cast(F64) * factor).cast(x.ty()) })
}
