//! The walk back through the nodes, which hands the cotangent of each value to the rule of the node that writes it.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use crate::ir::builder::{Builder, OpenBlock};
use crate::ir::fields::Operation;
use crate::ir::{Category, Node, Primitive, Reduce, Reduction, Tensor, ValueId};
use crate::{Dim, Error, Result};

/// A view that a node has read, and its cotangent.
pub(super) type Contribution = (Tensor, Tensor);

pub(super) struct Backward<'b> {
    builder: &'b mut Builder,
    /// The size of the first axis of every cotangent.
    pub directions: Dim,
    /// Whether nothing will differentiate this pass, so that it may use primitives without a derivative.
    pub is_last: bool,
    /// The values that depend on the variables, each as it is written.
    pub active: HashMap<ValueId, Tensor>,
    /// What the readers of each value have added to its cotangent so far.
    pub contributions: HashMap<ValueId, Vec<Contribution>>,
}

impl Deref for Backward<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Backward<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

impl<'b> Backward<'b> {
    pub fn new(builder: &'b mut Builder, directions: Dim, variables: &[Tensor], is_last: bool) -> Self {
        let active = variables.iter().map(|x| (x.value, x.clone())).collect();
        Self { builder, directions, is_last, active, contributions: HashMap::new() }
    }

    pub fn is_active(&self, x: &Tensor) -> bool {
        self.active.get(&x.value).is_some_and(|written| written.ty == x.ty)
    }

    /// The shape of the cotangent of a tensor of this shape.
    pub fn with_directions(&self, shape: &[Dim]) -> Vec<Dim> {
        [std::slice::from_ref(&self.directions), shape].concat()
    }

    /// Zeros as the cotangent of `x`.
    pub fn zeros_for(&mut self, x: &Tensor) -> Tensor {
        let shape = self.with_directions(&x.shape);
        self.filled(x.ty.widened(), &shape, 0)
    }

    /// Adds to the cotangent of `x` what `cotangent` builds, if `x` has one. That may be a view that broadcasts to it.
    pub fn add_to(&mut self, x: &Tensor, cotangent: impl FnOnce(&mut Self) -> Result<Tensor>) -> Result<()> {
        if self.is_active(x) && !x.is_empty() {
            let cotangent = cotangent(self)?.broadcast(&self.with_directions(&x.shape));
            self.contributions.entry(x.value).or_default().push((x.clone(), cotangent));
        }
        Ok(())
    }

    /// The cotangent of the whole value `x`, which is then forgotten. `None` if it is zero.
    pub fn take(&mut self, x: &Tensor) -> Result<Option<Tensor>> {
        let mut terms = Vec::new();
        for (view, cotangent) in self.contributions.remove(&x.value).unwrap_or_default() {
            terms.push(self.undo_view(x, view, cotangent)?);
        }
        self.sum(terms)
    }

    pub fn take_or_zeros(&mut self, x: &Tensor) -> Result<Tensor> {
        Ok(self.take(x)?.unwrap_or_else(|| self.zeros_for(x)))
    }

    pub fn sum(&mut self, terms: Vec<Tensor>) -> Result<Option<Tensor>> {
        let mut terms = terms.into_iter();
        let Some(first) = terms.next() else { return Ok(None) };
        terms.try_fold(first, |sum, term| self.map([&sum, &term], |[sum, term]| sum + term)).map(Some)
    }

    /// Reduces the axes of `x` that have size 1 in `shape`, which has its rank.
    pub fn reduced_to(&mut self, x: &Tensor, reduction: Reduction, shape: &[Dim]) -> Result<Tensor> {
        if x.shape == shape { Ok(x.clone()) } else { self.add_like(Reduce { x: x.clone(), reduction }, x.ty, shape, x) }
    }

    /// Takes the cotangents of some views back through `nodes`, to the values that those read.
    pub fn through(&mut self, nodes: &[Node], seeds: &[Contribution]) -> Result<()> {
        self.mark_active(nodes);
        for (view, cotangent) in seeds {
            self.add_to(view, |_| Ok(cotangent.clone()))?;
        }
        let origins = self.origins.clone();
        for node in nodes.iter().rev() {
            if node.outputs.iter().any(|y| self.contributions.contains_key(&y.value)) {
                self.origins = node.origins.clone();
                self.node(node)
                    .map_err(|error| error.within(node.origins.first().map_or("the model", |origin| origin)))?;
            }
        }
        self.origins = origins;
        Ok(())
    }

    /// Gives a node the rules of simpler ones, which `build` adds and whose result is the same.
    pub fn as_if_built_by(
        &mut self,
        cotangent: &Tensor,
        build: impl FnOnce(&mut Builder) -> Result<Tensor>,
    ) -> Result<()> {
        self.open(OpenBlock::default());
        let (y, block) = (build(self.builder), self.close());
        let nodes = block.finish(vec![], vec![]).nodes;
        nodes.iter().for_each(|node| self.push(node.clone()));
        self.through(&nodes, &[(y?, cotangent.clone())])
    }

    pub fn mark_active(&mut self, nodes: &[Node]) {
        for node in nodes {
            if node.blocks().is_empty() {
                let reads_active = node.operands().into_iter().any(|x| self.is_active(x));
                node.outputs.iter().filter(|_| reads_active).for_each(|y| self.activate(y));
                continue;
            }
            // One variable of a loop may make another active in the next iteration.
            let mut known = usize::MAX;
            while std::mem::replace(&mut known, self.active.len()) != known {
                for block in node.blocks() {
                    self.mark_active(&block.nodes);
                    for (result, y) in block.results.iter().zip(&node.outputs) {
                        if self.is_active(result) {
                            self.activate(y);
                        }
                    }
                }
            }
        }
    }

    pub fn activate(&mut self, written: &Tensor) {
        if written.ty.is_float() {
            self.active.insert(written.value, written.clone());
        }
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        let cotangents: Vec<Option<Tensor>> = node.outputs.iter().map(|y| self.take(y)).collect::<Result<_>>()?;
        match &node.primitive {
            Primitive::If(branch) => return self.branch(branch, &cotangents),
            Primitive::Loop(_) => return self.repeat(node, &cotangents),
            Primitive::Recurrent(layer) => return self.recurrent(layer, &node.outputs[0], &cotangents),
            _ => {}
        }
        let (y, Some(g)) = (&node.outputs[0], &cotangents[0]) else { return Err(no_derivative(node.primitive.name())) };
        match &node.primitive {
            Primitive::Map(map) => self.map_rule(map, y, g),
            Primitive::Concat(concat) => self.concat_rule(concat, g),
            Primitive::Gather(gather) => self.gather_rule(gather, g),
            Primitive::GatherIndexed(gather) => self.gather_indexed_rule(&gather.x, &gather.index, g),
            Primitive::Scatter(scatter) => self.scatter_rule(scatter, y, g),
            Primitive::Pad(pad) => self.pad_rule(pad, y, g),
            Primitive::TopK(top) => self.top_k_rule(top, &node.outputs[1], g),
            Primitive::Reduce(reduce) => self.reduce_rule(reduce, y, g),
            Primitive::Cumulative(cumulative) => self.cumulative_rule(cumulative, y, g),
            Primitive::Softmax(softmax) => self.softmax_rule(softmax, y, g),
            Primitive::Norm(norm) => self.norm_rule(norm, g),
            Primitive::Dft(dft) => self.dft_rule(dft, g),
            Primitive::MatMul(matmul) => self.matmul_rule(matmul, g),
            Primitive::Conv(conv) => self.conv_rule(conv, g),
            Primitive::Attention(attention) => self.attention_rule(attention, g),
            Primitive::Pool(pool) => self.pool_rule(pool, y, g),
            Primitive::Resize(resize) => self.resize_rule(resize, y, g),
            Primitive::GridSample(sample) => self.grid_sample_rule(sample, g),
            Primitive::Special(special) => self.special_rule(special, y, g),
            other => Err(no_derivative(other.name())),
        }
    }
}

pub(super) fn no_derivative(what: &str) -> Error {
    Error::unsupported(format!("the output depends on the input through it, but there is no derivative of {what}"))
}
