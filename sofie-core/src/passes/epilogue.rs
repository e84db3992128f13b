//! Moves a bias, a residual and a clamp into the product or convolution before them, which applies them in registers.

use sofie_base::ElementType::F32;

use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Op};
use crate::ir::{Node, Program, Tensor};

pub fn fuse_epilogues(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        // The later of two producers takes the other's output as its residual.
        let mut inputs: Vec<usize> = (0..node.inputs.len()).collect();
        inputs.sort_by_key(|&input| std::cmp::Reverse(node.inputs[input].value));
        match inputs.into_iter().find_map(|input| Some((input, absorbed(b, &node, input)?))) {
            Some((input, merged)) => {
                b.take_producer(&node.inputs[input]);
                b.push_merged(merged);
            }
            None => b.push(node),
        }
        Ok(())
    })
}

/// The producer of one input of `map`, changed to do the map's work too.
fn absorbed(b: &mut Builder, map: &Node, input: usize) -> Option<Node> {
    let (expr, seen) = (map.expr().filter(|expr| expr.ty() == F32)?, &map.inputs[input]);
    let mut merged = b.sole_producer(seen).filter(|node| node.expr().is_none())?.clone();
    let written = merged.outputs[0].clone();
    if !(seen.ty == F32 && b.values.is_whole(seen) && seen.is_laid_out_like(&map.outputs[0])) {
        return None;
    }
    let (epilogue, axis) = merged.epilogue_mut()?;
    if let Some([low, high]) = expr.as_clamp() {
        let earlier = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        epilogue.clamp = Some(earlier.map(|bound| bound.max(low as f32).min(high as f32)));
    } else if epilogue.clamp.is_some() {
        return None;
    } else {
        let Op::Binary(Binary::Add, left, right) = expr.op(expr.root()) else { return None };
        let term = match [expr.op(left), expr.op(right)] {
            [Op::Input(i), Op::Input(j)] if i != j => map.inputs[i + j - input].seen_as(seen, &written)?,
            [Op::Input(_), Op::Const(value)] | [Op::Const(value), Op::Input(_)] => b.filled(F32, &written.shape, value),
            _ => return None,
        };
        let is_bias =
            (0..term.rank()).all(|other| other == axis || term.strides[other].is(0) || term.shape[other].is(1));
        let (flag, operand) = match () {
            () if epilogue.residual => return None,
            () if is_bias && !epilogue.bias => (&mut epilogue.bias, term.permuted(&[axis])),
            () if term.is_laid_out_like(&written) => (&mut epilogue.residual, term),
            () => return None,
        };
        *flag = true;
        merged.inputs.push(operand);
    }
    merged.outputs[0] = Tensor { value: map.outputs[0].value, ..written };
    Some(merged)
}
