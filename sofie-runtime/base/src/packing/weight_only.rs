//! The layouts of a packed `k × n` matrix of `f16` or quantised weights, which are the same for every instruction set.
//!
//! The columns are cut into panels of [`PANEL`]. A panel is a run of lines of [`PANEL`] words, and a line holds a few
//! steps of `k`. A word has those steps of one column, the first in its lowest bits, except that a line of `f16` is
//! two whole rows of the panel. Each block of quantised values starts with a line of scales, and perhaps one of
//! offsets.

use crate::packing::gemm::{PANEL, STRIP};

/// How weights are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    kind: Kind,
    /// Lines of weights in a block.
    block: usize,
    /// Lines before them: none, the scales, or the scales and the offsets.
    header: usize,
}

/// The type of one stored weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    F16,
    Bytes,
    Nibbles,
}

impl Format {
    pub const F16: Self = Self { kind: Kind::F16, block: usize::MAX, header: 0 };

    /// `(value - 128) × scale`, with a scale for each `block` steps of a column. `block` is rounded up to whole lines.
    #[inline]
    pub const fn bytes(block: usize) -> Self {
        Self { kind: Kind::Bytes, block: block.saturating_sub(1) / 4 + 1, header: 1 }
    }

    /// `(value - 8) × scale`, as for [`Format::bytes`].
    #[inline]
    pub const fn nibbles(block: usize) -> Self {
        Self { kind: Kind::Nibbles, block: block.saturating_sub(1) / 8 + 1, header: 1 }
    }

    /// Gives each block of quantised values a zero point of its own.
    #[inline]
    pub const fn with_zeros(self) -> Self {
        Self { header: if self.header == 0 { 0 } else { 2 }, ..self }
    }

    #[inline(always)]
    pub const fn kind(self) -> Kind {
        self.kind
    }

    /// Lines of weights in a block, and lines of quantisation parameters before them.
    #[inline(always)]
    pub const fn block_lines(self) -> [usize; 2] {
        [self.block, self.header]
    }

    /// Steps of `k` in a line.
    #[inline(always)]
    pub const fn steps(self) -> usize {
        match self.kind {
            Kind::F16 => 2,
            Kind::Bytes => 4,
            Kind::Nibbles => 8,
        }
    }

    /// Lines in a panel.
    #[inline]
    pub const fn lines(self, k: usize) -> usize {
        let lines = k.div_ceil(self.steps());
        lines.saturating_add(lines.div_ceil(self.block).saturating_mul(self.header))
    }

    /// Words in a packed `k × n` matrix, or `usize::MAX` if that overflows.
    #[inline]
    pub const fn packed_len(self, k: usize, n: usize) -> usize {
        self.lines(k).saturating_mul(n.div_ceil(PANEL)).saturating_mul(PANEL)
    }

    /// Writes column `at` to `out`, which starts as zeros and is [`Format::packed_len`] long. `values` has the bits of
    /// its `k` weights. A quantised format takes a scale for each block, and with zero points one of those too.
    ///
    /// # Panics
    /// If one of the slices is too short.
    pub fn pack_column<T: Copy + Into<u32>>(self, at: usize, values: &[T], parameters: [&[f32]; 2], out: &mut [i32]) {
        let (steps, lane, [scales, zeros]) = (self.steps(), at % PANEL, parameters);
        let panel = &mut out[at / PANEL * self.lines(values.len()) * PANEL..];
        let (bits, mut line) = (32 / steps, 0);
        for (block, values) in values.chunks(self.block.saturating_mul(steps)).enumerate() {
            if self.header > 0 {
                panel[line * PANEL + lane] = scales[block].to_bits().cast_signed();
            }
            if self.header > 1 {
                panel[(line + 1) * PANEL + lane] = (-zeros[block] * scales[block]).to_bits().cast_signed();
            }
            line += self.header;
            // A plain loop, because a build script runs this unoptimised.
            let mut i = 0;
            while i < values.len() {
                let (word, place) = match self.kind {
                    Kind::F16 => ((i % 2 * PANEL + lane) / 2, lane % 2),
                    _ => (lane, i % steps),
                };
                let value = values[i].into() & ((1 << bits) - 1);
                panel[(line + i / steps) * PANEL + word] |= (value << (place * bits)).cast_signed();
                i += 1;
            }
            line += values.len().div_ceil(steps);
        }
    }
}

/// Steps of `k` that are widened at a time. It is a multiple of the steps in any line.
pub const DEPTH: usize = 128;

/// The floats of scratch memory that a matmul takes on each thread.
#[inline]
pub const fn scratch(k: usize) -> usize {
    let row = k.saturating_add(PANEL) / PANEL * PANEL;
    if row > DEPTH * STRIP { row } else { DEPTH * STRIP }
}

/// The words of one row of activations that is quantised for the 4-bit weights of `format`: for each block its scale
/// and its sum, and then two words for each of its lines.
#[inline]
pub const fn quantized_row_len(format: Format, k: usize) -> usize {
    let lines = k.div_ceil(format.steps());
    lines.saturating_add(lines.div_ceil(format.block)).saturating_mul(2)
}
