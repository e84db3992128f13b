//! Roughly how long each method takes, in cycles of a core that does two multiply-adds of 16 floats in each.
//!
//! The figures are fitted to measurements. They never come from the host, so a model compiles alike everywhere.

use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::winograd;

use super::method::Method;

const LANES: usize = 16;
/// Floats of weights that are still in a cache when the next run needs them.
const CACHED: usize = 64 * 1024;

/// With `bf16`, the cycles are those of a CPU that multiplies it, at twice the rate of `f32`.
pub(super) fn cycles(method: Method, conv: &Conv, bf16: bool) -> f64 {
    let (len, arithmetic) = (method.packed_len(conv) / if bf16 { 2 } else { 1 }, arithmetic(method, conv, bf16));
    // Prefetching hides about half of the shorter of the two. Large weights also cost memory and time to start.
    let (fetching, bulk) = if len > CACHED { (len as f64 * 0.5, len as f64 * 0.1) } else { (len as f64 * 0.1, 0.0) };
    arithmetic.max(fetching) + arithmetic.min(fetching) / 2.0 + bulk
}

/// A pooling of 2 × 2 after the layer.
pub(super) fn pooling(conv: &Conv) -> f64 {
    conv.pixels() as f64 * vectors(conv.filters.saturating_mul(conv.groups)) * 4.0
}

fn vectors(floats: usize) -> f64 {
    floats.div_ceil(LANES) as f64
}

fn arithmetic(method: Method, conv: &Conv, bf16: bool) -> f64 {
    let ([depth, height, width], pixels) = (conv.axes, conv.pixels() as f64 * conv.groups as f64);
    let (taps, terms) = (conv.taps() as f64, conv.terms() as f64);
    let (channels, filters, columns) = (conv.channels as f64, conv.filters as f64, vectors(conv.filters));
    // A tile of one vector has too few sums to hide their latency.
    let in_matmul = if bf16 { 0.27 * columns.max(1.4) + 0.06 } else { 0.52 * columns.max(1.4) };
    let waste = |size: usize, unit: usize| size.div_ceil(unit) as f64 * unit as f64 / size.max(1) as f64;
    match method {
        Method::Depthwise => pixels * filters / LANES as f64 * (terms * 0.7 + 2.0),
        Method::Direct => {
            let in_tile = terms * columns * if terms > 512.0 { 0.65 } else { 0.57 } + 4.0 * columns;
            pixels * (in_tile * waste(width.output, 4) + channels / 4.0) + 600.0
        }
        Method::Dots => pixels * filters * (taps * vectors(conv.channels) * 0.9 + 7.0) * waste(width.output, 7),
        Method::Indirect | Method::Transposed => pixels * (terms * in_matmul + taps * 5.0 + 3.0 * columns),
        Method::Paired { winograd } => {
            // Each step loads a weight besides its inputs, and a short tile waits for its sums.
            let tile = width.output.div_ceil(width.output.div_ceil(15).max(1)).max(1) as f64;
            let steps = terms * (if winograd { 2.0 / 3.0 } else { 1.0 }) * (tile + 1.0).max(4.0) / tile / 2.0;
            let lines = if conv.pooled { 1.0 } else { waste(height.output, 2) };
            let strained = if conv.terms() > 512 { 1.15 } else { 1.0 };
            pixels * lines * ((steps * strained + 2.0) * columns + channels * depth.kernel as f64 / 6.0)
        }
        Method::Planar => {
            let line = width.output as f64 + (width.kernel - 1) as f64 * width.dilation as f64;
            let staging = channels * if depth.kernel > 1 { 3.0 } else { 1.5 };
            let in_tile = terms * (0.05 + 0.036 * conv.filters.next_power_of_two() as f64);
            pixels * (in_tile * line / width.output.max(1) as f64 + staging + filters) + 800.0
        }
        Method::Winograd { tile } => {
            let products = winograd::multiplications(conv, tile).unwrap_or(usize::MAX) as f64;
            let transforms = (vectors(conv.channels) + columns) / depth.kernel as f64 * (3.5 + tile as f64 * 0.75);
            products * (channels * in_matmul + transforms + 1.0) + 4000.0
        }
    }
}
