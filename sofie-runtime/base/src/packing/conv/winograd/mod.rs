//! Convolution by Winograd's algorithm. `tile` is the number of outputs along a transformed axis.

pub mod points;
mod weights;

use crate::element::product;
use crate::packing::cache::odd_lines;
use crate::packing::conv::{Conv, FEWEST_CHANNELS};
use crate::packing::gemm::{STRIP, TILE_ROWS, even_share};
use crate::reference::window::Axis;

pub use weights::{pack, packed_len};

/// The most slices of depth in a batch of tiles.
const SLICES: usize = 36;

/// Whether this method can compute the layer with tiles of this many outputs.
#[inline]
pub fn suits(conv: &Conv, tile: usize) -> bool {
    Scheme::new(conv, tile).is_some()
}

/// Multiply-adds for each pair of an input and an output channel, if this method suits the layer.
#[inline]
pub fn multiplications(conv: &Conv, tile: usize) -> Option<usize> {
    let scheme = Scheme::new(conv, tile)?;
    Some(product([scheme.tiles(conv), conv.axes[0].output, conv.axes[0].kernel, scheme.points()]))
}

/// Floats of scratch memory for one thread.
#[inline]
pub fn scratch_len(conv: &Conv, tile: usize) -> usize {
    Scheme::new(conv, tile).map_or(0, |scheme| Plan::new(conv, scheme, 1).scratch_len())
}

/// The transforms of a layer's height and width.
#[derive(Clone, Copy)]
pub struct Scheme {
    pub inputs: [usize; 2],
    pub outputs: [usize; 2],
}

impl Scheme {
    #[inline]
    pub fn new(conv: &Conv, tile: usize) -> Option<Self> {
        let [depth, height, width] = conv.axes;
        let (square, last_strip) = (height.kernel != 1, conv.filters.wrapping_sub(1) % STRIP + 1);
        let suited = conv.groups == 1
            && conv.channels.min(conv.filters).min(last_strip) >= FEWEST_CHANNELS
            && [depth.stride, depth.dilation, height.stride, width.stride] == [1; 4]
            && depth.kernel.min(height.dilation).min(width.dilation) > 0
            && (!square || height.kernel == width.kernel)
            && (!conv.pooled || [height.dilation, width.dilation] == [1; 2]);
        let size = tile.checked_add(width.kernel)?.checked_sub(1).filter(|_| suited)?;
        // Rounding errors multiply across axes, so squares stop at six points and only lines have eight.
        let has_kernel = match (square, conv.pooled) {
            (true, false) => matches!((size, tile), (4, 2) | (6, 2..=4)),
            (true, true) => (size, tile) == (6, 4),
            (false, pooled) => !pooled && matches!((size, tile), (6, 4) | (8, 2 | 4)),
        };
        let both = |len| [if square { len } else { 1 }, len];
        has_kernel.then(|| Self { inputs: both(size), outputs: both(tile) })
    }

    /// Values in a transformed tile.
    #[inline]
    pub fn points(&self) -> usize {
        self.inputs[0] * self.inputs[1]
    }

    /// Tiles along the height and the width. The outputs of a tile are a dilation apart, so tiles interleave.
    #[inline]
    pub fn grid(&self, conv: &Conv) -> [usize; 2] {
        let count = |Axis { output, dilation, .. }, tile: usize| {
            let span = dilation.saturating_mul(tile);
            output / span * dilation + dilation.min(output % span)
        };
        [count(conv.axes[1], self.outputs[0]), count(conv.axes[2], self.outputs[1])]
    }

    #[inline]
    pub fn tiles(&self, conv: &Conv) -> usize {
        product([conv.batch, product(self.grid(conv))])
    }
}

/// How a layer is cut into tasks, and how a task lays out its scratch memory.
///
/// For each point there is a matrix of transformed inputs and one of products, with a row for each tile and slice.
/// Slices are adjacent, so the taps in depth of one output are one run of floats.
pub struct Plan {
    pub scheme: Scheme,
    /// The most tiles, output slices and filters in a task.
    pub tiles: usize,
    pub slices: usize,
    pub filters: usize,
    /// Floats from one point's inputs to the next's, and the same for the products.
    pub inputs_stride: usize,
    pub products_stride: usize,
    /// Floats in a row of products.
    pub strip: usize,
}

impl Plan {
    #[inline]
    pub fn new(conv: &Conv, scheme: Scheme, threads: usize) -> Self {
        let (depth, all) = (conv.axes[0], scheme.tiles(conv));
        let slices = even_share(depth.output, SLICES, 1);
        let (height, strip) = (depth.span(slices), conv.filters.min(STRIP));
        // Every task reads all the weights, so the farther away they are, the more rows it takes to repay that.
        let weights = weights::len(conv, &scheme);
        let cached = 10 * 1024 / product([scheme.points(), conv.channels.saturating_add(strip)]);
        let rows = if weights > 400 * 1024 {
            66
        } else if weights > 48 * 1024 {
            30
        } else {
            18
        }
        .max(cached.min(96));
        let unit = if height == 1 { TILE_ROWS } else { 1 };
        let mut tiles = even_share(all, (rows / height).max(1), unit).min(all.max(1));
        let (batches, mut filters) = (product([all.div_ceil(tiles), depth.output.div_ceil(slices)]), conv.filters);
        if batches < threads && filters > STRIP {
            // Transforming the inputs twice costs less than fetching the weights twice.
            filters = filters.div_ceil(threads / batches.max(1)).next_multiple_of(STRIP);
        } else if threads > 1 {
            tiles = all.div_ceil(all.div_ceil(tiles).next_multiple_of(threads)).next_multiple_of(unit).min(tiles);
        }
        let stride = |width| odd_lines(product([tiles, height, width]));
        Self {
            scheme,
            tiles,
            slices,
            filters,
            inputs_stride: stride(conv.channels),
            products_stride: stride(strip),
            strip,
        }
    }

    #[inline]
    pub fn scratch_len(&self) -> usize {
        product([self.scheme.points(), self.inputs_stride.saturating_add(self.products_stride)])
    }
}
