//! Recognises the maps between floats and codes on a grid, however their casts are spelled.

use sofie_base::ElementType::{F32, F64, I16, I32, I64};

use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Op, Unary};
use crate::ir::{Category, Node, Tensor};

/// The floats `(codes - zero) × scale`. All three have one shape.
pub(super) struct Grid {
    pub codes: Tensor,
    pub zero: Tensor,
    pub scale: Tensor,
}

impl Grid {
    /// The grid whose floats `map` writes as `f32`, from codes of at most 8 bits. The zero point has the codes' type.
    pub fn read_by(b: &mut Builder, map: &Node) -> Option<Self> {
        let expr = map.expr().filter(|expr| expr.ty() == F32)?;
        let splits = match expr.op(expr.root()) {
            Op::Binary(Binary::Mul, x, y) => vec![(x, Some(y)), (y, Some(x))],
            _ => vec![(expr.root(), None)],
        };
        splits.into_iter().find_map(|(steps, scale)| {
            let (codes, zero) = peel(expr, uncast(expr, steps), Binary::Sub);
            let Op::Input(input) = expr.op(uncast(expr, codes)) else { return None };
            let codes = map.inputs[input].clone();
            let is_exact = zero.is_none() || expr.ops()[uncast(expr, steps)].1.size() > 1;
            (codes.ty.is_integer() && codes.ty.size() == 1 && is_exact).then_some(())?;
            Some(Self { zero: zero_point(b, map, zero, &codes)?, scale: factor(b, map, scale)?, codes })
        })
    }

    /// The grid of bytes to which `map` rounds and saturates, and the `f32` that it rounds.
    pub fn written_by(b: &mut Builder, map: &Node) -> Option<(Self, Tensor)> {
        let (expr, codes) =
            (map.expr().filter(|expr| expr.ty().is_integer() && expr.ty().bits() == 8)?, &map.outputs[0]);
        let Op::Cast(mut at) = expr.op(expr.root()) else { return None };
        let mut bounds = [None; 2];
        while let Op::Binary(op @ (Binary::Min | Binary::Max), inner, bound) = expr.op(at) {
            bounds[usize::from(op == Binary::Min)].replace(expr.constant(bound)?).is_none().then_some(())?;
            at = inner;
        }
        let (low, high) = codes.ty.range();
        let (rounded, zero) = peel(expr, at, Binary::Add);
        let Op::Unary(Unary::Round, steps) = expr.op(rounded) else { return None };
        let (floats, scale) = peel(expr, steps, Binary::Div);
        let Op::Input(input) = expr.op(floats) else { return None };
        (bounds == [Some(low as f64), Some(high as f64)] && map.inputs[input].ty == F32).then_some(())?;
        let grid = Self { zero: zero_point(b, map, zero, codes)?, scale: factor(b, map, scale)?, codes: codes.clone() };
        Some((grid, map.inputs[input].clone()))
    }

    /// The grid as `seen` sees the floats `written`.
    pub fn seen_as(&self, written: &Tensor, seen: &Tensor) -> Option<Self> {
        let view = |x: &Tensor| match x.is_uniform() && written.count() == seen.count() && !x.is_empty() {
            true => Some(x.permuted(&[]).broadcast(&seen.shape)),
            false => x.seen_as(written, seen),
        };
        Some(Self { codes: view(&self.codes)?, zero: view(&self.zero)?, scale: view(&self.scale)? })
    }
}

/// The operands of `op` if that is the operation at `at`, and else `at` alone.
fn peel(expr: &Expr, at: usize, op: Binary) -> (usize, Option<usize>) {
    match expr.op(at) {
        Op::Binary(found, x, y) if found == op => (x, Some(y)),
        _ => (at, None),
    }
}

/// What is at `at`, before the casts that keep a small integer as it is.
fn uncast(expr: &Expr, mut at: usize) -> usize {
    while let (Op::Cast(inner), ty) = expr.ops()[at] {
        let from = expr.ops()[inner].1;
        let is_small = from.size() == 1 || matches!(expr.op(inner), Op::Cast(_) | Op::Binary(Binary::Sub, ..));
        if !(from.is_integer() && is_small && (ty == from.widened() || matches!(ty, I16 | I32 | I64 | F32 | F64))) {
            break;
        }
        at = inner;
    }
    at
}

fn zero_point(b: &mut Builder, map: &Node, at: Option<usize>, codes: &Tensor) -> Option<Tensor> {
    let (expr, (low, high)) = (map.expr()?, codes.ty.range());
    let zero = match at.map(|at| expr.op(uncast(expr, at))) {
        None => 0.0,
        Some(Op::Const(zero)) => zero.to_f64(),
        Some(Op::Input(input)) => return Some(map.inputs[input].clone()).filter(|zero| zero.ty == codes.ty),
        Some(_) => return None,
    };
    (zero.fract() == 0.0 && (low..=high).contains(&(zero as i128))).then(|| b.filled(codes.ty, &codes.shape, zero))
}

fn factor(b: &mut Builder, map: &Node, at: Option<usize>) -> Option<Tensor> {
    let scale = match at.map(|at| map.expr().map(|expr| expr.op(at))) {
        None => 1.0,
        Some(Some(Op::Const(scale))) => scale.to_f64(),
        Some(Some(Op::Input(input))) => return Some(map.inputs[input].clone()).filter(|scale| scale.ty == F32),
        Some(_) => return None,
    };
    Some(b.filled(F32, &map.outputs[0].shape, scale))
}
