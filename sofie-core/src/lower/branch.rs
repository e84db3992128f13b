//! Lowers choices that are made at run time: an `If`, and a node whose results have a rank that depends on a size.
//!
//! Every rank must be known when generating. Where branches give different ranks, the nodes that follow are lowered
//! once in each branch (tail duplication), until all that is still needed has one rank and the branches can merge.
//! That goes on past the end of a function or of an outer branch.

use std::mem::take;

use sofie_base::MAX_RANK;

use super::merge::{joined_type, known_sizes, merge, padded_to_one_rank};
use super::order::{SortedNodes, reads};
use super::walk::{Names, Scope, Walker};
use super::{Item, Lowering, label};
use crate::ir::builder::{Builder, Epoch, OpenBlock};
use crate::{Dim, Error, ErrorKind, Graph, Result};

/// How many of the following nodes a branch may duplicate.
const MOST_DUPLICATED: usize = 2000;
/// How many copies of a node nested branches may make: eight `If`s' worth.
const MOST_COPIES: usize = 256;
/// The same for branches on a rank, which the model does not ask for. It covers one tensor whose sizes are all open.
const MOST_COPIES_FOR_RANKS: usize = MAX_RANK + 1;

/// The choice that a node leaves its outputs to.
pub(super) enum Choice<'m> {
    /// The first graph runs unless the size is 0, and else the second.
    Subgraphs(Dim, [&'m Graph; 2]),
    /// The node has been lowered once for each rank.
    Ranks(Branches<Vec<Item>>),
}

/// Alternatives of which each run takes exactly one. Their blocks were opened at `epoch`.
pub(super) struct Branches<T> {
    epoch: Epoch,
    all: Vec<Branch<T>>,
}

struct Branch<T> {
    /// The branch is taken unless this is 0.
    condition: Dim,
    block: OpenBlock,
    /// Whether it serves a corner case, such as a size of 1. If sofie cannot compile it, only the runs that take it fail.
    is_corner_case: bool,
    content: T,
}

/// How far a branch has come in the graph around it.
#[derive(Default)]
struct Tail<'m> {
    /// What it has defined that is still needed.
    names: Names<'m>,
    /// The position of the first node that it has not lowered.
    next: usize,
    /// Why it cannot succeed with the sizes that are known.
    failure: Option<Error>,
}

/// What lowering gives: one `T`, or an `S` in each of several branches that have not merged.
pub(super) enum Lowered<T, S = T> {
    Merged(T),
    /// Comes with the error to give if no later node lets the branches merge.
    Diverged(Branches<S>, Error),
}

/// The position of the next node, or what each branch has defined by the end of the graph.
pub(super) type Progress<'m> = Lowered<usize, Names<'m>>;

impl<T, S> Lowered<T, S> {
    pub fn into_merged(self) -> Result<T> {
        match self {
            Self::Merged(value) => Ok(value),
            Self::Diverged(_, error) => Err(error),
        }
    }
}

impl<T> Branches<T> {
    pub fn try_map<U>(self, mut change: impl FnMut(T) -> Result<U>) -> Result<Branches<U>> {
        let branch = |Branch { condition, block, is_corner_case, content }| {
            Ok(Branch { condition, block, is_corner_case, content: change(content)? })
        };
        Ok(Branches { epoch: self.epoch, all: self.all.into_iter().map(branch).collect::<Result<_>>()? })
    }
}

/// The positions of the conditions that may hold, of which there is at least one. They exclude each other.
fn possible_cases(b: &Builder, conditions: &[Dim]) -> Vec<usize> {
    let cases = 0..conditions.len();
    if let Some(certain) = cases.clone().find(|&case| b.holds(&conditions[case])) {
        return vec![certain];
    }
    let possible: Vec<usize> = cases.filter(|&case| !b.holds(&conditions[case].not())).collect();
    if possible.is_empty() { vec![0] } else { possible }
}

/// An empty block that knows which case it is for, so that the same choice inside it is no choice.
fn block_for(b: &mut Builder, conditions: &[Dim], case: usize) -> OpenBlock {
    b.open(OpenBlock::default());
    for (other, condition) in conditions.iter().enumerate() {
        b.assume(if other == case { condition.clone() } else { condition.not() });
    }
    b.close()
}

impl<'m> Lowering<'_, 'm> {
    /// Leaves the node's outputs to one of two subgraphs without inputs: the first unless `condition` is 0.
    pub fn branch_to_subgraphs(&mut self, condition: Dim, graphs: [&'m Graph; 2]) {
        self.pending_choice = Some(Choice::Subgraphs(condition, graphs));
    }

    /// Lowers a node whose outputs have other ranks in each of several cases. The operator must return the result.
    ///
    /// Exactly one of `conditions` holds in a run, and `outputs` lowers the node for the case at a position. The first
    /// case is the usual one. Where the others are past a limit, the runs that take them fail with `refusal`.
    pub fn branch_on_rank(
        &mut self,
        conditions: &[Dim],
        refusal: &str,
        mut outputs: impl FnMut(&mut Self, usize) -> Result<Vec<Item>>,
    ) -> Result<Vec<Item>> {
        let cases = possible_cases(self, conditions);
        let may_branch = self.walker.branches_on_ranks && self.walker.copies * cases.len() <= MOST_COPIES_FOR_RANKS;
        if cases.len() > 1 && !may_branch {
            self.require(conditions[cases[0]].clone(), refusal, &[])?;
        }
        if cases.len() == 1 || !may_branch {
            return outputs(self, cases[0]);
        }
        self.walker.has_branched_on_rank = true;
        let mut branches = Branches { epoch: self.epoch(), all: Vec::new() };
        for case in cases {
            let block = block_for(self, conditions, case);
            self.open(block);
            let (items, block) = (outputs(self, case), self.close());
            let (condition, is_corner_case) = (conditions[case].clone(), !branches.all.is_empty());
            branches.all.push(Branch { condition, block, is_corner_case, content: items? });
        }
        self.pending_choice = Some(Choice::Ranks(branches));
        Ok(Vec::new())
    }
}

impl<'m> Walker<'m> {
    /// Lowers the choice of the node at `at`.
    pub(super) fn lower_choice(
        &mut self,
        scope: &mut Scope<'m>,
        sorted: &SortedNodes<'m>,
        at: usize,
        choice: Choice<'m>,
    ) -> Result<Progress<'m>> {
        let (conditions, graphs) = match choice {
            Choice::Ranks(branches) => return self.define_in_branches(scope, sorted, at, branches),
            Choice::Subgraphs(condition, graphs) => ([condition.clone(), condition.not()], graphs),
        };
        let node = sorted.nodes[at];
        let within = |error: Error| error.within(label(node));
        let enter = |walker: &mut Self, scope: &mut Scope<'m>, graph| {
            let outputs = walker.graph(scope, graph, Vec::new()).map_err(within)?;
            walker.finish_node(scope, sorted, at, outputs)
        };
        if let [certain] = possible_cases(&self.builder, &conditions)[..] {
            return enter(self, scope, graphs[certain]);
        }
        // A missing name is the file's fault, whichever branch runs.
        reads(node).into_iter().try_for_each(|name| scope.input(name).map(drop)).map_err(within)?;
        let mut branches = Branches { epoch: self.builder.epoch(), all: Vec::new() };
        for (case, graph) in graphs.into_iter().enumerate() {
            let (condition, block) = (conditions[case].clone(), block_for(&mut self.builder, &conditions, case));
            let mut branch = Branch { condition, block, is_corner_case: false, content: Tail::default() };
            self.extend(scope, sorted, &mut branch, |walker, scope| enter(walker, scope, graph))?;
            branches.all.push(branch);
        }
        self.converge(scope, sorted, at, branches)
    }

    /// Defines the outputs of the node at `at`.
    pub(super) fn finish_node(
        &mut self,
        scope: &mut Scope<'m>,
        sorted: &SortedNodes<'m>,
        at: usize,
        outputs: Lowered<Vec<Item>>,
    ) -> Result<Progress<'m>> {
        match outputs {
            Lowered::Merged(items) => {
                let node = sorted.nodes[at];
                self.define_outputs(scope, node, items).map_err(|error| error.within(label(node)))?;
                Ok(Lowered::Merged(at + 1))
            }
            Lowered::Diverged(branches, _) => self.define_in_branches(scope, sorted, at, branches),
        }
    }

    /// Defines the outputs of the node at `at` in each branch, and goes on until those can merge.
    fn define_in_branches(
        &mut self,
        scope: &mut Scope<'m>,
        sorted: &SortedNodes<'m>,
        at: usize,
        outputs: Branches<Vec<Item>>,
    ) -> Result<Progress<'m>> {
        let mut branches = Branches { epoch: outputs.epoch, all: Vec::new() };
        for Branch { condition, block, is_corner_case, content: items } in outputs.all {
            let mut branch = Branch { condition, block, is_corner_case, content: Tail::default() };
            self.extend(scope, sorted, &mut branch, |walker, scope| {
                walker.finish_node(scope, sorted, at, Lowered::Merged(items))
            })?;
            branches.all.push(branch);
        }
        self.converge(scope, sorted, at, branches)
    }

    /// Adds the nodes after `at` to every branch until the branches can merge, or only one is left.
    fn converge(
        &mut self,
        scope: &mut Scope<'m>,
        sorted: &SortedNodes<'m>,
        at: usize,
        mut branches: Branches<Tail<'m>>,
    ) -> Result<Progress<'m>> {
        let within = |error: Error| error.within(label(sorted.nodes[at]));
        loop {
            self.drop_failed(&mut branches.all)?;
            let all = &mut branches.all;
            let behind = (0..all.len()).min_by_key(|&branch| all[branch].content.next).unwrap_or_default();
            let (next, copies) = (all[behind].content.next, self.copies * all.len());
            if all.iter().all(|branch| branch.content.next == next) {
                let is_at_end = next == sorted.nodes.len();
                let may_go_on = !is_at_end && next <= at + MOST_DUPLICATED && copies <= MOST_COPIES;
                match conflict(sorted, all).map(within) {
                    None if !(may_go_on && self.merging_loses_a_rank(sorted, all)) => break,
                    Some(error) if is_at_end => {
                        return Ok(Lowered::Diverged(branches.try_map(|tail| Ok(tail.names))?, error));
                    }
                    Some(error) if !may_go_on => return Err(error),
                    _ => {}
                }
            }
            let outer_copies = std::mem::replace(&mut self.copies, copies);
            let result = self.extend(scope, sorted, &mut all[behind], |walker, scope| walker.node(scope, sorted, next));
            self.copies = outer_copies;
            result?;
        }
        let tail = self.merge_all(sorted, branches).map_err(within)?;
        tail.names.into_iter().try_for_each(|(name, item)| scope.define(name, item))?;
        Ok(Lowered::Merged(tail.next))
    }

    /// Runs `lower` inside a branch.
    fn extend(
        &mut self,
        scope: &mut Scope<'m>,
        sorted: &SortedNodes<'m>,
        branch: &mut Branch<Tail<'m>>,
        lower: impl FnOnce(&mut Self, &mut Scope<'m>) -> Result<Progress<'m>>,
    ) -> Result<()> {
        let (origins, tail) = (self.builder.origins.clone(), &mut branch.content);
        self.builder.open(take(&mut branch.block));
        scope.frames.push(take(&mut tail.names));
        let result = lower(self, scope).and_then(Lowered::into_merged);
        (branch.block, tail.names) = (self.builder.close(), scope.frames.pop().unwrap_or_default());
        self.builder.origins = origins;
        let fails_only_its_runs =
            |error: &Error| branch.is_corner_case || matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Limit);
        match result {
            Ok(next) => {
                tail.next = next;
                tail.names.retain(|name, _| sorted.is_live(name, next));
            }
            Err(error) if fails_only_its_runs(&error) && !self.is_exhausted() => tail.failure = Some(error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Replaces each branch that has failed by a check that no run takes it. Fails if none is left.
    fn drop_failed(&mut self, branches: &mut Vec<Branch<Tail<'m>>>) -> Result<()> {
        let failed: Vec<_> = branches.extract_if(.., |branch| branch.content.failure.is_some()).collect();
        for (condition, error) in failed.into_iter().filter_map(|it| Some((it.condition, it.content.failure?))) {
            if branches.is_empty() {
                return Err(error);
            }
            let message = format!("the branch that it takes fails: {error}").replace("{}", "{ }");
            self.builder.require(condition.not(), &message, &[])?;
        }
        Ok(())
    }

    /// Whether a later node reads a shape, or a sequence of tensors, whose rank depends on the branch.
    fn merging_loses_a_rank(&self, sorted: &SortedNodes<'m>, branches: &[Branch<Tail<'m>>]) -> bool {
        let rank = |item: &Item| match item {
            Item::Tensor(shape) => known_sizes(&self.builder, shape).map(|sizes| sizes.len()),
            Item::Sequence(sequence) => sequence.element_shape().rank(),
            _ => None,
        };
        let first = &branches[0].content;
        let mut pairs = branches[1..].iter().flat_map(|other| pairs(sorted, first, &other.content));
        pairs.any(|(name, [a, b])| {
            sorted.is_read_from(name, first.next) && rank(&a).zip(rank(&b)).is_some_and(|(a, b)| a != b)
        })
    }

    /// Adds the branches to the current block, as `If`s inside each other. There is at least one.
    fn merge_all(&mut self, sorted: &SortedNodes<'m>, mut branches: Branches<Tail<'m>>) -> Result<Tail<'m>> {
        let (epoch, first) = (branches.epoch, branches.all.remove(0));
        if branches.all.is_empty() {
            self.builder.absorb(first.block);
            return Ok(first.content);
        }
        self.builder.open(OpenBlock::default());
        let (rest, rest_block) = (self.merge_all(sorted, branches), self.builder.close());
        let (names, pairs): (Vec<&str>, _) = pairs(sorted, &first.content, &rest?).into_iter().unzip();
        let merged = merge(&mut self.builder, epoch, first.condition, [first.block, rest_block], pairs)?;
        for (name, item) in names.iter().zip(&merged) {
            if let Item::Tensor(x) = item {
                self.builder.name(x, name);
            }
        }
        Ok(Tail { names: names.into_iter().zip(merged).collect(), ..first.content })
    }
}

/// What each name stands for in two branches that have come equally far, in the order of the names.
fn pairs<'m>(sorted: &SortedNodes<'m>, yes: &Tail<'m>, no: &Tail<'m>) -> Vec<(&'m str, [Item; 2])> {
    let pair = |(&name, item): (&&'m str, &Item)| {
        let pair = [item, no.names.get(name)?];
        // The interface can report a rank at run time, which no node can take.
        let only_leaves_the_model = sorted.is_main_graph && !sorted.is_read_from(name, yes.next);
        Some((name, if only_leaves_the_model { padded_to_one_rank(pair) } else { pair.map(Item::clone) }))
    };
    let mut pairs: Vec<_> = yes.names.iter().filter_map(pair).collect();
    pairs.sort_by_key(|&(name, _)| name);
    pairs
}

/// Why branches that have come equally far cannot merge.
fn conflict<'m>(sorted: &SortedNodes<'m>, branches: &[Branch<Tail<'m>>]) -> Option<Error> {
    let mut pairs = branches[1..].iter().flat_map(|other| pairs(sorted, &branches[0].content, &other.content));
    let error = pairs.find_map(|(name, [yes, no])| {
        let error = joined_type(&yes, &no).err().filter(|_| yes != no)?;
        Some(error.within(format_args!("value {name:?}")))
    })?;
    Some(error.with_help("fix the sizes that the condition depends on with --dim NAME=VALUE, or give both one rank"))
}
