//! Builds loops. A body is lowered again, with fewer sizes taken as constant, until what it carries keeps its form.

use super::form::{Form, Parts};
use super::{Item, Lowering};
use crate::ir::builder::{Builder, Epoch, OpenBlock};
use crate::ir::{Primitive, Tensor};
use crate::{Dim, Error, Result, ensure};

/// The most iterations that are written out one by one, for a loop that changes a rank.
const MOST_UNROLLED: usize = 256;

/// What one iteration of a loop gives, and what the whole loop does.
pub struct Iteration {
    /// The loop ends early if this is 0.
    pub goes_on: Dim,
    /// The values for the next iteration.
    pub carried: Vec<Item>,
    /// Those of all iterations are joined along their first axis.
    pub collected: Vec<Tensor>,
}

impl Iteration {
    /// An iteration that does not end the loop.
    pub fn new(carried: Vec<Item>, collected: Vec<Tensor>) -> Self {
        Self { goes_on: Dim::ONE, carried, collected }
    }
}

/// When a loop runs.
pub struct Bounds {
    /// The most iterations.
    pub count: Option<Dim>,
    /// There is no iteration if this is 0.
    pub starts: Dim,
}

impl From<Dim> for Bounds {
    fn from(count: Dim) -> Self {
        Self { count: Some(count), starts: Dim::ONE }
    }
}

impl Bounds {
    fn allow(&self, iteration: &Dim, goes_on: &Dim) -> Dim {
        goes_on.and(self.count.as_ref().map_or(Dim::ONE, |count| iteration.less(count)))
    }
}

impl Lowering<'_, '_> {
    /// Adds a loop. `body` gets the number of the iteration and the carried values, and may be called several times.
    pub fn repeat(
        &mut self,
        bounds: impl Into<Bounds>,
        initial: Vec<Item>,
        mut body: impl FnMut(&mut Self, &Dim, Vec<Item>) -> Result<Iteration>,
    ) -> Result<Iteration> {
        let (bounds, epoch) = (bounds.into(), self.epoch());
        let mut forms: Vec<Form> = initial.iter().map(Form::of).collect();
        loop {
            let index = self.new_param("iteration", false);
            let variables: Vec<Item> = forms.iter().map(|form| form.variable(self)).collect::<Result<_>>()?;
            self.open(OpenBlock::default());
            let (iteration, block) = (body(self, &index, variables.clone()), self.close());
            let iteration = iteration?;
            let (taken, given) = (initial.len(), iteration.carried.len());
            ensure!(taken == given, "it carries {taken} values, but its body gives back {given}");
            let mut wider = Vec::new();
            for (form, (old, new)) in forms.iter().zip(variables.iter().zip(&iteration.carried)) {
                let Some(joined) = form.joined(&Form::of(new)) else {
                    let refusal = Error::unsupported(format!("a value that it carries changes from {old} to {new}"));
                    let refusal =
                        refusal.with_help("keep the value's rank, or make the number of iterations a constant");
                    return self.unroll(&bounds, initial, body)?.ok_or(refusal);
                };
                wider.push(joined.seen_from(self, epoch));
            }
            if wider == forms {
                return Draft { bounds, epoch, index, forms, initial, variables, iteration }.finish(self, block);
            }
            forms = wider;
        }
    }

    /// Lowers each iteration apart, if they are few and it is known how many.
    fn unroll(
        &mut self,
        bounds: &Bounds,
        initial: Vec<Item>,
        mut body: impl FnMut(&mut Self, &Dim, Vec<Item>) -> Result<Iteration>,
    ) -> Result<Option<Iteration>> {
        let (mut last, mut iterations) =
            (Iteration { goes_on: bounds.starts.clone(), ..Iteration::new(initial, vec![]) }, Vec::new());
        loop {
            let index = Dim::from(iterations.len());
            match bounds.allow(&index, &last.goes_on).fixed() {
                Some(0) if !iterations.is_empty() => break,
                Some(1) if iterations.len() < MOST_UNROLLED => last = body(self, &index, last.carried)?,
                _ => return Ok(None),
            }
            iterations.push(last.collected.clone());
        }
        for (at, all) in last.collected.iter_mut().enumerate() {
            *all =
                self.concat(&iterations.iter().map(|parts: &Vec<Tensor>| parts[at].clone()).collect::<Vec<_>>(), 0)?;
        }
        Ok(Some(last))
    }
}

/// A loop whose body keeps the forms of its variables.
struct Draft {
    bounds: Bounds,
    epoch: Epoch,
    index: Dim,
    forms: Vec<Form>,
    initial: Vec<Item>,
    variables: Vec<Item>,
    iteration: Iteration,
}

impl Draft {
    fn finish(self, b: &mut Builder, body: OpenBlock) -> Result<Iteration> {
        let (mut variables, index) = (Parts::of(b, &self.forms, &self.variables)?, &self.index);
        let runs = b.new_param("runs", false);
        variables.sizes.extend([index.clone(), runs.clone()]);

        b.open(body);
        let (ending, body) = (self.end_turn(b, &mut variables), b.close());
        let (next, collected) = ending?;
        let mut first = Parts::of(b, &self.forms, &self.initial)?;
        first.sizes.extend([Dim::ZERO, self.bounds.allow(&Dim::ZERO, &self.bounds.starts)]);
        first.sizes.resize(variables.sizes.len(), Dim::ZERO);
        first.tensors.extend(collected.iter().map(|all| b.filled(all.ty, &[Dim::ZERO], 0)));

        let [start, body] = [(OpenBlock::default(), first), (body, next)]
            .map(|(block, parts)| block.finish(parts.tensors.clone(), variables.yields(&parts)));
        b.add_control(Primitive::Loop(runs, [start, body].into()), variables.tensors);
        Ok(Iteration::new(self.variables, collected))
    }

    /// The new value of each variable, and all that is collected. Adds the variables that collect, which start empty.
    fn end_turn(&self, b: &mut Builder, variables: &mut Parts) -> Result<(Parts, Vec<Tensor>)> {
        let Self { bounds, epoch, index, iteration, .. } = self;
        let never_stops = iteration.goes_on.is_at_least(1);
        ensure!(
            bounds.count.is_some() || !never_stops || bounds.starts.is(0),
            "it never ends: it has no trip count, and its condition is always true"
        );
        let count = bounds.count.as_ref().filter(|_| never_stops).map(|count| bounds.starts.select(count.max(0), 0));
        let mut next = Parts::of(b, &self.forms, &iteration.carried)?;
        next.sizes.extend([index + 1, bounds.allow(&(index + 1), &iteration.goes_on)]);
        let mut collected = Vec::new();
        for part in &iteration.collected {
            let mut carry = |b: &mut Builder, hint: &str, new: &dyn Fn(&Dim) -> Dim| {
                let size = b.new_param(hint, false);
                next.sizes.push(new(&size));
                variables.sizes.push(size.clone());
                size
            };
            let mut shape = part.shape.clone();
            shape[0] = match b.predates(&part.shape[0], *epoch) {
                true => &part.shape[0] * count.as_ref().unwrap_or(index),
                false => carry(b, "rows", &|rows| rows + &part.shape[0]),
            };
            for size in shape[1..].iter_mut() {
                if !b.predates(size, *epoch) {
                    let earlier = carry(b, "size", &|_| size.clone());
                    let message = "it joins tensors of one shape, but a size changes from {} to {}";
                    b.require(index.not().or(earlier.equals(&*size)), message, &[&earlier, size])?;
                    *size = earlier;
                }
            }
            let len = carry(b, "elements", &|len| len + part.count());
            let (all, flat) = (b.fresh(part.ty, &[len])?, b.flatten(part, 0..part.rank())?);
            next.tensors.push(b.concat(&[all.clone(), flat], 0)?);
            collected.push(Tensor::dense(all.value, all.ty, &shape));
            variables.tensors.push(all);
        }
        Ok((next, collected))
    }
}
