//! Fuses each map into the one that reads it, so that the tensor between them is never written.

use sofie_base::ElementType::{self, F32, I8, U8};
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Expr, Op};
use sofie_core::ir::{Map, Node, Program, Reduce, Tensor};

use super::runs_on_vectors;
use crate::Options;
use crate::cpu::rebase::rebased;

/// Past these an expression spills registers, and compiles slowly.
const MOST_OPS: usize = 64;
const MOST_INPUTS: usize = 8;
/// A longer axis is reduced faster along its own elements.
const MOST_UNROLLED: usize = 4;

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
            if b.sole_producer(&map.inputs[input]).is_some() {
                b.take_producer(&map.inputs[input]);
            }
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
    let producer = b.sole_producer(between).or_else(|| b.producer(between).filter(|&node| only_dequantizes(node)))?;
    let inner = producer.get::<Map>().filter(|inner| inner.expr.ty() == between.ty)?;
    if inner.expr.ops().len() + outer.expr.ops().len() > MOST_OPS {
        return None;
    }
    // A reader of only a part computes only that part. One that reads an element twice would compute it twice.
    let (written, mut inputs) = (&producer.outputs[0], outer.inputs.clone());
    if between.unbroadcast().shape != between.shape && between.count() != written.count()
        || between.count().estimate() > written.count().estimate()
    {
        return None;
    }
    for x in &inner.inputs {
        inputs.push(rebased(between, written, x)?.reinterpreted(x.ty));
    }
    let moved = inner.expr.with_inputs_from(outer.inputs.len());
    let expr = outer.expr.substituted(|i, ty| if i == input { moved.clone() } else { Expr::leaf(Op::Input(i), ty) });
    let (expr, inputs) = b.simplify_map(&expr, &inputs);
    // A copy's own kernel transposes faster than a region gathers.
    let transposes =
        outer.expr.is_identity() && between.likely_order() != output.likely_order() && !runs_on_vectors(&expr);
    (!transposes && inputs.len() <= MOST_INPUTS).then_some(Map { expr, inputs })
}

/// Whether `node` turns bytes into floats so cheaply that each reader does better to repeat that than to read floats.
fn only_dequantizes(node: &Node) -> bool {
    let Some(Map { expr, inputs }) = node.get() else { return false };
    let is_cheap = |&(op, _): &(Op, ElementType)| {
        matches!(op, Op::Input(_) | Op::Const(_) | Op::Cast(_) | Op::Binary(Binary::Sub | Binary::Mul, ..))
    };
    matches!(inputs[..], [Tensor { ty: U8 | I8, .. }])
        && expr.ty() == F32
        && expr.ops().len() <= 6
        && expr.ops().iter().all(is_cheap)
}

/// Makes a reduction of a few elements part of the map before it, as for a distance in three dimensions. Its vectors
/// then run along another axis.
pub fn unroll_short_reductions(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        match node.get::<Reduce>().and_then(|reduce| Some((&reduce.x, unrolled(b, reduce, &node.outputs[0])?))) {
            Some((x, map)) => b.absorb_producer(x, map, node.outputs[0].clone()),
            None => b.push(node),
        }
        Ok(())
    })
}

fn unrolled(b: &Builder, reduce: &Reduce, output: &Tensor) -> Option<Map> {
    let (producer, (axis, count)) = (b.sole_producer(&reduce.x)?, reduce.single_axis(output)?);
    let map = producer.get::<Map>().filter(|map| map.expr.ty() == reduce.x.ty)?;
    if !(2..=MOST_UNROLLED).contains(&count)
        || count * map.inputs.len() > MOST_INPUTS
        || count * map.expr.ops().len() > MOST_OPS
    {
        return None;
    }
    let viewed: Vec<Tensor> =
        map.inputs.iter().map(|x| x.seen_as(&producer.outputs[0], &reduce.x)).collect::<Option<_>>()?;
    let inputs: Vec<Tensor> = (0..count).flat_map(|at| viewed.iter().map(move |x| x.sliced(axis, at, 1))).collect();
    let total = Expr::build(&vec![reduce.x.ty; count], |terms| {
        terms[1..].iter().fold(terms[0], |total, &term| total.binary(reduce.reduction.into(), term))
    });
    let expr = total.ok()?.substituted(|term, _| map.expr.with_inputs_from(term * viewed.len()));
    let (expr, inputs) = b.simplify_map(&expr, &inputs);
    Some(Map { expr, inputs })
}
