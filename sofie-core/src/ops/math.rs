//! Mathematical functions of one element.

use super::prelude::*;

operators! {
    "Abs" => |op| unary(op, Unary::Abs),
    "Neg" => |op| unary(op, Unary::Neg),
    "Sign" => sign,
    "Floor" => |op| unary(op, Unary::Floor),
    "Ceil" => |op| unary(op, Unary::Ceil),
    "Round" => |op| unary(op, Unary::Round),
    "Reciprocal" => reciprocal,
    "Sqrt" => |op| unary(op, Unary::Sqrt),
    "Exp" => |op| unary(op, Unary::Exp),
    "Log" => |op| unary(op, Unary::Ln),
    "Expm1" => |op| unary(op, Unary::Expm1),
    "Log1p" => |op| unary(op, Unary::Ln1p),
    "Erf" => erf,
    "Sigmoid" => |op| unary(op, Unary::Sigmoid),
    "Sin" => |op| unary(op, Unary::Sin),
    "Cos" => |op| unary(op, Unary::Cos),
    "Tan" => |op| unary(op, Unary::Tan),
    "Asin" => |op| unary(op, Unary::Asin),
    "Acos" => |op| unary(op, Unary::Acos),
    "Atan" => |op| unary(op, Unary::Atan),
    "Sinh" => |op| unary(op, Unary::Sinh),
    "Cosh" => |op| unary(op, Unary::Cosh),
    "Tanh" => |op| unary(op, Unary::Tanh),
    "Asinh" => |op| unary(op, Unary::Asinh),
    "Acosh" => |op| unary(op, Unary::Acosh),
    "Atanh" => |op| unary(op, Unary::Atanh),
    "IsNaN" => is_nan,
    "IsInf" => is_inf,
}

fn unary(op: &mut Lowering, function: Unary) -> Result<Tensor> {
    let x = op.input(0)?;
    op.map([&x], |[x]| x.unary(function))
}

fn sign(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    op.map([&x], |[x]| x.gt(0).select(x.like(1), x.lt(0).select(x.like(-1), x)))
}

fn reciprocal(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    op.map([&x], |[x]| 1.0 / x)
}

/// Opset 9 defines it on integers too.
fn erf(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Number)?;
    op.map([&x], |[x]| if x.ty().is_float() { x.erf() } else { x.cast(F64).erf().cast(x.ty()) })
}

fn is_nan(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    op.map([&x], |[x]| x.is_nan())
}

fn is_inf(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    let signs = (op.get_or("detect_negative", true)?, op.get_or("detect_positive", true)?);
    op.map([&x], |[x]| match signs {
        (true, true) => x.abs().equals(f64::INFINITY),
        (true, false) => x.equals(f64::NEG_INFINITY),
        (false, true) => x.equals(f64::INFINITY),
        (false, false) => x.constant(false, Bool),
    })
}
