//! Weights in `bf16`, which take half the room of the same [panels](super::gemm) of floats.
//!
//! Each two rows of a panel become one row of words, with the first of the two in the low half of each word.

use super::gemm::PANEL;

/// Whether a `k × n` matrix has pairs of rows, in panels of the full width.
#[inline]
pub const fn suits(k: usize, n: usize) -> bool {
    k.is_multiple_of(2) && n > PANEL / 2
}

/// The nearest `bf16`, with ties to even. NaN stays NaN.
#[inline(always)]
pub const fn rounded(x: f32) -> f32 {
    let bits = x.to_bits();
    let carried = if x.is_nan() { bits | 1 << 22 } else { bits + 0x7FFF + (bits >> 16 & 1) };
    f32::from_bits(carried & 0xFFFF_0000)
}

/// The word that holds two floats.
#[inline(always)]
pub const fn pair(first: f32, second: f32) -> i32 {
    (rounded(first).to_bits() >> 16 | rounded(second).to_bits()).cast_signed()
}

/// Narrows packed matrices that each [`suits`] this layout. `words` is half as long as `panels`.
pub fn narrow(panels: &[f32], words: &mut [i32]) {
    for (rows, words) in panels.chunks_exact(2 * PANEL).zip(words.chunks_exact_mut(PANEL)) {
        for (column, word) in words.iter_mut().enumerate() {
            *word = pair(rows[column], rows[PANEL + column]);
        }
    }
}
