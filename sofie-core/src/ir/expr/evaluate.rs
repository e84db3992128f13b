//! What each operation of an expression gives for single numbers, and for sizes.

use sofie_base::ElementType::{self, Bool, I32, I64};
use sofie_base::element::{Integer, Number, Real};

use super::{Binary, Expr, Op, Scalar, Unary};
use crate::Dim;
use crate::ir::Category;

impl Expr {
    /// The result as a formula, if all that it does can be said of sizes.
    pub fn evaluate_sizes(&self, input: impl Fn(usize) -> Option<Dim>) -> Option<Dim> {
        let mut results: Vec<Dim> = Vec::new();
        for &(op, ty) in self.ops() {
            let result = match op {
                _ if !matches!(ty, I64 | I32 | Bool) => return None,
                Op::Input(i) => input(i)?,
                Op::Const(value) => i64::try_from(value.to_i128()).ok()?.into(),
                Op::Unary(Unary::Neg, a) => -&results[a],
                Op::Unary(Unary::Abs, a) => results[a].max(-&results[a]),
                Op::Unary(Unary::Not, a) if ty == Bool => results[a].not(),
                Op::Binary(op, a, b) => on_sizes(op, ty, &results[a], &results[b])?,
                Op::Select(condition, a, b) => results[condition].select(&results[a], &results[b]),
                Op::Cast(a) if ty == Bool => results[a].select(1, 0),
                Op::Cast(a) => results[a].clone(),
                _ => return None,
            };
            let wraps = ty == I32 && (i32::try_from(result.estimate()).is_err() || result.depends_on_data());
            results.push(Some(result).filter(|result| !result.has_overflowed() && !wraps)?);
        }
        results.pop()
    }
}

fn on_sizes(op: Binary, ty: ElementType, a: &Dim, b: &Dim) -> Option<Dim> {
    let is_natural = a.is_at_least(0) && b.is_at_least(0) && !b.is(0);
    Some(match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div if is_natural => a.div_floor(b),
        Binary::Div if b.is_at_least(1) => a.less(0).select(a.div_ceil(b), a.div_floor(b)),
        Binary::Rem if is_natural => a.modulo(b),
        Binary::Mod if is_natural || b.is_at_least(1) => a.modulo(b),
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::And if ty == Bool => a.and(b),
        Binary::Or if ty == Bool => a.or(b),
        Binary::Xor if ty == Bool => a.equals(b).not(),
        Binary::Less => a.less(b),
        Binary::AtMost => a.at_most(b),
        Binary::Equal => a.equals(b),
        _ => return None,
    })
}

/// The result of `op`, if `operand` knows each of its operands and it does not fail.
pub(crate) fn apply(op: Op, ty: ElementType, operand: impl Fn(usize) -> Option<Scalar>) -> Option<Scalar> {
    let exact = match op {
        Op::Input(_) => return None,
        Op::Const(value) => value,
        Op::Cast(a) => operand(a)?,
        Op::Saturate(a) => operand(a)?.saturated(ty),
        Op::Select(condition, a, b) => operand(if operand(condition)?.to_i128() == 0 { b } else { a })?,
        Op::Unary(op, a) => match (op, operand(a)?) {
            (_, Scalar::Float(x)) => real_unary(op, x).into(),
            (Unary::Neg, Scalar::Int(x)) => (-x).into(),
            (Unary::Abs, Scalar::Int(x)) => x.abs().into(),
            (_, Scalar::Int(x)) => if ty == Bool { 1 - x } else { !x }.into(),
        },
        Op::Binary(op, a, b) => match (operand(a)?, operand(b)?) {
            (Scalar::Int(a), Scalar::Int(b)) => on_numbers(op, a, b).or_else(|| on_integers(op, ty, a, b))?,
            (a, b) => on_numbers(op, a.to_f64(), b.to_f64()).or_else(|| on_reals(op, a.to_f64(), b.to_f64()))?,
        },
    };
    Some(exact.cast(ty))
}

fn on_numbers<T: Number + Into<Scalar>>(op: Binary, a: T, b: T) -> Option<Scalar> {
    Some(match op {
        Binary::Add => a.plus(b).into(),
        Binary::Sub => a.minus(b).into(),
        Binary::Mul => a.times(b).into(),
        Binary::Min => a.lesser(b).into(),
        Binary::Max => a.greater(b).into(),
        Binary::Less => (a < b).into(),
        Binary::AtMost => (a <= b).into(),
        Binary::Equal => (a == b).into(),
        _ => return None,
    })
}

fn on_integers(op: Binary, ty: ElementType, a: i128, b: i128) -> Option<Scalar> {
    Some(Scalar::Int(match op {
        Binary::Div => a.quotient(b).ok()?,
        Binary::Rem => a.remainder(b).ok()?,
        Binary::Mod => a.modulo(b).ok()?,
        Binary::Pow => a.power(b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl if b >= ty.bits().into() => 0,
        Binary::Shl => a.shifted_left(b),
        Binary::Shr => a.shifted_right(b),
        _ => return None,
    }))
}

fn on_reals(op: Binary, a: f64, b: f64) -> Option<Scalar> {
    Some(Scalar::Float(match op {
        Binary::Div => a / b,
        Binary::Rem => a.remainder(b),
        Binary::Mod => a.modulo(b),
        Binary::Pow => a.power(b),
        Binary::Atan2 => Real::atan2(a, b),
        _ => return None,
    }))
}

pub(crate) fn real_unary(op: Unary, x: f64) -> f64 {
    macro_rules! functions {
        ($($variant:ident $function:ident)*) => {
            match op {
                Unary::Neg | Unary::Not => -x,
                Unary::Abs => x.abs(),
                $(Unary::$variant => Real::$function(x),)*
            }
        };
    }
    functions! {
        Sqrt sqrt Floor floor Ceil ceil Round round Exp exp Ln ln Tanh tanh Erf erf Sigmoid sigmoid Expm1 expm1
        Ln1p ln1p Sin sin Cos cos Tan tan Asin asin Acos acos Atan atan Sinh sinh Cosh cosh Asinh asinh Acosh acosh
        Atanh atanh
    }
}
