//! Reorders the weights of a dense layer in place of its input, where flattening an image would have to copy that.

use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{MatMul, Program, Tensor};

use super::fused::FusedMatMul;
use crate::Options;

pub fn reorder_flattened_weights(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, mut node| {
        if let Some(FusedMatMul { matmul, .. }) = node.get_mut()
            && let Some([rows, weights]) = reordered(b, matmul)
        {
            matmul.a = rows.into();
            matmul.b = b.reshape(&weights, &matmul.b.values.shape)?.into();
        }
        b.push(node);
        Ok(())
    })
}

/// The rows of a matmul as they lie before their copy, and the weights with their first axis split and ordered alike.
fn reordered(b: &Builder, matmul: &MatMul) -> Option<[Tensor; 2]> {
    let (rows, weights) = (&matmul.a.values, &matmul.b.values);
    let copy = b.sole_producer(rows).filter(|_| matmul.b.quantization.is_none())?;
    let (source, written) = (copy.copied()?, &copy.outputs[0]);
    let is_flattened = rows.rank() == 2 && rows.is_dense() && written.is_dense() && b.values.is_whole(rows);
    let is_own = b.values.is_constant(weights) && b.reads(weights) == 0;
    if !(is_flattened && is_own && source.rank() > 2 && source.shape[0] == rows.shape[0]) {
        return None;
    }
    let within = source.indexed(0, 0).memory_order()?;
    let order: Vec<usize> = [0].into_iter().chain(within.iter().map(|axis| axis + 1)).collect();
    let weights = weights.unflattened(0, &source.shape[1..]).permuted(&[&within[..], &[within.len()]].concat());
    Some([source.permuted(&order).reshaped(&rows.shape)?, weights])
}
