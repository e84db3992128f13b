//! Joins small dense layers, their activations, and the `Concat` of `Gather`s before them into [`Layers`].

use sofie_base::ElementType::F32;
use sofie_base::packing::chain::MOST_PARTS;

use crate::ir::builder::Builder;
use crate::ir::{Epilogue, Layer, Layers, Node, Primitive, Program, Tensor};
use crate::{Dim, Result};

/// Past these a layer gains more from the cache blocking and the threads of the general product.
const MOST_WIDTH: usize = 1024;
const MOST_IN_LAYER: usize = 1 << 16;
/// Each block of rows reads all the weights, so they should stay in the second-level cache.
const MOST_IN_ALL: i64 = 1 << 17;
const MOST_LAYERS: usize = 32;

pub fn join_layers(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let joined = match &node.primitive {
            Primitive::MatMul(epilogue) if is_small(b, &node, epilogue) => Some(with_layer(b, &node, epilogue)),
            Primitive::Map(_) => with_activation(b, &node),
            Primitive::Softmax { log: false } => with_softmax(b, &node),
            _ => None,
        };
        b.push_merged(joined.unwrap_or(node));
        Ok(())
    })
}

fn is_small(b: &Builder, product: &Node, epilogue: &Epilogue) -> bool {
    let (weights, [bias, residual]) = (&product.inputs[1], epilogue.operands(&product.inputs));
    let Some(&[k, n]) = weights.fixed_shape().as_deref() else { return false };
    let fits = k.min(n) > 0 && k.max(n) <= MOST_WIDTH && k * n <= MOST_IN_LAYER;
    let is_constant = b.values.is_constant(weights) && bias.is_none_or(|bias| b.values.is_constant(bias));
    fits && is_constant && weights.ty == F32 && residual.is_none()
}

/// The product as the last of the layers before it, or else as a first one.
fn with_layer(b: &mut Builder, product: &Node, epilogue: &Epilogue) -> Node {
    let (x, weights) = (&product.inputs[0], &product.inputs[1]);
    let (mut layers, mut inputs) = take_layers(b, x, weights).unwrap_or_else(|| take_parts(b, x));
    let bias = epilogue.operands(&product.inputs)[0].cloned();
    inputs.extend([weights.clone(), bias.unwrap_or_else(|| b.filled(F32, &weights.shape[1..], 0.0))]);
    layers.layers.push(Layer { clamp: epilogue.clamp, activation: None });
    Node { primitive: Primitive::Layers(layers), inputs, outputs: product.outputs.clone(), origins: vec![] }
}

/// The layers that write `x`, if there is room for one more with these weights.
fn take_layers(b: &mut Builder, x: &Tensor, weights: &Tensor) -> Option<(Layers, Vec<Tensor>)> {
    let producer = b.whole_producer(x)?;
    let Primitive::Layers(layers) = &producer.primitive else { return None };
    let held: Dim = layers.constants(&producer.inputs).iter().map(|[weights, _]| weights.count()).sum();
    if layers.softmax || layers.layers.len() >= MOST_LAYERS || !(held + weights.count()).is_at_most(MOST_IN_ALL) {
        return None;
    }
    Some((layers.clone(), b.take_producer(x)?.inputs))
}

/// No layer yet, and the parts that `x` is made of.
fn take_parts(b: &mut Builder, x: &Tensor) -> (Layers, Vec<Tensor>) {
    let parts = columns(b, x).inspect(|_| _ = b.take_producer(x)).unwrap_or_else(|| vec![x.clone()]);
    let (mut picked, mut inputs) = (Vec::new(), Vec::new());
    for part in &parts {
        let picks = picks(b, part).inspect(|_| _ = b.take_producer(part));
        picked.push(picks.is_some());
        inputs.extend(picks.map_or_else(|| vec![part.clone()], Vec::from));
    }
    (Layers { picked, layers: vec![], softmax: false }, inputs)
}

/// The matrices that a `Concat` puts side by side to make `x`.
fn columns(b: &Builder, x: &Tensor) -> Option<Vec<Tensor>> {
    let concat = b.sole_producer(x).filter(|concat| concat.inputs.len() <= MOST_PARTS)?;
    let (written, last) = (&concat.outputs[0], concat.outputs[0].rank().checked_sub(1)?);
    let is_rows = x.offset.is(0) && written.shape[last] == x.shape[1] && written.count() == x.count();
    if !(concat.primitive == Primitive::Concat(last) && is_rows && written.reshaped(&x.shape)?.is_laid_out_like(x)) {
        return None;
    }
    concat.inputs.iter().map(|part| part.reshaped(&[x.shape[0].clone(), part.shape[last].clone()])).collect()
}

/// The table and the indices from which a `Gather` makes the rows of `x`.
fn picks(b: &Builder, x: &Tensor) -> Option<[Tensor; 2]> {
    let gather = b.sole_producer(x).filter(|gather| gather.primitive == Primitive::Gather(0))?;
    let (table, indices) = (&gather.inputs[0], &gather.inputs[1]);
    let is_rows = table.rank() == 2 && table.shape[1] == x.shape[1] && indices.count() == x.shape[0];
    if !(is_rows && x.offset.is(0) && x.is_dense() && gather.outputs[0].is_dense()) {
        return None;
    }
    Some([table.clone(), indices.reshaped(&x.shape[..1])?])
}

/// The layers before `softmax`, with it as their end.
fn with_softmax(b: &mut Builder, softmax: &Node) -> Option<Node> {
    let (x, y) = (&softmax.inputs[0], &softmax.outputs[0]);
    let is_open = |node: &&Node| matches!(&node.primitive, Primitive::Layers(layers) if !layers.softmax);
    let width = b.sole_producer(x).filter(is_open)?.outputs[0].shape.last();
    (b.values.is_whole(x) && x.is_dense() && y.is_dense() && x.shape.last() == width).then_some(())?;
    let mut node = b.take_producer(x)?;
    if let Primitive::Layers(layers) = &mut node.primitive {
        layers.softmax = true;
    }
    node.outputs[0].value = y.value;
    Some(node)
}

/// The layers before `map`, with it as their last activation.
fn with_activation(b: &mut Builder, map: &Node) -> Option<Node> {
    let ([x], expr) = (&map.inputs[..], map.expr().filter(|expr| expr.is_vector())?) else { return None };
    let is_open = |node: &&Node| matches!(&node.primitive, Primitive::Layers(layers) if layers.is_open());
    b.sole_producer(x).filter(is_open).filter(|_| b.values.is_whole(x) && x.is_laid_out_like(&map.outputs[0]))?;
    let mut node = b.take_producer(x)?;
    if let Primitive::Layers(Layers { layers, .. }) = &mut node.primitive {
        layers.last_mut()?.activation = Some(expr.clone());
    }
    node.outputs[0].value = map.outputs[0].value;
    Some(node)
}
