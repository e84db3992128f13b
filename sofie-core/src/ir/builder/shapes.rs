//! Checks on sizes, made now where they can be and else at run time.

use super::Builder;
use crate::dim::Formula;
use crate::ir::{Check, Tensor};
use crate::{Dim, Error, Result, bail, ensure};

impl Builder {
    /// Fails unless `condition` is not 0. Each `{}` of `message` stands for one of up to four `facts`.
    pub fn require(&mut self, condition: Dim, message: &str, facts: &[&Dim]) -> Result<()> {
        if condition.has_overflowed() {
            return Err(Error::limit("a size is too large: it overflows 64 bits"));
        }
        if condition.is(0) {
            return Err(Error::invalid(
                facts.iter().fold(message.to_owned(), |text, fact| text.replacen("{}", &fact.to_string(), 1)),
            ));
        }
        if !self.holds(&condition) {
            self.assume(condition.clone());
            let facts = facts.iter().map(|&fact| fact.clone()).collect();
            self.add_into(Check { condition, message: message.into(), facts, is_warning: false }, vec![]);
        }
        Ok(())
    }

    /// Records that `condition` is not 0 in the rest of the current block.
    pub fn assume(&mut self, condition: Dim) {
        self.block.checked.insert(condition);
    }

    /// Whether `condition` is known not to be 0 here: by itself, by an earlier check, or by an assumption.
    pub fn holds(&self, condition: &Dim) -> bool {
        condition.is_at_least(1) || self.open_blocks().any(|block| block.checked.contains(condition))
    }

    /// The simpler of two sizes that must be equal. `message` has a `{}` for each.
    pub fn same(&mut self, a: &Dim, b: &Dim, message: &str) -> Result<Dim> {
        self.require(a.equals(b), message, &[a, b])?;
        let cost = |dim: &Dim| (dim.fixed().is_none(), dim.param_name().is_none(), dim.depends_on_data());
        Ok(if cost(b) < cost(a) { b } else { a }.clone())
    }

    /// `x`, which must have this shape. `what` names it in the error.
    pub fn expect_shape(&mut self, x: &Tensor, shape: &[Dim], what: &str) -> Result<Tensor> {
        let differs = |(a, b): (&Dim, &Dim)| a.equals(b).is(0);
        ensure!(
            x.rank() == shape.len() && !x.shape.iter().zip(shape).any(differs),
            "{what} must have shape {shape:?}, but has {:?}",
            x.shape
        );
        for (axis, (size, wanted)) in x.shape.iter().zip(shape).enumerate() {
            self.same(size, wanted, &format!("{what} has size {{}} on axis {axis}, but needs {{}}"))?;
        }
        Ok(if x.is_dense() { x.reshaped(shape) } else { None }
            .unwrap_or_else(|| Tensor { shape: shape.to_vec(), ..x.clone() }))
    }

    /// The shape that all of `shapes` broadcast to.
    pub fn broadcast_shapes(&mut self, shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
        let mut common = vec![Dim::ONE; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
        for shape in shapes {
            for (both, size) in common.iter_mut().rev().zip(shape.iter().rev()) {
                // Nearly all pairs need no algebra.
                let is_plain = (both == size || size.is(1) || both.is(1)) && !size.has_overflowed();
                let fits = if is_plain { Dim::ONE } else { both.equals(size).or(size.equals(1)).or(both.equals(1)) };
                if fits.is(0) {
                    let all: Vec<String> = shapes.iter().map(|shape| format!("{shape:?}")).collect();
                    bail!("shapes {} do not broadcast: {both} against {size}", all.join(" and "));
                }
                self.require(fits, "sizes {} and {} do not broadcast", &[both, size])?;
                // A size that is the other, cut off above 1, passes that check only where the other is the result.
                let is_cut = |part: &Dim, whole: &Dim| matches!(part.formula(), Some(Formula::Min(pair)) if pair.contains(whole) && pair.iter().any(|limit| limit != whole && limit.is_at_least(1)));
                if is_cut(both, size) {
                    *both = size.clone();
                } else if !is_cut(size, both) {
                    *both = both.broadcast(size);
                }
            }
        }
        Ok(common)
    }

    /// `x` broadcast to `shape`, which is not itself broadcast.
    pub fn broadcast_to(&mut self, x: &Tensor, shape: &[Dim]) -> Result<Tensor> {
        let fits = |size: &Dim, wanted: &Dim| size.equals(wanted).or(size.equals(1));
        let pairs = || x.shape.iter().rev().zip(shape.iter().rev());
        let may_fit = x.rank() <= shape.len() && !pairs().any(|(size, wanted)| fits(size, wanted).is(0));
        ensure!(may_fit, "shape {:?} does not broadcast to {shape:?}", x.shape);
        for (size, wanted) in pairs() {
            self.require(fits(size, wanted), "size {} does not broadcast to {}", &[size, wanted])?;
        }
        Ok(x.broadcast(shape))
    }

    /// The elements of `x` under another shape. They are copied only if strides cannot express it.
    pub fn reshape(&mut self, x: &Tensor, shape: &[Dim]) -> Result<Tensor> {
        Self::check_limits(x.ty, shape)?;
        let (old, new) = (x.count(), shape.iter().product::<Dim>());
        ensure!(!old.equals(&new).is(0), "cannot reshape {:?} ({old} elements) to {shape:?} ({new} elements)", x.shape);
        self.same(&old, &new, "cannot reshape {} elements to a shape of {}")?;
        match x.reshaped(shape) {
            Some(view) => Ok(view),
            None => self.dense(x).map(|dense| Tensor::dense(dense.value, x.ty, shape)),
        }
    }

    /// `x` with a range of its axes as one.
    pub fn flatten(&mut self, x: &Tensor, axes: std::ops::Range<usize>) -> Result<Tensor> {
        let mut shape = x.shape.clone();
        shape.splice(axes.clone(), [x.shape[axes].iter().product()]);
        self.reshape(x, &shape)
    }
}
