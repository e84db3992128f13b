//! Convolution by Winograd's algorithm, which trades most multiplications for a few additions.
//!
//! The width is transformed, and the height too if the window is square. Each point of a transformed tile then needs
//! one GEMM over the channels and the taps in depth. `tile` is the number of outputs along a transformed axis.
//!
//! An output is within [`ERROR_BOUND`] × its largest input × the sum of its filter's `|weights|`. A NaN or an
//! infinity in the input may reach every output of the tiles that read it.

mod ahead;
mod points;
mod tiles;

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::winograd::{Plan, Scheme, packed_len};
use sofie_base::packing::gemm::{self, STRIP};

use super::memory::{Operands, spread};
use crate::kernels::gemm::block::{Finish, GemmBlock, LeftOperand};
use crate::kernels::gemm::{Epilogue, Packed};
use crate::simd::{Context, Isa};
use ahead::Ahead;
use tiles::Transforms;

/// See the [module](self)'s description.
pub const ERROR_BOUND: f32 = 2e-6;

/// `output = epilogue(input ⋆ weights)`
#[inline]
pub fn run<'a>(
    cx: &mut Context,
    conv: &Conv,
    tile: usize,
    input: &[f32],
    packed: impl Into<Packed<'a>>,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    convolve(cx, conv, tile, input, packed.into(), epilogue, output)
}

fn convolve(
    cx: &mut Context,
    conv: &Conv,
    tile: usize,
    input: &[f32],
    packed: Packed,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let scheme = Scheme::new(conv, tile).ok_or_else(|| conv.unsuited())?;
    let last_strip = conv.filters.wrapping_sub(1) % STRIP + 1;
    let weights = (packed.words, packed.words_for(packed_len(conv, tile), [conv.channels, last_strip]));
    let transforms = Transforms::find(&scheme, conv.pooled).ok_or_else(|| conv.unsuited())?;
    let Some(operands) = &Operands::checked(conv, input, weights, &epilogue, output)? else { return Ok(()) };
    let cpu = cx.cpu.for_work(conv.work() / 2);
    let (plan, tiles, depth) = (Plan::new(conv, scheme, cpu.threads()), scheme.tiles(conv), conv.axes[0].output);
    let (layers, parts) = (depth.div_ceil(plan.slices), conv.filters.div_ceil(plan.filters));
    spread(cx, cpu, plan.scratch_len(), tiles.div_ceil(plan.tiles) * layers * parts, &|scratch, task| {
        let (first, z, filter) =
            (task / parts / layers * plan.tiles, task / parts % layers * plan.slices, task % parts * plan.filters);
        let batch = Batch {
            conv,
            operands,
            packed,
            plan: &plan,
            transforms,
            tiles: first..tiles.min(first + plan.tiles),
            slices: z..depth.min(z + plan.slices),
        };
        batch.run(cpu.isa, filter..conv.filters.min(filter + plan.filters), scratch);
    })
}

/// Some tiles over some output slices, of a layer whose operands have been checked.
struct Batch<'a> {
    conv: &'a Conv,
    operands: &'a Operands,
    packed: Packed<'a>,
    plan: &'a Plan,
    transforms: Transforms,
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
        (self.transforms.input)(isa, self, inputs);
        let terms = conv.axes[0].kernel * conv.channels;
        let mut ahead = Ahead::new(self, points * filters.len().div_ceil(STRIP));
        for filter in filters.clone().step_by(STRIP) {
            let columns = STRIP.min(filters.end - filter);
            let weights = |point: usize| {
                self.packed.matrix(points * terms * filter + point * gemm::packed_len(terms, columns), [terms, columns])
            };
            for point in 0..points {
                let block = GemmBlock {
                    // The rows that straddle two tiles are computed like the others and dropped.
                    rows: (self.tiles.len() - 1) * self.height() + self.slices.len(),
                    columns,
                    taps: 1,
                    depth: terms,
                    a: LeftOperand::Strided {
                        first: inputs[point * plan.inputs_stride..].as_ptr(),
                        stride: conv.channels as isize,
                    },
                    b: weights(point),
                    y: products[point * plan.products_stride..].as_mut_ptr(),
                    y_stride: plan.strip,
                    accumulate: false,
                    finish: Finish::NONE,
                    next: weights(point + 1).first,
                };
                ahead.fetch();
                // SAFETY: the plan sizes both matrices for this batch, and the weights are packed in this order.
                unsafe { block.run(isa) };
            }
            (self.transforms.output)(isa, self, filter..filter + columns, products);
        }
    }
}
