//! Recognises the maps that quantise and dequantise, however their casts are spelled.

use sofie_base::ElementType::{F32, F64, I8, I16, I32, I64, U8};

use crate::Dim;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Op, Unary};
use crate::ir::{Category, Map, Node, Tensor};

/// Quantised values, which stand for the floats `(values - zero) × scale`. All three have one shape.
pub struct Quantized {
    pub values: Tensor,
    pub zero: Tensor,
    pub scale: Tensor,
}

impl Quantized {
    /// What `map` dequantises to `f32`, if that has at most 8 bits. The zero point has the type of the values.
    pub fn dequantized_by(b: &mut Builder, node: &Node) -> Option<Self> {
        let map = node.get::<Map>().filter(|map| map.expr.ty() == F32)?;
        let expr = &map.expr;
        let splits = match expr.op(expr.root()) {
            Op::Binary(Binary::Mul, x, y) => vec![(x, Some(y)), (y, Some(x))],
            _ => vec![(expr.root(), None)],
        };
        splits.into_iter().find_map(|(steps, scale)| {
            let (values, zero) = peel(expr, uncast(expr, steps), Binary::Sub);
            let Op::Input(input) = expr.op(uncast(expr, values)) else { return None };
            let values = map.inputs[input].clone();
            let is_exact = zero.is_none() || expr.ops()[uncast(expr, steps)].1.size() > 1;
            if !(values.ty.is_integer() && values.ty.size() == 1 && is_exact) {
                return None;
            }
            Some(Self {
                zero: zero_point(b, map, zero, &values)?,
                scale: factor(b, map, scale, &values.shape)?,
                values,
            })
        })
    }

    /// The 8-bit output of `node`, if that is a map that quantises, and the `f32` that it reads.
    pub fn quantized_by(b: &mut Builder, node: &Node) -> Option<(Self, Tensor)> {
        let map = node.get::<Map>().filter(|map| map.expr.ty().is_integer() && map.expr.ty().bits() == 8)?;
        let (expr, values) = (&map.expr, &node.outputs[0]);
        let Op::Cast(mut at) = expr.op(expr.root()) else { return None };
        let mut bounds = [None; 2];
        while let Op::Binary(op @ (Binary::Min | Binary::Max), inner, bound) = expr.op(at) {
            let slot = &mut bounds[usize::from(op == Binary::Min)];
            if slot.is_some() {
                return None;
            }
            *slot = Some(expr.constant(bound)?);
            at = inner;
        }
        let (low, high) = values.ty.range();
        let (rounded, zero) = peel(expr, at, Binary::Add);
        let Op::Unary(Unary::Round, steps) = expr.op(rounded) else { return None };
        let (floats, scale) = peel(expr, steps, Binary::Div);
        let Op::Input(input) = expr.op(floats) else { return None };
        if bounds != [Some(low as f64), Some(high as f64)] || map.inputs[input].ty != F32 {
            return None;
        }
        let quantized = Self {
            zero: zero_point(b, map, zero, values)?,
            scale: factor(b, map, scale, &values.shape)?,
            values: values.clone(),
        };
        Some((quantized, map.inputs[input].clone()))
    }

    /// The 8-bit integers that `x` is dequantised from.
    pub fn int8_source(b: &mut Builder, x: &Tensor) -> Option<Self> {
        let node = b.producer(x).filter(|node| node.get::<Map>().is_some())?.clone();
        let source = Self::dequantized_by(b, &node)?.seen_as(&node.outputs[0], x)?;
        matches!(source.values.ty, U8 | I8).then_some(source)
    }

    /// Whether all the values share one scale and one zero point.
    pub fn is_per_tensor(&self) -> bool {
        self.scale.is_uniform() && self.zero.is_uniform()
    }

    /// Applies to all three tensors the view that turns `written` into `seen`.
    pub fn seen_as(&self, written: &Tensor, seen: &Tensor) -> Option<Self> {
        let view = |x: &Tensor| match x.is_uniform() && written.count() == seen.count() && !x.is_empty() {
            true => Some(x.permuted(&[]).broadcast(&seen.shape)),
            false => x.seen_as(written, seen),
        };
        Some(Self { values: view(&self.values)?, zero: view(&self.zero)?, scale: view(&self.scale)? })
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

fn zero_point(b: &mut Builder, map: &Map, at: Option<usize>, values: &Tensor) -> Option<Tensor> {
    let (expr, (low, high)) = (&map.expr, values.ty.range());
    let zero = match at.map(|at| expr.op(uncast(expr, at))) {
        None => 0.0,
        Some(Op::Const(zero)) => zero.to_f64(),
        Some(Op::Input(input)) => return Some(map.inputs[input].clone()).filter(|zero| zero.ty == values.ty),
        Some(_) => return None,
    };
    (zero.fract() == 0.0 && (low..=high).contains(&(zero as i128))).then(|| b.filled(values.ty, &values.shape, zero))
}

fn factor(b: &mut Builder, map: &Map, at: Option<usize>, shape: &[Dim]) -> Option<Tensor> {
    let scale = match at.map(|at| map.expr.op(at)) {
        None => 1.0,
        Some(Op::Const(scale)) => scale.to_f64(),
        Some(Op::Input(input)) => return Some(map.inputs[input].clone()).filter(|scale| scale.ty == F32),
        Some(_) => return None,
    };
    Some(b.filled(F32, shape, scale))
}
