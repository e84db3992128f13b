//! Moves a bias, a residual, a clamp and an activation into the matmul or the convolution before them.

use sofie_base::ElementType::F32;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Op};
use sofie_core::ir::{Map, Program, Tensor};

use super::fused::Growing;
use super::region::{SharedFormulas, runs_on_vectors};
use crate::Options;

pub fn fuse_epilogues(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        if let Some(map) = node.get::<Map>().filter(|map| map.expr.ty() == F32) {
            // The later of two producers takes the other's output as its residual.
            let mut inputs: Vec<usize> = (0..map.inputs.len()).collect();
            inputs.sort_by_key(|&input| std::cmp::Reverse(b.position_of_producer(&map.inputs[input])));
            for input in inputs {
                if let Some(layer) = absorbing(b, map, input, &node.outputs[0]) {
                    layer.replace_map(b, &map.inputs[input], &node.outputs[0]);
                    return Ok(());
                }
            }
        }
        b.push(node);
        Ok(())
    })
}

/// An activation is any formula of one float. It comes last in an epilogue, so this runs when the rest is in place.
pub fn fuse_activations(program: &mut Program, _: &Options) -> Result<()> {
    let shared = SharedFormulas::of(program);
    program.rewrite(|b, node| {
        if let Some(Map { expr, inputs }) = node.get()
            && let [x @ Tensor { ty: F32, .. }] = &inputs[..]
            && expr.ty() == F32
            && runs_on_vectors(expr)
            && !shared.has(expr)
            && let Some(mut layer) = Growing::before(b, x, &node.outputs[0])
            && layer.epilogue().activation.is_none()
        {
            layer.epilogue().activation = Some(expr.clone());
            layer.replace_map(b, x, &node.outputs[0]);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// The layer that writes one input of `map`, changed to do the map's work too.
fn absorbing(b: &mut Builder, map: &Map, input: usize, output: &Tensor) -> Option<Growing> {
    let (expr, x) = (&map.expr, &map.inputs[input]);
    let mut layer = Growing::before(b, x, output).filter(Growing::writes_floats)?;
    let (written, axis) = (layer.written.clone(), layer.channel_axis());
    let epilogue = layer.epilogue();
    if let Some([low, high]) = expr.as_clamp() {
        let earlier = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        epilogue.clamp = Some(earlier.map(|bound| bound.max(low as f32).min(high as f32)));
        return Some(layer);
    }
    let Op::Binary(Binary::Add, left, right) = expr.op(expr.root()) else { return None };
    if epilogue.clamp.is_some() || epilogue.residual.is_some() {
        return None;
    }
    let term = match [expr.op(left), expr.op(right)] {
        [Op::Input(i), Op::Input(j)] if i != j => map.inputs[i + j - input].seen_as(x, &written)?,
        [Op::Input(_), Op::Const(value)] | [Op::Const(value), Op::Input(_)] => b.filled(F32, &written.shape, value),
        _ => return None,
    };
    match term.only_along(axis) {
        Some(bias) if epilogue.bias.is_none() => epilogue.bias = Some(bias),
        _ if term.is_laid_out_like(&written) => epilogue.residual = Some(term),
        _ => return None,
    }
    Some(layer)
}
