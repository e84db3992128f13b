//! The kernels for attention and for recurrent layers.

use sofie_base::ElementType::{F32, F64};
use sofie_base::packing::gemm::packed_len;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::fields::Operation;
use sofie_core::ir::{Attention, Cell, Recurrent, RecurrentGradient, Special, Tensor, inverse};

use super::{Selector, with_dense_operands};
use crate::cpu::kernels::{Kernel, PackPanels, RecurrentCells, TiledAttention};

/// The kernel takes the heads in the order in which their results lie, and the queries anywhere among them.
pub(super) fn attention(b: &mut Builder, mut attention: Attention, output: &Tensor) -> Result<()> {
    let (heads, in_memory) = (output.rank() - 2, output.likely_order());
    let order: Vec<usize> = in_memory.iter().copied().filter(|&axis| axis < heads).chain([heads, heads + 1]).collect();
    let interleaved = in_memory[inverse(&in_memory)[heads]..].iter().filter(|&&axis| axis < heads).count();
    for x in attention.operands_mut() {
        *x = x.permuted(&order);
    }
    b.add_into(Kernel::from(TiledAttention { attention, interleaved }), vec![output.clone()]);
    Ok(())
}

impl Selector<'_> {
    pub(super) fn recurrent(&mut self, b: &mut Builder, mut layer: Recurrent, outputs: &[Tensor]) -> Result<()> {
        let hidden = &outputs[0].shape[2];
        // The layout of packed weights follows from their size, so that has to be known.
        let ty = if outputs[0].ty == F32 && hidden.fixed().is_some() { F32 } else { F64 };
        for state in [&mut layer.initial_hidden, &mut layer.initial_cell] {
            state.take_if(|state| b.values.is_zero(state));
        }
        let mut candidate_weights = None;
        if let Cell::Gru { .. } = layer.recurrence.cell {
            candidate_weights = Some(layer.weights.sliced(1, hidden * 2, hidden));
            layer.weights = layer.weights.sliced(1, 0, hidden * 2);
        }
        let mut kernel = RecurrentCells { layer, candidate_weights };
        if ty == F32 {
            for weights in [&mut kernel.layer.weights].into_iter().chain(&mut kernel.candidate_weights) {
                *weights = self.in_panels(b, weights)?;
            }
        } else {
            for x in kernel.operands_mut().into_iter().filter(|x| x.ty == F32) {
                *x = b.cast(x, ty)?;
            }
        }
        let results: Vec<Tensor> = outputs.iter().map(|y| b.fresh(ty, &y.shape)).collect::<Result<_>>()?;
        with_dense_operands(b, kernel, &results)?;
        for (output, y) in outputs.iter().zip(&results) {
            let y = b.cast(y, output.ty)?;
            b.assign(output, &y);
        }
        Ok(())
    }

    pub(super) fn recurrent_gradient(
        &mut self,
        b: &mut Builder,
        op: &RecurrentGradient,
        outputs: &[Tensor],
    ) -> Result<()> {
        let weights = self.in_panels(b, &op.weights)?;
        with_dense_operands(b, Special::from(RecurrentGradient { weights, ..op.clone() }), outputs)
    }

    /// Weights of fixed sizes in panels. Those that are not constant are packed in each run.
    fn in_panels(&mut self, b: &mut Builder, weights: &Tensor) -> Result<Tensor> {
        if weights.is_empty() {
            return Ok(weights.clone());
        }
        if let Some(packed) = self.panels(b, weights) {
            return Ok(packed);
        }
        let [k, n] = [0, 1].map(|axis| weights.shape[axis].to_usize().unwrap_or(0));
        b.add(Kernel::from(PackPanels { weights: weights.clone() }), F32, &[packed_len(k, n).into()])
    }
}
