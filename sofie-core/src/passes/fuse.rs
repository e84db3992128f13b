//! Fuses each `Map` into the one that alone reads it, so that the tensor between them is never written.

use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Expr, Op, Unary};
use crate::ir::{Node, Primitive, Program, Tensor};

/// Past these an expression spills registers, and compiles slowly.
const MOST_OPS: usize = 64;
const MOST_INPUTS: usize = 8;

pub fn fuse_maps(program: &mut Program) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Primitive::Map(expr) = &node.primitive {
            let (mut expr, mut inputs) = b.simplify_map(expr, &node.inputs);
            b.hold(&inputs);
            while let Some((input, fused)) =
                (0..inputs.len()).find_map(|input| Some((input, fused(b, &expr, &inputs, input, &node.outputs[0])?)))
            {
                b.take_producer(&inputs[input]);
                (expr, inputs) = fused;
                b.hold(&inputs);
            }
            node = Node { primitive: Primitive::Map(expr), inputs, ..node };
        }
        b.push_merged(node);
        Ok(())
    })
}

/// The map with the producer of one input inside it, if that can be and pays.
fn fused(b: &Builder, outer: &Expr, inputs: &[Tensor], input: usize, output: &Tensor) -> Option<(Expr, Vec<Tensor>)> {
    let seen = &inputs[input];
    let producer = b.sole_producer(seen)?;
    let inner =
        producer.expr().filter(|inner| inner.ty() == seen.ty && inner.ops().len() + outer.ops().len() <= MOST_OPS)?;
    let mut all = inputs.to_vec();
    for x in &producer.inputs {
        all.push(x.seen_as(&producer.outputs[0], seen)?);
    }
    let moved = inner.with_inputs_from(inputs.len());
    let expr = outer.substituted(|i, ty| if i == input { moved.clone() } else { Expr::leaf(Op::Input(i), ty) });
    let (expr, all) = b.simplify_map(&expr, &all);
    // The copy's own kernel transposes far faster than a loop over single elements.
    let transposes = outer.is_identity() && !seen.is_laid_out_like(output);
    let pays = expr.is_vector() || !(needs_vectors(inner) || needs_vectors(outer) || transposes);
    (pays && all.len() <= MOST_INPUTS).then_some((expr, all))
}

/// Whether it runs on vectors, and would be much slower one element at a time.
fn needs_vectors(expr: &Expr) -> bool {
    expr.is_vector() && expr.ops().iter().any(|(op, _)| matches!(op, Op::Unary(op, _) if *op > Unary::Not))
}
