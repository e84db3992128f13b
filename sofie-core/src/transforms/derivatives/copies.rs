//! Copies of nodes that write values and bind parameters of their own, so that a block can run a second time.

use std::collections::HashMap;

use indexmap::IndexSet;

use crate::dim::Substitution;
use crate::ir::builder::Builder;
use crate::ir::fields::Fields;
use crate::ir::{Bind, Block, Node, Tensor, ValueId};
use crate::{Dim, Error, Result};

pub(super) struct Copier {
    values: HashMap<ValueId, ValueId>,
    parameters: Substitution,
}

impl Copier {
    /// A copier for `nodes`, in which the `given` parameters have other sizes.
    pub fn new(b: &mut Builder, nodes: &[Node], given: Vec<(Dim, Dim)>) -> Result<Self> {
        let (mut bound, mut is_random) = (IndexSet::new(), false);
        let mut visit = |node: &Node| {
            bound.extend(node.get::<Bind>().into_iter().flat_map(|bind| bind.parameters.clone()));
            bound.extend(
                node.blocks().into_iter().flat_map(|block| &block.yields).map(|(parameter, _)| parameter.clone()),
            );
            is_random |= node.is_random();
        };
        for node in nodes {
            visit(node);
            node.blocks().into_iter().for_each(|block| block.visit_nodes(&mut visit));
        }
        if is_random {
            return Err(Error::unsupported("its derivative would run it again, but it draws random numbers"));
        }
        let renamed: Vec<(Dim, Dim)> = bound.into_iter().map(|old| (old.clone(), renamed(b, &old))).collect();
        Ok(Self { values: HashMap::new(), parameters: Substitution::of_all(given.into_iter().chain(renamed)) })
    }

    /// Has the copies read `new` in the place of `old`. Both are whole values that lie alike.
    pub fn replace(&mut self, old: &Tensor, new: &Tensor) {
        self.values.insert(old.value, new.value);
    }

    pub fn size(&mut self, size: &Dim) -> Dim {
        self.parameters.apply(size)
    }

    pub fn view(&mut self, x: &Tensor) -> Tensor {
        let [shape, strides] = [&x.shape, &x.strides].map(|sizes| sizes.iter().map(|size| self.size(size)).collect());
        Tensor {
            value: *self.values.get(&x.value).unwrap_or(&x.value),
            ty: x.ty,
            shape,
            strides,
            offset: self.size(&x.offset),
        }
    }

    pub fn node(&mut self, b: &mut Builder, node: &Node) -> Node {
        let mut copy = node.clone();
        for y in &node.outputs {
            let len = self.size(&b.values[y.value].len.clone());
            let new = b.values.add(y.ty, &[len], None);
            b.values[new.value].share_at_ties = b.values[y.value].share_at_ties;
            self.replace(y, &new);
        }
        copy.primitive.visit_mut(&mut |x| *x = self.view(x));
        copy.primitive.visit_sizes_mut(&mut |size| *size = self.size(size));
        copy.outputs.iter_mut().for_each(|y| *y = self.view(y));
        for block in copy.blocks_mut() {
            *block = self.block(b, block);
        }
        copy
    }

    pub fn block(&mut self, b: &mut Builder, block: &Block) -> Block {
        Block {
            nodes: block.nodes.iter().map(|node| self.node(b, node)).collect(),
            results: block.results.iter().map(|x| self.view(x)).collect(),
            yields: block.yields.iter().map(|(parameter, size)| (self.size(parameter), self.size(size))).collect(),
        }
    }
}

/// A new parameter that can take the same values.
pub(super) fn renamed(b: &mut Builder, parameter: &Dim) -> Dim {
    b.new_param("copy", parameter.depends_on_data())
}
