//! The weights of a matmul in int8 whose left operand is quantised at run time.
//!
//! The matrix is cut along `k` into blocks, so that an outlier coarsens only the values of its own block. Each block is
//! a [packed matrix](super::int8), followed by the scale of each of its columns, padded to whole panels.

use super::gemm::{PANEL, even_share};
use super::int8::{self, GROUP};

/// The most steps of `k` in a block. Each block costs one more pass over the result.
pub const MOST_STEPS: usize = 256;

/// The steps of `k` in every block but the last. It is a multiple of [`GROUP`].
#[inline]
pub fn block_len(k: usize) -> usize {
    even_share(k, MOST_STEPS, 4 * GROUP)
}

/// Words in a block of so many steps, with its scales.
#[inline]
pub fn words_in_block(steps: usize, n: usize) -> usize {
    int8::packed_len(steps, n).saturating_add(n.div_ceil(PANEL).saturating_mul(PANEL))
}

/// Words in a packed `k × n` matrix, or `usize::MAX` if that overflows.
#[inline]
pub fn packed_len(k: usize, n: usize) -> usize {
    let (whole, rest) = (k / block_len(k), k % block_len(k));
    let last = if rest > 0 { words_in_block(rest, n) } else { 0 };
    words_in_block(block_len(k), n).saturating_mul(whole).saturating_add(last)
}

/// Quantises and packs a matrix that is given as its `n` columns of `k` floats. `packed` is [`packed_len`] long.
#[cfg(feature = "alloc")]
pub fn pack(k: usize, n: usize, columns: &[f32], mut packed: &mut [i32]) -> Result<(), crate::Fault> {
    let mut bytes = crate::element::zeros::<i8>(block_len(k).saturating_mul(n))?;
    for start in (0..k).step_by(block_len(k)) {
        let steps = block_len(k).min(k - start);
        let block;
        (block, packed) = packed.split_at_mut(words_in_block(steps, n));
        let (matrix, scales) = block.split_at_mut(int8::packed_len(steps, n));
        for (column, (bytes, scale)) in bytes.chunks_mut(steps).zip(&mut scales[..n]).enumerate() {
            let floats = &columns[column * k + start..][..steps];
            *scale = crate::reference::quantize::quantize_weights(floats, bytes).to_bits().cast_signed();
        }
        int8::pack(steps, n, crate::Strided::new(&bytes, 0, &[1, steps as isize]), &[], matrix);
    }
    Ok(())
}
