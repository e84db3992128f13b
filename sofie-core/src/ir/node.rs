//! Nodes, and the blocks that hold them.

use std::any::Any;
use std::sync::Arc;

use super::fields::{Fields, Operation};
use super::{Map, Primitive, Printer, Tensor};
use crate::Dim;

/// One application of a primitive.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub primitive: Primitive,
    /// Each is a whole value that no other node writes. Its axes may be in any order.
    pub outputs: Vec<Tensor>,
    /// The model's nodes that it stands for, each as `node "name" (Type)`.
    pub origins: Vec<Arc<str>>,
}

impl Node {
    /// The primitive or the target's operation, if it is a `T`.
    pub fn get<T: Operation>(&self) -> Option<&T> {
        let operation: &dyn Any = match &self.primitive {
            Primitive::Target(target) => &*target.0,
            primitive => primitive.inner(),
        };
        operation.downcast_ref()
    }

    pub fn get_mut<T: Operation>(&mut self) -> Option<&mut T> {
        let operation: &mut dyn Any = match &mut self.primitive {
            Primitive::Target(target) => &mut *target.0,
            primitive => primitive.inner_mut(),
        };
        operation.downcast_mut()
    }

    /// The tensor that it copies, if that is all it does.
    pub fn copied(&self) -> Option<&Tensor> {
        self.get::<Map>().filter(|map| map.expr.is_identity()).map(|map| &map.inputs[0])
    }

    /// The tensors that it reads, but for those that only its blocks read.
    pub fn operands(&self) -> Vec<&Tensor> {
        self.primitive.operands()
    }

    pub fn operands_mut(&mut self) -> Vec<&mut Tensor> {
        self.primitive.operands_mut()
    }

    pub fn blocks(&self) -> Vec<&Block> {
        match &self.primitive {
            Primitive::If(branch) => vec![&branch.then, &branch.otherwise],
            Primitive::Loop(repeat) => vec![&repeat.start, &repeat.body],
            _ => Vec::new(),
        }
    }

    pub fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match &mut self.primitive {
            Primitive::If(branch) => vec![&mut branch.then, &mut branch.otherwise],
            Primitive::Loop(repeat) => vec![&mut repeat.start, &mut repeat.body],
            _ => Vec::new(),
        }
    }

    /// Whether it matters even if no output is read.
    pub fn has_effect(&self) -> bool {
        matches!(self.primitive, Primitive::Bind(_) | Primitive::Check(_) | Primitive::If(_) | Primitive::Loop(_))
    }

    /// Whether equal operands may give different outputs.
    pub fn is_random(&self) -> bool {
        matches!(&self.primitive, Primitive::Special(special) if special.is_random())
    }
}

/// Nodes in the order in which they run. They may read the values of the blocks around them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block {
    pub nodes: Vec<Node>,
    pub results: Vec<Tensor>,
    /// Parameters that all get a new value at once, at the block's end.
    pub yields: Vec<(Dim, Dim)>,
}

impl Block {
    /// Visits every node, an `If` or a `Loop` before the nodes inside it.
    pub fn visit_nodes<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        for node in &self.nodes {
            visit(node);
            for block in node.blocks() {
                block.visit_nodes(visit);
            }
        }
    }

    /// Visits every tensor that a node or a result reads, also in inner blocks.
    pub fn visit_reads<'a>(&'a self, visit: &mut impl FnMut(&'a Tensor)) {
        for node in &self.nodes {
            node.primitive.visit(visit);
            for block in node.blocks() {
                block.visit_reads(visit);
            }
        }
        self.results.iter().for_each(visit);
    }
}

/// What a block reads is no operand of the node that holds it, and the printer gives it lines of its own.
impl Fields for Block {
    fn is_omitted(&self) -> bool {
        true
    }

    fn print(&self, _: &mut Printer) {}
}
