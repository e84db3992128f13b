//! Depthwise convolution, in which each channel is a group of its own.

use crate::Fault;
use crate::element::product;
use crate::packing::conv::{Conv, FEWEST_CHANNELS};

/// Whether this method can compute the layer.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    conv.channels == 1 && conv.filters == 1 && conv.groups >= FEWEST_CHANNELS && !conv.pooled
}

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv) -> usize {
    product([conv.taps(), conv.groups])
}

/// Turns `weights` from `[groups, taps]` to `[taps, groups]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv) {
        return Err(conv.unsuited());
    }
    conv.check_packing(weights, packed, packed_len(conv))?;
    for (group, taps) in weights.chunks_exact(conv.taps()).take(conv.groups).enumerate() {
        for (tap, &weight) in taps.iter().enumerate() {
            packed[tap * conv.groups + group] = weight;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(_: &Conv) -> usize {
    0
}
