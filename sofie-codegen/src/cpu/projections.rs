//! Merges the dense layers that make the queries, keys and values of an attention from one input into a single matmul.

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Attention, MatMul, Precision, Program, Target, Tensor};
use sofie_core::{Dim, Result, fallible};

use super::fused::{Epilogue, FusedMatMul};
use crate::Options;

pub fn merge_projections(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Some(Attention { queries, keys, values, .. }) = node.get_mut() {
            // In attention to another sequence, only the keys and the values share their input.
            if !merge(b, &mut [queries, keys, values])? {
                merge(b, &mut [keys, values])?;
            }
        }
        b.push(node);
        Ok(())
    })
}

/// A dense layer of `f32` whose weights and bias are constants of its own.
struct Projection {
    x: Tensor,
    weights: Tensor,
    bias: Option<Tensor>,
    precision: Precision,
    written: Tensor,
}

impl Projection {
    /// The one that writes `operand` for the current node alone.
    fn of(b: &Builder, operand: &Tensor) -> Option<Self> {
        let node = b.sole_producer(operand)?;
        let FusedMatMul { matmul, epilogue: Epilogue { bias, residual: None, clamp: None, .. } } = node.get()? else {
            return None;
        };
        let [x, weights] = matmul.floats()?.map(Tensor::clone);
        let is_own = |x: &Tensor| b.values.is_constant(x) && b.reads(x) == 1 && !x.is_empty();
        let is_dense_layer = weights.rank() == 2 && is_own(&weights) && bias.iter().all(is_own);
        is_dense_layer.then(|| Self {
            x,
            weights,
            bias: bias.clone(),
            precision: matmul.precision,
            written: node.outputs[0].clone(),
        })
    }
}

/// Makes `operands` views of one matmul, if they are projections of one input.
fn merge(b: &mut Builder, operands: &mut [&mut Tensor]) -> Result<bool> {
    let layers: Option<Vec<Projection>> = operands.iter().map(|x| Projection::of(b, x)).collect();
    let Some(layers) =
        layers.filter(|all| all.iter().all(|layer| (&layer.x, layer.precision) == (&all[0].x, all[0].precision)))
    else {
        return Ok(false);
    };
    let (x, width) = (&layers[0].x, layers.iter().map(|layer| &layer.written.shape[1]).sum::<Dim>());
    let (y, mut start, mut views) = (b.fresh(F32, &[x.shape[0].clone(), width.clone()])?, Dim::ZERO, Vec::new());
    for (operand, Projection { written, .. }) in operands.iter().zip(&layers) {
        let Some(view) = y.sliced(1, &start, &written.shape[1]).seen_as(written, operand) else { return Ok(false) };
        start = start + &written.shape[1];
        views.push(view);
    }

    let Some([weights, bias]) = side_by_side(b, &layers) else { return Ok(false) };
    let weights = b.vector(weights).unflattened(0, &[width, x.shape[1].clone()]).transposed();
    b.name_after(&weights, &layers[0].weights);
    let merged = FusedMatMul::new(MatMul {
        bias: Some(b.vector(bias)),
        precision: layers[0].precision,
        ..MatMul::new(x.clone(), weights)
    });
    let origins_of_attention = std::mem::take(&mut b.origins);
    for (operand, view) in operands.iter_mut().zip(views).rev() {
        b.take_producer(operand);
        **operand = view;
    }
    b.add_into(Target::new(merged), vec![y]);
    b.origins = origins_of_attention;
    Ok(true)
}

/// The weights of all the layers, a column at a time, and their biases.
fn side_by_side(b: &Builder, layers: &[Projection]) -> Option<[Vec<f32>; 2]> {
    let (mut weights, mut biases) = (Vec::new(), Vec::new());
    for layer in layers {
        weights.push(b.values.floats(&layer.weights.transposed())?);
        biases.push(match &layer.bias {
            Some(bias) => b.values.floats(bias)?,
            None => fallible::zeros(layer.weights.shape[1].to_usize()?).ok()?.into(),
        });
    }
    Some([fallible::joined(&weights).ok()?, fallible::joined(&biases).ok()?])
}
