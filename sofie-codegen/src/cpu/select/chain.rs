//! The kernels for chains of small dense layers.

use sofie_base::ElementType::F32;
use sofie_base::packing::chain::{ChainShape, LayerShape};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Softmax, Tensor};
use sofie_core::{Dim, Result};

use super::{Packing, Selector, no_memory, packed_floats, reduction};
use crate::cpu::chains::{DenseLayer, FusedChain};
use crate::cpu::kernels::{ChainLayer, ChainPart, DenseChain, Kernel, TinyChain, chain_layout, has_adjacent_columns};

/// Floats of weights that stay in the first-level cache from one run to the next.
const NEAREST_CACHE: usize = 8 * 1024;
/// A narrower layer saves less by skipping the inputs that are 0 than it costs to find them.
const LEAST_SKIPPING_WIDTH: usize = 33;
/// Each chain that is compiled for its own sizes adds to the time that the model takes to compile.
const MOST_TINY_CHAINS: usize = 4;

impl Selector<'_> {
    pub(super) fn chain(&mut self, b: &mut Builder, fused: &FusedChain, output: &Tensor) -> Result<()> {
        let mut layers: Vec<ChainLayer> = fused.layers.iter().map(sized).collect();
        let layout = chain_layout(&layers);
        let constants = fused.layers.iter().flat_map(|layer| [layer.weights.clone(), layer.bias.clone()]).collect();
        let packed =
            self.packed(b, Packing::Chain, constants, |b| pack(b, &layout, &fused.layers)).ok_or_else(no_memory)?;
        if !packed.count().is_at_most(NEAREST_CACHE) {
            for (layer, pair) in layers[1..].iter_mut().zip(fused.layers.windows(2)) {
                let follows_relu = matches!(pair[0], DenseLayer { clamp: Some([0.0, _]), activation: None, .. });
                layer.skips_zeros =
                    follows_relu && layer.outputs >= LEAST_SKIPPING_WIDTH && is_finite(b, &pair[1].weights);
            }
        }
        let mut parts = Vec::new();
        for ChainPart { x, indices } in &fused.parts {
            let x = if has_adjacent_columns(x) { x.clone() } else { b.dense(x)? };
            parts.push(ChainPart { x, indices: indices.as_ref().map(|indices| b.dense(indices)).transpose()? });
        }

        let is_plain = matches!(parts[..], [ChainPart { indices: None, .. }]);
        let is_tiny = is_plain && self.claim_tiny(&layers, &layout, &output.shape[0]);
        let chain = DenseChain { parts, layers, packed };
        if is_tiny {
            b.add_into(Kernel::from(TinyChain { chain, softmax: fused.softmax }), vec![output.clone()]);
        } else if fused.softmax {
            let x = b.add(Kernel::from(chain), F32, &output.shape)?;
            reduction::softmax(b, Softmax { x, log: false }, output)?;
        } else {
            b.add_into(Kernel::from(chain), vec![output.clone()]);
        }
        Ok(())
    }

    /// Whether the chain is compiled for its own sizes, to run a single row fast.
    fn claim_tiny(&mut self, layers: &[ChainLayer], layout: &[LayerShape], rows: &Dim) -> bool {
        if rows.is_at_least(2) || !ChainShape::new(layout).is_tiny() {
            return false;
        }
        if !self.tiny_chains.iter().any(|known| known == layers) {
            if self.tiny_chains.len() == MOST_TINY_CHAINS {
                return false;
            }
            self.tiny_chains.push(layers.to_vec());
        }
        true
    }
}

fn sized(layer: &DenseLayer) -> ChainLayer {
    let [inputs, outputs] = [0, 1].map(|axis| layer.weights.shape[axis].to_usize().unwrap_or(1));
    ChainLayer { inputs, outputs, clamp: layer.clamp, activation: layer.activation.clone(), skips_zeros: false }
}

fn pack(b: &mut Builder, layout: &[LayerShape], layers: &[DenseLayer]) -> Option<Tensor> {
    packed_floats(b, layout.iter().map(LayerShape::packed_len).sum(), |b, mut rest| {
        for (sizes, DenseLayer { weights, bias, .. }) in layout.iter().zip(layers) {
            let (data, strides) = b.values.backing::<f32>(weights)?;
            sizes.pack(strides.over(&data), &b.values.floats(bias)?, rest.split_off_mut(..sizes.packed_len())?);
        }
        Some(())
    })
}

fn is_finite(b: &Builder, weights: &Tensor) -> bool {
    b.values.floats(weights).is_some_and(|weights| weights.iter().all(|weight| weight.is_finite()))
}
