//! Element-wise expressions, which a `Map` applies.

mod elem;
mod evaluate;
mod scalar;

use std::collections::HashMap;

pub(crate) use elem::Writer;
pub use elem::{Elem, Operand};
pub(crate) use evaluate::{apply, real_unary};
pub use scalar::Scalar;
use sofie_base::ElementType;

use crate::ir::Category;

/// Typed operations, each on the results of earlier ones. The last is the result.
///
/// Arithmetic is only on `f32`, `f64`, whole-byte integers and `bool`. Other types are cast, compared or selected.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Expr(Vec<(Op, ElementType)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Input(usize),
    Const(Scalar),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    /// The second if the first holds, and else the third.
    Select(usize, usize, usize),
    /// Integers wrap, floats become integers by truncation, and a float that is too large overflows.
    Cast(usize),
    /// A cast to a float of 8 bits in which what is too large becomes the largest.
    Saturate(usize),
}

/// `Not` is logical on `bool` and bitwise on integers. `Round` takes ties to even. All after `Not` need floats.
#[rustfmt::skip]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unary {
    Neg, Abs, Not,
    Sqrt, Floor, Ceil, Round, Exp, Ln, Tanh, Erf, Sigmoid,
    Expm1, Ln1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Asinh, Acosh, Atanh,
}

/// `Rem` has the sign of the dividend, `Mod` that of the divisor. `Min` and `Max` keep NaN.
/// `Atan2` takes the floats `y` and `x`, and gives the angle of the point (x, y).
#[rustfmt::skip]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add, Sub, Mul, Div, Rem, Mod, Pow, Min, Max, Atan2,
    And, Or, Xor, Shl, Shr,
    Less, AtMost, Equal,
}

impl Binary {
    pub fn compares(self) -> bool {
        matches!(self, Self::Less | Self::AtMost | Self::Equal)
    }
}

impl Op {
    /// The same operation on other operands.
    pub fn renumbered(self, mut new: impl FnMut(usize) -> usize) -> Self {
        match self {
            Self::Input(_) | Self::Const(_) => self,
            Self::Unary(op, a) => Self::Unary(op, new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Select(condition, a, b) => Self::Select(new(condition), new(a), new(b)),
            Self::Cast(a) => Self::Cast(new(a)),
            Self::Saturate(a) => Self::Saturate(new(a)),
        }
    }

    pub fn operands(self) -> Vec<usize> {
        let mut operands = Vec::new();
        self.renumbered(|operand| {
            operands.push(operand);
            operand
        });
        operands
    }
}

impl Expr {
    /// The expression that copies its input.
    pub fn identity(ty: ElementType) -> Self {
        Self(vec![(Op::Input(0), ty)])
    }

    pub fn is_identity(&self) -> bool {
        matches!(self.0[..], [(Op::Input(0), _)])
    }

    pub fn ops(&self) -> &[(Op, ElementType)] {
        &self.0
    }

    /// The position of the result.
    pub fn root(&self) -> usize {
        self.0.len() - 1
    }

    pub fn op(&self, at: usize) -> Op {
        self.0[at].0
    }

    pub fn ty(&self) -> ElementType {
        self.0[self.root()].1
    }

    /// The number of inputs.
    pub fn arity(&self) -> usize {
        self.0.iter().map(|(op, _)| if let Op::Input(input) = op { input + 1 } else { 0 }).max().unwrap_or(0)
    }

    /// The number at `at`, if that is a constant.
    pub fn constant(&self, at: usize) -> Option<f64> {
        if let Op::Const(value) = self.op(at) { Some(value.to_f64()) } else { None }
    }

    /// Whether it may divide an integer by zero.
    pub fn can_fail(&self) -> bool {
        self.0
            .iter()
            .any(|(op, ty)| ty.is_integer() && matches!(op, Op::Binary(Binary::Div | Binary::Rem | Binary::Mod, ..)))
    }

    /// The bounds, if it only clamps its one input.
    pub fn as_clamp(&self) -> Option<[f64; 2]> {
        let (mut at, mut bounds) = (self.root(), [f64::NEG_INFINITY, f64::INFINITY]);
        while let Op::Binary(op @ (Binary::Min | Binary::Max), a, b) = self.op(at) {
            let (inner, bound) =
                self.constant(b).map(|bound| (a, bound)).or(self.constant(a).map(|bound| (b, bound)))?;
            bounds[usize::from(op == Binary::Min)] =
                Some(bound).filter(|bound| !bound.is_nan())?.clamp(bounds[0], bounds[1]);
            at = inner;
        }
        (self.op(at) == Op::Input(0)).then_some(bounds)
    }

    /// The expression with `inner(i)` in place of each input `i`. `inner` numbers the inputs of the result.
    pub fn substituted(&self, mut inner: impl FnMut(usize, ElementType) -> Expr) -> Self {
        let (mut ops, mut places) = (Vec::new(), Vec::new());
        for &(op, ty) in &self.0 {
            if let Op::Input(input) = op {
                let start = ops.len();
                ops.extend(inner(input, ty).0.into_iter().map(|(op, ty)| (op.renumbered(|at| at + start), ty)));
            } else {
                ops.push((op.renumbered(|at| places[at]), ty));
            }
            places.push(ops.len() - 1);
        }
        Self(ops).simplified(places[self.root()])
    }

    /// The part that computes the operation at `root`, and the positions of the operations whose results are its inputs.
    /// Those are the inputs of this expression, and the other operations for which `is_given` holds.
    pub fn part(&self, root: usize, is_given: impl Fn(usize) -> bool) -> (Self, Vec<usize>) {
        let is_input = |at: usize| matches!(self.op(at), Op::Input(_)) || at != root && is_given(at);
        let mut is_needed = vec![false; root + 1];
        is_needed[root] = true;
        for at in (0..=root).rev() {
            if is_needed[at] && !is_input(at) {
                self.op(at).operands().into_iter().for_each(|operand| is_needed[operand] = true);
            }
        }
        let (mut ops, mut inputs, mut positions) = (Vec::new(), Vec::new(), vec![0; root + 1]);
        for at in (0..=root).filter(|&at| is_needed[at]) {
            let (mut op, ty) = self.0[at];
            if is_input(at) {
                op = Op::Input(inputs.len());
                inputs.push(at);
            }
            positions[at] = ops.len();
            ops.push((op.renumbered(|operand| positions[operand]), ty));
        }
        (Self(ops), inputs)
    }

    /// An expression of these operations, each of which has its operands before it.
    pub fn of_ops(ops: Vec<(Op, ElementType)>) -> Self {
        Self(ops)
    }

    /// The same with its inputs numbered from `first` on.
    pub fn with_inputs_from(&self, first: usize) -> Self {
        let shifted = |op: Op| if let Op::Input(input) = op { Op::Input(first + input) } else { op };
        Self(self.0.iter().map(|&(op, ty)| (shifted(op), ty)).collect())
    }

    /// An expression of one operation without operands.
    pub fn leaf(op: Op, ty: ElementType) -> Self {
        Self(vec![(op, ty)])
    }

    /// What the operation at `root` needs, with constants folded and nothing computed twice.
    pub fn simplified(&self, root: usize) -> Self {
        let (mut simple, mut places, mut seen) = (Self::default(), Vec::new(), HashMap::with_capacity(root + 1));
        for &(op, ty) in &self.0[..=root] {
            let mut add = |simple: &mut Self, op: Op| {
                *seen.entry((op, ty)).or_insert_with(|| {
                    simple.0.push((op, ty));
                    simple.root()
                })
            };
            let mut op = op.renumbered(|at| places[at]);
            if let Op::Binary(Binary::Pow, base, exponent) = op
                && simple.constant(base).is_none()
                && let Some(exponent @ (3.0 | 4.0)) = simple.constant(exponent)
            {
                let square = add(&mut simple, Op::Binary(Binary::Mul, base, base));
                op = Op::Binary(Binary::Mul, square, if exponent == 3.0 { base } else { square });
            }
            let op = simple.reduced(op, ty);
            places.push(add(&mut simple, op));
        }
        let root = places[root];
        let mut needed = vec![false; root + 1];
        needed[root] = true;
        for at in (0..=root).rev() {
            simple.op(at).operands().into_iter().for_each(|operand| needed[operand] |= needed[at]);
        }
        let places: Vec<usize> =
            needed.iter().scan(0, |next, &kept| Some(std::mem::replace(next, *next + usize::from(kept)))).collect();
        let kept = simple.0.iter().zip(needed).filter(|(_, needed)| *needed);
        Self(kept.map(|(&(op, ty), _)| (op.renumbered(|at| places[at]), ty)).collect())
    }

    /// A cheaper operation with exactly the result of `op`, or else `op`.
    fn reduced(&self, op: Op, ty: ElementType) -> Op {
        let constant = |at: usize| if let Op::Const(value) = self.op(at) { Some(value) } else { None };
        let is = |at: usize, number: f64| self.constant(at) == Some(number);
        if let Some(value) = apply(op, ty, constant) {
            return Op::Const(value);
        }
        match op {
            Op::Select(condition, a, _) if is(condition, 1.0) => self.op(a),
            Op::Select(condition, _, b) if is(condition, 0.0) => self.op(b),
            Op::Binary(Binary::Mul | Binary::Div, a, b) if is(b, 1.0) => self.op(a),
            Op::Binary(Binary::Mul, a, b) if is(a, 1.0) => self.op(b),
            Op::Binary(Binary::Add | Binary::Sub, a, b) if ty.is_integer() && is(b, 0.0) => self.op(a),
            Op::Binary(Binary::Pow, a, b) if is(b, 1.0) => self.op(a),
            Op::Binary(Binary::Pow, a, b) if is(b, 2.0) => Op::Binary(Binary::Mul, a, a),
            _ => op,
        }
    }
}
