//! Softmax and its relatives.

use super::prelude::*;

operators! {
    "Hardmax" => |op| along_axis(op, hardmax),
    "LogSoftmax" => |op| along_axis(op, |op, x, axis| op.softmax(x, axis, true)),
    "Softmax" => |op| along_axis(op, |op, x, axis| op.softmax(x, axis, false)),
}

/// Before opset 13, the attribute `axis` names the first of the trailing axes that count as one.
fn along_axis(op: &mut Lowering, apply: fn(&mut Lowering, &Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    if op.opset >= 13 {
        let axis = op.axis(-1, x.rank())?;
        return apply(op, &x, axis);
    }
    let axis = op.axis(if x.rank() == 1 { 0 } else { 1 }, x.rank())?;
    let flat = op.flatten(&x, axis..x.rank())?;
    Ok(apply(op, &flat, axis)?.unflattened(axis, &x.shape[axis..]))
}

/// 1 at the first largest element, and 0 elsewhere.
fn hardmax(op: &mut Lowering, x: &Tensor, axis: usize) -> Result<Tensor> {
    let winners = op.arg_extreme(x, axis, true, false)?;
    let positions = op.iota(&x.shape[axis])?.along(axis, x.rank());
    op.map([&positions, &winners], |[position, winner]| position.equals(winner).cast(x.ty))
}
