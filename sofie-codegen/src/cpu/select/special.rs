//! The kernels for the long tail.

use sofie_base::ElementType::I64;
use sofie_base::packing::MOST_WRITTEN;
use sofie_base::packing::svm;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Special, SquaredDistances, Tensor};
use sofie_core::{Error, Result};

use super::{no_memory, packed_floats, with_dense_operands};
use crate::cpu::kernels::PanelDistances;

pub(super) fn special(b: &mut Builder, special: Special, outputs: &[Tensor]) -> Result<()> {
    if outputs.len() > MOST_WRITTEN {
        return Err(Error::limit(format!("it has {} outputs, but the limit is {MOST_WRITTEN}", outputs.len())));
    }
    match &special {
        Special::SquaredDistances(distances) => {
            let SquaredDistances { x, vectors } = &**distances;
            let panels = vector_panels(b, vectors).ok_or_else(no_memory)?;
            with_dense_operands(b, PanelDistances { x: x.clone(), panels }, outputs)
        }
        // The kernel sorts the positions of the slices in one more output.
        Special::Unique(unique) => {
            let order = b.fresh(I64, &unique.x.shape[..1])?;
            with_dense_operands(b, special, &[outputs, &[order]].concat())
        }
        _ => with_dense_operands(b, special, outputs),
    }
}

/// The rows of a constant matrix in panels, in which the same feature of several rows is adjacent.
fn vector_panels(b: &mut Builder, vectors: &Tensor) -> Option<Tensor> {
    let &[count, width] = vectors.fixed_shape()?.as_slice() else { return None };
    packed_floats(b, svm::packed_len([width, count]), |b, panels| {
        svm::pack([width, count], &b.values.floats(vectors)?, panels);
        Some(())
    })
}
