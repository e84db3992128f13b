//! Convolution of many channels into very few filters, as dot products.

use crate::Fault;
use crate::element::product;
use crate::packing::conv::Conv;

/// Whether this method can compute the layer.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    conv.groups == 1 && !conv.pooled
}

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv) -> usize {
    product([conv.filters, conv.terms()])
}

/// Turns `weights` from `[filters, channels, taps]` to `[filters, taps, channels]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    conv.check_packing(weights, packed, packed_len(conv))?;
    let (taps, terms) = (conv.taps(), conv.terms());
    for (at, &weight) in weights.iter().enumerate().take(packed_len(conv)) {
        packed[at - at % terms + at % taps * conv.channels + at % terms / taps] = weight;
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(_: &Conv) -> usize {
    0
}
