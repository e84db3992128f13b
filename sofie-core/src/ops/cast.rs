//! Conversions between element types.

use sofie_base::ElementType::{Bf16, F4E2M1, F8E8M0, F16, U2, U4};

use super::prelude::*;

operators! {
    "Cast" => cast,
    "CastLike" => cast_like,
    "BitCast" => bit_cast,
}

/// What opsets before 6 call the types, in the order of their codes.
const OLD_NAMES: [&str; 13] = [
    "FLOAT", "UINT8", "INT8", "UINT16", "INT16", "INT32", "INT64", "STRING", "BOOL", "FLOAT16", "DOUBLE", "UINT32",
    "UINT64",
];

#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
    Nearest,
}

fn cast(op: &mut Lowering) -> Result<Tensor> {
    let ty = if op.opset < 6 {
        op.need::<&str>("to")?;
        let named = OLD_NAMES.into_iter().zip((1..).map_while(ElementType::from_onnx));
        op.choice("to", &named.collect::<Vec<_>>())?
    } else {
        target(op)?
    };
    convert(op, ty)
}

fn target(op: &mut Lowering) -> Result<ElementType> {
    let code = op.need("to")?;
    ElementType::from_onnx(code).ok_or_else(|| {
        Error::unsupported(format!("attribute \"to\" is {code}, which is no element type that sofie knows"))
    })
}

fn cast_like(op: &mut Lowering) -> Result<Tensor> {
    let ty = op.input(1)?.ty;
    convert(op, ty)
}

fn convert(op: &mut Lowering, ty: ElementType) -> Result<Tensor> {
    let (x, saturates) = (op.input(0)?, op.get_or("saturate", true)?);
    let roundings = [("up", Rounding::Up), ("down", Rounding::Down), ("nearest", Rounding::Nearest)];
    let rounding = op.choice("round_mode", &roundings)?;
    if x.ty == ty {
        return Ok(x);
    }
    if ty == ElementType::String {
        return super::strings::printed(op, &x);
    }
    let x = if x.ty == ElementType::String { super::strings::parsed(op, &x, ty)? } else { x };
    // A cast to 16 bits and back is there to round. As one map, it is not taken for the rounding between two operators.
    let before = op.rounded.get(&x.value).filter(|[_, rounded]| rounded.ty == x.ty);
    let before = before.and_then(|[source, rounded]| source.seen_as(rounded, &x));
    let y = op.map([before.as_ref().unwrap_or(&x)], |[source]| {
        let x = source.cast(x.ty);
        let x = if ty == F8E8M0 { power_of_two(x.cast(F64).abs(), rounding) } else { x };
        if saturates { x.saturate(ty) } else { x.cast(ty) }
    })?;
    if matches!(ty, F16 | Bf16) && op.values.is_whole(&y) {
        op.rounded.insert(y.value, [x, y.clone()]);
    }
    Ok(y)
}

/// A number that the cast to `f8e8m0`, which goes to the nearest power of two, takes to the wanted one.
fn power_of_two(x: Elem, rounding: Rounding) -> Elem {
    let nearest = x.saturate(F8E8M0).cast(F64);
    let is_in_range = x.gt(nearest * 0.5) & x.lt(nearest * 2.0);
    match rounding {
        Rounding::Up => (is_in_range & x.gt(nearest)).select(nearest * 2.0, x),
        Rounding::Down => is_in_range.select(x.lt(nearest).select(nearest * 0.5, nearest), x),
        Rounding::Nearest => x,
    }
}

fn bit_cast(op: &mut Lowering) -> Result<Tensor> {
    let (x, ty) = (op.input(0)?, target(op)?);
    ensure!(x.ty != ElementType::String && ty != ElementType::String, "strings have no bits to cast");
    ensure!(x.ty.bits() == ty.bits(), "{} has {} bits, but {ty} has {}", x.ty, x.ty.bits(), ty.bits());
    // A type under 8 bits has a byte of its own, whose other bits depend on its sign. A `bool` is only ever 0 or 1.
    let unsigned = match ty.bits() {
        2 => U2,
        4 => U4,
        _ if ty == Bool => U8,
        _ => return Ok(x.reinterpreted(ty)),
    };
    let bits = if x.ty.is_float() { x.reinterpreted(unsigned) } else { op.cast(&x, unsigned)? };
    if ty == F4E2M1 { Ok(bits.reinterpreted(ty)) } else { op.cast(&bits, ty) }
}
