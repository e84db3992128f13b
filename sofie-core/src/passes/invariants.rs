//! Moves what is the same in every iteration out of its loop, such as a decoder's projection of the encoder's output.

use std::collections::HashSet;
use std::mem::take;

use crate::ir::fields::Fields;
use crate::ir::{Node, Primitive, Program, Tensor, ValueId};
use crate::{Dim, Result};

pub fn hoist_invariants(program: &mut Program) -> Result<()> {
    program.rewrite(|b, mut node| {
        let Node { primitive: Primitive::Loop(repeat), outputs, .. } = &mut node else {
            b.push(node);
            return Ok(());
        };
        let mut varying = Varying::default();
        varying.values.extend(outputs.iter().map(|variable| variable.value));
        for block in [&repeat.start, &repeat.body] {
            varying.parameters.extend(block.yields.iter().map(|(parameter, _)| parameter.clone()));
        }
        repeat.start.nodes.iter().for_each(|inner| varying.add_results_of(inner));
        // A check may be what makes the sizes of a later node agree, so nothing moves past one.
        let mut is_after_check = false;
        for inner in take(&mut repeat.body.nodes) {
            is_after_check |= matches!(inner.primitive, Primitive::Check(_));
            if !is_after_check && cannot_fail(&inner) && !varying.affects(&inner) {
                b.push(inner);
            } else {
                varying.add_results_of(&inner);
                repeat.body.nodes.push(inner);
            }
        }
        b.push(node);
        Ok(())
    })
}

/// What a loop defines, and may therefore change in each iteration.
#[derive(Default)]
struct Varying {
    values: HashSet<ValueId>,
    parameters: HashSet<Dim>,
}

impl Varying {
    fn add_results_of(&mut self, node: &Node) {
        self.values.extend(node.outputs.iter().map(|y| y.value));
        if let Primitive::Bind(bind) = &node.primitive {
            self.parameters.extend(bind.parameters.iter().cloned());
        }
        let yields = node.blocks().into_iter().flat_map(|block| &block.yields);
        self.parameters.extend(yields.map(|(parameter, _)| parameter.clone()));
    }

    /// Whether the node reads any of it, as an operand or in a size.
    fn affects(&self, node: &Node) -> bool {
        let tensors: Vec<&Tensor> = node.operands().into_iter().chain(&node.outputs).collect();
        let mut sizes = Vec::new();
        node.primitive.visit_sizes(&mut |size| sizes.push(size.clone()));
        sizes.extend(tensors.iter().flat_map(|x| x.shape.iter().chain(&x.strides).chain([&x.offset])).cloned());
        tensors.iter().any(|x| self.values.contains(&x.value))
            || sizes.iter().any(|size| size.has_part(|part| self.parameters.contains(part)))
    }
}

/// A node that has moved runs even if the loop has no iteration.
fn cannot_fail(node: &Node) -> bool {
    match &node.primitive {
        Primitive::Map(map) => !map.expr.can_fail(),
        Primitive::MatMul(_)
        | Primitive::Conv(_)
        | Primitive::Concat(_)
        | Primitive::Reduce(_)
        | Primitive::Norm(_)
        | Primitive::Softmax(_) => true,
        _ => false,
    }
}
