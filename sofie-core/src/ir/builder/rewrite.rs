//! Rebuilds a program node by node, which is how every pass works.
//!
//! A pass is handed each node in order. It puts the node back with [`Builder::push`], or builds something else and
//! says with [`Builder::assign`] that this stands for the node's output. It may look back at the nodes that wrote its
//! inputs, and take them in. Nodes that lose their last reader are dropped afterwards.

use std::collections::HashMap;
use std::mem::take;

use super::{Builder, OpenBlock};
use crate::ir::{Block, Node, Program, Tensor, ValueId};
use crate::{Dim, Result};

#[derive(Debug, Default)]
pub(super) struct Uses {
    /// The operands and results that read each value, not counting those of the node in hand.
    reads: Vec<i32>,
    /// The operands of the node in hand, and of those that it has taken in, that read each value.
    in_hand: HashMap<ValueId, usize>,
    /// Values that are now a part of another, which starts at an offset.
    aliases: HashMap<ValueId, (ValueId, Dim)>,
}

impl Uses {
    fn of(&mut self, value: ValueId) -> &mut i32 {
        self.reads.resize(self.reads.len().max(value.index() + 1), 0);
        &mut self.reads[value.index()]
    }

    pub(super) fn count<'a>(&mut self, tensors: impl IntoIterator<Item = &'a Tensor>, change: i32) {
        tensors.into_iter().for_each(|x| *self.of(x.value) += change);
    }

    fn hold(&mut self, operands: &[Tensor]) {
        operands.iter().for_each(|x| *self.in_hand.entry(x.value).or_default() += 1);
    }

    fn resolve(&self, tensors: &mut [Tensor]) {
        for x in tensors {
            if let Some((value, offset)) = self.aliases.get(&x.value) {
                (x.value, x.offset) = (*value, &x.offset + offset);
            }
        }
    }
}

impl Program {
    /// Hands every node to `visit`, those inside an `If` or a `Loop` before that node.
    pub fn rewrite(&mut self, mut visit: impl FnMut(&mut Builder, Node) -> Result<()>) -> Result<()> {
        let mut b = Builder { values: take(&mut self.values), strings: take(&mut self.strings), ..Builder::default() };
        b.params = self.params;
        self.body.visit_reads(&mut |x| b.uses.count([x], 1));
        self.body = b.rewrite(take(&mut self.body), &mut visit)?;
        (self.values, self.strings, self.params) = (b.values, b.strings, b.params);
        crate::passes::drop_dead_code(self);
        Ok(())
    }
}

impl Builder {
    /// The program that has been built.
    pub(crate) fn finish(
        self,
        inputs: Vec<crate::ir::Port>,
        outputs: Vec<crate::ir::Port>,
        results: Vec<Tensor>,
    ) -> Program {
        let Self { values, strings, params, block, .. } = self;
        let mut program = Program {
            values,
            inputs,
            outputs,
            body: block.finish(results, vec![]),
            strings,
            params,
            ..Program::default()
        };
        crate::passes::drop_dead_code(&mut program);
        program
    }

    fn rewrite(&mut self, block: Block, visit: &mut dyn FnMut(&mut Builder, Node) -> Result<()>) -> Result<Block> {
        let Block { nodes, mut results, yields } = block;
        self.open(OpenBlock::default());
        for mut node in nodes {
            for inner in node.blocks_mut() {
                *inner = self.rewrite(take(inner), visit)?;
            }
            self.uses.resolve(&mut node.inputs);
            self.uses.count(&node.inputs, -1);
            self.hold(&node.inputs);
            self.origins = node.origins.clone();
            visit(self, node)
                .map_err(|error| error.within(self.origins.first().map_or("the model", |origin| origin)))?;
        }
        self.uses.resolve(&mut results);
        Ok(self.close().finish(results, yields))
    }

    /// Says which operands the node in hand has from now on.
    pub fn hold(&mut self, operands: &[Tensor]) {
        // Clearing would take as long as the widest node so far.
        self.uses.in_hand = HashMap::new();
        self.uses.hold(operands);
    }

    /// The node of this block that writes the value of `x`.
    pub fn producer(&self, x: &Tensor) -> Option<&Node> {
        self.block.nodes[*self.block.producers.get(&x.value)?].as_ref()
    }

    /// The operands and results that read the value of `x`, besides those of the node in hand.
    pub fn reads(&self, x: &Tensor) -> usize {
        self.uses.reads.get(x.value.index()).map_or(0, |&reads| reads as usize)
    }

    /// The producer of `x`, if it has no other output and just one operand reads it, which is of the node in hand.
    pub fn sole_producer(&self, x: &Tensor) -> Option<&Node> {
        let is_only_reader = self.reads(x) == 0 && self.uses.in_hand.get(&x.value) == Some(&1);
        self.producer(x).filter(|node| is_only_reader && node.outputs.len() == 1 && !node.has_effect())
    }

    /// The sole producer of `x`, if it writes `x` in just that shape.
    pub fn whole_producer(&self, x: &Tensor) -> Option<&Node> {
        self.sole_producer(x).filter(|node| x.offset.is(0) && node.outputs[0].is_laid_out_like(x))
    }

    /// Takes the producer of `x` out of the block and in hand. New nodes stand for its model's nodes too.
    pub fn take_producer(&mut self, x: &Tensor) -> Option<Node> {
        let node = self.block.nodes[self.block.producers.remove(&x.value)?].take()?;
        self.uses.count(&node.inputs, -1);
        self.uses.hold(&node.inputs);
        self.credit(&node);
        Some(node)
    }

    /// Makes new nodes stand for the model's nodes of `earlier` too.
    pub fn credit(&mut self, earlier: &Node) {
        const MOST_ORIGINS: usize = 24;
        let later = take(&mut self.origins).into_iter().filter(|origin| !earlier.origins.contains(origin));
        self.origins = earlier.origins.iter().cloned().chain(later).take(MOST_ORIGINS).collect();
    }

    /// Adds `node` for all the model's nodes that have been taken in.
    pub fn push_merged(&mut self, node: Node) {
        self.push(Node { origins: self.origins.clone(), ..node });
    }

    /// Makes `y` stand for `output`, which has its shape and is of the node in hand. It is free if they lie alike.
    pub fn assign(&mut self, output: &Tensor, y: &Tensor) {
        let y = Tensor { shape: output.shape.clone(), ..y.clone() };
        if !y.is_laid_out_like(output) {
            return self.copy_into(&y, output);
        }
        *self.uses.of(y.value) += take(self.uses.of(output.value));
        self.uses.aliases.insert(output.value, (y.value, y.offset));
        self.values[y.value].name = self.values[y.value].name.take().or(self.values[output.value].name.clone());
    }

    /// Applies the epilogue of `node`, which is in hand, to `y` by a map. For a kernel that cannot do so itself.
    pub fn apply_epilogue(&mut self, node: &Node, y: &Tensor) -> Result<Tensor> {
        let Some((epilogue, axis)) = node.clone().epilogue_mut().map(|(epilogue, axis)| (*epilogue, axis)) else {
            return Ok(y.clone());
        };
        let [bias, residual] = epilogue.operands(&node.inputs);
        let terms: Vec<Tensor> = [Some(y.clone()), bias.map(|bias| bias.along(axis, y.rank())), residual.cloned()]
            .into_iter()
            .flatten()
            .collect();
        self.map_all(&terms, |terms| {
            let sum = terms[1..].iter().fold(terms[0], |sum, &term| sum + term);
            epilogue.clamp.map_or(sum, |[low, high]| sum.clamp(low, high))
        })
    }
}
