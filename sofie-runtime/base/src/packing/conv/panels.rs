//! Weights as one packed matrix for each group, with a row for each tap and channel and a column for each filter.

use super::Conv;
use crate::Fault;
use crate::packing::gemm::{self, PANEL, panel_width};

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv) -> usize {
    group_len(conv).saturating_mul(conv.groups)
}

/// Packs `weights`, whose shape is `[groups × filters, channels, taps]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    conv.check_packing(weights, packed, packed_len(conv))?;
    pack_taps(conv, weights, [conv.taps(), conv.terms()], 0..conv.taps(), packed);
    Ok(())
}

/// Packs the taps in the given order. In `weights`, a group's channels and filters are `strides` apart.
pub(super) fn pack_taps(
    conv: &Conv,
    weights: &[f32],
    [channel_stride, filter_stride]: [usize; 2],
    order: impl Iterator<Item = usize> + Clone,
    packed: &mut [f32],
) {
    let packed = &mut packed[..packed_len(conv)];
    if packed.is_empty() {
        return;
    }
    packed.fill(0.0);
    let (terms, width) = (conv.terms(), panel_width(conv.filters));
    for (matrix, weights) in packed.chunks_exact_mut(group_len(conv)).zip(weights.chunks(terms * conv.filters)) {
        for (panel, first) in matrix.chunks_mut(terms * width).zip((0..conv.filters).step_by(PANEL)) {
            let columns = PANEL.min(conv.filters - first);
            for (rows, tap) in panel.chunks_exact_mut(conv.channels * width).zip(order.clone()) {
                for channel in 0..conv.channels {
                    // A bare loop, because build scripts run it unoptimised on every weight.
                    let (from, mut column) = (first * filter_stride + channel * channel_stride + tap, 0);
                    while column < columns {
                        rows[channel * width + column] = weights[from + column * filter_stride];
                        column += 1;
                    }
                }
            }
        }
    }
}

/// Floats in the matrix of one group.
#[inline]
pub fn group_len(conv: &Conv) -> usize {
    gemm::packed_len(conv.terms(), conv.filters)
}
