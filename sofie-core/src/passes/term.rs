//! The arithmetic behind a tensor, followed back through maps, copies and views, for passes that look for patterns.

use std::rc::Rc;

use sofie_base::ElementType;

use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Expr, Op, Unary};
use crate::ir::{Category, Map, Node, Reduce, Reduction, Tensor};

/// Copies of copies are followed this far, which keeps a pass linear.
const MOST_COPIES: usize = 4;

/// A tensor, or an operation inside a map. Its operands are terms of its own shape.
#[derive(Clone)]
pub struct Term<'b> {
    b: &'b Builder,
    source: Source<'b>,
}

#[derive(Clone)]
enum Source<'b> {
    Tensor(Tensor),
    Inside { expr: &'b Expr, at: usize, inputs: Rc<[Tensor]> },
}

/// Applies to `x`, which has the shape of `written`, the view that turns `written` into `seen`, such as a transpose or a
/// broadcast.
pub fn viewed_as(x: &Tensor, written: &Tensor, seen: &Tensor) -> Option<Tensor> {
    let is_broadcast = seen.rank() >= written.rank() && is_same(&written.broadcast(&seen.shape), seen);
    if is_broadcast && written.shape.iter().rev().zip(seen.shape.iter().rev()).all(|(a, b)| a.broadcast(b) == *b) {
        return Some(x.broadcast(&seen.shape));
    }
    // One axis may have another formula for its size. It cannot be longer, as the view lies within the value.
    let differences = written.shape.iter().zip(&seen.shape).filter(|(a, b)| a != b).count();
    if differences == 1 && (&written.strides, &written.offset) == (&seen.strides, &seen.offset) {
        return Some(Tensor { shape: seen.shape.clone(), ..x.clone() });
    }
    Some(x.seen_as(written, &seen.unbroadcast())?.broadcast(&seen.shape))
}

/// Whether both have the same elements at the same positions.
fn is_same(a: &Tensor, b: &Tensor) -> bool {
    a.value == b.value && a.ty == b.ty && a.offset == b.offset && a.is_laid_out_like(b)
}

impl<'b> Term<'b> {
    pub fn of(b: &'b Builder, x: &Tensor) -> Self {
        Self { b, source: Source::Tensor(x.clone()) }
    }

    /// The result of a map.
    pub fn of_map(b: &'b Builder, map: &'b Map) -> Self {
        Self::inside(b, &map.expr, map.expr.root(), map.inputs.as_slice().into())
    }

    fn inside(b: &'b Builder, expr: &'b Expr, at: usize, inputs: Rc<[Tensor]>) -> Self {
        match expr.op(at) {
            Op::Input(input) => Self::of(b, &inputs[input]),
            _ => Self { b, source: Source::Inside { expr, at, inputs } },
        }
    }

    pub fn tensor(&self) -> Option<&Tensor> {
        if let Source::Tensor(x) = &self.source { Some(x) } else { None }
    }

    /// The result of the map that writes this tensor.
    fn unfolded(&self) -> Option<Self> {
        let x = self.tensor()?;
        let node = self.b.producer(x)?;
        let Map { expr, inputs } = node.get::<Map>().filter(|map| map.expr.ty() == x.ty)?;
        let inputs = inputs.iter().map(|input| viewed_as(input, &node.outputs[0], x)).collect::<Option<_>>()?;
        Some(Self::inside(self.b, expr, expr.root(), inputs))
    }

    /// This term, and then what it is a copy of, and last the operation that computes it.
    fn history(&self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self.clone()), Self::unfolded).take(MOST_COPIES + 2)
    }

    /// The tensor that this is, before any copies.
    pub fn original(&self) -> Option<Tensor> {
        self.history().filter_map(|term| term.tensor().cloned()).last()
    }

    pub fn is(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (Source::Inside { at, inputs, .. }, Source::Inside { at: other_at, inputs: others, .. }) => {
                at == other_at && Rc::ptr_eq(inputs, others)
            }
            _ => self.original().zip(other.original()).is_some_and(|(a, b)| is_same(&a, &b)),
        }
    }

    /// The operands of the operation that computes it, if `wanted` accepts that.
    fn operands<const N: usize>(&self, wanted: impl FnOnce(Op) -> bool) -> Option<[Self; N]> {
        let Source::Inside { expr, at, inputs } = self.history().last()?.source else { return None };
        let operands: [usize; N] = Some(expr.op(at)).filter(|&op| wanted(op))?.operands().try_into().ok()?;
        Some(operands.map(|at| Self::inside(self.b, expr, at, inputs.clone())))
    }

    pub fn unary(&self, wanted: Unary) -> Option<Self> {
        self.operands(|op| matches!(op, Op::Unary(op, _) if op == wanted)).map(|[operand]| operand)
    }

    pub fn binary(&self, wanted: Binary) -> Option<[Self; 2]> {
        self.operands(|op| matches!(op, Op::Binary(op, ..) if op == wanted))
    }

    /// What it is before a cast to the type that it is computed in, if it is such a cast.
    pub fn unwidened(&self) -> Self {
        self.before_cast().filter(|narrow| narrow.ty().widened() == self.ty()).unwrap_or_else(|| self.clone())
    }

    /// What it is before it is stored as a low-precision float, and perhaps widened again.
    pub fn unrounded(&self) -> Self {
        let stored = self.unwidened();
        stored.before_cast().filter(|wide| wide.ty() == stored.ty().widened()).unwrap_or(stored)
    }

    fn before_cast(&self) -> Option<Self> {
        self.operands(|op| matches!(op, Op::Cast(_))).map(|[operand]| operand)
    }

    pub fn ty(&self) -> ElementType {
        match &self.source {
            Source::Tensor(x) => x.ty,
            Source::Inside { expr, at, .. } => expr.ops()[*at].1,
        }
    }

    /// What `accept` makes of the operands of a commutative operation, in either order.
    pub fn either<T>(&self, wanted: Binary, mut accept: impl FnMut(&Self, &Self) -> Option<T>) -> Option<T> {
        let [a, b] = self.binary(wanted)?;
        accept(&a, &b).or_else(|| accept(&b, &a))
    }

    /// The condition, the term where it holds, and the term where it does not.
    pub fn select(&self) -> Option<[Self; 3]> {
        self.operands(|op| matches!(op, Op::Select(..)))
    }

    pub fn constant(&self) -> Option<f64> {
        match &self.source {
            Source::Tensor(x) => self.b.values.uniform(x).map(|value| value.to_f64()),
            Source::Inside { expr, at, .. } => expr.constant(*at),
        }
    }

    /// The term and the number of which it is the product.
    pub fn scaled(&self) -> Option<(Self, f64)> {
        let quotient = || self.binary(Binary::Div).and_then(|[x, divisor]| Some((x, 1.0 / divisor.constant()?)));
        self.either(Binary::Mul, |x, factor| Some((x.clone(), factor.constant()?))).or_else(quotient)
    }

    /// The node that writes it, and its elements as that node wrote them.
    pub fn producer(&self) -> Option<(&'b Node, Tensor)> {
        let x = self.original()?;
        Some((self.b.producer(&x).filter(|node| node.outputs[0].ty == x.ty)?, x))
    }

    /// The `x` of which it is the reduction along `axis`, broadcast back along that axis.
    pub fn reduced(&self, wanted: Reduction, axis: usize) -> Option<Self> {
        let (node, seen) = self.producer()?;
        let (x, y) = (&node.get::<Reduce>().filter(|reduce| reduce.reduction == wanted)?.x, &node.outputs[0]);
        let mut axes = (0..x.rank()).filter(|&axis| x.shape[axis] != y.shape[axis]);
        let own = axes.next().filter(|&own| y.shape[own].is(1) && axes.next().is_none())?;
        if x.shape[own] != seen.shape[axis] || !seen.strides[axis].is(0) {
            return None;
        }
        let mut operand = viewed_as(&x.sliced(own, 0, 1), y, &seen)?;
        operand.strides[axis] = x.strides[own].clone();
        Some(Self::of(self.b, &operand))
    }

    /// The term as a map and its inputs, for [`Builder::map_expr`].
    pub fn to_map(&self) -> (Expr, Vec<Tensor>) {
        match &self.source {
            Source::Tensor(x) => (Expr::identity(x.ty), vec![self.original().unwrap_or_else(|| x.clone())]),
            Source::Inside { expr, at, inputs } => (expr.simplified(*at), inputs.to_vec()),
        }
    }
}
