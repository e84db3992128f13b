//! Arithmetic, comparisons and logic between elements of tensors that broadcast.

use super::prelude::*;

operators! {
    "Add" => |op| binary(op, Binary::Add),
    "Sub" => |op| binary(op, Binary::Sub),
    "Mul" => |op| binary(op, Binary::Mul),
    "Div" => |op| binary(op, Binary::Div),
    "Mod" => modulo,
    "Pow" => pow,
    "Sum" => |op| combined(op, Binary::Add),
    "Min" => |op| combined(op, Binary::Min),
    "Max" => |op| combined(op, Binary::Max),
    "Mean" => mean,
    "Equal" => |op| binary(op, Binary::Equal),
    "Less" => |op| binary(op, Binary::Less),
    "LessOrEqual" => |op| binary(op, Binary::AtMost),
    "Greater" => |op| mirrored(op, Binary::Less),
    "GreaterOrEqual" => |op| mirrored(op, Binary::AtMost),
    "And" => |op| logic(op, Bool.into(), Binary::And),
    "Or" => |op| logic(op, Bool.into(), Binary::Or),
    "Xor" => |op| logic(op, Bool.into(), Binary::Xor),
    "Not" => |op| not(op, Bool.into()),
    "BitwiseAnd" => |op| logic(op, Class::Integer, Binary::And),
    "BitwiseOr" => |op| logic(op, Class::Integer, Binary::Or),
    "BitwiseXor" => |op| logic(op, Class::Integer, Binary::Xor),
    "BitwiseNot" => |op| not(op, Class::Integer),
    "BitShift" => bit_shift,
    "Where" => choose,
}

/// The two inputs. Before opset 7 an attribute may say on which axis of the first the second starts.
fn operands(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let [a, mut b] = op.inputs()?;
    if op.opset < 7 {
        let (broadcasts, axis) = (op.get_or("broadcast", false)?, op.get("axis")?);
        if let Some(axis) = axis.filter(|_| broadcasts && !b.count().is(1)) {
            let end = checked_axis(axis, a.rank())? + b.rank();
            ensure!(end <= a.rank(), "{b} does not fit into {a} from axis {axis} on");
            b = (end..a.rank()).fold(b, |b, _| b.unsqueezed(b.rank()));
        }
    }
    Ok([a, b])
}

fn binary(op: &mut Lowering, operation: Binary) -> Result<Tensor> {
    let [a, b] = operands(op)?;
    op.map([&a, &b], |[a, b]| a.binary(operation, b))
}

fn mirrored(op: &mut Lowering, operation: Binary) -> Result<Tensor> {
    let [a, b] = operands(op)?;
    op.map([&a, &b], |[a, b]| b.binary(operation, a))
}

fn logic(op: &mut Lowering, class: Class, operation: Binary) -> Result<Tensor> {
    op.input_of(0, class)?;
    binary(op, operation)
}

fn not(op: &mut Lowering, class: Class) -> Result<Tensor> {
    let x = op.input_of(0, class)?;
    op.map([&x], |[x]| !x)
}

fn modulo(op: &mut Lowering) -> Result<Tensor> {
    let operation = if op.get_or("fmod", false)? { Binary::Rem } else { Binary::Mod };
    binary(op, operation)
}

fn bit_shift(op: &mut Lowering) -> Result<Tensor> {
    op.need::<&str>("direction")?;
    let operation = op.choice("direction", &[("LEFT", Binary::Shl), ("RIGHT", Binary::Shr)])?;
    binary(op, operation)
}

/// The result has the type of the base, whatever that of the exponent is.
fn pow(op: &mut Lowering) -> Result<Tensor> {
    op.input_of(0, Class::Number)?;
    op.input_of(1, Class::Number)?;
    let [base, exponent] = operands(op)?;
    let fixed = op.values.uniform(&exponent).map(Scalar::to_f64).filter(|_| base.ty.is_float());
    let common = match base.ty.widened() {
        ty if ty == exponent.ty.widened() || ty.is_float() && fixed.is_some_and(|n| f64::from(n as f32) == n) => ty,
        ty if ty.is_integer() && exponent.ty.is_integer() => I64,
        _ => F64,
    };
    op.map([&base, &exponent], |[x, n]| {
        let wide = x.cast(common);
        fixed.and_then(|n| plain_power(wide, n)).unwrap_or_else(|| wide.pow(n.cast(common))).cast(x.ty())
    })
}

/// The powers of a float that need no logarithm, and so run on vectors.
fn plain_power(x: Elem<'_>, exponent: f64) -> Option<Elem<'_>> {
    // Unlike the square root, this power is positive at -0 and at -∞.
    let root = || x.equals(f64::NEG_INFINITY).select(x.abs(), x.sqrt().abs());
    Some(match exponent {
        -2.0 => (1.0 / x) * (1.0 / x),
        -1.0 => 1.0 / x,
        -0.5 => 1.0 / root(),
        0.5 => root(),
        3.0 => x * x * x,
        4.0 => (x * x) * (x * x),
        _ => return None,
    })
}

fn combined(op: &mut Lowering, operation: Binary) -> Result<Tensor> {
    let (total, ty) = (wide_total(op, operation)?, op.input(0)?.ty);
    op.cast(&total, ty)
}

fn mean(op: &mut Lowering) -> Result<Tensor> {
    let (ty, count) = (op.input_of(0, Class::Float)?.ty, op.input_count() as f64);
    let total = wide_total(op, Binary::Add)?;
    op.map([&total], |[total]| (total / count).cast(ty))
}

/// All the inputs combined, in the type that they are computed in.
fn wide_total(op: &mut Lowering, operation: Binary) -> Result<Tensor> {
    let first = op.input_of(0, Class::Number)?;
    let mut total = op.widen(&first)?;
    for at in 1..op.input_count() {
        let x = op.input_of(at, first.ty)?;
        total = match operation {
            Binary::Min | Binary::Max => op.widen(&x).and_then(|x| op.extreme(operation, [&total, &x], 0.5))?,
            _ => op.map([&total, &x], |[total, x]| total.binary(operation, x.widened()))?,
        };
    }
    Ok(total)
}

fn choose(op: &mut Lowering) -> Result<Tensor> {
    let [condition, yes, no] = op.inputs()?;
    op.map([&condition, &yes, &no], |[condition, yes, no]| condition.select(yes, no))
}
