//! Lowers a choice between two subgraphs that is made at run time.
//!
//! Exporters write branches whose results differ in rank, such as a `Squeeze` that happens only if a size is 1. The
//! nodes that follow are then lowered once in each branch, until all that is still needed agrees. That goes on past the
//! end of a function or of an outer branch.

use std::mem::take;

use super::form::{Form, Parts};
use super::order::{Schedule, reads};
use super::walk::{Names, Scope, Walker};
use super::{Item, Lowering, label};
use crate::ir::Primitive;
use crate::ir::builder::{Epoch, OpenBlock};
use crate::{Dim, Error, ErrorKind, Graph, Result};

/// How many of the following nodes a branch may take in.
const MOST_FOLLOWERS: usize = 2000;
/// How many choices may be waiting for their branches to agree. Each doubles the work.
const MOST_UNSETTLED: usize = 8;

/// The first graph runs unless the size is 0, and else the second.
pub(super) struct Fork<'m>(Dim, [&'m Graph; 2]);

/// A choice whose branches still disagree at the end of their graph, where each has a `T`.
pub(super) struct Split<T> {
    condition: Dim,
    epoch: Epoch,
    arms: [(OpenBlock, T); 2],
    /// The error if nothing that follows can settle it.
    pub refusal: Error,
}

/// What lowering gives: one `T`, or one of `S` in each of two branches.
pub(super) enum Outcome<T, S = T> {
    Settled(T),
    Split(Box<Split<S>>),
}

/// The position of the next node, or what two branches have defined by the end of the graph.
pub(super) type Progress<'m> = Outcome<usize, Names<'m>>;

impl<T, S> Outcome<T, S> {
    pub fn settled(self) -> Result<T> {
        match self {
            Self::Settled(value) => Ok(value),
            Self::Split(split) => Err(split.refusal),
        }
    }
}

impl<T> Split<T> {
    pub fn map<U>(self, mut change: impl FnMut(T) -> Result<U>) -> Result<Box<Split<U>>> {
        let Self { condition, epoch, arms: [yes, no], refusal } = self;
        Ok(Split { condition, epoch, arms: [(yes.0, change(yes.1)?), (no.0, change(no.1)?)], refusal }.into())
    }
}

/// One branch while it is lowered.
#[derive(Default)]
struct Arm<'m> {
    block: OpenBlock,
    /// What it has defined that is still needed.
    names: Names<'m>,
    /// The position of the first node that it has not taken in.
    next: usize,
    /// Why it cannot succeed with the sizes that are known.
    failure: Option<Error>,
}

impl<'m> Lowering<'_, 'm> {
    /// Leaves the node's outputs to one of two subgraphs without inputs: the first unless `condition` is 0.
    pub fn fork(&mut self, condition: Dim, graphs: [&'m Graph; 2]) {
        self.fork = Some(Fork(condition, graphs));
    }
}

impl<'m> Walker<'m> {
    /// Lowers the fork of the node at `at`.
    pub(super) fn fork(
        &mut self,
        scope: &mut Scope<'m>,
        schedule: &Schedule<'m>,
        at: usize,
        Fork(condition, graphs): Fork<'m>,
    ) -> Result<Progress<'m>> {
        let (node, epoch) = (schedule.nodes[at], self.builder.epoch());
        let within = |error: Error| error.within(label(node));
        let enter = |walker: &mut Self, scope: &mut Scope<'m>, graph| {
            let outputs = walker.graph(scope, graph, Vec::new()).map_err(within)?;
            walker.conclude(scope, schedule, at, outputs)
        };
        if condition.is(0) || condition.is_at_least(1) {
            return enter(self, scope, graphs[usize::from(condition.is(0))]);
        }
        // A missing name is the file's fault, whichever branch runs.
        reads(node).into_iter().try_for_each(|name| scope.input(name).map(drop)).map_err(within)?;
        let (origins, mut arms) = (self.builder.origins.clone(), [Arm::default(), Arm::default()]);
        for (arm, graph) in arms.iter_mut().zip(graphs) {
            self.extend(scope, schedule, arm, |walker, scope| enter(walker, scope, graph))?;
        }
        self.builder.origins = origins;
        self.make_constant(scope, schedule, at, (condition, epoch), arms)
    }

    /// Defines the outputs of the node at `at`.
    pub(super) fn conclude(
        &mut self,
        scope: &mut Scope<'m>,
        schedule: &Schedule<'m>,
        at: usize,
        outputs: Outcome<Vec<Item>>,
    ) -> Result<Progress<'m>> {
        let node = schedule.nodes[at];
        let define = |walker: &mut Self, scope: &mut Scope<'m>, items| {
            walker.define_outputs(scope, node, items).map_err(|error| error.within(label(node)))?;
            Ok(Outcome::Settled(at + 1))
        };
        let Split { condition, epoch, arms: branches, .. } = match outputs {
            Outcome::Settled(items) => return define(self, scope, items),
            Outcome::Split(split) => *split,
        };
        let mut arms = [Arm::default(), Arm::default()];
        for (arm, (block, items)) in arms.iter_mut().zip(branches) {
            arm.block = block;
            self.extend(scope, schedule, arm, |walker, scope| define(walker, scope, items))?;
        }
        self.make_constant(scope, schedule, at, (condition, epoch), arms)
    }

    /// Adds the nodes after `at` to both branches until they agree, or one fails.
    fn make_constant(
        &mut self,
        scope: &mut Scope<'m>,
        schedule: &Schedule<'m>,
        at: usize,
        (condition, epoch): (Dim, Epoch),
        mut arms: [Arm<'m>; 2],
    ) -> Result<Progress<'m>> {
        let (origins, within) = (self.builder.origins.clone(), |error: Error| error.within(label(schedule.nodes[at])));
        while arms.iter().all(|arm| arm.failure.is_none()) {
            if arms[0].next == arms[1].next {
                let Some((name, [a, b])) = disagreement(&arms) else { break };
                let next = arms[0].next;
                if next == schedule.nodes.len() || next > at + MOST_FOLLOWERS || self.unsettled == MOST_UNSETTLED {
                    let error =
                        Error::unsupported(format!("{name:?} is {a} after one branch, but {b} after the other"));
                    let help =
                        "fix the sizes that the condition depends on with --dim NAME=VALUE, or give both one rank";
                    let (refusal, arms) = (within(error.with_help(help)), arms.map(|arm| (arm.block, arm.names)));
                    return match next == schedule.nodes.len() {
                        true => Ok(Outcome::Split(Split { condition, epoch, arms, refusal }.into())),
                        false => Err(refusal),
                    };
                }
            }
            let behind = &mut arms[usize::from(arms[1].next < arms[0].next)];
            let next = behind.next;
            self.unsettled += 1;
            let outcome = self.extend(scope, schedule, behind, |walker, scope| walker.advance(scope, schedule, next));
            self.unsettled -= 1;
            outcome?;
        }
        self.builder.origins = origins;
        let [mut yes, mut no] = arms;
        let next = match (yes.failure.take(), no.failure.take()) {
            (Some(error), Some(_)) => Err(error),
            (Some(error), None) => self.insist(scope, condition.not(), &error, no),
            (None, Some(error)) => self.insist(scope, condition.select(1, 0), &error, yes),
            (None, None) => self.merge(scope, condition, [yes, no], epoch).map_err(within),
        };
        next.map(Outcome::Settled)
    }

    /// Adds to a branch.
    fn extend(
        &mut self,
        scope: &mut Scope<'m>,
        schedule: &Schedule<'m>,
        arm: &mut Arm<'m>,
        lower: impl FnOnce(&mut Self, &mut Scope<'m>) -> Result<Progress<'m>>,
    ) -> Result<()> {
        self.builder.open(take(&mut arm.block));
        scope.frames.push(take(&mut arm.names));
        let outcome = lower(self, scope).and_then(Outcome::settled);
        (arm.block, arm.names) = (self.builder.close(), scope.frames.pop().unwrap_or_default());
        match outcome {
            Ok(next) => {
                arm.next = next;
                arm.names.retain(|name, _| schedule.last_read.get(name).is_some_and(|&last| last >= next));
            }
            Err(error) if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Limit) && !self.is_exhausted() => {
                arm.failure = Some(error)
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Goes on with the one branch that can succeed. A run that would take the other fails with its `error`.
    fn insist(&mut self, scope: &mut Scope<'m>, is_taken: Dim, error: &Error, arm: Arm<'m>) -> Result<usize> {
        self.builder.require(
            is_taken,
            &format!("the branch that it takes fails: {error}").replace("{}", "{ }"),
            &[],
        )?;
        self.builder.absorb(arm.block);
        arm.names.into_iter().try_for_each(|(name, item)| scope.define(name, item))?;
        Ok(arm.next)
    }

    fn merge(&mut self, scope: &mut Scope<'m>, condition: Dim, arms: [Arm<'m>; 2], epoch: Epoch) -> Result<usize> {
        let (b, next) = (&mut self.builder, arms[0].next);
        let (mut forms, mut variables, mut results) = (Vec::new(), Vec::new(), [Vec::new(), Vec::new()]);
        for (name, [yes, no]) in pairs(&arms) {
            match Form::of(yes).joined(&Form::of(no)).filter(|_| yes != no) {
                Some(form) => {
                    let form = form.seen_from(b, epoch);
                    let variable = form.variable(b)?;
                    variable.tensor().into_iter().for_each(|y| b.name(y, name));
                    scope.define(name, variable.clone())?;
                    forms.push(form);
                    variables.push(variable);
                    results.iter_mut().zip([yes, no]).for_each(|(results, item)| results.push(item.clone()));
                }
                None => scope.define(name, yes.clone())?,
            }
        }
        let variables = Parts::of(b, &forms, &variables)?;
        let mut finish = |arm: Arm, results: &[Item]| {
            b.open(arm.block);
            let (parts, block) = (Parts::of(b, &forms, results), b.close());
            parts.map(|parts| block.finish(parts.tensors.clone(), variables.yields(&parts)))
        };
        let [yes, no] = arms;
        let blocks = [finish(yes, &results[0])?, finish(no, &results[1])?];
        b.add_control(Primitive::If(condition, blocks.into()), variables.tensors);
        Ok(next)
    }
}

/// What each name stands for in two branches that have come equally far, in the order of the names.
fn pairs<'a, 'm>([yes, no]: &'a [Arm<'m>; 2]) -> Vec<(&'m str, [&'a Item; 2])> {
    let mut pairs: Vec<_> =
        yes.names.iter().filter_map(|(&name, item)| Some((name, [item, no.names.get(name)?]))).collect();
    pairs.sort_by_key(|&(name, _)| name);
    pairs
}

fn disagreement<'a, 'm>(arms: &'a [Arm<'m>; 2]) -> Option<(&'m str, [&'a Item; 2])> {
    pairs(arms).into_iter().find(|(_, [yes, no])| Form::of(yes).joined(&Form::of(no)).is_none())
}
