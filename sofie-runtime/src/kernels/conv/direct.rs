//! Convolution of few input channels, whose runs of adjacent terms are too short for a GEMM's inner loop.
//!
//! Each box of inputs is copied with its padding, and one table of offsets then leads from any pixel to all its terms.

use sofie_base::Fault;
use sofie_base::packing::cache::whole_lines;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::boxes::Piece;
use sofie_base::packing::conv::direct::{boxes, len_with, packed_len, suits};
use sofie_base::packing::gemm::PANEL;

use super::memory::{Operands, spread, wanted_tasks};
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::{GemmBlock, LeftOperand};
use crate::kernels::gemm::tile::{Sums, opaque};
use crate::simd::{Context, Isa, Kernel, Simd};

/// `output = epilogue(input ⋆ weights)`
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let weights = (packed, suits(conv).then(|| packed_len(conv)));
    let Some(operands) = &Operands::checked(conv, input, weights, &epilogue, output)? else { return Ok(()) };
    let cpu = cx.cpu.for_work(conv.work());
    let boxes = &boxes(conv, wanted_tasks(cpu));
    spread(cx, cpu, len_with(conv, boxes), boxes.tasks(conv), &|scratch, task| {
        let (piece, channels) = (&boxes.piece(conv, task), conv.channels);
        let (offsets, staged) = scratch.split_at_mut(whole_lines(conv.terms()));
        let offsets = bytemuck::cast_slice_mut(&mut offsets[..conv.terms()]);
        boxes.offsets(conv, [channels, 1], offsets);
        staged.fill(0.0);
        boxes.lines(conv, piece, input, |position, count, from| {
            let to = &mut staged[position * channels..][..count * channels];
            if conv.groups == 1 {
                return to.copy_from_slice(&from[..to.len()]);
            }
            for (to, from) in to.chunks_exact_mut(channels).zip(from.chunks(channels * conv.groups)) {
                to.copy_from_slice(&from[..channels]);
            }
        });
        let staged = Staged { conv, operands, piece, extent: boxes.extent, offsets, staged };
        if has_long_runs(conv) { staged.multiply(cpu.isa) } else { cpu.isa.run(staged) }
    })
}

/// Whether the lines of a window and the rows of filters are long enough for the tiles of a GEMM.
fn has_long_runs(conv: &Conv) -> bool {
    let width = conv.axes[2];
    !conv.pooled && width.dilation == 1 && width.kernel * conv.channels >= 8 && conv.filters >= 3 * PANEL
}

/// A box whose inputs are in `staged`.
struct Staged<'a> {
    conv: &'a Conv,
    operands: &'a Operands,
    piece: &'a Piece,
    extent: [usize; 3],
    offsets: &'a [u32],
    staged: &'a [f32],
}

impl Staged<'_> {
    /// Computes each line of the box as a GEMM, with a tap for each line of the window.
    fn multiply(&self, isa: Isa) {
        let Self { conv, operands, piece, extent, offsets, staged } = *self;
        let ([depth, height, width], filters) = (conv.axes, conv.filters * conv.groups);
        let (run, filter) = (width.kernel * conv.channels, piece.group * conv.filters);
        for (z, y) in (0..piece.size[0]).flat_map(|z| (0..piece.size[1]).map(move |y| (z, y))) {
            let at = [piece.origin[0] + z, piece.origin[1] + y, piece.origin[2]];
            let offset = conv.result_pixel(piece.image, at) * filters + filter;
            let first =
                staged[(z * depth.stride * extent[1] + y * height.stride) * extent[2] * conv.channels..].as_ptr();
            let block = GemmBlock {
                rows: piece.size[2],
                columns: conv.filters,
                taps: depth.kernel * height.kernel,
                depth: run,
                a: LeftOperand::Shifted {
                    first,
                    stride: width.stride * conv.channels,
                    shifts: offsets.as_ptr(),
                    apart: run,
                },
                b: operands.panels(conv, piece.group),
                y: operands.output.wrapping_add(offset),
                y_stride: filters,
                accumulate: false,
                finish: operands.finish.at(filter, offset),
                next: core::ptr::null(),
            };
            // SAFETY: the copy holds the windows of the box, and its outputs are this task's.
            unsafe { block.run(isa) };
        }
    }
}

impl Kernel for Staged<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let mut filter = 0;
        while filter < self.conv.filters {
            let (vectors, roomy) = ((self.conv.filters - filter).div_ceil(S::LANES), S::REGISTERS >= 32);
            filter += match (vectors, self.conv.pooled) {
                (1, false) => s.call(FilterStrip::<8, 1, false>(&self, filter)),
                (1, true) => s.call(FilterStrip::<8, 1, true>(&self, filter)),
                (_, false) => s.call(FilterStrip::<6, 2, false>(&self, filter)),
                (_, true) if roomy => s.call(FilterStrip::<8, 2, true>(&self, filter)),
                (_, true) => s.call(FilterStrip::<4, 2, true>(&self, filter)),
            };
        }
    }
}

/// `V` vectors of filters from the given one on, over a whole box, in tiles of `R` pixels. Returns their width.
///
/// A tile is two runs of pixels: one below the other, which pooling needs, or side by side in a box of one line.
struct FilterStrip<'a, const R: usize, const V: usize, const POOLED: bool>(&'a Staged<'a>, usize);

impl<const R: usize, const V: usize, const POOLED: bool> Kernel for FilterStrip<'_, R, V, POOLED> {
    type Output = usize;

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) -> usize {
        let FilterStrip(&Staged { conv, operands, piece, extent, offsets, staged }, filter) = self;
        let (half, [depth, height, width]) = (R / 2, piece.size);
        let weights = operands.panels(conv, piece.group).at(0, filter);
        let last = S::LANES.min(conv.filters - filter - (V - 1) * S::LANES);
        let (filter, filters) = (piece.group * conv.filters + filter, conv.filters * conv.groups);
        let mut lanes = [S::LANES; V];
        lanes[V - 1] = last;
        let across = conv.axes[2].stride * conv.channels;
        let down = conv.axes[1].stride * extent[2] * conv.channels;
        let deeper = conv.axes[0].stride * extent[1] * extent[2] * conv.channels;
        let shift = u32::from(POOLED);
        for z in 0..depth {
            for y in (0..height >> shift << shift).step_by(2) {
                let at = [piece.origin[0] + z, (piece.origin[1] + y) >> shift, piece.origin[2] >> shift];
                let line = conv.result_pixel(piece.image, at) * filters + filter;
                // From the first run to the second: in the copy, in the output and along the line.
                let (second, second_out, second_x) = if y + 1 < height {
                    (down, conv.axes[2].output * filters, 0)
                } else {
                    (half * across, half * filters, half)
                };
                let mut x = 0;
                while x < width {
                    let first = staged.as_ptr().wrapping_add(z * deeper + y * down + x * across);
                    let mut pixels = [first; R];
                    for r in 0..R {
                        pixels[r] = opaque(first.wrapping_add(r / half * second + r % half * across));
                    }
                    let (mut sums, mut row) = (Sums::<S, R, V>([[s.zero(); V]; R]), weights.first);
                    for &offset in offsets {
                        // SAFETY: the terms are in the copy or its spare floats, and each has a row of weights.
                        unsafe { sums.step(s, &pixels, offset as usize, row, weights.panel) };
                        row = row.wrapping_add(weights.step);
                    }
                    // Read afresh for each tile, the epilogue's operands hold no registers during the sum.
                    // SAFETY: the pointer is that of a reference.
                    let operands = unsafe { *opaque(operands) };
                    if !operands.finish.bias.is_null() {
                        // SAFETY: the layer has these filters.
                        unsafe { sums.add::<false>(s, operands.finish.bias.add(filter), 0, last) };
                    }
                    for r in 0..if POOLED { half / 2 } else { R } {
                        let (inside, offset) = match POOLED {
                            true => (x + 2 * r + 1 < width, line + (x / 2 + r) * filters),
                            false => (
                                x + r / half * second_x + r % half < width,
                                line + r / half * second_out + (x + r % half) * filters,
                            ),
                        };
                        for v in 0..V {
                            let mut sum = sums.0[r][v];
                            if POOLED {
                                let upper = s.larger(sums.0[2 * r][v], sums.0[2 * r + 1][v]);
                                sum = s.larger(upper, s.larger(sums.0[half + 2 * r][v], sums.0[half + 2 * r + 1][v]));
                            }
                            if inside {
                                // SAFETY: the pixel is in this task's box.
                                unsafe { operands.emit(s, offset + v * S::LANES, lanes[v], sum) };
                            }
                        }
                    }
                    x += half + second_x;
                }
            }
        }
        V * S::LANES
    }
}
