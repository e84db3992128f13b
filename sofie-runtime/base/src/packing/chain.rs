//! Chains of small dense layers: the layout of their weights, and how their rows are cut into blocks.

use super::gemm;
use crate::Strided;
use crate::packing::gemm::PANEL;

/// The most parts that the input of a chain is concatenated from.
pub const MOST_PARTS: usize = 8;
/// The most layers in a [tiny](ChainShape::is_tiny) chain, and the most floats in one of its rows.
pub const TINY_LAYERS: usize = 8;
pub const TINY_WIDTH: usize = 128;
/// Floats of weights that stay in the first-level cache. With more, fetching them hides what a tiny kernel saves.
const TINY_WEIGHTS: usize = 10 * 1024;

/// A dense layer of `k` inputs and `n` outputs. Its bias and then its weights are packed, each to whole cache lines.
#[derive(Clone, Copy, Debug)]
pub struct LayerShape {
    k: usize,
    n: usize,
}

impl LayerShape {
    /// # Panics
    /// If a size is 0 or above 16,384.
    pub const fn new(k: usize, n: usize) -> Self {
        assert!(
            k > 0 && n > 0 && k <= 1 << 14 && n <= 1 << 14,
            "a layer of a chain has 1 to 16,384 inputs and outputs"
        );
        Self { k, n }
    }

    /// Floats that this layer takes of the chain's weights, where each layer follows the one before.
    pub const fn packed_len(&self) -> usize {
        self.n.next_multiple_of(PANEL) + gemm::packed_len(self.k, self.n).next_multiple_of(PANEL)
    }

    /// Writes the `n` values of `bias` and the `k × n` `weights` to `out`, which is zeroed and [`Self::packed_len`]
    /// long.
    pub fn pack(&self, weights: Strided<f32>, bias: &[f32], out: &mut [f32]) {
        let Self { k, n } = *self;
        out[..n].copy_from_slice(bias);
        gemm::pack(k, n, weights, &mut out[n.next_multiple_of(PANEL)..][..gemm::packed_len(k, n)]);
    }
}

/// What the sizes of its layers say about a chain.
#[derive(Clone, Copy, Debug)]
pub struct ChainShape {
    layers: usize,
    first: LayerShape,
    last: LayerShape,
    /// Multiply-adds for one row: as they are, and with each layer's outputs padded to 8 and to 16 lanes.
    work: [usize; 3],
    /// Floats of all the packed layers.
    pub len: usize,
    /// The longest padded row.
    pub width: usize,
    /// Rows in a block.
    pub height: usize,
    /// The vector lengths, as a set of bits, at which a row in each lane is faster than padded rows: with two vectors
    /// of rows, and with one.
    pub across: [usize; 2],
}

impl ChainShape {
    /// # Panics
    /// If there is no layer, or one does not take what the one before gives.
    pub fn new(layers: &[LayerShape]) -> Self {
        layers[1..].iter().fold(Self::starting_with(layers[0]), |chain, &layer| chain.followed_by(layer))
    }

    /// A chain of one layer.
    pub const fn starting_with(first: LayerShape) -> Self {
        let width = first.k.next_multiple_of(PANEL);
        Self { layers: 0, first, last: first, work: [0; 3], len: 0, width, height: 0, across: [0; 2] }
            .followed_by(first)
    }

    /// The chain with one more layer.
    ///
    /// # Panics
    /// If that does not take what the last layer gives.
    pub const fn followed_by(mut self, layer: LayerShape) -> Self {
        let LayerShape { k, n } = layer;
        assert!(self.layers == 0 || k == self.last.n, "a layer does not take what the one before gives");
        self.layers += 1;
        self.last = layer;
        self.len = self.len.saturating_add(layer.packed_len());
        if n > self.width {
            self.width = n.next_multiple_of(PANEL);
        }
        self.work = [
            self.work[0].saturating_add(k * n),
            self.work[1].saturating_add(k * n.next_multiple_of(8)),
            self.work[2].saturating_add(k * n.next_multiple_of(16)),
        ];
        // With one vector of rows, every multiply-add needs a load of its own, which may halve the rate.
        self.across = [self.lanes_that_transpose(24), self.lanes_that_transpose(2)];
        // A layer's input and output, and a strip of its weights, share the first-level cache.
        self.height = match self.width {
            _ if self.across[0] != 0 => 32,
            ..=64 => 48,
            _ => 24,
        };
        self
    }

    /// The vector lengths at which padding costs more than transposing does with a margin of one part in `parts`.
    const fn lanes_that_transpose(&self, parts: usize) -> usize {
        /// Multiply-adds that take as long as transposing one column.
        const TRANSPOSING: usize = 8;
        let exact = self.work[0].saturating_add(TRANSPOSING * (self.first.k + self.last.n));
        let cost = exact.saturating_add(exact / parts);
        8 * (cost < self.work[1]) as usize + 16 * (cost < self.work[2]) as usize
    }

    /// Whether the chain is small enough for a kernel of its own that takes a single row.
    pub const fn is_tiny(&self) -> bool {
        self.layers <= TINY_LAYERS && self.width <= TINY_WIDTH && self.len <= TINY_WEIGHTS
    }

    /// Floats of scratch memory that each thread takes for an input of `rows` rows.
    #[inline]
    pub fn scratch(&self, rows: usize) -> usize {
        2 * rows.min(self.height) * self.width
    }

    /// The most floats of scratch memory that a gathered part of `rows` rows takes, for all threads together.
    pub fn shared_scratch(&self, rows: usize) -> usize {
        rows.saturating_mul(self.first.n.next_multiple_of(PANEL))
    }
}
