//! Merges the dense layers that make the queries, keys and values of an attention from one input into a single product.

use sofie_base::ElementType::F32;

use crate::ir::builder::Builder;
use crate::ir::{Epilogue, Node, Primitive, Program, Tensor};
use crate::{Dim, Result, fallible};

pub fn merge_projections(program: &mut Program) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Primitive::Attention(_) = node.primitive {
            // In attention to another sequence, only the keys and the values share their input.
            for first in [0, 1] {
                if merge(b, &mut node.inputs[first..3])? {
                    break;
                }
            }
        }
        b.push(node);
        Ok(())
    })
}

/// The product with constant weights and bias that writes `x` for the node in hand alone.
fn projection(b: &Builder, x: &Tensor) -> Option<Node> {
    let node = b.sole_producer(x)?;
    let is_plain = matches!(node.primitive, Primitive::MatMul(Epilogue { residual: false, clamp: None, .. }));
    let is_constant = |x: &Tensor| x.ty == F32 && b.values.is_constant(x) && b.reads(x) == 1 && !x.is_empty();
    (is_plain && node.inputs[1].rank() == 2 && node.inputs[1..].iter().all(is_constant)).then(|| node.clone())
}

/// Makes `operands` views of one product, if they are projections of one input.
fn merge(b: &mut Builder, operands: &mut [Tensor]) -> Result<bool> {
    let layers: Option<Vec<Node>> = operands.iter().map(|x| projection(b, x)).collect();
    let Some(layers) = layers.filter(|all| all.iter().all(|layer| layer.inputs[0] == all[0].inputs[0])) else {
        return Ok(false);
    };
    let (x, width) = (&layers[0].inputs[0], layers.iter().map(|layer| &layer.outputs[0].shape[1]).sum::<Dim>());
    let (y, mut start, mut views) = (b.fresh(F32, &[x.shape[0].clone(), width.clone()])?, Dim::ZERO, Vec::new());
    for (operand, layer) in operands.iter().zip(&layers) {
        let written = &layer.outputs[0];
        let Some(view) = y.sliced(1, &start, &written.shape[1]).seen_as(written, operand) else { return Ok(false) };
        start = start + &written.shape[1];
        views.push(view);
    }

    let Some([weights, bias]) = side_by_side(b, &layers) else { return Ok(false) };
    let weights = b.vector(weights).unflattened(0, &[width, x.shape[1].clone()]).transposed();
    b.name_after(&weights, &layers[0].inputs[1]);
    let inputs = vec![x.clone(), weights, b.vector(bias)];
    let attention = std::mem::take(&mut b.origins);
    operands.iter().rev().for_each(|operand| _ = b.take_producer(operand));
    b.add_into(Primitive::MatMul(Epilogue { bias: true, ..Epilogue::default() }), inputs, vec![y]);
    b.origins = attention;
    operands.clone_from_slice(&views);
    Ok(true)
}

/// The weights of all the layers, a column at a time, and their biases.
fn side_by_side(b: &Builder, layers: &[Node]) -> Option<[Vec<f32>; 2]> {
    let (mut weights, mut biases) = (Vec::new(), Vec::new());
    for layer in layers {
        weights.push(b.values.floats(&layer.inputs[1].transposed())?);
        biases.push(match layer.inputs.get(2) {
            Some(bias) => b.values.floats(bias)?,
            None => fallible::zeros(layer.inputs[1].shape[1].to_usize()?).ok()?.into(),
        });
    }
    Some([fallible::joined(&weights).ok()?, fallible::joined(&biases).ok()?])
}
