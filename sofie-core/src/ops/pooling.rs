//! Pooling over a sliding window, and its partial inverse.

use super::convolution::image;
use super::prelude::*;
use super::windows;
use crate::ir::{Pooling, Window};

operators! {
    "AveragePool" => average_pool,
    "LpPool" => lp_pool,
    "MaxPool" => max_pool,
    "MaxUnpool" => max_unpool,
}

/// `x` pooled as the node's attributes say, and the windows.
pub(super) fn pooled(op: &mut Lowering, x: &Tensor, pooling: Pooling) -> Result<(Tensor, Vec<Window>)> {
    let kernel = windows::kernel_shape(op, x)?;
    let (windows, overhang) = (windows::over(op, x, &kernel)?, op.get_or("ceil_mode", false)?);
    Ok((op.pool(x, windows.clone(), pooling, overhang)?, windows))
}

fn average_pool(op: &mut Lowering) -> Result<Tensor> {
    let x = image(op, Class::Float)?;
    let pooling = if op.get_or("count_include_pad", false)? { Pooling::PaddedMean } else { Pooling::Mean };
    Ok(pooled(op, &x, pooling)?.0)
}

/// `(Σ |x|ᵖ)^(1/p)`
fn lp_pool(op: &mut Lowering) -> Result<Tensor> {
    let x = image(op, Class::Float)?;
    let p = if op.opset < 2 { op.get_or("p", 2.0)? } else { op.get_or::<i64>("p", 2)? as f64 };
    ensure!(p > 0.0, "p is {p}, but must be positive");
    let powers = op.map([&x], |[x]| x.widened().abs().pow(p))?;
    let (sums, _) = pooled(op, &powers, Pooling::Sum)?;
    op.map([&sums], |[sum]| if p == 2.0 { sum.sqrt() } else { sum.pow(1.0 / p) }.cast(x.ty))
}

fn max_pool(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (x, column_major) = (image(op, Class::Number)?, op.get_or("storage_order", false)?);
    let (y, windows) = pooled(op, &x, Pooling::Max)?;
    if !op.wants(1) {
        return Ok(vec![y]);
    }
    let x = op.widen(&x)?;
    let indices = op.add(ir::MaxPoolIndices { x, windows, column_major }, I64, &y.shape)?;
    Ok(vec![y, indices])
}

fn max_unpool(op: &mut Lowering) -> Result<Tensor> {
    let (x, indices) = (image(op, Class::Number)?, op.input_of(1, I64)?);
    let (indices, kernel) =
        (op.expect_shape(&indices, &x.shape, "the indices' tensor")?, windows::kernel_shape(op, &x)?);
    let (windows, mut shape) = (windows::under(op, &x, &kernel)?, x.shape.clone());
    for (size, window) in shape[2..].iter_mut().zip(&windows) {
        *size = op.covered(window, size)?;
    }
    let covered = shape[2..].to_vec();
    if let Some(wanted) = op.optional(2)? {
        let wanted = op.ints(&wanted)?;
        ensure!(wanted.len() == x.rank(), "output_shape is {wanted:?}, but the input is {x}");
        for size in &wanted {
            op.require(Dim::ZERO.at_most(size), "output_shape has the negative size {}", &[size])?;
        }
        shape = wanted;
    }
    op.add(ir::MaxUnpool { x: x.clone(), indices, windows, covered }, x.ty, &shape)
}
