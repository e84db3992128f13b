//! Writing an expression as plain arithmetic: `|[x]| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)`.

use std::cell::RefCell;
use std::ops;

use sofie_base::ElementType::{self, Bool, Complex64, Complex128};

use super::{Binary, Expr, Op, Scalar, Unary};
use crate::ir::Category;
use crate::{Error, Result};

/// An expression while it is written, and the first thing that is wrong with it.
#[derive(Default)]
struct Draft {
    expr: Expr,
    fault: Option<String>,
}

/// One element of a tensor. A narrow type is computed in its wide one, and rounded once, when it is cast or stored.
#[derive(Clone, Copy)]
pub struct Elem<'a> {
    draft: &'a RefCell<Draft>,
    at: usize,
    ty: ElementType,
}

/// Writes an expression. Hundreds of closures do, and boxing them lets the code that calls them be compiled once.
pub(crate) type Writer<'w> = Box<dyn for<'a> FnOnce(&[Elem<'a>]) -> Elem<'a> + 'w>;

/// An [`Elem`], or a number that takes the type of the element beside it.
pub trait Operand<'a> {
    fn beside(self, other: Elem<'a>) -> Elem<'a>;
}

impl<'a> Operand<'a> for Elem<'a> {
    fn beside(self, _: Elem<'a>) -> Elem<'a> {
        self
    }
}

impl<'a, T: Into<Scalar>> Operand<'a> for T {
    fn beside(self, other: Elem<'a>) -> Elem<'a> {
        other.like(self)
    }
}

impl Expr {
    /// The expression that `write` makes of inputs of these types, of which there is at least one.
    pub fn build(types: &[ElementType], write: impl for<'a> FnOnce(&[Elem<'a>]) -> Elem<'a>) -> Result<Self> {
        Self::written_by(types, Box::new(write))
    }

    pub(crate) fn written_by(types: &[ElementType], write: Writer<'_>) -> Result<Self> {
        let expr = Expr(types.iter().enumerate().map(|(i, &ty)| (Op::Input(i), ty)).collect());
        let draft = RefCell::new(Draft { expr, fault: None });
        let inputs: Vec<Elem> = types.iter().enumerate().map(|(at, &ty)| Elem { draft: &draft, at, ty }).collect();
        let root = write(&inputs).stored().at;
        let Draft { expr, fault } = draft.into_inner();
        fault.map_or_else(|| Ok(expr.simplified(root)), |fault| Err(Error::invalid(fault)))
    }
}

impl<'a> Elem<'a> {
    pub fn ty(self) -> ElementType {
        self.ty
    }

    fn push(self, op: Op, held: ElementType, ty: ElementType) -> Self {
        let expr = &mut self.draft.borrow_mut().expr;
        expr.0.push((op, held));
        Self { at: expr.root(), ty, ..self }
    }

    fn held(self) -> ElementType {
        self.draft.borrow().expr.0[self.at].1
    }

    fn held_as(self, held: ElementType) -> Self {
        if self.held() == held { self } else { self.push(Op::Cast(self.at), held, self.ty) }
    }

    fn wide(self) -> Self {
        self.held_as(self.ty.widened())
    }

    fn stored(self) -> Self {
        self.held_as(self.ty)
    }

    fn require(self, holds: bool, fault: impl FnOnce() -> String) {
        if !holds {
            self.draft.borrow_mut().fault.get_or_insert_with(fault);
        }
    }

    fn require_type_of(self, other: Self) {
        self.require(self.ty == other.ty, || {
            format!("the operands have different types: {} and {}", self.ty, other.ty)
        });
    }

    /// The result of each operation of `expr` on `inputs`, beside this element.
    pub(crate) fn replay(self, expr: &Expr, inputs: &[Self]) -> Vec<Self> {
        let mut results: Vec<Self> = Vec::new();
        for &(op, ty) in expr.ops() {
            results.push(match op {
                Op::Input(input) => inputs[input],
                _ => self.push(op.renumbered(|operand| results[operand].at), ty, ty),
            });
        }
        results
    }

    pub(crate) fn is_constant(self) -> bool {
        matches!(self.draft.borrow().expr.op(self.at), Op::Const(_))
    }

    /// A constant of this element's type.
    pub fn like(self, value: impl Into<Scalar>) -> Self {
        self.constant(value, self.ty)
    }

    /// A constant of the type `ty`.
    pub fn constant(self, value: impl Into<Scalar>, ty: ElementType) -> Self {
        self.push(Op::Const(value.into().cast(ty.widened())), ty.widened(), ty)
    }

    pub fn cast(self, ty: ElementType) -> Self {
        let converts = |ty: ElementType| !matches!(ty, ElementType::String | Complex64 | Complex128);
        self.require(ty == self.ty || converts(ty) && converts(self.ty), || format!("cannot cast {} to {ty}", self.ty));
        if ty == self.ty { self.stored() } else { Self { ty, ..self.stored().wide().held_as(ty) } }
    }

    /// The element in the type that it is computed in, without rounding.
    pub fn widened(self) -> Self {
        Self { ty: self.ty.widened(), ..self.wide() }
    }

    /// A cast in which a value that is too large for a float of 8 bits or fewer becomes the largest.
    pub fn saturate(self, ty: ElementType) -> Self {
        if ty.is_float() && ty.size() == 1 {
            self.push(Op::Saturate(self.cast(self.ty.widened()).at), ty, ty)
        } else {
            self.cast(ty)
        }
    }

    pub fn unary(self, op: Unary) -> Self {
        let takes = match op {
            Unary::Neg | Unary::Abs => self.ty.is_float() || self.ty.is_integer(),
            Unary::Not => self.ty == Bool || self.ty.is_integer(),
            _ => self.ty.is_float(),
        };
        self.require(takes, || format!("{op:?} is not defined for {}", self.ty));
        self.push(Op::Unary(op, self.wide().at), self.ty.widened(), self.ty)
    }

    pub fn binary(self, op: Binary, other: impl Operand<'a>) -> Self {
        let other = other.beside(self);
        let takes = match op {
            Binary::Equal => !matches!(self.ty, Complex64 | Complex128),
            Binary::And | Binary::Or | Binary::Xor => self.ty == Bool || self.ty.is_integer(),
            Binary::Shl | Binary::Shr => self.ty.is_integer(),
            _ => self.ty.is_float() || self.ty.is_integer(),
        };
        self.require_type_of(other);
        self.require(takes, || format!("{op:?} is not defined for {}", self.ty));
        let ty = if op.compares() { Bool } else { self.ty };
        self.push(Op::Binary(op, self.wide().at, other.wide().at), ty.widened(), ty)
    }

    /// `yes` where this holds, and else `no`.
    pub fn select(self, yes: Self, no: impl Operand<'a>) -> Self {
        let no = no.beside(yes);
        self.require(self.ty == Bool, || format!("the condition must be bool, but is {}", self.ty));
        yes.require_type_of(no);
        let (yes, no) = if yes.held() == no.held() { (yes, no) } else { (yes.wide(), no.wide()) };
        self.push(Op::Select(self.at, yes.at, no.at), yes.held(), yes.ty)
    }

    /// `min(max(self, low), high)`
    pub fn clamp(self, low: impl Operand<'a>, high: impl Operand<'a>) -> Self {
        self.max(low).min(high)
    }

    pub fn gt(self, other: impl Operand<'a>) -> Self {
        other.beside(self).lt(self)
    }

    pub fn ge(self, other: impl Operand<'a>) -> Self {
        other.beside(self).le(self)
    }

    pub fn is_nan(self) -> Self {
        !self.equals(self)
    }
}

macro_rules! methods {
    (unary: $($unary:ident $one:ident)*; binary: $($binary:ident $two:ident)*;) => {
        impl<'a> Elem<'a> {
            $(pub fn $unary(self) -> Self { self.unary(Unary::$one) })*
            $(pub fn $binary(self, other: impl Operand<'a>) -> Self { self.binary(Binary::$two, other) })*
        }
    };
}

methods! {
    unary: abs Abs sqrt Sqrt floor Floor ceil Ceil round Round exp Exp ln Ln tanh Tanh erf Erf sigmoid Sigmoid
        expm1 Expm1 ln1p Ln1p sin Sin cos Cos;
    binary: min Min max Max pow Pow modulo Mod lt Less le AtMost equals Equal;
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident)*) => {$(
        impl<'a, T: Operand<'a>> ops::$trait<T> for Elem<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }

        impl<'a> ops::$trait<Elem<'a>> for f64 {
            type Output = Elem<'a>;

            fn $method(self, other: Elem<'a>) -> Elem<'a> {
                other.like(self).binary(Binary::$op, other)
            }
        }
    )*};
}

operators!(Add add Add Sub sub Sub Mul mul Mul Div div Div Rem rem Rem);
operators!(BitAnd bitand And BitOr bitor Or BitXor bitxor Xor Shl shl Shl Shr shr Shr);

impl ops::Neg for Elem<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Elem<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
