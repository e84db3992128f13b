//! Convolution by Winograd's algorithm, which trades most multiplications for a few additions.
//!
//! The width is transformed, and the height too if the window is square. Each point of a transformed tile then needs
//! one matrix product over the channels and the taps in depth. `tile` is the number of outputs along a transformed axis.
//!
//! An output is within [`ERROR_BOUND`] × its largest input × the sum of its filter's `|weights|`. A NaN or an
//! infinity in the input may reach every output of the tiles that read it.

mod ahead;
mod points;
mod tiles;
mod weights;

use core::ops::Range;

pub use weights::{pack, packed_len};

use super::Conv;
use super::memory::{FEWEST_CHANNELS, Operands, odd_lines, spread};
use super::window::{Axis, product};
use crate::engine::{Context, Fault};
use crate::kernels::gemm::block::{Block, Finish, Panels, Rows, STRIP, TILE_ROWS};
use crate::kernels::gemm::blocking::even_share;
use crate::kernels::gemm::{self, Epilogue};
use crate::simd::Isa;
use ahead::Ahead;
use tiles::Transforms;

/// See the [module](self)'s description.
pub const ERROR_BOUND: f32 = 2e-6;

/// The most slices of depth in a batch of tiles.
const SLICES: usize = 36;

/// Whether this method can compute the layer with tiles of this many outputs.
pub fn suits(conv: &Conv, tile: usize) -> bool {
    Scheme::new(conv, tile).is_some()
}

/// Multiply-adds for each pair of an input and an output channel, if this method suits the layer.
pub fn products(conv: &Conv, tile: usize) -> Option<usize> {
    let scheme = Scheme::new(conv, tile)?;
    Some(product([scheme.tiles(conv), conv.axes[0].output, conv.axes[0].kernel, scheme.points()]))
}

/// Floats of scratch memory for one thread.
pub fn scratch_len(conv: &Conv, tile: usize) -> usize {
    Scheme::new(conv, tile).map_or(0, |scheme| Plan::new(conv, scheme, 1).scratch_len())
}

/// `output = epilogue(input ⋆ weights)`
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    tile: usize,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let scheme = Scheme::new(conv, tile).ok_or_else(|| conv.unsuited())?;
    let weights = (packed, Some(weights::len(conv, &scheme)));
    let Some(operands) = &conv.operands(input, weights, &epilogue, output)? else { return Ok(()) };
    let cpu = cx.cpu.for_work(conv.work() / 2);
    let (plan, tiles, depth) = (Plan::new(conv, scheme, cpu.threads()), scheme.tiles(conv), conv.axes[0].output);
    let (layers, parts) = (depth.div_ceil(plan.slices), conv.filters.div_ceil(plan.filters));
    spread(cx, cpu, plan.scratch_len(), tiles.div_ceil(plan.tiles) * layers * parts, &|scratch, task| {
        let (first, z, filter) =
            (task / parts / layers * plan.tiles, task / parts % layers * plan.slices, task % parts * plan.filters);
        let batch = Batch {
            conv,
            operands,
            plan: &plan,
            tiles: first..tiles.min(first + plan.tiles),
            slices: z..depth.min(z + plan.slices),
        };
        batch.run(cpu.isa, filter..conv.filters.min(filter + plan.filters), scratch);
    })
}

/// The transforms of a layer's height and width.
#[derive(Clone, Copy)]
struct Scheme {
    inputs: [usize; 2],
    outputs: [usize; 2],
    transforms: Transforms,
}

impl Scheme {
    fn new(conv: &Conv, tile: usize) -> Option<Self> {
        let [depth, height, width] = conv.axes;
        let (square, last_strip) = (height.kernel != 1, conv.filters.wrapping_sub(1) % STRIP + 1);
        let suited = conv.groups == 1
            && conv.channels.min(conv.filters).min(last_strip) >= FEWEST_CHANNELS
            && [depth.stride, depth.dilation, height.stride, width.stride] == [1; 4]
            && depth.kernel.min(height.dilation).min(width.dilation) > 0
            && (!square || height.kernel == width.kernel)
            && (!conv.pooled || [height.dilation, width.dilation] == [1; 2]);
        let size = tile.checked_add(width.kernel)?.checked_sub(1).filter(|_| suited)?;
        let transforms = Transforms::find(square, size, tile, conv.pooled)?;
        let both = |len| [if square { len } else { 1 }, len];
        Some(Self { inputs: both(size), outputs: both(tile), transforms })
    }

    /// Values in a transformed tile.
    fn points(&self) -> usize {
        self.inputs[0] * self.inputs[1]
    }

    /// Tiles along the height and the width. The outputs of a tile are a dilation apart, so tiles interleave.
    fn grid(&self, conv: &Conv) -> [usize; 2] {
        let count = |Axis { output, dilation, .. }, tile: usize| {
            let span = dilation.saturating_mul(tile);
            output / span * dilation + dilation.min(output % span)
        };
        [count(conv.axes[1], self.outputs[0]), count(conv.axes[2], self.outputs[1])]
    }

    fn tiles(&self, conv: &Conv) -> usize {
        product([conv.batch, product(self.grid(conv))])
    }
}

/// How a layer is cut into tasks, and how a task lays out its scratch memory.
///
/// For each point there is a matrix of transformed inputs and one of products, with a row for each tile and slice.
/// Slices are adjacent, so the taps in depth of one output are one run of floats.
struct Plan {
    scheme: Scheme,
    /// The most tiles, output slices and filters in a task.
    tiles: usize,
    slices: usize,
    filters: usize,
    /// Floats from one point's inputs to the next's, and the same for the products.
    inputs_stride: usize,
    products_stride: usize,
    /// Floats in a row of products.
    strip: usize,
}

impl Plan {
    fn new(conv: &Conv, scheme: Scheme, threads: usize) -> Self {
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

    fn scratch_len(&self) -> usize {
        product([self.scheme.points(), self.inputs_stride.saturating_add(self.products_stride)])
    }
}

/// Some tiles over some output slices, of a layer whose operands have been checked.
struct Batch<'a> {
    conv: &'a Conv,
    operands: &'a Operands,
    plan: &'a Plan,
    tiles: Range<usize>,
    slices: Range<usize>,
}

impl Batch<'_> {
    /// Rows that each tile has in the matrices.
    #[inline(always)]
    fn height(&self) -> usize {
        self.slices.len() + self.conv.axes[0].kernel - 1
    }

    fn run(&self, isa: Isa, filters: Range<usize>, scratch: &mut [f32]) {
        let (conv, plan, points) = (self.conv, self.plan, self.plan.scheme.points());
        let (inputs, products) = scratch.split_at_mut(points * plan.inputs_stride);
        (plan.scheme.transforms.input)(isa, self, inputs);
        let terms = conv.axes[0].kernel * conv.channels;
        let mut ahead = Ahead::new(self, points * filters.len().div_ceil(STRIP));
        for filter in filters.clone().step_by(STRIP) {
            let columns = STRIP.min(filters.end - filter);
            let mut weights = self.operands.weights.wrapping_add(points * terms * filter);
            for point in 0..points {
                let next = weights.wrapping_add(gemm::packed_len(terms, columns));
                let block = Block {
                    // The rows that straddle two tiles are computed like the others and dropped.
                    rows: (self.tiles.len() - 1) * self.height() + self.slices.len(),
                    columns,
                    taps: 1,
                    depth: terms,
                    a: Rows::Strided {
                        first: inputs[point * plan.inputs_stride..].as_ptr(),
                        stride: conv.channels as isize,
                    },
                    b: Panels::packed(weights, terms, columns),
                    y: products[point * plan.products_stride..].as_mut_ptr(),
                    y_stride: plan.strip,
                    accumulate: false,
                    finish: Finish::NONE,
                    next,
                };
                ahead.fetch();
                // SAFETY: the plan sizes both matrices for this batch, and the weights are packed in this order.
                unsafe { block.run(isa) };
                weights = next;
            }
            (plan.scheme.transforms.output)(isa, self, filter..filter + columns, products);
        }
    }
}
