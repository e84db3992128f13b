//! What is added to the scores, so that each query sees only some keys.

use super::heads::Heads;
use crate::ops::prelude::*;

/// A sum of terms that broadcast to `[batch, heads, queries, keys]`.
pub(super) struct Mask {
    ty: ElementType,
    queries: Dim,
    keys: Dim,
    pub sum: Option<Tensor>,
}

impl Mask {
    pub fn new(heads: &Heads) -> Self {
        Self { ty: heads.ty(), queries: heads.shape[2].clone(), keys: heads.shape[3].clone(), sum: None }
    }

    pub fn add(&mut self, op: &mut Lowering, term: &Tensor) -> Result<()> {
        ensure!(Class::Number.has(term.ty) && term.rank() <= 4, "{term} cannot be added to the scores");
        let term = op.cast(term, self.ty)?;
        self.sum = Some(match &self.sum {
            Some(sum) => op.map([sum, &term], |[sum, term]| sum + term)?,
            None => term,
        });
        Ok(())
    }

    /// Adds `penalty` wherever `allowed` does not hold of the elements of `operands`.
    pub fn allow<const N: usize>(
        &mut self,
        op: &mut Lowering,
        penalty: f64,
        operands: [&Tensor; N],
        allowed: impl for<'a> FnOnce([Elem<'a>; N]) -> Elem<'a>,
    ) -> Result<()> {
        let ty = self.ty;
        let term = op.map(operands, |all| allowed(all).select(all[0].constant(0, ty), penalty))?;
        self.add(op, &term)
    }

    /// Lets query `i` see the keys from `first + i - before` to `first + i + after`. `first` is one `i64`, or one for
    /// each sequence of the batch.
    pub fn band(&mut self, op: &mut Lowering, first: &Tensor, before: Option<i64>, after: Option<i64>) -> Result<()> {
        if before.is_none() && after.is_none() {
            return Ok(());
        }
        let (queries, keys) = (op.iota(&self.queries)?.unsqueezed(1), op.iota(&self.keys)?);
        let positions = op.map([&queries, &first.along(0, 4)], |[query, first]| query + first)?;
        self.allow(op, f64::NEG_INFINITY, [&positions, &keys], |[position, key]| {
            let sides = [before.map(|most| (position - key).le(most)), after.map(|most| (key - position).le(most))];
            sides.into_iter().flatten().reduce(|a, b| a & b).unwrap_or(position)
        })
    }

    /// Lets each query see the keys up to its own, which is `first` for the first.
    pub fn causal(&mut self, op: &mut Lowering, first: &Dim) -> Result<()> {
        op.size(I64, first).and_then(|first| self.band(op, &first, None, Some(0)))
    }

    /// Lets each sequence of the batch see the keys from its start, if it has one, to before its end.
    pub fn span(&mut self, op: &mut Lowering, penalty: f64, starts: Option<&Tensor>, ends: &Tensor) -> Result<()> {
        let (keys, zero) = (op.iota(&self.keys)?, op.scalar(I64, 0));
        let [starts, ends] = [starts.unwrap_or(&zero), ends].map(|bounds| bounds.along(0, 4));
        self.allow(op, penalty, [&keys, &starts, &ends], |[key, start, end]| {
            key.ge(start.cast(I64)) & key.lt(end.cast(I64))
        })
    }

    /// Whether each query sees no key at all, with a last axis of size 1.
    pub fn fully_masked_queries(&self, op: &mut Lowering) -> Result<Option<Tensor>> {
        let Some(sum) = &self.sum else { return Ok(None) };
        let sum = sum.unbroadcast();
        let best = op.reduce(&sum, Reduction::Max, &Vec::from_iter(sum.rank().checked_sub(1)))?;
        op.map([&best], |[best]| best.equals(f64::NEG_INFINITY)).map(Some)
    }
}
