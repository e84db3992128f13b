//! Matmuls of floats and plain integers.

use super::activation;
use super::gather::{index_input, within};
use super::prelude::*;
use super::scatter::scatter_along;
use super::search::coordinates;
use crate::lower::Iteration;

operators! {
    "Gemm" => gemm,
    "GroupedMatMul" => grouped_matmul,
    "MatMul" => matmul,
    "FusedGemm" in "com.microsoft" => fused_gemm,
    "FusedMatMul" in "com.microsoft" => fused_matmul,
    "TransposeMatMul" in "com.microsoft" => fused_matmul,
}

fn matmul(op: &mut Lowering) -> Result<Tensor> {
    let [a, b] = op.inputs()?;
    op.matmul(&a, &b)
}

/// `alpha · A × B + beta · C`
fn gemm(op: &mut Lowering) -> Result<Tensor> {
    op.ignore(&["broadcast"]);
    let a = if op.opset >= 29 { op.ranked(0, 1..)? } else { op.ranked(0, 2..=2)? };
    let b = op.ranked(1, 2..=2)?;
    let (a, b) = (transposed_if(op, "transA", a)?, transposed_if(op, "transB", b)?);
    let (alpha, beta) = (op.get_or("alpha", 1.0)?, op.get_or("beta", 1.0)?);
    ensure!(a.ty == b.ty, "the operands have different types: {} and {}", a.ty, b.ty);
    let (wide_a, wide_b) = (op.widen(&a)?, op.widen(&b)?);
    let ab = op.matmul(&wide_a, &wide_b)?;
    let mut y = scaled(op, &ab, alpha)?;
    if let Some(c) = op.optional(2)?.filter(|_| beta != 0.0) {
        let c = op.widen(&c)?;
        let c = scaled(op, &c, beta)?;
        let c = op.broadcast_to(&c, &y.shape)?;
        y = op.map([&y, &c], |[y, c]| y + c)?;
    }
    op.cast(&y, a.ty)
}

fn fused_gemm(op: &mut Lowering) -> Result<Tensor> {
    let y = gemm(op)?;
    match op.get_or("activation", "")? {
        "" => Ok(y),
        name => activation::by_name(op, name, "activation_", &y),
    }
}

/// Multiplies each token by the weights of the groups that it selects, with one matmul for all tokens of a group.
fn grouped_matmul(op: &mut Lowering) -> Result<Tensor> {
    let (ty, x, weights) = (op.input_of(0, Class::Float)?.ty, op.ranked(0, 2..=2)?, op.ranked(1, 3..=3)?);
    let weights = transposed_if(op, "transB", weights)?;
    let (groups, width) = (&weights.shape[0], &weights.shape[2]);
    let selections = [x.shape[0].clone(), op.ranked(2, 2..=2)?.shape[1].clone()];
    let indices = index_input(op, 2).and_then(|indices| op.expect_shape(&indices, &selections, "group_indices"))?;
    let indices = op.flatten(&indices, 0..2)?;
    let indices = within(op, &indices, &(groups - 1), "a group index is {}, but must be between 0 and {}")?;
    let per_token = op.size(I64, selections[1].max(1))?;

    let end = op.counted_loop(groups.clone(), Vec::new(), |op, group, _| {
        let number = op.size(I64, group)?;
        let is_member = op.map([&indices, &number], |[index, number]| index.equals(number))?;
        let members = coordinates(op, &is_member)?.indexed(0, 0);
        let tokens = op.map([&members, &per_token], |[member, per_token]| member / per_token)?;
        let tokens = op.gather(&x, 0, &tokens)?;
        Ok(Iteration::new(Vec::new(), vec![members, op.matmul(&tokens, &weights.indexed(0, group))?]))
    })?;

    // The results are in the order of the groups, and go back to that of the selections.
    let shape = [indices.count(), width.clone()];
    let members = op.expect_shape(&end.scan_outputs[0], &shape[..1], "the list of selections")?;
    let (results, zeros) = (op.expect_shape(&end.scan_outputs[1], &shape, "the result")?, op.filled(ty, &shape, 0));
    let mut y = scatter_along(op, &zeros, 0, &members.repeated(1, width), &results, None)?;
    if let Some(bias) = op.optional(3)? {
        let bias = op.expect_shape(&bias, &[groups.clone(), width.clone()], "the bias")?;
        let bias = op.gather(&bias, 0, &indices)?;
        y = op.map([&y, &bias], |[y, bias]| y + bias)?;
    }
    Ok(y.unflattened(0, &selections))
}

/// `alpha · A × B`. With `transBatch`, an operand's first axis goes after its batch axes before it is transposed.
fn fused_matmul(op: &mut Lowering) -> Result<Tensor> {
    let mut operand = |at, batch, transpose| {
        let x = op.ranked(at, 1..)?;
        let x = if op.get_or(batch, false)? && x.rank() > 2 { x.moved(0, x.rank() - 2) } else { x };
        transposed_if(op, transpose, x)
    };
    let (a, b) = (operand(0, "transBatchA", "transA")?, operand(1, "transBatchB", "transB")?);
    let (ab, alpha) = (op.matmul(&a, &b)?, op.get_or("alpha", 1.0)?);
    scaled(op, &ab, alpha)
}

fn transposed_if(op: &mut Lowering, flag: &str, x: Tensor) -> Result<Tensor> {
    Ok(if op.get_or(flag, 0i64)? != 0 && x.rank() > 1 { x.transposed() } else { x })
}

fn scaled(op: &mut Lowering, x: &Tensor, factor: f64) -> Result<Tensor> {
    let is_exact = x.ty.is_float() || factor.fract() == 0.0;
    op.map([x], |[x]| if is_exact { x * factor } else { (x.cast(F64) * factor).cast(x.ty()) })
}
