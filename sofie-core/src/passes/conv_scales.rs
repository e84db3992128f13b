//! Folds a scale and a shift for each channel, such as a batch norm, into the convolution before it.

use sofie_base::ElementType::F32;

use super::dense_scales::{Line, lines};
use crate::ir::builder::Builder;
use crate::ir::{Conv, Epilogue, Node, Primitive, Program, Tensor};
use crate::{Result, fallible};

pub fn fold_conv_scales(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let folded = node.expr().and_then(|_| (0..node.inputs.len()).find_map(|input| folded(b, &node, input)));
        b.push_merged(folded.unwrap_or(node));
        Ok(())
    })
}

/// The convolution that writes one input of `map`, changed to do the map's work too.
fn folded(b: &mut Builder, map: &Node, input: usize) -> Option<Node> {
    let seen = &map.inputs[input];
    let node = b.sole_producer(seen).filter(|_| b.values.is_whole(seen) && seen.is_laid_out_like(&map.outputs[0]))?;
    let Primitive::Conv(conv @ Conv { epilogue: Epilogue { residual: false, clamp: None, .. }, .. }) = &node.primitive
    else {
        return None;
    };
    let (mut conv, mut inputs, y) = (conv.clone(), node.inputs.clone(), node.outputs[0].clone());
    // Training leaves many a channel with a scale of 0, so no slope is too small.
    let lines = lines(b, map, input, &y, 0.0).filter(|_| y.ty == F32)?;
    let bias = inputs.split_off(2).pop().map_or(Some(vec![0.0; lines.len()].into()), |bias| b.values.floats(&bias))?;
    let bias =
        bias.iter().zip(&lines).map(|(&bias, line)| (f64::from(bias) * line.slope + line.shift) as f32).collect();
    if lines.iter().any(|line| line.slope != 1.0) {
        inputs[1] = scaled(b, &inputs[1], &conv, &lines)?;
    }
    inputs.push(b.vector::<f32>(bias));
    conv.epilogue.bias = true;
    b.take_producer(seen);
    let outputs = vec![Tensor { value: map.outputs[0].value, ..y }];
    Some(Node { primitive: Primitive::Conv(conv), inputs, outputs, origins: vec![] })
}

/// The weights of each filter times its slope, unless other nodes read them too.
fn scaled(b: &mut Builder, weights: &Tensor, conv: &Conv, lines: &[Line]) -> Option<Tensor> {
    let shape = weights.fixed_shape().filter(|_| b.reads(weights) <= 1 && !weights.is_empty())?;
    let mut floats = fallible::owned(b.values.floats(weights)?).ok()?;
    let (filters, run) = (lines.len() / conv.groups, shape[1 + usize::from(conv.transposed)..].iter().product());
    let group_len = floats.len() / conv.groups;
    for (group, lines) in floats.chunks_mut(group_len).zip(lines.chunks(filters)) {
        for (run, line) in group.chunks_mut(run).zip(lines.iter().cycle()) {
            // A bare loop, because build scripts run it unoptimised on every weight.
            let (slope, mut at) = (line.slope as f32, run.len());
            while at > 0 {
                at -= 1;
                run[at] *= slope;
            }
        }
    }
    let scaled = b.vector(floats).unflattened(0, &weights.shape);
    b.name_after(&scaled, weights);
    Some(scaled)
}
