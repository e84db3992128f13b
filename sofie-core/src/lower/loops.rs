//! Lowers loops.
//!
//! The body is lowered again, with fewer sizes taken as constant, until the types of the carried values reach a fixed
//! point. Where a rank changes, iterations are peeled off the front until it no longer does.

use super::item_type::{Flattened, ItemType};
use super::{Item, Lowering};
use crate::ir::builder::{Builder, Epoch, OpenBlock};
use crate::ir::{Loop, Tensor};
use crate::{Dim, Error, Result, ensure};

/// The most iterations that are peeled off a loop.
const MOST_PEELED: usize = 256;

const NO_ITERATION: &str = "it has no iteration, so a value that it carries would keep another rank";
const SIZE_CHANGES: &str = "it joins tensors of one shape, but a size changes from {} to {}";

/// What one iteration of a loop gives, and what the whole loop does.
pub struct Iteration {
    /// The loop ends early if this is 0.
    pub condition: Dim,
    /// The values for the next iteration.
    pub carried: Vec<Item>,
    /// Those of all iterations are concatenated along their first axis.
    pub scan_outputs: Vec<Tensor>,
}

impl Iteration {
    /// An iteration that does not end the loop.
    pub fn new(carried: Vec<Item>, scan_outputs: Vec<Tensor>) -> Self {
        Self { condition: Dim::ONE, carried, scan_outputs }
    }
}

/// When a loop runs.
pub struct Bounds {
    /// The most iterations.
    pub trip_count: Option<Dim>,
    /// There is no iteration if this is 0.
    pub condition: Dim,
}

impl Bounds {
    /// 1 if the iteration with this index runs, given the condition that the one before it gave, and else 0.
    fn runs(&self, index: &Dim, condition: &Dim) -> Dim {
        condition.and(self.trip_count.as_ref().map_or(Dim::ONE, |count| index.less(count)))
    }

    fn runs_at_all(&self) -> Dim {
        self.runs(&Dim::ZERO, &self.condition)
    }
}

/// Lowers one iteration, given its index and the carried values. It may be called several times for the same one.
type Body<'a, Op> = &'a mut dyn FnMut(&mut Op, &Dim, Vec<Item>) -> Result<Iteration>;

/// The result of trying to lower a loop as one `Loop` of the IR.
enum Attempt {
    Lowered(Iteration),
    /// Nothing has been added, because a rank changes. Only the types of the iteration have a meaning.
    RankChanges(Iteration, Error),
}

impl Lowering<'_, '_> {
    /// Adds a loop of `trip_count` iterations. `body` gets the index of the iteration and the carried values.
    pub fn counted_loop(
        &mut self,
        trip_count: Dim,
        initial: Vec<Item>,
        mut body: impl FnMut(&mut Self, &Dim, Vec<Item>) -> Result<Iteration>,
    ) -> Result<Iteration> {
        let bounds = Bounds { trip_count: Some(trip_count), condition: Dim::ONE };
        match self.try_loop(&bounds, &initial, &mut body)? {
            Attempt::Lowered(end) => Ok(end),
            Attempt::RankChanges(_, refusal) => {
                self.require(bounds.runs_at_all(), NO_ITERATION, &[])?;
                self.peel(&bounds, &initial, &mut body, &refusal)
            }
        }
    }

    /// Lowers a node that is one loop. `outputs` makes the node's outputs of its results, and the operator must return
    /// them. A carried value may enter with another rank than it leaves with, as the dummies of Paddle's exporter do.
    pub fn general_loop(
        &mut self,
        bounds: &Bounds,
        initial: &[Item],
        mut body: impl FnMut(&mut Self, &Dim, Vec<Item>) -> Result<Iteration>,
        outputs: impl Fn(Iteration) -> Vec<Item>,
    ) -> Result<Vec<Item>> {
        let epoch = self.epoch();
        let (sample, refusal) = match self.try_loop(bounds, initial, &mut body)? {
            Attempt::Lowered(end) => return Ok(outputs(end)),
            Attempt::RankChanges(sample, refusal) => (sample, refusal),
        };
        let runs = bounds.runs_at_all();
        self.branch_on_rank(&[runs.clone(), runs.not()], NO_ITERATION, |op, case| {
            let end = match case {
                0 => op.peel(bounds, initial, &mut body, &refusal)?,
                _ => op.without_iterations(initial, &sample, epoch)?,
            };
            Ok(outputs(end))
        })
    }

    fn try_loop(&mut self, bounds: &Bounds, initial: &[Item], body: Body<Self>) -> Result<Attempt> {
        let epoch = self.epoch();
        let mut types: Vec<ItemType> = initial.iter().map(ItemType::of).collect::<Result<_>>()?;
        loop {
            let index = self.new_param("iteration", false);
            let variables: Vec<Item> = types.iter().map(|ty| ty.new_variable(self)).collect::<Result<_>>()?;
            self.open(OpenBlock::default());
            let (iteration, block) = (body(self, &index, variables.clone()), self.close());
            let iteration = iteration?;
            let (taken, given) = (initial.len(), iteration.carried.len());
            ensure!(taken == given, "it carries {taken} values, but its body gives back {given}");
            let mut widened = Vec::new();
            for (ty, (old, new)) in types.iter().zip(variables.iter().zip(&iteration.carried)) {
                let Some(mut joined) = ty.join(&ItemType::of(new)?) else {
                    let refusal = Error::unsupported(format!("a value that it carries changes from {old} to {new}"))
                        .with_help("keep its rank after the first iteration, or make the trip count a constant");
                    return Ok(Attempt::RankChanges(iteration, refusal));
                };
                joined.forget_sizes_since(self, epoch);
                widened.push(joined);
            }
            if widened == types {
                let fixed_point = FixedPoint { bounds, epoch, index, types, variables, iteration };
                let scan_outputs = fixed_point.add_loop(self, initial, block)?;
                let carried = self.final_values(&fixed_point.variables, &fixed_point.iteration)?;
                return Ok(Attempt::Lowered(Iteration::new(carried, scan_outputs)));
            }
            types = widened;
        }
    }

    /// The carried values after a loop. One that is an optional only on its way in must be there by now.
    fn final_values(&mut self, values: &[Item], iteration: &Iteration) -> Result<Vec<Item>> {
        let final_value = |(value, given): (&Item, &Item)| match given {
            Item::Optional(..) => Ok(value.clone()),
            _ => self.unwrapped(value),
        };
        values.iter().zip(&iteration.carried).map(final_value).collect()
    }

    /// The results of a loop that does not run. `sample` is an iteration that was lowered after `epoch`.
    fn without_iterations(&mut self, initial: &[Item], sample: &Iteration, epoch: Epoch) -> Result<Iteration> {
        let mut scan_outputs = Vec::new();
        for row in &sample.scan_outputs {
            let known_or_zero = |size: &Dim| if self.predates(size, epoch) { size.clone() } else { Dim::ZERO };
            let shape: Vec<Dim> = row.sliced(0, 0, 0).shape.iter().map(known_or_zero).collect();
            scan_outputs.push(self.filled(row.ty, &shape, 0));
        }
        Ok(Iteration::new(self.final_values(initial, sample)?, scan_outputs))
    }

    /// Lowers iterations one by one until the loop ends, or until the rest keeps its ranks and can be one `Loop`.
    ///
    /// The first iteration must be certain to run. Fails with `refusal` if a later one that changes a rank is not.
    fn peel(&mut self, bounds: &Bounds, initial: &[Item], body: Body<Self>, refusal: &Error) -> Result<Iteration> {
        let (mut carried, mut pieces) = (initial.to_vec(), Vec::new());
        loop {
            let last = body(self, &pieces.len().into(), carried)?;
            carried = last.carried;
            pieces.push(last.scan_outputs);
            let done = pieces.len();
            let rest =
                Bounds { trip_count: bounds.trip_count.as_ref().map(|all| all - done), condition: last.condition };
            if rest.runs_at_all().is(0) {
                break;
            }
            let may_peel = rest.runs_at_all().is(1) && done < MOST_PEELED;
            match self.try_loop(&rest, &carried, &mut |op, index, values| body(op, &(index + done), values)) {
                Ok(Attempt::Lowered(end)) => {
                    let pairs = end.scan_outputs.iter().zip(&pieces[0]);
                    let rows = pairs.map(|(rows, first)| self.rows_like(rows, first)).collect::<Result<_>>()?;
                    pieces.push(rows);
                    carried = end.carried;
                    break;
                }
                _ if may_peel => {}
                Ok(Attempt::RankChanges(..)) => return Err(refusal.clone()),
                Err(error) => return Err(error),
            }
        }
        let joined = |output: usize| self.concat(&Vec::from_iter(pieces.iter().map(|piece| piece[output].clone())), 0);
        Ok(Iteration::new(carried, (0..pieces[0].len()).map(joined).collect::<Result<_>>()?))
    }

    /// The scan output of a `Loop`, with rows of the shape that those of `first` have. Without rows it fits any.
    fn rows_like(&mut self, rows: &Tensor, first: &Tensor) -> Result<Tensor> {
        ensure!(rows.rank() == first.rank(), "it joins tensors of one shape, but one changes from {first} to {rows}");
        for (earlier, size) in first.shape.iter().zip(&rows.shape).skip(1) {
            self.require(rows.shape[0].not().or(earlier.equals(size)), SIZE_CHANGES, &[earlier, size])?;
        }
        Ok(Tensor::dense(rows.value, rows.ty, &[&rows.shape[..1], &first.shape[1..]].concat()))
    }
}

/// A body that gives back values of the types of its variables.
struct FixedPoint<'a> {
    bounds: &'a Bounds,
    epoch: Epoch,
    index: Dim,
    types: Vec<ItemType>,
    variables: Vec<Item>,
    iteration: Iteration,
}

impl FixedPoint<'_> {
    /// Adds the `Loop`, and gives its scan outputs.
    fn add_loop(&self, b: &mut Builder, initial: &[Item], body: OpenBlock) -> Result<Vec<Tensor>> {
        let mut variables = Flattened::of(b, &self.types, &self.variables)?;
        let runs = b.new_param("runs", false);
        variables.sizes.extend([self.index.clone(), runs.clone()]);

        b.open(body);
        let (ending, body) = (self.end_iteration(b, &mut variables), b.close());
        let (next, scan_outputs) = ending?;
        let mut first = Flattened::of(b, &self.types, initial)?;
        first.sizes.extend([Dim::ZERO, self.bounds.runs_at_all()]);
        first.sizes.resize(variables.sizes.len(), Dim::ZERO);
        first.tensors.extend(scan_outputs.iter().map(|all| b.filled(all.ty, &[Dim::ZERO], 0)));

        let [start, body] = [(OpenBlock::default(), first), (body, next)]
            .map(|(block, values)| block.finish(values.tensors.clone(), variables.yields(&values)));
        b.add_control(Loop { condition: runs, start, body }, variables.tensors);
        Ok(scan_outputs)
    }

    /// The next value of each variable, and the scan outputs. Adds the variables that hold those, which start empty.
    fn end_iteration(&self, b: &mut Builder, variables: &mut Flattened) -> Result<(Flattened, Vec<Tensor>)> {
        let Self { bounds, epoch, index, iteration, .. } = self;
        let never_breaks = iteration.condition.is_at_least(1);
        ensure!(
            bounds.trip_count.is_some() || !never_breaks || bounds.condition.is(0),
            "it never ends: it has no trip count, and its condition is always true"
        );
        let iterations = match &bounds.trip_count {
            Some(count) if never_breaks => bounds.condition.select(count.max(0), 0),
            _ => index.clone(),
        };
        let mut next = Flattened::of(b, &self.types, &iteration.carried)?;
        next.sizes.extend([index + 1, bounds.runs(&(index + 1), &iteration.condition)]);
        let mut scan_outputs = Vec::new();
        for part in &iteration.scan_outputs {
            // A new size variable, given how an iteration updates it.
            let mut carry = |b: &mut Builder, hint: &str, update: &dyn Fn(&Dim) -> Dim| {
                let size = b.new_param(hint, false);
                next.sizes.push(update(&size));
                variables.sizes.push(size.clone());
                size
            };
            let mut shape = part.shape.clone();
            shape[0] = match b.predates(&part.shape[0], *epoch) {
                true => &part.shape[0] * &iterations,
                false => carry(b, "rows", &|rows| rows + &part.shape[0]),
            };
            for size in shape[1..].iter_mut() {
                if !b.predates(size, *epoch) {
                    let earlier = carry(b, "size", &|_| size.clone());
                    b.require(index.not().or(earlier.equals(&*size)), SIZE_CHANGES, &[&earlier, size])?;
                    *size = earlier;
                }
            }
            let len = carry(b, "elements", &|len| len + part.count());
            let (all, flat) = (b.fresh(part.ty, &[len])?, b.flatten(part, 0..part.rank())?);
            next.tensors.push(b.concat(&[all.clone(), flat], 0)?);
            scan_outputs.push(Tensor::dense(all.value, all.ty, &shape));
            variables.tensors.push(all);
        }
        Ok((next, scan_outputs))
    }
}
