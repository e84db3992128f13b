//! Moves the scaling of an int8 matmul or convolution, and the rounding back to 8 bits, into its epilogue.

use sofie_base::ElementType::{F32, I32, U8};
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::{Binary, Op};
use sofie_core::ir::{Map, Node, Program, Quantized, Tensor};

use super::fused::{FusedConv, FusedMatMul, Growing};
use crate::Options;

/// Takes in the cast of the sums to floats, and then a factor for each channel.
pub fn fuse_int8_scales(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        if let Some(map) = node.get::<Map>().filter(|map| map.expr.ty() == F32) {
            for (input, x) in map.inputs.iter().enumerate() {
                if let Some(layer) = with_scales(b, map, input, &node.outputs[0]) {
                    layer.replace_map(b, x, &node.outputs[0]);
                    return Ok(());
                }
            }
        }
        b.push(node);
        Ok(())
    })
}

/// Takes in the quantisation of the floats. It runs once the rest of the epilogue is in place.
pub fn fuse_requantization(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        match with_rounding(b, &node)? {
            Some((layer, floats)) => layer.replace_map(b, &floats, &node.outputs[0]),
            None => b.push(node),
        }
        Ok(())
    })
}

/// The int8 layer that writes `x` for a map with this output.
fn int8_layer(b: &Builder, x: &Tensor, output: &Tensor) -> Option<Growing> {
    let producer = b.producer(x)?;
    let input = match producer.get::<FusedMatMul>() {
        Some(fused) => &fused.matmul.a,
        None => &producer.get::<FusedConv>()?.conv.x,
    };
    input.zero().and_then(|_| Growing::before(b, x, output))
}

fn with_scales(b: &mut Builder, map: &Map, input: usize, output: &Tensor) -> Option<Growing> {
    let (expr, x) = (&map.expr, &map.inputs[input]);
    let mut layer = int8_layer(b, x, output)?;
    let (written, axis) = (layer.written.clone(), layer.channel_axis());
    let (scales, channels) = (&mut layer.epilogue().scales, &written.shape[axis..=axis]);
    if let [(Op::Input(_), I32), (Op::Cast(_), F32)] = expr.ops() {
        *scales = Some(b.filled(F32, channels, 1.0));
        return Some(layer);
    }
    let Op::Binary(Binary::Mul, left, right) = expr.op(expr.root()) else { return None };
    if b.values.literal(scales.as_ref()?)?.to_f64() != 1.0 {
        return None;
    }
    *scales = Some(match [expr.op(left), expr.op(right)] {
        [Op::Input(i), Op::Input(j)] if i != j => map.inputs[i + j - input].seen_as(x, &written)?.only_along(axis)?,
        [Op::Input(_), Op::Const(scale)] | [Op::Const(scale), Op::Input(_)] => b.filled(F32, channels, scale),
        _ => return None,
    });
    Some(layer)
}

/// The layer whose floats `node` quantises, changed to do that too, and those floats.
fn with_rounding(b: &mut Builder, node: &Node) -> Result<Option<(Growing, Tensor)>> {
    let Some((quantized, floats)) = Quantized::quantized_by(b, node) else { return Ok(None) };
    let step =
        b.values.uniform(&quantized.scale).map(|step| step.to_f64()).filter(|step| step.is_normal() && *step > 0.0);
    let (Some(step), Some(mut layer)) = (step, int8_layer(b, &floats, &node.outputs[0])) else { return Ok(None) };
    let (takes_residual, channels) = (!layer.is_depthwise(), layer.written.shape[layer.channel_axis()].clone());
    let (epilogue, scale) = (layer.epilogue(), quantized.scale.permuted(&[]));
    // The bounds become part of the code, so they must not depend on a scale that may be replaced.
    let has_bounds = epilogue.clamp.iter().flatten().any(|bound| bound.is_normal());
    if epilogue.residual.is_some() && !takes_residual
        || !quantized.zero.is_uniform()
        || has_bounds && !b.values.may_inline(&scale)
    {
        return Ok(None);
    }
    if let Some(residual) = epilogue.residual.clone() {
        epilogue.residual_scale = Some(b.scalar(F32, 1.0));
        if let Some(bytes) =
            Quantized::int8_source(b, &residual).filter(|bytes| bytes.is_per_tensor() && bytes.values.ty == U8)
        {
            let bias = epilogue.bias.clone().unwrap_or_else(|| b.filled(F32, &[channels], 0.0));
            let [zero, own_scale] = [&bytes.zero, &bytes.scale].map(|x| x.permuted(&[]));
            let bias = b.map([&bias, &zero, &own_scale], |[bias, zero, scale]| bias - zero.cast(F32) * scale)?;
            b.make_constant(&bias);
            (epilogue.bias, epilogue.residual, epilogue.residual_scale) =
                (Some(bias), Some(bytes.values), Some(own_scale));
        }
    }
    // The scales, the bias and the bounds all come to count in steps of the result.
    epilogue.clamp = epilogue.clamp.map(|bounds| bounds.map(|bound| bound / step as f32));
    for operand in epilogue.scales.iter_mut().chain(&mut epilogue.bias).chain(&mut epilogue.residual_scale) {
        *operand = b.map([&*operand, &scale], |[x, step]| x / step)?;
        b.make_constant(operand);
    }
    epilogue.zero_point = Some(quantized.zero.permuted(&[]));
    Ok(Some((layer, floats)))
}
