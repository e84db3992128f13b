//! The derivative of a part of the graph.

use super::prelude::*;
use crate::ir::builder::OpenBlock;
use crate::transforms::gradients;

operators! {
    "Gradient" in "ai.onnx.preview.training" => gradient,
}

/// The part that leads from `xs` and `zs` to `y` is lowered again, with the node's inputs in the place of those.
fn gradient(op: &mut Lowering) -> Result<Vec<Tensor>> {
    let (xs, zs, y): (&[String], &[String], &str) = (op.need("xs")?, op.get_or("zs", &[][..])?, op.need("y")?);
    let (given, named) = (op.input_count(), xs.len() + zs.len());
    ensure!(given == named, "it has {given} inputs, but xs and zs have {named} names");
    let (mut variables, mut inputs) = (Vec::new(), Vec::new());
    for (at, name) in xs.iter().enumerate() {
        // A value of its own keeps a constant from being folded, and two names for one tensor apart.
        let x = op.input_of(at, Class::Float)?;
        let variable = op.opaque_copy(&x)?;
        inputs.push((name.as_str(), variable.clone().into()));
        variables.push(variable);
    }
    for (at, name) in (xs.len()..).zip(zs) {
        inputs.push((name.as_str(), op.item(at)?));
    }
    op.open(OpenBlock::default());
    let (result, block) = (op.recomputed(y, inputs), op.close());
    let nodes = block.finish(vec![], vec![]).nodes;
    nodes.iter().for_each(|node| op.push(node.clone()));
    gradients(op, &nodes, result?.tensor()?, &variables, false)
}
