//! The types within an element-wise expression.

use sofie_base::ElementType::{self, Bool, Complex64, Complex128};

use super::expect::{NUMBER, REAL};
use crate::ir::expr::{Binary, Expr, Op, Unary};
use crate::ir::{Category, Tensor};
use crate::{Result, ensure};

pub(super) fn check(expr: &Expr, inputs: &[Tensor]) -> Result<()> {
    ensure!(!expr.ops().is_empty(), "the expression is empty");
    for (at, &(op, ty)) in expr.ops().iter().enumerate() {
        ensure!(op.operands().iter().all(|&operand| operand < at), "{op:?} at {at} reads a later operation");
        let mut operands: Vec<ElementType> = op.operands().into_iter().map(|operand| expr.ops()[operand].1).collect();
        if let Op::Input(input) = op {
            operands.extend(inputs.get(input).map(|x| x.ty));
        }
        ensure!(is_typed(op, &operands, ty), "{op:?} at {at} cannot make {ty} of {operands:?}");
    }
    Ok(())
}

fn is_typed(op: Op, operands: &[ElementType], ty: ElementType) -> bool {
    let is_complex = |ty| matches!(ty, Complex64 | Complex128);
    let converts = |ty| ty != ElementType::String && !is_complex(ty);
    let (is_number, is_real) = (NUMBER.contains(&ty), REAL.contains(&ty));
    let is_integer = is_number && !is_real;
    match (op, operands) {
        (Op::Input(_), &[given]) => given == ty,
        (Op::Const(value), _) => value.cast(ty) == value,
        (Op::Unary(op, _), &[a]) if a == ty => match op {
            Unary::Neg | Unary::Abs => is_number,
            Unary::Not => is_integer || ty == Bool,
            _ => is_real,
        },
        (Op::Binary(Binary::Equal, ..), &[a, b]) => a == b && ty == Bool && !is_complex(a),
        (Op::Binary(Binary::Less | Binary::AtMost, ..), &[a, b]) => a == b && ty == Bool && NUMBER.contains(&a),
        (Op::Binary(op, ..), &[a, b]) if a == ty && b == ty => match op {
            Binary::And | Binary::Or | Binary::Xor => is_integer || ty == Bool,
            Binary::Shl | Binary::Shr => is_integer,
            Binary::Atan2 => is_real,
            _ => is_number,
        },
        (Op::Select(..), &[condition, a, b]) => condition == Bool && a == ty && b == ty,
        (Op::Cast(_), &[a]) => converts(a) && converts(ty),
        (Op::Saturate(_), &[a]) => converts(a) && ty.is_float() && ty.size() == 1,
        _ => false,
    }
}
