//! The layouts of a packed `k × n` matrix of narrow weights, which are the same for every instruction set.
//!
//! The columns are cut into panels of [`PANEL`]. A panel is a run of lines of [`PANEL`] words, and a line holds a few
//! steps of `k`. A word has those steps of one column, the first in its lowest bits, except that a line of `f16` is
//! two whole rows of the panel. Each block of codes starts with a line of scales, and perhaps one of offsets.

use crate::kernels::gemm::PANEL;

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub(super) kind: Kind,
    /// Lines of weights in a block.
    pub(super) block: usize,
    /// Lines before them: none, the scales, or the scales and the offsets.
    pub(super) header: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    F16,
    Bf16,
    Bytes,
    Nibbles,
}

impl Format {
    pub const F16: Self = Self { kind: Kind::F16, block: usize::MAX, header: 0 };
    pub const BF16: Self = Self { kind: Kind::Bf16, block: usize::MAX, header: 0 };

    /// `(code - 128) × scale`, with a scale for each `block` steps of a column. `block` is rounded up to whole lines.
    pub const fn bytes(block: usize) -> Self {
        Self { kind: Kind::Bytes, block: block.saturating_sub(1) / 4 + 1, header: 1 }
    }

    /// `(code - 8) × scale`, as for [`Format::bytes`].
    pub const fn nibbles(block: usize) -> Self {
        Self { kind: Kind::Nibbles, block: block.saturating_sub(1) / 8 + 1, header: 1 }
    }

    /// Gives each block of codes a zero point of its own.
    pub const fn with_zeros(self) -> Self {
        Self { header: if self.header == 0 { 0 } else { 2 }, ..self }
    }

    /// Steps of `k` in a line.
    #[inline(always)]
    pub(super) const fn steps(self) -> usize {
        match self.kind {
            Kind::F16 | Kind::Bf16 => 2,
            Kind::Bytes => 4,
            Kind::Nibbles => 8,
        }
    }

    /// Lines in a panel.
    pub(super) const fn lines(self, k: usize) -> usize {
        let lines = k.div_ceil(self.steps());
        lines.saturating_add(lines.div_ceil(self.block).saturating_mul(self.header))
    }

    /// Words in a packed `k × n` matrix, or `usize::MAX` if that overflows.
    pub const fn packed_len(self, k: usize, n: usize) -> usize {
        self.lines(k).saturating_mul(n.div_ceil(PANEL)).saturating_mul(PANEL)
    }

    /// Writes column `at` to `out`, which starts as zeros and is [`Format::packed_len`] long. `codes` has the bits of
    /// its `k` weights. A format of codes takes a scale for each block, and with zero points one of those too.
    ///
    /// # Panics
    /// If one of the slices is too short.
    pub fn pack_column<T: Copy + Into<u32>>(self, at: usize, codes: &[T], grid: [&[f32]; 2], out: &mut [i32]) {
        let (steps, lane, [scales, zeros]) = (self.steps(), at % PANEL, grid);
        let panel = &mut out[at / PANEL * self.lines(codes.len()) * PANEL..];
        let (bits, mut line) = (32 / steps, 0);
        for (block, codes) in codes.chunks(self.block.saturating_mul(steps)).enumerate() {
            if self.header > 0 {
                panel[line * PANEL + lane] = scales[block].to_bits().cast_signed();
            }
            if self.header > 1 {
                panel[(line + 1) * PANEL + lane] = (-zeros[block] * scales[block]).to_bits().cast_signed();
            }
            line += self.header;
            // A plain loop, because a build script runs this unoptimised.
            let mut i = 0;
            while i < codes.len() {
                let (word, place) = match self.kind {
                    Kind::F16 => ((i % 2 * PANEL + lane) / 2, lane % 2),
                    _ => (lane, i % steps),
                };
                let code = codes[i].into() & ((1 << bits) - 1);
                panel[(line + i / steps) * PANEL + word] |= (code << (place * bits)).cast_signed();
                i += 1;
            }
            line += codes.len().div_ceil(steps);
        }
    }
}
