//! Keeps what depends only on constants from being computed in every run, where folding has found it too large.
//!
//! By now a map that is read only in part has been fused into its reader, which computes only that part.

use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Gather, Map, Node, Primitive, Program, Tensor};

use crate::Options;

/// The elements that this pass may add to the weights, in all.
const MOST_STORED: i64 = 1 << 22;

pub fn fold_large_constants(program: &mut Program, options: &Options) -> Result<()> {
    let mut room = if options.compact { 0 } else { MOST_STORED };
    program.rewrite(|b, node| {
        let elements = node.outputs.iter().fold(0, |sum, y| y.count().estimate().saturating_add(sum));
        if elements <= room && computes(&node) && b.fold(&node) {
            room -= elements;
        } else if let Some(gather) = node.get()
            && let Some(y) = gathered_first(b, gather)?
        {
            b.assign(&node.outputs[0], &y);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// Whether it does more than to repeat and to count, which is as fast as reading the result.
fn computes(node: &Node) -> bool {
    node.copied().is_none() && !matches!(node.primitive, Primitive::Iota(_) | Primitive::Concat(_))
}

/// The result of a gather from a map of constants, as that map of the gathered constants.
fn gathered_first(b: &mut Builder, Gather { x, axis, indices }: &Gather) -> Result<Option<Tensor>> {
    let map =
        b.whole_producer(x).and_then(Node::get::<Map>).filter(|map| map.inputs.iter().all(|x| b.values.is_constant(x)));
    let Some(Map { expr, inputs }) = map.filter(|_| indices.count().estimate() < x.shape[*axis].estimate()).cloned()
    else {
        return Ok(None);
    };
    let shape = [&x.shape[..*axis], &indices.shape, &x.shape[axis + 1..]].concat();
    let mut parts = Vec::new();
    for input in &inputs {
        // The axis keeps its size, against which the indices are checked.
        let mut distinct = input.unbroadcast();
        distinct.shape[*axis] = x.shape[*axis].clone();
        distinct.strides[*axis] = input.strides[*axis].clone();
        parts.push(match input.repeats_along(*axis) && !inputs.iter().all(|x| x.repeats_along(*axis)) {
            true => input.sliced(*axis, 0, 1).unflattened(*axis, &vec![1.into(); indices.rank()]).broadcast(&shape),
            false => b.gather(&distinct, *axis, indices)?.broadcast(&shape),
        });
    }
    b.map_expr(&expr, &parts).map(Some)
}
