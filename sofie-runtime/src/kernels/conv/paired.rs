//! Convolution of few channels by a kernel that generated code compiles for the one layer, two lines at a time.
//!
//! The inputs of each pair of lines are copied with their padding. Every size is a constant, so a tile reaches all its
//! terms from two registers, fits the width exactly, and has each 2 × 2 square at hand for pooling.
//!
//! A window three lines high may use the smallest of Winograd's transforms down the height, which takes four products
//! for the two lines where the plain sum takes six. It has the [same bound](super::winograd::ERROR_BOUND).

use core::marker::PhantomData;
use core::ops::Range;

use super::Conv;
use super::memory::{LINE, Operands, larger, read, spread, wanted_tasks, write};
use super::window::{Axis, product, unravel};
use crate::engine::{Context, Fault};
use crate::kernels::gemm::tile::opaque;
use crate::kernels::gemm::{self, Epilogue, PANEL, panel_width};
use crate::simd::{Kernel, Simd};

/// Floats that are copied ahead of their use, so that no load waits for its store.
const BAND: usize = 2048;
/// The most floats in the copy for one pair of lines.
const BUDGET: usize = 32 * 1024;
/// The most pixels in each line of a tile.
const TILE: usize = 15;

/// A layer as a type.
pub trait Layer {
    /// Its batch is not read.
    const CONV: Conv;
    /// Whether the height is transformed.
    const WINOGRAD: bool = false;
    /// Whether the input is `[batch, channels, places…]`, as models take their images.
    const CHANNELS_FIRST: bool = false;
}

/// Whether this method can compute the layer, with or without Winograd's transform.
#[inline]
pub fn suits(conv: &Conv, winograd: bool) -> bool {
    let [depth, height, width] = conv.axes;
    let line = product([width.span(width.output).saturating_add(LINE), conv.channels]);
    conv.groups == 1
        && conv.channels > 0
        && conv.axes.iter().all(|axis| axis.check().is_ok())
        && height.dilation == 1
        && (!winograd || [height.kernel, height.stride] == [3, 1])
        && product([depth.kernel, height.span(2), line]) <= BUDGET
}

/// Floats in the packed weights.
#[inline]
pub fn packed_len(conv: &Conv, winograd: bool) -> usize {
    gemm::packed_len(terms(conv, winograd), conv.filters)
}

/// Rows in the packed matrix, which has one for each tap and channel.
#[inline]
fn terms(conv: &Conv, winograd: bool) -> usize {
    if winograd { (conv.terms() / 3).saturating_mul(4) } else { conv.terms() }
}

/// Packs `weights`, whose shape is `[filters, channels, taps]`.
pub fn pack(conv: &Conv, winograd: bool, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv, winograd) {
        return Err(conv.unsuited());
    } else if !winograd {
        return super::panels::pack(conv, weights, packed);
    }
    conv.check_packing(weights, packed, packed_len(conv, true))?;
    packed[..packed_len(conv, true)].fill(0.0);
    let (slices, width, step) = (conv.axes[0].kernel, conv.axes[2].kernel, panel_width(conv.filters));
    for column in 0..conv.terms() / 3 * conv.filters {
        let (filter, [channel, z, x]) = unravel(column, [conv.channels, slices, width]);
        let [a, b, c] = [0, 1, 2].map(|y| f64::from(weights[(column / width * 3 + y) * width + x]));
        for (point, weight) in [a, (a + b + c) / 2.0, (a - b + c) / 2.0, c].into_iter().enumerate() {
            let row = ((z * 4 + point) * width + x) * conv.channels + channel;
            packed[(filter / PANEL * terms(conv, true) + row) * step + filter % PANEL] = weight as f32;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread, whichever way the input lies.
pub fn scratch_len(conv: &Conv, winograd: bool) -> usize {
    let len = |channels_first| Staging::new(conv, channels_first).len();
    if suits(conv, winograd) { len(false).max(len(true)) } else { 0 }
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
    let Some(operands) = &conv.operands(input, weights, &epilogue, output)? else { return Ok(()) };
    let (cpu, pairs) = (cx.cpu.for_work(conv.work()), batch * conv.axes[0].output * pairs_in_slice(&conv));
    let share = pairs.div_ceil(wanted_tasks(cpu));
    spread(cx, cpu, Staging::of::<L>().len(), pairs.div_ceil(share), &|scratch, task| {
        let pairs = task * share..pairs.min((task + 1) * share);
        cpu.isa.run(Pairs::<L> { operands, pairs, scratch, layer: PhantomData });
    })
}

#[inline(always)]
const fn pairs_in_slice(conv: &Conv) -> usize {
    if conv.pooled { conv.axes[1].output / 2 } else { conv.axes[1].output.div_ceil(2) }
}

/// How the inputs of some pairs of lines lie in scratch memory, after one part of zeros. Distances are in floats.
#[derive(Clone, Copy)]
struct Staging {
    /// A line has one part, or one for each channel if those come first.
    parts: usize,
    part: usize,
    /// From one pixel to the next, and from one channel to the next.
    pixel: usize,
    channel: usize,
    line: usize,
    slice: usize,
    pair: usize,
    /// The pairs that there is room for.
    pairs: usize,
}

impl Staging {
    /// The sizes wrap for a layer that this method does not suit.
    const fn new(conv: &Conv, channels_first: bool) -> Self {
        let [depth, height, width] = &conv.axes;
        let (parts, pixel) = if channels_first { (conv.channels, 1) } else { (1, conv.channels) };
        let part = width.span(width.output).wrapping_mul(pixel).wrapping_add(LINE - 1) / LINE * LINE;
        let line = part.wrapping_mul(parts);
        let slice = line.wrapping_mul(height.span(2));
        let (pair, channel) = (slice.wrapping_mul(depth.kernel), if channels_first { part } else { 1 });
        Self { parts, part, pixel, channel, line, slice, pair, pairs: BAND / (pair | 1) + 1 }
    }

    #[inline(always)]
    fn of<L: Layer>() -> Self {
        const { Self::new(&L::CONV, L::CHANNELS_FIRST) }
    }

    #[inline(always)]
    fn len(&self) -> usize {
        self.part + self.pairs * self.pair
    }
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
        let (conv, staging, operands) = (&L::CONV, Staging::of::<L>(), *self.operands);
        let (shape, shift) = ([conv.axes[0].output, pairs_in_slice(conv)], u32::from(conv.pooled));
        let ([tiles, pixels, _], scratch) = (const { tiling::<S>(&L::CONV) }, &mut self.scratch[..staging.len()]);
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
                            if index + 1 < tiles || const { tiling::<S>(&L::CONV)[1] == tiling::<S>(&L::CONV)[2] } {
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

/// The tiles in a line, the pixels in each but the last, and those in the last.
const fn tiling<S: Simd>(conv: &Conv) -> [usize; 3] {
    let unit = 1 + conv.pooled as usize;
    // Two registers are left for a weight and an input.
    let (most, units) = ((S::REGISTERS / 2 - 1) / unit, conv.axes[2].output / unit);
    if units == 0 {
        return [0; 3];
    }
    let tiles = units.div_ceil(most);
    [tiles, units.div_ceil(tiles) * unit, (units - (tiles - 1) * units.div_ceil(tiles)) * unit]
}

/// Copies the inputs of the pair of lines that starts at line `y` of slice `z`, transformed if the layer says so.
///
/// # Safety
/// `input` fits the layer and has this image, `zeros` is a part of zeros, and a pair is writable at `to`.
#[inline(always)]
unsafe fn stage<L: Layer, S: Simd>(s: S, [input, zeros]: [*const f32; 2], [image, z, y]: [usize; 3], to: *mut f32) {
    let ([depth, height, width], staging) = (L::CONV.axes, Staging::of::<L>());
    let Axis { input: size, pad, .. } = width;
    let (skipped, indent) = ((-pad).max(0) as usize, pad.max(0) as usize);
    let len = size.saturating_sub(skipped).min(width.span(width.output).saturating_sub(indent)) * staging.pixel;
    for dz in 0..depth.kernel {
        for part in 0..staging.parts {
            let source = |dy| match L::CONV.input_line(image * staging.parts + part, depth.at(z, dz), height.at(y, dy))
            {
                Some(line) => input.wrapping_add((line + skipped) * staging.pixel),
                None => zeros,
            };
            let to = to.wrapping_add(dz * staging.slice + part * staging.part + indent * staging.pixel);
            for dy in 0..if L::WINOGRAD { 1 } else { height.span(2) } {
                let from = if L::WINOGRAD { [source(0), source(1), source(2), source(3)] } else { [source(dy); 4] };
                let to = to.wrapping_add(dy * staging.line);
                // SAFETY: each source has `len` floats, and so has each line of the copy after its indent.
                unsafe {
                    for at in 0..len / S::LANES {
                        stage_vector::<L, S>(s, from, to, at * S::LANES, S::LANES);
                    }
                    if len % S::LANES > 0 {
                        stage_vector::<L, S>(s, from, to, len - len % S::LANES, len % S::LANES);
                    }
                }
            }
        }
    }
}

/// # Safety
/// `count` floats from `at` on are readable in each of `from`, and writable in one line or four from `to` on.
#[inline(always)]
unsafe fn stage_vector<L: Layer, S: Simd>(s: S, from: [*const f32; 4], to: *mut f32, at: usize, count: usize) {
    // SAFETY: the caller vouches for the memory.
    unsafe {
        let a = read(s, from[0].add(at), count);
        if !L::WINOGRAD {
            return write(s, to.add(at), count, a);
        }
        let (b, c) = (read(s, from[1].add(at), count), read(s, from[2].add(at), count));
        let points = [s.sub(a, c), s.add(b, c), s.sub(c, b), s.sub(read(s, from[3].add(at), count), b)];
        for (line, point) in points.into_iter().enumerate() {
            write(s, to.add(line * Staging::of::<L>().line + at), count, point);
        }
    }
}

/// One vector of filters at some neighbours in a pair of lines. `WHICH` is the entry of [`tiling`] that counts them.
struct Tile<'a> {
    operands: &'a Operands,
    /// The first pixel's first term in the copy.
    from: *const f32,
    filter: usize,
    /// The first pixel's first filter in the output.
    offset: usize,
    /// Whether the second line is in the output.
    is_whole: bool,
}

/// The methods are safe to call only for a tile whose inputs have been copied, and whose outputs are the task's.
#[allow(clippy::needless_range_loop)]
impl Tile<'_> {
    #[inline(always)]
    unsafe fn compute<L: Layer, S: Simd, const WHICH: usize>(&self, s: S) {
        let (conv, pixels) = (&L::CONV, const { tiling::<S>(&L::CONV)[WHICH] });
        let lanes = if conv.filters % S::LANES == 0 { S::LANES } else { S::LANES.min(conv.filters - self.filter) };
        // SAFETY: the caller vouches for the tile.
        unsafe {
            let bias = self.operands.bias(s, self.filter, lanes);
            let mut sums = [[bias; TILE], [if L::WINOGRAD { s.zero() } else { bias }; TILE]];
            if L::WINOGRAD {
                self.add::<L, S, WHICH>(s, [1, 2], [1, 2], &mut sums);
                for x in 0..pixels {
                    (sums[0][x], sums[1][x]) = (s.add(sums[0][x], sums[1][x]), s.sub(sums[0][x], sums[1][x]));
                }
                self.add::<L, S, WHICH>(s, [0, 3], [0, 3], &mut sums);
            } else {
                for dy in 0..conv.axes[1].kernel {
                    self.add::<L, S, WHICH>(s, [dy, dy + conv.axes[1].stride], [dy; 2], &mut sums);
                }
            }
            if conv.pooled {
                for x in 0..pixels / 2 {
                    let upper = larger(s, sums[0][2 * x], sums[0][2 * x + 1]);
                    sums[0][x] = larger(s, upper, larger(s, sums[1][2 * x], sums[1][2 * x + 1]));
                }
            }
            for x in 0..pixels >> u32::from(conv.pooled) {
                self.operands.emit(s, self.offset + x * conv.filters, lanes, sums[0][x]);
            }
            if !conv.pooled && self.is_whole {
                for x in 0..pixels {
                    self.operands.emit(s, self.offset + (conv.axes[2].output + x) * conv.filters, lanes, sums[1][x]);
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
        let (conv, staging) = (&L::CONV, Staging::of::<L>());
        let ([depth, height, width], step) = (conv.axes, panel_width(conv.filters));
        let (row, all_rows) = (width.kernel * conv.channels * step, if L::WINOGRAD { 4 } else { height.kernel });
        let panel = self.filter / PANEL * depth.kernel * all_rows * row + self.filter % PANEL;
        for dz in 0..depth.kernel {
            let mut weights = self.operands.weights.wrapping_add(panel + dz * all_rows * row);
            for dx in 0..width.kernel {
                for channel in 0..conv.channels {
                    let term = dz * staging.slice + dx * width.dilation * staging.pixel + channel * staging.channel;
                    for y in 0..2 {
                        // Were the inputs that neighbours share seen to be the same, they would crowd out the sums.
                        let from = opaque(self.from.wrapping_add(term + lines[y] * staging.line));
                        // SAFETY: the caller vouches for the tile, and a whole vector is readable in any packed row.
                        unsafe {
                            let weight = s.read(weights.add(rows[y] * row));
                            for x in 0..const { tiling::<S>(&L::CONV)[WHICH] } {
                                let input = s.splat(*from.add(x * width.stride * staging.pixel));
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
