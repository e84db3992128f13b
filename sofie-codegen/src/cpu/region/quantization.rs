//! Finds where a formula quantises, and folds the scales of one that goes from bytes to bytes.

use sofie_base::ElementType::{self, F32, I8, U8};
use sofie_core::Result;
use sofie_core::ir::expr::{Binary, Expr, Op, Scalar, Unary};
use sofie_core::ir::{Category, Map, Program};

use crate::Options;

/// A cast to a byte of `clamp(round(x) + zero_point)`, where the zero point and the bounds are values of that byte.
pub struct Quantization {
    /// The position of the operation whose result is rounded.
    pub x: usize,
    pub zero_point: f64,
    pub bounds: [f64; 2],
}

impl Quantization {
    /// The one that ends in the operation at `at`.
    pub fn at(expr: &Expr, at: usize) -> Option<Self> {
        let (Op::Cast(clamped), ty @ (U8 | I8)) = expr.ops()[at] else { return None };
        let range = ty.range().0 as f64..=ty.range().1 as f64;
        let byte = |at: usize| expr.constant(at).filter(|value| value.fract() == 0.0 && range.contains(value));
        let (Op::Binary(Binary::Min, inner, high), F32) = expr.ops()[clamped] else { return None };
        let Op::Binary(Binary::Max, shifted, low) = expr.op(inner) else { return None };
        let (rounded, zero_point) = match expr.op(shifted) {
            Op::Binary(Binary::Add, rounded, zero_point) => (rounded, byte(zero_point)?),
            _ => (shifted, 0.0),
        };
        let Op::Unary(Unary::Round, x) = expr.op(rounded) else { return None };
        Some(Self { x, zero_point, bounds: [byte(low)?, byte(high)?] })
    }
}

/// Where dequantised bytes are added and quantised again, divides their scales by the result's when generating.
pub fn fold_byte_scales(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        match node.get::<Map>().and_then(|map| Some(Map { expr: folded(&map.expr)?, inputs: map.inputs.clone() })) {
            Some(map) => b.add_into(map, node.outputs.to_vec()),
            None => b.push(node),
        }
        Ok(())
    })
}

/// `None` if there is nothing to fold.
fn folded(expr: &Expr) -> Option<Expr> {
    let quotients: Vec<usize> =
        (0..expr.ops().len()).filter_map(|at| Quantization::at(expr, at)).map(|found| found.x).collect();
    let mut folder = Folder { old: expr, new: Vec::new(), positions: Vec::new() };
    let mut has_changed = false;
    for (at, &(op, ty)) in expr.ops().iter().enumerate() {
        let quotient = match op {
            Op::Binary(Binary::Div, x, scale) if quotients.contains(&at) => {
                expr.constant(scale).filter(|&scale| scale > 0.0).and_then(|scale| folder.divided(x, scale))
            }
            _ => None,
        };
        has_changed |= quotient.is_some();
        let position = quotient.unwrap_or_else(|| {
            folder.new.push((op.renumbered(|operand| folder.positions[operand]), ty));
            folder.new.len() - 1
        });
        folder.positions.push(position);
    }
    has_changed.then(|| Expr::of_ops(folder.new).simplified(folder.positions[expr.root()]))
}

/// A formula on its way from `old` to `new`, with the new position of each operation so far.
struct Folder<'a> {
    old: &'a Expr,
    new: Vec<(Op, ElementType)>,
    positions: Vec<usize>,
}

impl Folder<'_> {
    /// The quotient of the operation at `at`, if that is a sum or a difference of two dequantised bytes, or a `Relu`
    /// of one.
    fn divided(&mut self, at: usize, divisor: f64) -> Option<usize> {
        match self.old.op(at) {
            Op::Binary(Binary::Max, x, zero) if self.old.constant(zero) == Some(0.0) => {
                let x = self.divided(x, divisor)?;
                Some(self.add(Op::Binary(Binary::Max, x, self.positions[zero])))
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => {
                let [(a, a_scale), (b, b_scale)] = [self.dequantized(a)?, self.dequantized(b)?];
                // With short scales the model's sum is exact, and so are its ties, which must stay so.
                if [a_scale, b_scale].iter().all(|&scale| (scale as f32).to_bits().trailing_zeros() >= u8::BITS) {
                    return None;
                }
                let (a, b) = (self.scaled(a, a_scale / divisor)?, self.scaled(b, b_scale / divisor)?);
                Some(self.add(Op::Binary(op, a, b)))
            }
            _ => None,
        }
    }

    /// The new position of `byte - zero_point` and the scale, if the operation at `at` is their product.
    fn dequantized(&self, at: usize) -> Option<(usize, f64)> {
        let Op::Binary(Binary::Mul, centred, scale) = self.old.op(at) else { return None };
        let widened = match self.old.op(centred) {
            Op::Binary(Binary::Sub, widened, zero_point) if self.old.constant(zero_point).is_some() => widened,
            _ => centred,
        };
        let is_byte = matches!(self.old.op(widened), Op::Cast(byte) if matches!(self.old.ops()[byte].1, U8 | I8));
        is_byte.then_some((self.positions[centred], self.old.constant(scale)?))
    }

    /// `None` if the factor is so extreme that the product could overflow or vanish where the quotient does not.
    fn scaled(&mut self, x: usize, factor: f64) -> Option<usize> {
        (1e-12..1e12).contains(&factor.abs()).then(|| {
            let factor = self.add(Op::Const(Scalar::from(factor).cast(F32)));
            self.add(Op::Binary(Binary::Mul, x, factor))
        })
    }

    fn add(&mut self, op: Op) -> usize {
        self.new.push((op, F32));
        self.new.len() - 1
    }
}
