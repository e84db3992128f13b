//! An element-wise expression on vectors, as a type that implements `kernels::Lanes`.

use sofie_base::ElementType::{self, Bool, F32};
use sofie_core::ir::expr::{Binary, Expr, Op, Unary};

use super::scalar::literal;

/// The type `name` for `expr`, which runs on vectors.
pub fn definition(name: &str, expr: &Expr) -> String {
    let operand = |at: usize| match expr.op(at) {
        Op::Input(input) => format!("x{input}"),
        Op::Const(value) => format!("s.splat({})", literal(value, F32)),
        _ => format!("v{at}"),
    };
    let value = |at: usize, op: Op, ty: ElementType| match op {
        Op::Input(_) | Op::Const(_) => operand(at),
        Op::Unary(_, a) if ty == Bool => format!("s.mask_not({})", operand(a)),
        Op::Unary(op, a) => {
            let function = format!("{op:?}").to_ascii_lowercase();
            if op < Unary::Exp {
                format!("s.{function}({})", operand(a))
            } else {
                format!("kernels::math::{function}(s, {})", operand(a))
            }
        }
        Op::Binary(op, a, b) => {
            let is_number = |at: usize| expr.constant(at).is_some_and(|value| !value.is_nan());
            let (x, y, method) = (operand(a), operand(b), method(op));
            // A division costs as much as the whole error function, whose own error hides the second rounding.
            let feeds_erf = |&(user, _): &(Op, ElementType)| {
                matches!(user, Op::Unary(Unary::Erf, _)) || !user.operands().contains(&at)
            };
            let is_modest = expr.constant(b).is_some_and(|divisor| (1e-3..1e3).contains(&divisor));
            match op {
                Binary::Div if is_modest && at != expr.root() && expr.ops().iter().all(feeds_erf) => {
                    format!("s.mul({x}, s.div(s.splat(1.0), {y}))")
                }
                // The vector instructions keep a NaN only in their second operand.
                Binary::Min | Binary::Max if is_number(b) => format!("s.{method}({y}, {x})"),
                Binary::Min | Binary::Max if !is_number(a) => {
                    format!("s.select(s.eq({x}, {x}), s.{method}({x}, {y}), {x})")
                }
                _ => format!("s.{method}({x}, {y})"),
            }
        }
        Op::Select(test, a, b) => format!("s.select({}, {}, {})", operand(test), operand(a), operand(b)),
        Op::Cast(a) | Op::Saturate(a) => format!("s.select({}, s.splat(1.0), s.zero())", operand(a)),
    };
    let statement = |(at, &(op, ty)): (usize, &(Op, ElementType))| match op {
        _ if at == expr.root() => value(at, op, ty),
        Op::Input(_) | Op::Const(_) => String::new(),
        _ => format!("let v{at} = {};", value(at, op, ty)),
    };
    let (arity, body) = (expr.arity(), expr.ops().iter().enumerate().map(statement).collect::<String>());
    let inputs = (0..arity).map(|input| format!("x{input}")).collect::<Vec<_>>().join(", ");
    format!(
        "struct {name}; impl Lanes<{arity}> for {name} {{
            #[inline(always)] fn apply<S: Simd>(s: S, [{inputs}]: [S::F32; {arity}]) -> S::F32 {{ {body} }}
        }}"
    )
}

fn method(op: Binary) -> String {
    match op {
        Binary::And => "mask_and".into(),
        Binary::Or => "mask_or".into(),
        Binary::Less => "lt".into(),
        Binary::AtMost => "le".into(),
        Binary::Equal => "eq".into(),
        _ => format!("{op:?}").to_ascii_lowercase(),
    }
}
