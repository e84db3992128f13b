//! The layout of support vectors: panels that hold the first feature of [`PANEL`] vectors, then the second, and so on.

/// The support vectors in a panel.
pub const PANEL: usize = 64;

/// Floats in `count` packed vectors, or `usize::MAX` if that overflows.
pub const fn packed_len([features, count]: [usize; 2]) -> usize {
    count.div_ceil(PANEL).saturating_mul(PANEL).saturating_mul(features)
}

/// Writes `vectors`, which is `[count, features]`, to `out`, which starts as zeros and is [`packed_len`] long.
pub fn pack([features, count]: [usize; 2], vectors: &[f32], out: &mut [f32]) {
    for (at, &number) in vectors[..count * features].iter().enumerate() {
        let (vector, feature) = (at / features, at % features);
        out[(vector / PANEL * features + feature) * PANEL + vector % PANEL] = number;
    }
}
