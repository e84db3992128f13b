//! The statements that the rules of the primitives are made of. `what` is the name of an operand.

use sofie_base::ElementType::{self, *};

use crate::ir::Tensor;
use crate::{Dim, Error, Result, ensure};

pub(super) const REAL: &[ElementType] = &[F32, F64];
/// The types that have arithmetic.
pub(super) const NUMBER: &[ElementType] = &[F32, F64, I8, I16, I32, I64, U8, U16, U32, U64];

/// Whether two sizes are provably different.
pub(super) fn differ(a: &Dim, b: &Dim) -> bool {
    a != b && a.equals(b).is(0)
}

pub(super) fn outputs<const N: usize>(all: &[Tensor]) -> Result<&[Tensor; N]> {
    all.try_into().map_err(|_| Error::invalid(format!("it must have {N} outputs, but has {}", all.len())))
}

pub(super) fn typed(what: &str, x: &Tensor, types: &[ElementType]) -> Result<()> {
    let names = || types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(" or ");
    ensure!(types.contains(&x.ty), "{what} must be of {}, but is {x}", names());
    Ok(())
}

pub(super) fn shaped(what: &str, x: &Tensor, shape: &[Dim]) -> Result<()> {
    let fits = x.rank() == shape.len() && !x.shape.iter().zip(shape).any(|(size, wanted)| differ(size, wanted));
    ensure!(fits, "{what} must have shape {shape:?}, but is {x}");
    Ok(())
}

pub(super) fn is(what: &str, x: &Tensor, ty: ElementType, shape: &[Dim]) -> Result<()> {
    typed(what, x, &[ty])?;
    shaped(what, x, shape)
}

pub(super) fn optional(what: &str, x: &Option<Tensor>, ty: ElementType, shape: &[Dim]) -> Result<()> {
    x.iter().try_for_each(|x| is(what, x, ty, shape))
}

/// Checks the one output of a node.
pub(super) fn output(all: &[Tensor], ty: ElementType, shape: &[Dim]) -> Result<()> {
    let [y] = outputs(all)?;
    is("the output", y, ty, shape)
}

/// The sizes of a tensor of rank `N`.
pub(super) fn sizes<const N: usize>(what: &str, x: &Tensor) -> Result<[Dim; N]> {
    x.shape.clone().try_into().map_err(|_| Error::invalid(format!("{what} must have {N} axes, but is {x}")))
}

/// The leading sizes of a tensor, and the last `N`.
pub(super) fn stack<'a, const N: usize>(what: &str, x: &'a Tensor) -> Result<(&'a [Dim], [Dim; N])> {
    let split = x.shape.split_last_chunk().map(|(batch, last)| (batch, last.clone()));
    split.ok_or_else(|| Error::invalid(format!("{what} must have at least {N} axes, but is {x}")))
}

/// The size of `x` along an axis that it must have.
pub(super) fn size_along(what: &str, x: &Tensor, axis: usize) -> Result<Dim> {
    x.shape.get(axis).cloned().ok_or_else(|| Error::invalid(format!("{what} is {x}, which has no axis {axis}")))
}

/// The shape of `x` with another size along an axis that it must have.
pub(super) fn resized(what: &str, x: &Tensor, axis: usize, size: impl Into<Dim>) -> Result<Vec<Dim>> {
    size_along(what, x, axis)?;
    Ok(join(&x.shape[..axis], [&[size.into()], &x.shape[axis + 1..]].concat()))
}

pub(super) fn join(first: &[Dim], rest: impl AsRef<[Dim]>) -> Vec<Dim> {
    [first, rest.as_ref()].concat()
}

pub(super) fn row_major(y: &Tensor) -> Result<()> {
    ensure!(y.is_dense(), "the output {y} must be in row-major order, but has strides {:?}", y.strides);
    Ok(())
}
