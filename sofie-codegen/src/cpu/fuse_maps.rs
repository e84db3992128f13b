//! Fuses each map into the one that alone reads it, so that the tensor between them is never written.

use sofie_base::ElementType::{self, Bool, F32};
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Expr, Op, Unary};
use sofie_core::ir::{Map, Node, Program, Tensor};

use crate::Options;

/// Past these an expression spills registers, and compiles slowly.
const MOST_OPS: usize = 64;
const MOST_INPUTS: usize = 8;

pub fn fuse_maps(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        let Some(map) = node.get::<Map>() else {
            b.push(node);
            return Ok(());
        };
        let (expr, inputs) = b.simplify_map(&map.expr, &map.inputs);
        let mut map = Map { expr, inputs };
        b.set_current_operands(&map.inputs);
        while let Some((input, larger)) =
            (0..map.inputs.len()).find_map(|input| Some((input, fused(b, &map, input, &node.outputs[0])?)))
        {
            b.take_producer(&map.inputs[input]);
            map = larger;
            b.set_current_operands(&map.inputs);
        }
        b.push(Node { primitive: map.into(), origins: b.origins.clone(), ..node });
        Ok(())
    })
}

/// The map with the producer of one input inside it, if that can be and pays.
fn fused(b: &Builder, outer: &Map, input: usize, output: &Tensor) -> Option<Map> {
    let between = &outer.inputs[input];
    let producer = b.sole_producer(between)?;
    let inner = producer.get::<Map>().filter(|inner| inner.expr.ty() == between.ty)?;
    if inner.expr.ops().len() + outer.expr.ops().len() > MOST_OPS {
        return None;
    }
    let mut inputs = outer.inputs.clone();
    for x in &inner.inputs {
        inputs.push(x.seen_as(&producer.outputs[0], between)?);
    }
    let moved = inner.expr.with_inputs_from(outer.inputs.len());
    let expr = outer.expr.substituted(|i, ty| if i == input { moved.clone() } else { Expr::leaf(Op::Input(i), ty) });
    let (expr, inputs) = b.simplify_map(&expr, &inputs);
    // The copy's own kernel transposes far faster than a loop over single elements.
    let transposes = outer.expr.is_identity() && !between.is_laid_out_like(output);
    let pays = runs_on_vectors(&expr) || !(needs_vectors(&inner.expr) || needs_vectors(&outer.expr) || transposes);
    (pays && inputs.len() <= MOST_INPUTS).then_some(Map { expr, inputs })
}

/// Whether it takes `f32` to `f32` by operations that the runtime has on vectors.
pub fn runs_on_vectors(expr: &Expr) -> bool {
    use Binary::*;
    let type_of = |at: usize| expr.ops()[at].1;
    let is_vector = |&(op, ty): &(Op, ElementType)| match (op, ty) {
        (Op::Input(_) | Op::Const(_) | Op::Select(..), F32) => true,
        (Op::Unary(op, _), F32 | Bool) => op <= Unary::Sigmoid,
        (Op::Binary(op, ..), F32) => matches!(op, Add | Sub | Mul | Div | Min | Max),
        (Op::Binary(op, a, _), Bool) if type_of(a) == F32 => op.compares(),
        (Op::Binary(op, ..), Bool) => matches!(op, And | Or),
        (Op::Cast(a), F32) => type_of(a) == Bool,
        _ => false,
    };
    expr.ty() == F32 && expr.arity() > 0 && expr.ops().iter().all(is_vector)
}

/// Whether it runs on vectors, and would be much slower one element at a time.
fn needs_vectors(expr: &Expr) -> bool {
    runs_on_vectors(expr) && expr.ops().iter().any(|(op, _)| matches!(op, Op::Unary(op, _) if *op > Unary::Not))
}
