//! Packed weights, as `f32` or as `bf16`.

use sofie_base::packing::bf16;

use super::block::{BlockRunner, Panels};

/// Weights in panels. Floats convert into it, and [`bf16`](crate::kernels::bf16) makes the other kind.
#[derive(Clone, Copy, Debug)]
pub struct Packed<'a> {
    pub(crate) words: &'a [f32],
    /// As a pointer, the tiles for `bf16` are only in the programs that use them.
    pub(crate) bf16: Option<Runners>,
}

/// What runs the blocks of weights in `bf16`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Runners {
    pub any: BlockRunner,
    /// For a whole GEMM of a row or two, whose time goes into fetching the weights.
    pub few_rows: BlockRunner,
}

impl<'a, T: AsRef<[f32]> + ?Sized> From<&'a T> for Packed<'a> {
    #[inline]
    fn from(floats: &'a T) -> Self {
        Self { words: floats.as_ref(), bf16: None }
    }
}

impl Packed<'_> {
    /// The words that hold `len` packed weights, in matrices of `n` columns and a multiple of `k` rows. `None` if such
    /// matrices have no form in this type.
    #[inline]
    pub(crate) fn words_for(&self, len: usize, [k, n]: [usize; 2]) -> Option<usize> {
        if self.bf16.is_some() { bf16::suits(k, n).then_some(len / 2) } else { Some(len) }
    }

    /// Whether it has the words that [`Packed::words_for`] asks for.
    #[inline]
    pub(crate) fn holds(&self, len: usize, matrix: [usize; 2]) -> bool {
        self.words_for(len, matrix).is_some_and(|words| words <= self.words.len())
    }

    /// The weights for a whole GEMM of so many rows.
    #[inline]
    pub(crate) fn for_rows(self, rows: usize) -> Self {
        let bf16 = self.bf16.map(|all| if rows <= 2 { Runners { any: all.few_rows, ..all } } else { all });
        Self { bf16, ..self }
    }

    /// The `k × n` matrix that follows `start` weights.
    #[inline]
    pub(crate) fn matrix(&self, start: usize, [k, n]: [usize; 2]) -> Panels {
        let first = self.words.as_ptr().wrapping_add(start >> u32::from(self.bf16.is_some()));
        Panels { bf16: self.bf16.map(|runners| runners.any), ..Panels::packed(first, k, n) }
    }
}
