//! Reorders the weights of a dense layer in place of its input, where flattening an image would have to copy that.

use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::{Node, Primitive, Program, Tensor};

pub fn flatten_as_it_lies(program: &mut Program) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Some([rows, weights]) = reordered(b, &node) {
            let weights = b.reshape(&weights, &node.inputs[1].shape)?;
            node.inputs.splice(..2, [rows, weights]);
        }
        b.push(node);
        Ok(())
    })
}

/// The rows of a product as they lie before their copy, and the weights with their first axis split and ordered alike.
fn reordered(b: &Builder, product: &Node) -> Option<[Tensor; 2]> {
    let (Primitive::MatMul(_), [rows, weights, ..]) = (&product.primitive, &product.inputs[..]) else { return None };
    let copy = b.sole_producer(rows).filter(|node| node.expr().is_some_and(|expr| expr.is_identity()))?;
    let (source, written) = (&copy.inputs[0], &copy.outputs[0]);
    let is_flattened = rows.rank() == 2 && rows.is_dense() && written.is_dense() && b.values.is_whole(rows);
    let is_own = b.values.is_constant(weights) && b.reads(weights) == 0;
    if !(is_flattened && is_own && source.rank() > 2 && source.shape[0] == rows.shape[0]) {
        return None;
    }
    let within = source.indexed(0, 0).memory_order()?;
    let order: Vec<usize> = [0].into_iter().chain(within.iter().map(|axis| axis + 1)).collect();
    let weights = weights.unflattened(0, &source.shape[1..]).permuted(&[&within[..], &[within.len()]].concat());
    Some([source.permuted(&order).reshaped(&rows.shape)?, weights])
}
