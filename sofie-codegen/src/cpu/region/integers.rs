//! Computes small integers as `f32`, which holds them exactly, so that they share a loop with the floats around them.

use sofie_base::ElementType::{Bool, F32, I8, U8};
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Expr, Op};
use sofie_core::ir::{Category, Map, Tensor};

/// Up to this magnitude, every integer is an `f32`.
const EXACT: i128 = 1 << 24;
/// A longer constant is not searched for its bounds.
const MOST_ELEMENTS: i64 = 1 << 16;

/// The map with `f32` for all its integers of more than a byte, if that gives the same results and it has floats too.
pub fn with_integers_as_floats(b: &mut Builder, map: &Map) -> Result<Option<Map>> {
    let (expr, ops) = (&map.expr, map.expr.ops());
    let is_wide = |at: usize| ops[at].1.is_integer() && ops[at].1.size() > 1;
    if is_wide(expr.root()) || !(0..ops.len()).any(is_wide) || !ops.iter().any(|&(_, ty)| ty == F32) {
        return Ok(None);
    }
    let mut bounds: Vec<Option<[i128; 2]>> = Vec::new();
    for (at, &(op, ty)) in ops.iter().enumerate() {
        let found = match ty {
            Bool => Some([0, 1]),
            U8 | I8 => Some(ty.range().into()),
            _ if is_wide(at) => bounds_of(b, map, op, &bounds),
            _ => None,
        };
        let fits = |[low, high]: [i128; 2]| low >= ty.range().0.max(-EXACT) && high <= ty.range().1.min(EXACT);
        let takes_floats = matches!((op, ty), (Op::Cast(_), F32) | (Op::Binary(..), Bool));
        let is_exact =
            if is_wide(at) { found.is_some_and(fits) } else { takes_floats || !op.operands().into_iter().any(is_wide) };
        if !is_exact {
            return Ok(None);
        }
        bounds.push(found);
    }

    let (mut inputs, mut floats, mut positions) = (map.inputs.clone(), Vec::new(), Vec::new());
    for (at, &(op, ty)) in ops.iter().enumerate() {
        match op {
            Op::Cast(operand) if is_wide(operand) => {
                positions.push(positions[operand]);
                continue;
            }
            Op::Input(input) if is_wide(at) => {
                inputs[input] = b.cast(&inputs[input], F32)?;
                b.make_constant(&inputs[input]);
                floats.push((op, F32));
            }
            Op::Const(number) if is_wide(at) => floats.push((Op::Const(number.cast(F32)), F32)),
            _ => floats.push((op.renumbered(|operand| positions[operand]), if is_wide(at) { F32 } else { ty })),
        }
        positions.push(floats.len() - 1);
    }
    Ok(Some(Map { expr: Expr::of_ops(floats).simplified(positions[expr.root()]), inputs }))
}

/// The least and the greatest result of an operation on integers, given those of the earlier ones.
fn bounds_of(b: &Builder, map: &Map, op: Op, earlier: &[Option<[i128; 2]>]) -> Option<[i128; 2]> {
    match op {
        Op::Const(number) => Some([number.to_i128(); 2]),
        Op::Input(input) => bounds_of_constant(b, &map.inputs[input]),
        Op::Cast(operand) => earlier[operand],
        Op::Binary(op, left, right) => {
            let ([a, b], [c, d]) = (earlier[left]?, earlier[right]?);
            match op {
                Binary::Add => Some([a + c, b + d]),
                Binary::Sub => Some([a - d, b - c]),
                Binary::Min | Binary::Max => Some([a.min(c), b.max(d)]),
                _ => None,
            }
        }
        _ => None,
    }
}

fn bounds_of_constant(b: &Builder, x: &Tensor) -> Option<[i128; 2]> {
    let distinct = Some(x.unbroadcast()).filter(|x| x.count().is_at_most(MOST_ELEMENTS) && b.values.may_inline(x))?;
    let numbers: Vec<i128> = b.values.scalars(&distinct)?.into_iter().map(|number| number.to_i128()).collect();
    Some([*numbers.iter().min()?, *numbers.iter().max()?])
}
