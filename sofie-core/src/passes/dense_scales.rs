//! Folds a scale and a shift for each column, such as a batch norm, into the dense layer before it or after it.

use sofie_base::ElementType::F32;

use super::affine::{Affine, per_channel};
use crate::ir::builder::Builder;
use crate::ir::{Map, MatMul, Node, Program, Tensor};
use crate::{Result, fallible};

/// A larger shift of a layer's input, once it is in the bias, would cancel digits of the sums.
const MOST_SHIFT: f64 = 8.0;
/// A smaller factor might leave subnormal weights.
const LEAST_SCALE: f64 = 1e-12;
/// Weights that other nodes read too are copied by folding, which only small ones are worth.
const MOST_COPIED: i64 = 1 << 14;

pub fn fold_dense_scales(program: &mut Program) -> Result<()> {
    // Whether a fold is safe depends on the values.
    if program.values.replaceable_weights {
        return Ok(());
    }
    program.rewrite(|b, node| {
        let folded = match node.get::<Map>() {
            Some(map) => (0..map.inputs.len()).find_map(|input| fold_result(b, map, input, &node.outputs[0])),
            None => fold_input(b, &node),
        };
        match folded {
            Some((absorbed, dense, y)) => {
                let matmul = dense.into_matmul(b);
                b.absorb_producer(&absorbed, matmul, y);
            }
            None => b.push(node),
        }
        Ok(())
    })
}

/// A matmul of `f32` with constant weights and a constant bias.
struct Dense {
    x: Tensor,
    weights: Tensor,
    bias: Vec<f64>,
}

impl Dense {
    fn of(b: &Builder, node: &Node) -> Option<Self> {
        let matmul = node.get::<MatMul>()?;
        let [x, weights] = matmul.floats()?.map(Tensor::clone);
        if weights.rank() != 2 || !b.values.is_constant(&weights) || weights.is_empty() {
            return None;
        }
        let bias = match &matmul.bias {
            Some(bias) => b.values.floats(bias)?.iter().map(|&bias| bias.into()).collect(),
            None => vec![0.0; weights.shape[1].to_usize()?],
        };
        Some(Self { x, weights, bias })
    }

    /// Multiplies each row (`axis` 0) or column by its scale. `readers` of the weights are this layer's own.
    fn scale(&mut self, b: &mut Builder, axis: usize, affines: &[Affine], readers: usize) -> Option<()> {
        if affines.iter().all(|affine| affine.scale == 1.0) {
            return Some(());
        }
        if b.reads(&self.weights) > readers && !self.weights.count().is_at_most(MOST_COPIED) {
            return None;
        }
        let mut weights = fallible::owned(b.values.floats(&self.weights)?).ok()?;
        for (i, row) in weights.chunks_mut(self.bias.len()).enumerate() {
            for (j, weight) in row.iter_mut().enumerate() {
                *weight = (f64::from(*weight) * affines[if axis == 0 { i } else { j }].scale) as f32;
            }
        }
        let scaled = b.vector(weights).unflattened(0, &self.weights.shape);
        b.name_after(&scaled, &self.weights);
        self.weights = scaled;
        Some(())
    }

    fn into_matmul(self, b: &mut Builder) -> MatMul {
        let has_bias = self.bias.iter().any(|&bias| bias != 0.0);
        let bias = has_bias.then(|| b.vector(self.bias.iter().map(|&bias| bias as f32).collect()));
        MatMul { bias, ..MatMul::new(self.x, self.weights) }
    }
}

/// The tensor between a layer and a map, the layer that does the work of both, and its output.
type Folded = (Tensor, Dense, Tensor);

/// Folds `map` into the layer that writes one of its inputs.
fn fold_result(b: &mut Builder, map: &Map, input: usize, output: &Tensor) -> Option<Folded> {
    let between = &map.inputs[input];
    let producer = b.elementwise_producer(between, output)?;
    let (mut dense, y) = (Dense::of(b, producer)?, producer.outputs[0].clone());
    let columns = per_channel(b, map, input, &y, LEAST_SCALE)?;
    dense.scale(b, 1, &columns, 1)?;
    for (bias, affine) in dense.bias.iter_mut().zip(&columns) {
        *bias = *bias * affine.scale + affine.shift;
    }
    Some((between.clone(), dense, Tensor { value: output.value, ..y }))
}

/// Folds the map that writes the input of the layer `node` into that layer.
fn fold_input(b: &mut Builder, node: &Node) -> Option<Folded> {
    let mut dense = Dense::of(b, node)?;
    let producer = b.sole_producer(&dense.x).filter(|producer| producer.outputs[0].ty == F32)?;
    let map = producer.get::<Map>()?;
    let input = map.inputs.iter().position(|x| !b.values.is_constant(x))?;
    let x = map.inputs[input].seen_as(&producer.outputs[0], &dense.x).filter(|x| x.strides[1].is(1))?;
    let rows = per_channel(b, map, input, &x, LEAST_SCALE)?;
    if rows.iter().any(|affine| affine.shift.abs() > MOST_SHIFT) {
        return None;
    }
    if rows.iter().any(|affine| affine.shift != 0.0) {
        for (row, affine) in b.values.floats(&dense.weights)?.chunks(dense.bias.len()).zip(&rows) {
            dense.bias.iter_mut().zip(row).for_each(|(bias, &weight)| *bias += affine.shift * f64::from(weight));
        }
    }
    if !dense.bias.iter().all(|bias| bias.is_finite()) {
        return None;
    }
    dense.scale(b, 0, &rows, 0)?;
    let between = std::mem::replace(&mut dense.x, x);
    Some((between, dense, node.outputs[0].clone()))
}
