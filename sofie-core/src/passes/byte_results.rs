//! Moves the scaling of a product or a convolution of bytes, and the rounding back to bytes, into its kernel.

use sofie_base::ElementType::{F32, I32};

use super::grid::Grid;
use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Op};
use crate::ir::{Node, Primitive, Program, Tensor};

/// Takes in the cast of the sums to floats, and then a factor for each column.
pub fn fuse_byte_scales(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let merged = (0..node.inputs.len()).find_map(|input| Some((input, with_scales(b, &node, input)?)));
        replace(b, node, merged);
        Ok(())
    })
}

/// Takes in the quantisation of the floats. It runs once the epilogue is in place.
pub fn fuse_requantization(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let merged = with_rounding(b, &node)?;
        replace(b, node, merged);
        Ok(())
    })
}

/// Adds `map`, or else the node that stands for it and for the producer of one of its inputs.
fn replace(b: &mut Builder, map: Node, merged: Option<(usize, Node)>) {
    let Some((input, mut merged)) = merged else { return b.push(map) };
    b.take_producer(&map.inputs[input]);
    (merged.outputs[0].value, merged.outputs[0].ty) = (map.outputs[0].value, map.outputs[0].ty);
    b.push_merged(merged);
}

/// The product of bytes that writes `seen` for `map` alone, and whose result may take the place of the map's.
fn product_of(b: &Builder, map: &Node, seen: &Tensor) -> Option<Node> {
    let node = b.sole_producer(seen).filter(|node| map.expr().is_some() && node.outputs[0].ty == seen.ty)?;
    let (Primitive::ByteProduct(_) | Primitive::ByteConv(_)) = node.primitive else { return None };
    (b.values.is_whole(seen) && seen.is_laid_out_like(&map.outputs[0])).then(|| node.clone())
}

/// The one axis of `x`, which lines up with `seen`, if it varies only along the columns of `written`.
fn per_column(x: &Tensor, seen: &Tensor, written: &Tensor) -> Option<Tensor> {
    x.seen_as(seen, written)?.only_along(1)
}

fn with_scales(b: &mut Builder, map: &Node, input: usize) -> Option<Node> {
    let (expr, seen) = (map.expr().filter(|expr| expr.ty() == F32)?, &map.inputs[input]);
    let mut node = product_of(b, map, seen)?;
    let columns = &node.outputs[0].shape[1..2];
    if let [(Op::Input(_), I32), (Op::Cast(_), F32)] = expr.ops() {
        node.inputs.push(b.filled(F32, columns, 1.0));
        return Some(node);
    }
    let Op::Binary(Binary::Mul, left, right) = expr.op(expr.root()) else { return None };
    b.values.uniform(node.inputs.get(4)?).filter(|scale| scale.to_f64() == 1.0)?;
    node.inputs[4] = match [expr.op(left), expr.op(right)] {
        [Op::Input(i), Op::Input(j)] if i != j => per_column(&map.inputs[i + j - input], seen, &node.outputs[0])?,
        [Op::Input(_), Op::Const(scale)] | [Op::Const(scale), Op::Input(_)] => b.filled(F32, columns, scale),
        _ => return None,
    };
    Some(node)
}

fn with_rounding(b: &mut Builder, map: &Node) -> Result<Option<(usize, Node)>> {
    let Some((grid, seen)) = Grid::written_by(b, map) else { return Ok(None) };
    let step = b.values.literal(&grid.scale).map(|step| step.to_f64()).filter(|step| step.is_normal() && *step > 0.0);
    let found = product_of(b, map, &seen).filter(|_| grid.zero.is_uniform());
    let input = map.inputs.iter().position(|x| *x == seen);
    let (Some(step), Some(mut node), Some(input)) = (step, found, input) else { return Ok(None) };
    let Some((epilogue, _)) = node.epilogue_mut().filter(|(epilogue, _)| !epilogue.residual) else { return Ok(None) };
    // The scales, the bias and the bounds all come to count in steps of the grid.
    epilogue.clamp = epilogue.clamp.map(|bounds| bounds.map(|bound| bound / step as f32));
    for operand in &mut node.inputs[4..] {
        *operand = b.map([&*operand], |[x]| x / step)?;
        b.make_constant(operand);
    }
    node.inputs.insert(5, grid.zero.permuted(&[]));
    Ok(Some((input, node)))
}
