//! The derivatives of branches and loops.
//!
//! What a block has computed is gone when it ends, so the backward pass runs it again. For a loop it first records the
//! variables of every iteration on tapes.

use std::collections::HashMap;

use indexmap::IndexMap;
use sofie_base::ElementType::I64;

use super::backward::{Backward, Contribution};
use super::copies::{Copier, renamed};
use super::views::after_directions;
use crate::ir::builder::OpenBlock;
use crate::ir::{Bind, Block, Category, Concat, If, Loop, Node, Tensor, ValueId};
use crate::{Dim, Result};

/// The variables at the start of every iteration.
struct Tapes {
    iterations: Dim,
    /// The elements of each variable as they lie, end to end. One that is only appended to has no tape.
    tensors: Vec<Option<Tensor>>,
    /// A row for each iteration: the loop's parameters, and then where it starts on each tape.
    sizes: Tensor,
}

impl Backward<'_> {
    pub(super) fn branch(&mut self, branch: &If, cotangents: &[Option<Tensor>]) -> Result<()> {
        let (read, mut blocks) = (self.read_from_outside(&[&branch.then, &branch.otherwise], &[]), Vec::new());
        for block in [&branch.then, &branch.otherwise] {
            self.open(OpenBlock::default());
            let copy = Copier::new(self, &block.nodes, vec![])?.block(self, block);
            let outer = std::mem::take(&mut self.contributions);
            self.again(&copy, cotangents)?;
            let results: Vec<Tensor> = read.iter().map(|x| self.take_or_zeros(x)).collect::<Result<_>>()?;
            self.contributions = outer;
            blocks.push(self.close().finish(as_stored(&read, &results), vec![]));
        }
        let variables = self.variables_for(&read)?;
        let (otherwise, then) = (blocks.remove(1), blocks.remove(0));
        self.add_control(If { condition: branch.condition.clone(), then, otherwise }, as_stored(&read, &variables));
        read.iter().zip(variables).try_for_each(|(x, cotangent)| self.add_to(x, |_| Ok(cotangent)))
    }

    pub(super) fn repeat(&mut self, node: &Node, cotangents: &[Option<Tensor>]) -> Result<()> {
        let (Some(Loop { start, body, .. }), variables) = (node.get(), &node.outputs) else { return Ok(()) };
        let appended = appended_parts(body, variables);
        let (tapes, read) = (self.record(node, &appended)?, self.read_from_outside(&[body], variables));
        let carried: Vec<usize> =
            (0..variables.len()).filter(|&at| self.is_active(&variables[at]) && appended[at].is_none()).collect();

        // The backward loop carries the cotangents of the variables, flat, and the sums for what the body reads.
        let (left, mut first_sizes, mut first) = (self.new_param("left", false), Vec::new(), Vec::new());
        let (mut flat, mut lens) = (Vec::new(), Vec::new());
        for &at in &carried {
            let (count, last) =
                (variables[at].count(), cotangents[at].clone().unwrap_or_else(|| self.zeros_for(&variables[at])));
            let varies = count.has_part(|part| body.yields.iter().any(|(parameter, _)| parameter == part));
            lens.push(varies.then(|| self.new_param("elements", false)));
            let shape = self.with_directions(&[lens[lens.len() - 1].clone().unwrap_or(count.clone())]);
            first_sizes.extend(lens[lens.len() - 1].clone().map(|len| (len, count)));
            flat.push(self.fresh(last.ty, &shape)?);
            first.push(self.flatten(&last, 1..last.rank())?);
        }
        let totals = self.variables_for(&read)?;
        first.extend(as_stored(&read, &Vec::from_iter(read.iter().map(|x| self.zeros_for(x)))));
        first_sizes.push((left.clone(), tapes.iterations.clone()));

        self.open(OpenBlock::default());
        let (mut copier, current) = self.replay(body, variables, &tapes, &(&left - 1))?;
        let (mut kept, mut seeds) = (body.clone(), vec![None; variables.len()]);
        for (at, part) in appended.iter().enumerate() {
            let Some(part) = part else { continue };
            kept.nodes.retain(|node| node.outputs.first().is_none_or(|y| y.value != body.results[at].value));
            kept.results[at] = part.clone();
            let (before, count) = (copier.size(&variables[at].count()), copier.size(&part.count()));
            seeds[at] = cotangents[at].as_ref().map(|all| all.sliced(1, before, count));
        }
        let (copy, outer) = (copier.block(self, &kept), std::mem::take(&mut self.contributions));
        for (&at, flat) in carried.iter().zip(&flat) {
            seeds[at] = Some(Tensor::dense(flat.value, flat.ty, &self.with_directions(&copy.results[at].shape)));
        }
        self.again(&copy, &seeds)?;
        let (mut next, mut next_sizes) = (Vec::new(), Vec::new());
        for (&at, len) in carried.iter().zip(&lens) {
            let cotangent = self.take_or_zeros(&current[at])?;
            next_sizes.extend(len.clone().map(|len| (len, current[at].count())));
            next.push(self.flatten(&cotangent, 1..cotangent.rank())?);
        }
        let sums = read.iter().zip(&totals).map(|(x, total)| self.added_onto(total.clone(), x));
        next.extend(as_stored(&read, &sums.collect::<Result<Vec<_>>>()?));
        next_sizes.push((left.clone(), &left - 1));
        self.contributions = outer;
        let (begin, step) = (OpenBlock::default().finish(first, first_sizes), self.close().finish(next, next_sizes));
        self.add_control(
            Loop { condition: left, start: begin, body: step },
            [flat.clone(), as_stored(&read, &totals)].concat(),
        );

        read.iter().zip(totals).try_for_each(|(x, cotangent)| self.add_to(x, |_| Ok(cotangent)))?;
        let copy = Copier::new(self, &start.nodes, vec![])?.block(self, start);
        let mut seeds: Vec<Option<Tensor>> = cotangents
            .iter()
            .zip(&copy.results)
            .zip(&appended)
            .map(|((all, x), part)| Some(part.as_ref().and(all.as_ref())?.sliced(1, 0, x.count())))
            .collect();
        for (&at, flat) in carried.iter().zip(&flat) {
            seeds[at] = Some(Tensor::dense(flat.value, flat.ty, &self.with_directions(&copy.results[at].shape)));
        }
        self.again(&copy, &seeds)
    }

    /// Adds the nodes of a copied block, and takes the cotangents of its results back through them.
    fn again(&mut self, copy: &Block, cotangents: &[Option<Tensor>]) -> Result<()> {
        copy.nodes.iter().for_each(|node| self.push(node.clone()));
        let seed = |(x, cotangent): (&Tensor, &Option<Tensor>)| {
            Some((x.clone(), Tensor { shape: self.with_directions(&x.shape), ..cotangent.clone()? }))
        };
        let seeds: Vec<Contribution> = copy.results.iter().zip(cotangents).filter_map(seed).collect();
        self.through(&copy.nodes, &seeds)
    }

    /// The active values that `blocks` read and do not write, but for `variables`.
    fn read_from_outside(&self, blocks: &[&Block], variables: &[Tensor]) -> Vec<Tensor> {
        let mut read = IndexMap::new();
        for block in blocks {
            block
                .visit_reads(&mut |x| read.extend(self.active.get(&x.value).map(|written| (x.value, written.clone()))));
            block.visit_nodes(&mut |node| node.outputs.iter().for_each(|y| _ = read.swap_remove(&y.value)));
        }
        read.into_values().filter(|x| variables.iter().all(|variable| variable.value != x.value)).collect()
    }

    /// Values for the cotangents of `tensors`, which lie as those do.
    fn variables_for(&mut self, tensors: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut variables = Vec::new();
        for x in tensors {
            let shape = self.with_directions(&x.shape);
            variables.push(self.fresh_in(x.ty.widened(), &shape, &after_directions(&x.axis_order()))?);
        }
        Ok(variables)
    }

    /// `total` plus the cotangent of `x`, in a time that follows what has been read of it.
    fn added_onto(&mut self, mut total: Tensor, x: &Tensor) -> Result<Tensor> {
        for (view, cotangent) in self.contributions.remove(&x.value).unwrap_or_default() {
            total = if view.unbroadcast().count() == x.count() {
                let term = self.undo_view(x, view, cotangent)?;
                self.map([&total, &term], |[total, term]| total + term)?
            } else {
                self.scattered(x, total, view, cotangent)?
            };
        }
        Ok(total)
    }

    /// Runs the loop of `node` again, with tapes.
    fn record(&mut self, node: &Node, appended: &[Option<Tensor>]) -> Result<Tapes> {
        let mut copy = Copier::new(self, std::slice::from_ref(node), vec![])?.node(self, node);
        let variables = copy.outputs.clone();
        let Some(Loop { start, body, .. }) = copy.get_mut() else { unreachable!("the copy of a loop is one") };
        let mut row: Vec<Dim> = body.yields.iter().map(|(parameter, _)| parameter.clone()).collect();
        let (iterations, mut tensors, mut tapes) = (self.new_param("iterations", false), Vec::new(), Vec::new());
        self.open(OpenBlock::default());
        let mut extend = |b: &mut Self, x: Tensor| -> Result<(Tensor, Dim)> {
            let len = b.new_param("taped", false);
            let tape = b.fresh(x.ty, std::slice::from_ref(&len))?;
            start.results.push(b.filled(x.ty, &[Dim::ZERO], 0));
            start.yields.push((len.clone(), Dim::ZERO));
            body.yields.push((len.clone(), &len + x.count()));
            body.results.push(b.concat(&[tape.clone(), x], 0)?);
            tapes.push(tape.clone());
            Ok((tape, len))
        };
        for (variable, part) in variables.iter().zip(appended) {
            let elements = Tensor::dense(variable.value, variable.ty, &[variable.count()]);
            let tape = part.is_none().then(|| extend(self, elements)).transpose()?;
            row.extend(tape.as_ref().map(|(_, len)| len.clone()));
            tensors.push(tape.map(|(tape, _)| tape));
        }
        let sizes = self.sizes(&row)?;
        let sizes = Tensor::dense(extend(self, sizes)?.0.value, I64, &[iterations.clone(), row.len().into()]);
        start.yields.push((iterations.clone(), Dim::ZERO));
        body.yields.push((iterations.clone(), &iterations + 1));
        body.nodes.splice(0..0, self.close().finish(vec![], vec![]).nodes);
        copy.outputs.extend(tapes);
        self.push(copy);
        Ok(Tapes { iterations, tensors, sizes })
    }

    /// Reads the variables of one iteration from the tapes. Gives those, and the copier that puts them in the body.
    fn replay(
        &mut self,
        body: &Block,
        variables: &[Tensor],
        tapes: &Tapes,
        iteration: &Dim,
    ) -> Result<(Copier, Vec<Tensor>)> {
        let given: Vec<(Dim, Dim)> = body.yields.iter().map(|(old, _)| (old.clone(), renamed(self, old))).collect();
        let starts: Vec<Dim> = tapes.tensors.iter().flatten().map(|_| self.new_param("start", false)).collect();
        let parameters = given.iter().map(|(_, new)| new).chain(&starts).cloned().collect();
        self.add_into(Bind { parameters, x: tapes.sizes.indexed(0, iteration) }, vec![]);
        let (mut copier, mut starts, mut current) = (Copier::new(self, &body.nodes, given)?, starts.iter(), Vec::new());
        for (variable, tape) in variables.iter().zip(&tapes.tensors) {
            if let Some((tape, start)) = tape.as_ref().and_then(|tape| Some((tape, starts.next()?))) {
                let elements = self.opaque_copy(&tape.sliced(0, start, copier.size(&variable.count())))?;
                copier.replace(variable, &elements);
                if self.is_active(variable) {
                    self.activate(&copier.view(variable));
                }
            }
            current.push(copier.view(variable));
        }
        Ok((copier, current))
    }
}

/// The cotangent of each of `tensors`, with its axes in the order of that one's memory. The variables of a branch or a
/// loop must be row-major.
fn as_stored(tensors: &[Tensor], cotangents: &[Tensor]) -> Vec<Tensor> {
    tensors.iter().zip(cotangents).map(|(x, g)| g.permuted(&after_directions(&x.axis_order()))).collect()
}

/// For each variable of one axis that the body only appends to, as to a scan output, what it appends. A tape of such a
/// variable would grow with the square of the iterations.
fn appended_parts(body: &Block, variables: &[Tensor]) -> Vec<Option<Tensor>> {
    let mut reads = HashMap::<ValueId, usize>::new();
    body.visit_reads(&mut |x| *reads.entry(x.value).or_default() += 1);
    let writers: HashMap<ValueId, &Node> =
        body.nodes.iter().filter_map(|node| Some((node.outputs.first()?.value, node))).collect();
    let part = |(variable, result): (&Tensor, &Tensor)| {
        let writer = writers.get(&result.value).filter(|writer| writer.outputs[0] == *result)?;
        let [old, part] = &writer.get::<Concat>()?.parts[..] else { return None };
        let is_only_use = reads[&result.value] == 1 && reads.get(&variable.value) == Some(&1);
        (old == variable && variable.rank() == 1 && is_only_use).then(|| part.clone())
    };
    variables.iter().zip(&body.results).map(part).collect()
}
