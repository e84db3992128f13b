//! The sums of some neighbours in a pair of lines, which stay in registers.
//!
//! Where the filters would leave half of a vector idle, it holds two neighbours, with their lanes in turn.

use sofie_base::packing::conv::Conv;
use sofie_base::packing::gemm::{PANEL, panel_width};

use super::Layer;
use super::band::staging_of;
use crate::kernels::conv::memory::Operands;
use crate::kernels::gemm::tile::opaque;
use crate::simd::{MOST_LANES, Simd};

/// The most vectors in each line of a tile.
const TILE: usize = 15;

/// Whether a vector holds two neighbours. One load has to fetch the inputs of both.
const fn is_shared<L: Layer, S: Simd>() -> bool {
    let Conv { axes: [.., width], channels, filters, pooled, .. } = L::CONV;
    let adjacent = width.stride == 1 && (L::CHANNELS_FIRST || channels == 1);
    adjacent && filters <= S::LANES / 2 && (pooled || width.output % 2 == 0)
}

/// An order for [`Simd::shuffle`]: runs of `run` lanes that are `step` apart, each `jump` after the run before.
const fn order(first: usize, [step, jump]: [usize; 2], run: usize) -> [u32; MOST_LANES] {
    let (mut order, mut lane) = ([0; MOST_LANES], 0);
    while lane < MOST_LANES && run > 0 {
        order[lane] = (first + lane % run * step + lane / run * jump) as u32;
        lane += 1;
    }
    order
}

/// The tiles in a line, the pixels in each but the last, and those in the last.
pub(super) const fn tiling<L: Layer, S: Simd>() -> [usize; 3] {
    let (shared, vectors) = (is_shared::<L, S>(), S::REGISTERS / 2 - 1);
    let unit = 1 + (L::CONV.pooled || shared) as usize;
    // Two registers are left for a weight and an input, and one more for the order of a shuffle.
    let (most, units) = (if shared { vectors - 1 } else { vectors / unit }, L::CONV.axes[2].output / unit);
    if units == 0 {
        return [0; 3];
    }
    let tiles = units.div_ceil(most);
    [tiles, units.div_ceil(tiles) * unit, (units - (tiles - 1) * units.div_ceil(tiles)) * unit]
}

/// Repeats each filter's value for the pixels that share a vector.
#[inline(always)]
fn for_each_pixel<L: Layer, S: Simd>(s: S, filters: S::F32) -> S::F32 {
    if const { is_shared::<L, S>() } { s.shuffle([filters; 2], &const { order(0, [0, 1], 2) }) } else { filters }
}

/// Vector `x` of each line of a tile's output, of which pooling leaves only the first.
#[inline(always)]
fn result<L: Layer, S: Simd>(s: S, [upper, lower]: &[[S::F32; TILE]; 2], x: usize) -> [S::F32; 2] {
    let shared = const { is_shared::<L, S>() };
    if L::CONV.pooled {
        let mut columns = [s.larger(upper[2 * x], lower[2 * x]), s.larger(upper[2 * x + 1], lower[2 * x + 1])];
        if shared {
            let left = &const { order(0, [2, S::LANES], L::CONV.filters) };
            let right = &const { order(1, [2, S::LANES], L::CONV.filters) };
            columns = [s.shuffle(columns, left), s.shuffle(columns, right)];
        }
        [s.larger(columns[0], columns[1]); 2]
    } else if shared {
        let by_pixel = &const { order(0, [2, 1], L::CONV.filters) };
        [s.shuffle([upper[x]; 2], by_pixel), s.shuffle([lower[x]; 2], by_pixel)]
    } else {
        [upper[x], lower[x]]
    }
}

/// One vector of filters at some neighbours in a pair of lines. `WHICH` is the entry of [`tiling`] that counts them.
pub(super) struct Tile<'a> {
    pub operands: &'a Operands,
    /// The first pixel's first term in the copy.
    pub from: *const f32,
    pub filter: usize,
    /// The first pixel's first filter in the output.
    pub offset: usize,
    /// Whether the second line is in the output.
    pub is_whole: bool,
}

/// The methods are safe to call only for a tile whose inputs have been copied, and whose outputs are the task's.
#[allow(clippy::needless_range_loop)]
impl Tile<'_> {
    #[inline(always)]
    pub unsafe fn compute<L: Layer, S: Simd, const WHICH: usize>(&self, s: S) {
        let (conv, shared) = (&L::CONV, const { is_shared::<L, S>() });
        let pixels = const { tiling::<L, S>()[WHICH] };
        let lanes = if conv.filters % S::LANES == 0 { S::LANES } else { S::LANES.min(conv.filters - self.filter) };
        // SAFETY: `stage` has copied the tile's inputs, `Operands::checked` has seen the weights and the bias, and the
        // outputs are in this task's pair of lines.
        unsafe {
            let bias = for_each_pixel::<L, S>(s, self.operands.bias(s, self.filter, lanes));
            let mut sums = [[bias; TILE], [if L::WINOGRAD { s.zero() } else { bias }; TILE]];
            if L::WINOGRAD {
                self.add::<L, S, WHICH>(s, [1, 2], [1, 2], &mut sums);
                for x in 0..pixels >> u32::from(shared) {
                    (sums[0][x], sums[1][x]) = (s.add(sums[0][x], sums[1][x]), s.sub(sums[0][x], sums[1][x]));
                }
                self.add::<L, S, WHICH>(s, [0, 3], [0, 3], &mut sums);
            } else {
                for dy in 0..conv.axes[1].kernel {
                    self.add::<L, S, WHICH>(s, [dy, dy + conv.axes[1].stride], [dy; 2], &mut sums);
                }
            }
            // The loop that writes the output may not be unrolled. It reads these copies, so that `sums` can stay in
            // registers.
            let mut results = [[bias; TILE]; 2];
            let (outputs, each) = (pixels >> u32::from(conv.pooled), 1 + usize::from(shared));
            for x in 0..outputs.div_ceil(each) {
                [results[0][x], results[1][x]] = result::<L, S>(s, &sums, x);
            }
            for y in 0..if !conv.pooled && self.is_whole { 2 } else { 1 } {
                for x in 0..outputs.div_ceil(each) {
                    let offset = self.offset + (y * conv.axes[2].output + x * each) * conv.filters;
                    self.operands.emit(s, offset, lanes * each.min(outputs - x * each), results[y][x]);
                }
            }
        }
    }

    /// Adds to each line of `sums` the terms of one of the copy's `lines` and one of the window's `rows`.
    #[inline(always)]
    unsafe fn add<L: Layer, S: Simd, const WHICH: usize>(
        &self,
        s: S,
        lines: [usize; 2],
        rows: [usize; 2],
        sums: &mut [[S::F32; TILE]; 2],
    ) {
        let (conv, staging) = (&L::CONV, staging_of::<L>());
        let ([depth, height, width], step) = (conv.axes, panel_width(conv.filters));
        let (row, all_rows) = (width.kernel * conv.channels * step, if L::WINOGRAD { 4 } else { height.kernel });
        let panel = self.filter / PANEL * depth.kernel * all_rows * row + self.filter % PANEL;
        for dz in 0..depth.kernel {
            let mut weights = self.operands.weights.wrapping_add(panel + dz * all_rows * row);
            for dx in 0..width.kernel {
                for channel in 0..conv.channels {
                    let term = dz * staging.slice + dx * width.dilation * staging.pixel + channel * staging.channel;
                    for y in 0..2 {
                        // Neighbours share inputs. If the compiler saw that, it would keep those in the registers that
                        // the sums need.
                        let from = opaque(self.from.wrapping_add(term + lines[y] * staging.line));
                        // SAFETY: `from` leads to terms of the tile, which `stage` has copied, and a whole vector is
                        // readable in any packed row.
                        unsafe {
                            let weight = for_each_pixel::<L, S>(s, s.read(weights.add(rows[y] * row)));
                            for x in 0..const { tiling::<L, S>()[WHICH] >> is_shared::<L, S>() as u32 } {
                                let input = if const { is_shared::<L, S>() } {
                                    s.read_pair(from.add(2 * x))
                                } else {
                                    s.splat(*from.add(x * width.stride * staging.pixel))
                                };
                                sums[y][x] = s.mul_add(input, weight, sums[y][x]);
                            }
                        }
                    }
                    weights = weights.wrapping_add(step);
                }
            }
        }
    }
}
