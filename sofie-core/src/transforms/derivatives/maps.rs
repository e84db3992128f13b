//! The derivative of an element-wise expression.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::backward::Backward;
use crate::Result;
use crate::ir::expr::{Binary, Elem, Expr, Op, Unary};
use crate::ir::{Category, Map, Tensor};

impl Backward<'_> {
    pub(super) fn map_rule(&mut self, Map { expr, inputs }: &Map, y: &Tensor, g: &Tensor) -> Result<()> {
        let share = self.values[y.value].share_at_ties;
        let operands = [inputs, &[y.clone(), g.clone()][..]].concat();
        for (input, x) in inputs.iter().enumerate() {
            let varies = varying(expr, input);
            if varies[expr.root()] {
                self.add_to(x, |b| b.map_all(&operands, |all| cotangent(expr, &varies, share, all)))?;
            }
        }
        Ok(())
    }

    /// The derivative of a formula by each of its operands, which have one shape.
    pub(super) fn partial_derivatives(
        &mut self,
        operands: &[Tensor],
        formula: impl for<'a> FnOnce(&[Elem<'a>]) -> Elem<'a>,
    ) -> Result<Vec<Tensor>> {
        let expr = Expr::build(&Vec::from_iter(operands.iter().map(|x| x.ty)), formula)?;
        let by = |input: usize| {
            self.map_all(operands, |all| {
                let result = all[0].replay(&expr, all)[expr.root()];
                cotangent(&expr, &varying(&expr, input), None, &[all, &[result, result.like(1)]].concat())
            })
        };
        (0..operands.len()).map(by).collect()
    }
}

/// Whether each operation has a derivative by this input that may be other than 0.
fn varying(expr: &Expr, input: usize) -> Vec<bool> {
    let mut varies: Vec<bool> = Vec::new();
    for &(op, ty) in expr.ops() {
        varies.push(match op {
            _ if !ty.is_float() => false,
            Op::Input(own) => own == input,
            Op::Unary(Unary::Floor | Unary::Ceil | Unary::Round, _) => false,
            _ => op.operands().into_iter().any(|operand| varies[operand]),
        });
    }
    varies
}

/// `g × slope`, which is 0 wherever `g` is. So a branch that a selection leaves unused may be NaN or infinite.
pub(super) fn scaled<'a>(g: Elem<'a>, slope: Elem<'a>) -> Elem<'a> {
    if slope.is_constant() { g * slope } else { g.equals(0).select(g.like(0), g * slope) }
}

/// The product that [`scaled`] has guarded at `at`. Its derivatives are those of the product, also where `g` is 0.
fn guarded_product(expr: &Expr, at: usize) -> Option<usize> {
    let Op::Select(condition, zero, product) = expr.op(at) else { return None };
    let Op::Binary(Binary::Equal, g, compared) = expr.op(condition) else { return None };
    let is_factor = product == g || matches!(expr.op(product), Op::Binary(Binary::Mul, first, _) if first == g);
    (is_factor && [zero, compared].iter().all(|&at| expr.constant(at) == Some(0.0))).then_some(product)
}

/// The cotangent of the input that `varies` is about. `operands` are the inputs, the result, and its cotangent.
fn cotangent<'a>(expr: &Expr, varies: &[bool], share: Option<f32>, operands: &[Elem<'a>]) -> Elem<'a> {
    let [inputs @ .., result, g] = operands else { unreachable!("a map has a result and a cotangent") };
    let mut values: Vec<Elem> = g.replay(expr, inputs).into_iter().map(Elem::widened).collect();
    // A result that has not been rounded is read, and not computed again.
    if result.ty() == g.ty() {
        values[expr.root()] = *result;
    }
    let mut cotangents: Vec<Option<Elem>> = vec![None; values.len()];
    cotangents[expr.root()] = Some(*g);
    for (at, &(op, _)) in expr.ops().iter().enumerate().rev() {
        let (Some(g), y) = (cotangents[at], values[at]) else { continue };
        let terms = match op {
            Op::Input(_) => return g,
            Op::Const(_) => vec![],
            Op::Cast(x) | Op::Saturate(x) => vec![(x, g.cast(values[x].ty()))],
            Op::Select(..) if guarded_product(expr, at).is_some() => {
                Vec::from_iter(guarded_product(expr, at).map(|product| (product, g)))
            }
            Op::Select(condition, yes, no) => {
                vec![(yes, values[condition].select(g, 0)), (no, values[condition].select(g.like(0), g))]
            }
            Op::Unary(Unary::Neg, x) => vec![(x, -g)],
            Op::Unary(op, x) => vec![(x, scaled(g, slope(op, values[x], y)))],
            Op::Binary(op, a, b) => {
                let [first, second] = binary(op, [values[a], values[b], y], g, share);
                vec![(a, first), (b, second)]
            }
        };
        for (operand, term) in terms.into_iter().filter(|&(operand, _)| varies[operand]) {
            cotangents[operand] = Some(cotangents[operand].map_or(term, |sum| sum + term));
        }
    }
    g.like(0)
}

/// The derivative of `y = op(x)`.
fn slope<'a>(op: Unary, x: Elem<'a>, y: Elem<'a>) -> Elem<'a> {
    match op {
        Unary::Neg => x.like(-1),
        Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round => x.like(0),
        Unary::Abs => x.gt(0).select(x.like(1), x.lt(0).select(x.like(-1), 0)),
        Unary::Sqrt => 0.5 / y,
        Unary::Exp => y,
        Unary::Expm1 => x.exp(),
        Unary::Ln => 1.0 / x,
        Unary::Ln1p => 1.0 / (x + 1.0),
        Unary::Tanh => 1.0 - y * y,
        Unary::Erf => (-(x * x)).exp() * FRAC_2_SQRT_PI,
        Unary::Sigmoid => y * (1.0 - y),
        Unary::Sin => x.cos(),
        Unary::Cos => -x.sin(),
        Unary::Tan => 1.0 + y * y,
        Unary::Asin => 1.0 / (1.0 - x * x).sqrt(),
        Unary::Acos => -1.0 / (1.0 - x * x).sqrt(),
        Unary::Atan => 1.0 / (1.0 + x * x),
        Unary::Sinh => x.unary(Unary::Cosh),
        Unary::Cosh => x.unary(Unary::Sinh),
        Unary::Asinh => 1.0 / (x * x + 1.0).sqrt(),
        Unary::Acosh => 1.0 / (x * x - 1.0).sqrt(),
        Unary::Atanh => 1.0 / (1.0 - x * x),
    }
}

/// The cotangents of both operands of `y = op(a, b)`.
fn binary<'a>(op: Binary, [a, b, y]: [Elem<'a>; 3], g: Elem<'a>, share: Option<f32>) -> [Elem<'a>; 2] {
    let zero = g.like(0);
    match op {
        Binary::Add => [g, g],
        Binary::Sub => [g, -g],
        Binary::Mul => [scaled(g, b), scaled(g, a)],
        Binary::Div if b.is_constant() => [g / b, zero],
        Binary::Div => [scaled(g, 1.0 / b), scaled(g, -y / b)],
        Binary::Rem | Binary::Mod => [g, scaled(g, ((y - a) / b).round())],
        Binary::Pow => {
            let by_base = b.equals(0).select(zero, b * a.pow(b - 1.0));
            [scaled(g, by_base), scaled(g, (a.equals(0) & b.ge(0)).select(zero, y * a.ln()))]
        }
        Binary::Atan2 => {
            let radius = a * a + b * b;
            [b, -a].map(|part| scaled(g, radius.equals(0).select(zero, part / radius)))
        }
        // The result tells where a rectifier is open, so its input need not be kept.
        Binary::Min | Binary::Max if share.is_none() && b.is_constant() => [y.equals(b).select(zero, g), zero],
        Binary::Min | Binary::Max => {
            let (a_wins, b_wins) = if op == Binary::Max { (a.gt(b), a.lt(b)) } else { (a.lt(b), a.gt(b)) };
            let share = share.unwrap_or(0.5);
            [b_wins.select(zero, a_wins.select(g, g * share)), a_wins.select(zero, b_wins.select(g, g * (1.0 - share)))]
        }
        _ => [zero, zero],
    }
}
