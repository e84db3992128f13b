//! The blocks that nodes go into, and the parameters that only have a meaning inside one.

use std::collections::{HashMap, HashSet};

use super::Builder;
use crate::Dim;
use crate::ir::{Block, Node, Primitive, Tensor, ValueId};

/// A block that can still get nodes.
#[derive(Debug, Default)]
pub struct OpenBlock {
    /// A node that a pass has taken back leaves a gap.
    pub(super) nodes: Vec<Option<Node>>,
    pub(super) producers: HashMap<ValueId, usize>,
    pub(super) checked: HashSet<Dim>,
    pub(super) bound: HashMap<Tensor, Vec<Dim>>,
}

/// A moment of building, which tells the parameters from before it and after it apart.
#[derive(Clone, Copy, Debug)]
pub struct Epoch(usize);

impl OpenBlock {
    pub fn finish(self, results: Vec<Tensor>, yields: Vec<(Dim, Dim)>) -> Block {
        Block { nodes: self.nodes.into_iter().flatten().collect(), results, yields }
    }
}

impl Builder {
    /// Sends new nodes to `block` until [`Builder::close`].
    pub fn open(&mut self, block: OpenBlock) {
        self.outer.push(std::mem::replace(&mut self.block, block));
    }

    pub fn close(&mut self) -> OpenBlock {
        std::mem::replace(&mut self.block, self.outer.pop().unwrap_or_default())
    }

    pub(super) fn open_blocks(&self) -> impl Iterator<Item = &OpenBlock> {
        self.outer.iter().chain([&self.block])
    }

    /// Moves the nodes of `block` to the end of the current one.
    pub fn absorb(&mut self, block: OpenBlock) {
        block.nodes.into_iter().flatten().for_each(|node| self.push(node));
        self.block.checked.extend(block.checked);
        self.block.bound.extend(block.bound);
    }

    /// Adds an `If` or a `Loop`.
    pub fn add_control(&mut self, primitive: impl Into<Primitive>, variables: Vec<Tensor>) {
        self.push(Node { primitive: primitive.into(), outputs: variables, origins: self.origins.clone() });
    }

    /// A size that is not yet bound. No name of a model's can be the same, for those have their `#` doubled.
    pub fn new_param(&mut self, hint: &str, signed: bool) -> Dim {
        self.params += 1;
        let name = format!("{hint}#{}", self.params);
        let param = if signed { Dim::signed_param(&name) } else { Dim::param(&name) };
        self.births.insert(param.clone(), self.params);
        param
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.params)
    }

    /// Whether all the parameters of `dim` were there at `epoch`.
    pub fn predates(&self, dim: &Dim, epoch: Epoch) -> bool {
        !dim.has_part(|part| self.births.get(part).is_some_and(|&birth| birth > epoch.0))
    }
}
