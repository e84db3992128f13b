//! Convolution of few channels by a kernel that generated code compiles for the one layer, two lines at a time.
//!
//! The inputs of each pair of lines are copied with their padding. Every size is a constant, so a tile reaches all its
//! terms from two registers, fits the width exactly, and has each 2 × 2 square at hand for pooling.
//!
//! A window three lines high may use the smallest of Winograd's transforms down the height, which takes four products
//! for the two lines where the plain sum takes six. It has the [same bound](super::winograd::ERROR_BOUND).

mod band;
mod tile;

use core::marker::PhantomData;
use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::unravel;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::paired::{packed_len, suits};

use self::band::{stage, staging_of};
use self::tile::{Tile, tiling};
use super::memory::{Operands, spread, wanted_tasks};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Context, Interleave, Kernel, MOST_LANES, Simd};

/// A layer as a type.
pub trait Layer {
    /// Its batch is not read.
    const CONV: Conv;
    /// Whether the height is transformed.
    const WINOGRAD: bool = false;
    /// Whether the input is `[batch, channels, places…]`, as models take their images.
    const CHANNELS_FIRST: bool = false;
}

/// `output = epilogue(input ⋆ weights)`
#[inline]
pub fn run<L: Layer>(
    cx: &mut Context,
    batch: usize,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let conv = Conv { batch, ..L::CONV };
    let weights = (packed, suits(&conv, L::WINOGRAD).then(|| packed_len(&conv, L::WINOGRAD)));
    let Some(operands) = &Operands::checked(&conv, input, weights, &epilogue, output)? else { return Ok(()) };
    let (cpu, pairs) = (cx.cpu.for_work(conv.work()), batch * conv.axes[0].output * pairs_in_slice(&conv));
    let share = pairs.div_ceil(wanted_tasks(cpu));
    spread(cx, cpu, staging_of::<L>().floats(), pairs.div_ceil(share), &|scratch, task| {
        let pairs = task * share..pairs.min((task + 1) * share);
        let pairs = Pairs::<L> { operands, pairs, scratch, layer: PhantomData };
        // Two vectors of filters share each input that is loaded. Pooling's squares would leave too few sums for that.
        if const { L::CONV.filters.is_multiple_of(MOST_LANES) && !L::CONV.pooled } {
            cpu.isa.run(Interleave(pairs));
        } else {
            cpu.isa.run(pairs);
        }
    })
}

#[inline(always)]
const fn pairs_in_slice(conv: &Conv) -> usize {
    if conv.pooled { conv.axes[1].output / 2 } else { conv.axes[1].output.div_ceil(2) }
}

/// Some pairs of lines of a layer whose operands have been checked.
struct Pairs<'a, L> {
    operands: &'a Operands,
    pairs: Range<usize>,
    scratch: &'a mut [f32],
    layer: PhantomData<L>,
}

impl<L: Layer> Kernel for Pairs<'_, L> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (conv, staging, operands) = (&L::CONV, staging_of::<L>(), *self.operands);
        let (shape, shift) = ([conv.axes[0].output, pairs_in_slice(conv)], u32::from(conv.pooled));
        let ([tiles, pixels, _], scratch) = (const { tiling::<L, S>() }, &mut self.scratch[..staging.floats()]);
        // No copy touches the padding at the ends of a line, so it stays zero.
        scratch.fill(0.0);
        let (zeros, band) = (scratch.as_mut_ptr(), scratch.as_mut_ptr().wrapping_add(staging.part));
        for first in self.pairs.clone().step_by(staging.pairs) {
            let pairs = first..self.pairs.end.min(first + staging.pairs);
            for pair in pairs.clone() {
                let (image, [z, y]) = unravel(pair, shape);
                // SAFETY: the input fits the layer, and the band has room for this pair.
                unsafe {
                    stage::<L, S>(
                        s,
                        [operands.input, zeros],
                        [image, z, 2 * y],
                        band.add((pair - first) * staging.pair),
                    )
                };
            }
            for pair in pairs {
                let (image, [z, y]) = unravel(pair, shape);
                let line = conv.result_pixel(image, [z, (2 * y) >> shift, 0]);
                for filter in (0..conv.filters).step_by(S::LANES) {
                    for index in 0..tiles {
                        let x = index * pixels;
                        let tile = Tile {
                            operands: &operands,
                            from: band
                                .wrapping_add((pair - first) * staging.pair + x * conv.axes[2].stride * staging.pixel),
                            filter,
                            offset: (line + (x >> shift)) * conv.filters + filter,
                            is_whole: 2 * y + 1 < conv.axes[1].output,
                        };
                        // SAFETY: the tile's inputs have been copied, and its outputs are this task's.
                        unsafe {
                            if index + 1 < tiles || const { tiling::<L, S>()[1] == tiling::<L, S>()[2] } {
                                tile.compute::<L, S, 1>(s)
                            } else {
                                tile.compute::<L, S, 2>(s)
                            }
                        }
                    }
                }
            }
        }
    }
}
