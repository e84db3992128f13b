//! Rebuilds a program node by node, which is how every pass works.
//!
//! A pass visits each node in order. It puts the *current node* back with [`Builder::push`], or builds something else
//! and says with [`Builder::assign`] that this stands for the node's output. It may look back at the producers of the
//! operands, and absorb them. Nodes that lose their last reader are dropped afterwards.

use std::collections::HashMap;
use std::mem::take;

use super::{Builder, OpenBlock};
use crate::ir::{Block, Node, Primitive, Program, Tensor, ValueId};
use crate::{Dim, Result};

#[derive(Debug, Default)]
pub(super) struct Uses {
    /// The operands and results that read each value, not counting those of the current node.
    reads: Vec<i32>,
    /// The operands of the current node, and of those that it has absorbed, that read each value.
    current: HashMap<ValueId, usize>,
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

    fn add_current<'a>(&mut self, operands: impl IntoIterator<Item = &'a Tensor>) {
        operands.into_iter().for_each(|x| *self.current.entry(x.value).or_default() += 1);
    }

    fn resolve<'a>(&self, tensors: impl IntoIterator<Item = &'a mut Tensor>) {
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
        let mut b = Builder::resuming(self);
        self.body.visit_reads(&mut |x| b.uses.count([x], 1));
        self.body = b.rewrite(take(&mut self.body), &mut visit)?;
        (self.values, self.strings, self.params) = (b.values, b.strings, b.params);
        self.drop_dead_code();
        Ok(())
    }

    /// Builds the body anew, as a transform does. `build` gets the old one, and gives the results and what else it has
    /// found. The nodes that nothing reads stay until [`Program::drop_dead_code`].
    pub(crate) fn rebuild<T>(
        &mut self,
        build: impl FnOnce(&mut Builder, Block) -> Result<(Vec<Tensor>, T)>,
    ) -> Result<T> {
        let mut b = Builder::resuming(self);
        let (results, found) = build(&mut b, take(&mut self.body))?;
        self.body = take(&mut b.block).finish(results, vec![]);
        (self.values, self.strings, self.params) = (b.values, b.strings, b.params);
        Ok(found)
    }
}

impl Builder {
    /// A builder that has taken the values of `program`.
    fn resuming(program: &mut Program) -> Self {
        let (values, strings) = (take(&mut program.values), take(&mut program.strings));
        Self { values, strings, params: program.params, ..Self::default() }
    }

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
        program.drop_dead_code();
        program
    }

    fn rewrite(&mut self, block: Block, visit: &mut dyn FnMut(&mut Builder, Node) -> Result<()>) -> Result<Block> {
        let Block { nodes, mut results, yields } = block;
        self.open(OpenBlock::default());
        for mut node in nodes {
            for inner in node.blocks_mut() {
                *inner = self.rewrite(take(inner), visit)?;
            }
            self.uses.resolve(node.operands_mut());
            self.uses.count(node.operands(), -1);
            self.set_current_operands(node.operands());
            self.origins = node.origins.clone();
            visit(self, node)
                .map_err(|error| error.within(self.origins.first().map_or("the model", |origin| origin)))?;
        }
        self.uses.resolve(&mut results);
        Ok(self.close().finish(results, yields))
    }

    /// Says which operands the current node has from now on.
    pub fn set_current_operands<'a>(&mut self, operands: impl IntoIterator<Item = &'a Tensor>) {
        // Clearing would take as long as the widest node so far.
        self.uses.current = HashMap::new();
        self.uses.add_current(operands);
    }

    /// The node of this block that writes the value of `x`.
    pub fn producer(&self, x: &Tensor) -> Option<&Node> {
        self.block.nodes[self.position_of_producer(x)?].as_ref()
    }

    /// How many nodes of this block come before that one.
    pub fn position_of_producer(&self, x: &Tensor) -> Option<usize> {
        self.block.producers.get(&x.value).copied()
    }

    /// The operands and results that read the value of `x`, besides those of the current node.
    pub fn reads(&self, x: &Tensor) -> usize {
        self.uses.reads.get(x.value.index()).map_or(0, |&reads| reads as usize)
    }

    /// The producer of `x`, if the current node may absorb it: it has no other output, and `x` is read by one operand of
    /// the current node and by nothing else. Every fusion asks this, so none needs a guard of its own against a node
    /// that reads a value twice.
    pub fn sole_producer(&self, x: &Tensor) -> Option<&Node> {
        let is_only_reader = self.reads(x) == 0 && self.uses.current.get(&x.value) == Some(&1);
        self.producer(x).filter(|node| is_only_reader && node.outputs.len() == 1 && !node.has_effect())
    }

    /// The sole producer of the input `x` of a map, if its output can take the place of the map's `output` element for
    /// element.
    pub fn elementwise_producer(&self, x: &Tensor, output: &Tensor) -> Option<&Node> {
        let is_aligned = self.values.is_whole(x) && x.is_laid_out_like(output);
        self.sole_producer(x).filter(|node| is_aligned && node.outputs[0].ty == x.ty)
    }

    /// The sole producer of `x`, if it writes `x` in just that shape.
    pub fn whole_producer(&self, x: &Tensor) -> Option<&Node> {
        self.sole_producer(x).filter(|node| x.offset.is(0) && node.outputs[0].is_laid_out_like(x))
    }

    /// Takes the producer of `x` out of the block, for the current node to absorb. New nodes stand for its model's nodes too.
    pub fn take_producer(&mut self, x: &Tensor) -> Option<Node> {
        let node = self.block.nodes[self.block.producers.remove(&x.value)?].take()?;
        self.uses.count(node.operands(), -1);
        self.uses.add_current(node.operands());
        self.credit(&node);
        Some(node)
    }

    /// Makes new nodes stand for the model's nodes of `earlier` too.
    pub fn credit(&mut self, earlier: &Node) {
        const MOST_ORIGINS: usize = 24;
        let later = take(&mut self.origins).into_iter().filter(|origin| !earlier.origins.contains(origin));
        self.origins = earlier.origins.iter().cloned().chain(later).take(MOST_ORIGINS).collect();
    }

    /// Adds a node in place of the current one and of the producer of `x`.
    pub fn absorb_producer(&mut self, x: &Tensor, primitive: impl Into<Primitive>, output: Tensor) {
        self.take_producer(x);
        self.add_into(primitive, vec![output]);
    }

    /// Makes `y` stand for `output`, which has its shape and is of the current node. It is free if their strides agree.
    pub fn assign(&mut self, output: &Tensor, y: &Tensor) {
        let y = Tensor { shape: output.shape.clone(), ..y.clone() };
        if !y.is_laid_out_like(output) {
            return self.copy_into(&y, output);
        }
        *self.uses.of(y.value) += take(self.uses.of(output.value));
        self.name_like(&y, output);
        self.uses.aliases.insert(output.value, (y.value, y.offset));
    }
}
