//! Depthwise convolution, in which each channel is a group of its own, and groups of only a few channels.

use crate::Fault;
use crate::element::product;
use crate::packing::conv::{Conv, FEWEST_CHANNELS};

/// With more filters in a group, the other methods fill their vectors.
pub const MOST_FILTERS: usize = 8;

/// Whether this method can compute the layer. It can if one vector of the input has all that a vector of results reads
/// of one channel of their groups.
#[inline]
pub fn suits(conv: &Conv) -> bool {
    let is_narrow = conv.filters <= MOST_FILTERS && (1..=conv.filters).contains(&conv.channels);
    let is_aligned = conv.channels == 1 || conv.filters.is_power_of_two();
    is_narrow
        && is_aligned
        && conv.groups > 1
        && product([conv.groups, conv.filters]) >= FEWEST_CHANNELS
        && !conv.pooled
}

/// Whether each group has one channel and one filter.
#[inline]
pub fn is_one_to_one(conv: &Conv) -> bool {
    conv.channels == 1 && conv.filters == 1
}

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv) -> usize {
    product([conv.terms(), conv.groups, conv.filters])
}

/// Turns `weights` from `[groups × filters, channels, taps]` to `[channels, taps, groups × filters]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv) {
        return Err(conv.unsuited());
    }
    conv.check_packing(weights, packed, packed_len(conv))?;
    let filters = conv.groups * conv.filters;
    for (filter, terms) in weights.chunks_exact(conv.terms()).take(filters).enumerate() {
        for (term, &weight) in terms.iter().enumerate() {
            packed[term * filters + filter] = weight;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(_: &Conv) -> usize {
    0
}
