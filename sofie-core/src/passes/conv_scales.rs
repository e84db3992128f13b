//! Folds a scale and a shift for each channel, such as a batch norm, into the convolution before it.

use super::affine::{Affine, per_channel};
use crate::ir::builder::Builder;
use crate::ir::{Conv, ConvGeometry, Map, Program, Tensor};
use crate::{Result, fallible};

pub fn fold_conv_scales(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        if let Some(map) = node.get::<Map>() {
            for (input, x) in map.inputs.iter().enumerate() {
                if let Some((conv, y)) = folded(b, map, input, &node.outputs[0]) {
                    b.absorb_producer(x, conv, y);
                    return Ok(());
                }
            }
        }
        b.push(node);
        Ok(())
    })
}

/// The convolution that writes one input of `map`, changed to do the map's work too, and its new output.
fn folded(b: &mut Builder, map: &Map, input: usize, output: &Tensor) -> Option<(Conv, Tensor)> {
    let producer = b.elementwise_producer(&map.inputs[input], output)?;
    let (mut conv, y) = (producer.get::<Conv>()?.clone(), producer.outputs[0].clone());
    let weights = conv.weights.floats()?.clone();
    // Training leaves many a channel with a scale of 0, so none is too small.
    let channels = per_channel(b, map, input, &y, 0.0)?;
    let bias = match &conv.bias {
        Some(bias) => b.values.floats(bias)?,
        None => vec![0.0; channels.len()].into(),
    };
    let shifted = |(&bias, affine): (&f32, &Affine)| (f64::from(bias) * affine.scale + affine.shift) as f32;
    let bias = bias.iter().zip(&channels).map(shifted).collect();
    if channels.iter().any(|affine| affine.scale != 1.0) {
        conv.weights = scaled(b, &weights, &conv.geometry, &channels)?.into();
    }
    conv.bias = Some(b.vector::<f32>(bias));
    Some((conv, Tensor { value: output.value, ..y }))
}

/// The weights of each filter times its scale, unless other nodes read them too.
fn scaled(b: &mut Builder, weights: &Tensor, geometry: &ConvGeometry, channels: &[Affine]) -> Option<Tensor> {
    let shape = weights.fixed_shape().filter(|_| b.reads(weights) <= 1 && !weights.is_empty())?;
    let mut floats = fallible::owned(b.values.floats(weights)?).ok()?;
    let filters = channels.len() / geometry.groups;
    let run = shape[1 + usize::from(geometry.transposed)..].iter().product();
    let group_len = floats.len() / geometry.groups;
    for (group, channels) in floats.chunks_mut(group_len).zip(channels.chunks(filters)) {
        for (run, affine) in group.chunks_mut(run).zip(channels.iter().cycle()) {
            // A bare loop, because build scripts run it unoptimised on every weight.
            let (scale, mut at) = (affine.scale as f32, run.len());
            while at > 0 {
                at -= 1;
                run[at] *= scale;
            }
        }
    }
    let scaled = b.vector(floats).unflattened(0, &weights.shape);
    b.name_after(&scaled, weights);
    Some(scaled)
}
