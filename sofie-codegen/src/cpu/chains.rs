//! Joins small dense layers, their activations, and the concatenation of gathers before them into one chain.
//!
//! A block of rows then passes all the layers while it is in the first-level cache.

use sofie_base::ElementType::F32;
use sofie_base::packing::chain::MOST_PARTS;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::Expr;
use sofie_core::ir::{Concat, Gather, Node, Precision, Program, Softmax, Target, Tensor};
use sofie_core::{Dim, Result, records};

use super::fused::FusedMatMul;
use crate::Options;

/// Past these a layer gains more from the cache blocking and the threads of the general matmul.
const MOST_WIDTH: usize = 1024;
const MOST_IN_LAYER: usize = 1 << 16;
/// Each block of rows reads all the weights, so they should stay in the second-level cache.
const MOST_IN_ALL: i64 = 1 << 17;
const MOST_LAYERS: usize = 32;

records! {
    /// Sends each row of a matrix through every layer.
    pub struct FusedChain {
        /// Side by side, they are that matrix.
        parts: Vec<ChainPart>,
        layers: Vec<DenseLayer>,
        /// Whether a softmax of each row follows the last layer.
        softmax: bool,
    }

    pub struct ChainPart {
        x: Tensor,
        /// The rows of `x` to gather. Without them, all in their order.
        indices: Option<Tensor>,
    }

    /// `activation(clamp(x × weights + bias))`, with constant weights and bias.
    pub struct DenseLayer {
        weights: Tensor,
        bias: Tensor,
        clamp: Option<[f32; 2]>,
        /// It has one input, and runs on vectors.
        activation: Option<Expr>,
    }
}

pub fn chain_dense_layers(program: &mut Program, options: &Options) -> Result<()> {
    // A chain pads its weights.
    if options.compact {
        return Ok(());
    }
    program.rewrite(|b, node| {
        if let Some((x, layer)) = small_layer(b, &node) {
            let mut chain = take_chain(b, &x, &layer).unwrap_or_else(|| start_chain(b, &x));
            chain.layers.push(layer);
            b.add_into(Target::new(chain), node.outputs);
        } else if let Some((x, chain)) = with_softmax(b, &node) {
            let written = b.take_producer(x).map(|producer| producer.outputs).unwrap_or_default();
            b.add_into(Target::new(chain), vec![Tensor { value: node.outputs[0].value, ..written[0].clone() }]);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// The input and the layer, if `node` is a dense layer that is small enough for a chain.
fn small_layer(b: &mut Builder, node: &Node) -> Option<(Tensor, DenseLayer)> {
    let FusedMatMul { matmul, epilogue } = node.get()?;
    let [x, weights] = matmul.floats()?.map(Tensor::clone);
    let &[k, n] = weights.fixed_shape()?.as_slice() else { return None };
    let fits = k.min(n) > 0 && k.max(n) <= MOST_WIDTH && k * n <= MOST_IN_LAYER;
    let is_constant = b.values.is_constant(&weights) && epilogue.bias.iter().all(|bias| b.values.is_constant(bias));
    if !fits || !is_constant || epilogue.residual.is_some() || matmul.precision != Precision::Full {
        return None;
    }
    let bias = epilogue.bias.clone().unwrap_or_else(|| b.filled(F32, &[n.into()], 0.0));
    Some((x, DenseLayer { weights, bias, clamp: epilogue.clamp, activation: epilogue.activation.clone() }))
}

/// The chain that writes `x`, if there is room in it for `next`.
fn take_chain(b: &mut Builder, x: &Tensor, next: &DenseLayer) -> Option<FusedChain> {
    let chain = b.whole_producer(x)?.get::<FusedChain>()?;
    let weights: Dim = chain.layers.iter().chain([next]).map(|layer| layer.weights.count()).sum();
    if chain.softmax || chain.layers.len() >= MOST_LAYERS || !weights.is_at_most(MOST_IN_ALL) {
        return None;
    }
    let chain = chain.clone();
    b.take_producer(x);
    Some(chain)
}

/// A chain without layers, of the parts that `x` is made of.
fn start_chain(b: &mut Builder, x: &Tensor) -> FusedChain {
    let matrices = concatenated(b, x);
    if matrices.is_some() {
        b.take_producer(x);
    }
    let mut parts = Vec::new();
    for matrix in matrices.unwrap_or_else(|| vec![x.clone()]) {
        let part = gathered(b, &matrix);
        if part.is_some() {
            b.take_producer(&matrix);
        }
        parts.push(part.unwrap_or(ChainPart { x: matrix, indices: None }));
    }
    FusedChain { parts, layers: vec![], softmax: false }
}

/// The matrices that a `Concat` puts side by side to make `x`.
fn concatenated(b: &Builder, x: &Tensor) -> Option<Vec<Tensor>> {
    let node = b.sole_producer(x)?;
    let concat = node.get::<Concat>().filter(|concat| concat.parts.len() <= MOST_PARTS)?;
    let (written, last) = (&node.outputs[0], node.outputs[0].rank() - 1);
    let is_rows = x.offset.is(0) && written.shape[last] == x.shape[1] && written.count() == x.count();
    if !(concat.axis == last && is_rows && written.reshaped(&x.shape)?.is_laid_out_like(x)) {
        return None;
    }
    concat.parts.iter().map(|part| part.reshaped(&[x.shape[0].clone(), part.shape[last].clone()])).collect()
}

/// The table and the indices from which a `Gather` makes the rows of `x`.
fn gathered(b: &Builder, x: &Tensor) -> Option<ChainPart> {
    let node = b.sole_producer(x)?;
    let Gather { x: table, axis: 0, indices } = node.get()? else { return None };
    let is_rows = table.rank() == 2 && table.shape[1] == x.shape[1] && indices.count() == x.shape[0];
    if !(is_rows && x.offset.is(0) && x.is_dense() && node.outputs[0].is_dense()) {
        return None;
    }
    Some(ChainPart { x: table.clone(), indices: Some(indices.reshaped(&x.shape[..1])?) })
}

/// If `node` is a softmax: its input, and the chain that writes that, with the softmax as its end.
fn with_softmax<'n>(b: &Builder, node: &'n Node) -> Option<(&'n Tensor, FusedChain)> {
    let Softmax { x, log: false } = node.get()? else { return None };
    let producer = b.elementwise_producer(x, &node.outputs[0])?;
    let chain = producer.get::<FusedChain>().filter(|chain| !chain.softmax)?;
    let is_over_rows = x.is_dense() && x.shape.last() == producer.outputs[0].shape.last();
    is_over_rows.then(|| (x, FusedChain { softmax: true, ..chain.clone() }))
}
