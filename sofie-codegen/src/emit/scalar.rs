//! Element types, literals and expressions on single elements as Rust.

use sofie_base::ElementType::{self, Bf16, Bool, Complex64, Complex128, F16, F32, F64, I8, I16, I32, U8, U16, U32};
use sofie_core::ir::Category;
use sofie_core::ir::expr::{Binary, Expr, Op, Scalar, Unary};

/// The type of an element for the user. `runtime` is the path of the runtime.
pub fn public_type(ty: ElementType, runtime: &str) -> String {
    match ty {
        ElementType::String => "String".into(),
        Complex64 => format!("{runtime}::Complex<f32>"),
        Complex128 => format!("{runtime}::Complex<f64>"),
        F16 | Bf16 => format!("{runtime}::{ty}"),
        _ if ty.widened() != ty => format!("{runtime}::{ty:?}"),
        _ => ty.name().into(),
    }
}

/// The type of an element in a step.
pub fn stored_type(ty: ElementType) -> String {
    match ty {
        Bool => "u8".into(),
        ElementType::String => "u32".into(),
        _ => public_type(ty, "runtime"),
    }
}

/// An expression of the stored type of `ty`.
pub fn literal(value: Scalar, ty: ElementType) -> String {
    let (float, name) = (value.to_f64(), stored_type(ty));
    match ty {
        F32 | F64 if float.is_nan() => format!("{ty}::NAN"),
        F32 | F64 if float.is_infinite() => format!("{ty}::{}INFINITY", if float < 0.0 { "NEG_" } else { "" }),
        F32 => format!("{:?}_f32", float as f32),
        F64 => format!("{float:?}_f64"),
        Complex64 | Complex128 => {
            format!("runtime::Complex {{ re: {}, im: 0.0 }}", literal(value, if ty == Complex64 { F32 } else { F64 }))
        }
        _ if ty.widened() != ty => converted(&literal(value, ty.widened()), ty.widened(), ty, false),
        _ => format!("{}_{name}", value.to_i128()),
    }
}

/// `x`, which is of the type `from`, as the type `to`. A narrow type is only ever converted to its wide one.
fn converted(x: &str, from: ElementType, to: ElementType, saturate: bool) -> String {
    let name = stored_type(to);
    match (from, to) {
        _ if from == to => x.into(),
        _ if from.widened() != from => converted(
            &format!("{x}.{}()", if from.is_float() { "to_f32" } else { "get" }),
            from.widened(),
            to,
            saturate,
        ),
        (_, Bool) => format!("{x} != {}", literal(0.into(), from)),
        (Bool, _) => converted(&format!("u8::from({x})"), U8, to, saturate),
        (F32, F16 | Bf16) => format!("{name}::from_f32({x})"),
        (_, F16 | Bf16) => format!("{name}::from_f64({x} as f64)"),
        _ if to.is_float() && to.widened() != to => format!("{name}::from_f64({x} as f64, {saturate})"),
        _ if to.widened() != to => format!("{name}::wrapping({})", converted(x, from, to.widened(), saturate)),
        (F32, I32) => format!("runtime::simd::truncated({x})"),
        (F32, I8 | U8 | I16 | U16) => format!("runtime::simd::truncated({x}) as {name}"),
        (F64, I8 | U8 | I16 | U16) => format!("{x} as i32 as {name}"),
        (F32 | F64, U32) => format!("{x} as i64 as u32"),
        _ => format!("{x} as {name}"),
    }
}

/// Statements that compute `expr`, and its stored result. `input(i)` is the stored element of input `i`.
pub fn statements(expr: &Expr, input: impl Fn(usize) -> String) -> [String; 2] {
    let name = |at: usize| match expr.ops()[at] {
        (Op::Const(value), Bool) => (value.to_i128() != 0).to_string(),
        (Op::Const(value), ty) => literal(value, ty),
        _ => format!("v{at}"),
    };
    let ty_of = |at: usize| expr.ops()[at].1;
    let statement = |(at, &(op, ty)): (usize, &(Op, ElementType))| {
        let value = match op {
            Op::Const(_) => return None,
            Op::Input(i) if ty == Bool => format!("{} != 0", input(i)),
            Op::Input(i) => input(i),
            Op::Unary(op, a) => unary(op, ty, &name(a)),
            Op::Binary(op, a, b) => binary(op, ty_of(a), &name(a), &name(b)),
            Op::Select(test, a, b) => format!("if {} {{ {} }} else {{ {} }}", name(test), name(a), name(b)),
            Op::Cast(a) => converted(&name(a), ty_of(a), ty, false),
            Op::Saturate(a) => converted(&name(a), ty_of(a), ty, true),
        };
        Some(format!("let v{at} = {value};"))
    };
    let result = if expr.ty() == Bool { format!("u8::from({})", name(expr.root())) } else { name(expr.root()) };
    [expr.ops().iter().enumerate().filter_map(statement).collect(), result]
}

fn unary(op: Unary, ty: ElementType, a: &str) -> String {
    match op {
        Unary::Not => format!("!{a}"),
        Unary::Neg if ty.is_float() => format!("-{a}"),
        Unary::Abs if ty.is_float() => format!("{a}.abs()"),
        Unary::Neg => format!("Number::negated({a})"),
        Unary::Abs => format!("Number::magnitude({a})"),
        _ => format!("Real::{}({a})", format!("{op:?}").to_ascii_lowercase()),
    }
}

/// `ty` is the type of the operands.
fn binary(op: Binary, ty: ElementType, a: &str, b: &str) -> String {
    let infix = |operator: &str| format!("{a} {operator} {b}");
    let call = |function: &str, end: &str| format!("{function}({a}, {b}){end}");
    match (op, ty.is_float()) {
        (Binary::Add, true) => infix("+"),
        (Binary::Sub, true) => infix("-"),
        (Binary::Mul, true) => infix("*"),
        (Binary::Div, true) => infix("/"),
        (Binary::Rem, true) => call("Real::remainder", ""),
        (Binary::Mod, true) => call("Real::modulo", ""),
        (Binary::Pow, true) => call("Real::power", ""),
        (Binary::Add, false) => call("Number::plus", ""),
        (Binary::Sub, false) => call("Number::minus", ""),
        (Binary::Mul, false) => call("Number::times", ""),
        (Binary::Div, false) => call("Integer::quotient", "?"),
        (Binary::Rem, false) => call("Integer::remainder", "?"),
        (Binary::Mod, false) => call("Integer::modulo", "?"),
        (Binary::Pow, false) => call("Integer::power", ""),
        (Binary::Min, _) => call("Number::lesser", ""),
        (Binary::Max, _) => call("Number::greater", ""),
        (Binary::And, _) => infix("&"),
        (Binary::Or, _) => infix("|"),
        (Binary::Xor, _) => infix("^"),
        (Binary::Shl, _) => call("Integer::shifted_left", ""),
        (Binary::Shr, _) => call("Integer::shifted_right", ""),
        (Binary::Less, _) => infix("<"),
        (Binary::AtMost, _) => infix("<="),
        (Binary::Equal, _) => infix("=="),
    }
}
