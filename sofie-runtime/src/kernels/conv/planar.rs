//! Convolution into so few filters that they cannot fill a vector, which therefore runs along the width.
//!
//! Each box of inputs is copied with its padding, one plane for each channel. A slice of the box is then one long
//! line: the sums that straddle two of its rows are computed like the others and dropped.

use sofie_base::Fault;
use sofie_base::packing::cache::odd_lines;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::boxes::Piece;
use sofie_base::packing::conv::planar::{boxes, packed_len, parts, suits};

use super::memory::{Operands, clamped, spread, wanted_tasks};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Context, Kernel, Simd};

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
    let cpu = cx.cpu.for_work(conv.work().saturating_mul(2));
    let boxes = &boxes(conv, cpu.threads().min(wanted_tasks(cpu)));
    let lens = parts(conv, boxes);
    spread(cx, cpu, lens.into_iter().fold(0, usize::saturating_add), boxes.tasks(conv), &|scratch, task| {
        let (piece, plane) = (&boxes.piece(conv, task), odd_lines(boxes.volume()));
        let (offsets, rest) = scratch.split_at_mut(lens[0]);
        let (sums, planes) = rest.split_at_mut(lens[1]);
        let offsets = bytemuck::cast_slice_mut(&mut offsets[..conv.terms()]);
        boxes.offsets(conv, [1, plane], offsets);
        planes.fill(0.0);
        boxes.lines(conv, piece, input, |position, count, from| {
            split_channels(from, [count, conv.channels, conv.channels * conv.groups], &mut planes[position..], plane);
        });
        let staged = StagedPlanes { conv, operands, piece, extent: boxes.extent, offsets, planes };
        match conv.filters {
            1 => cpu.isa.run(Slices::<1, 8>(staged, sums)),
            2 => cpu.isa.run(Slices::<2, 5>(staged, sums)),
            3 | 4 => cpu.isa.run(Slices::<4, 3>(staged, sums)),
            _ => cpu.isa.run(Slices::<8, 3>(staged, sums)),
        }
    })
}

/// Copies the first `channels` of `count` pixels, which are `stride` apart, to planes that are `plane` apart.
fn split_channels(from: &[f32], [count, channels, stride]: [usize; 3], to: &mut [f32], plane: usize) {
    if stride == 1 {
        return to[..count].copy_from_slice(&from[..count]);
    }
    // Squares of four by four become a few shuffles on any instruction set.
    let (square_count, square_channels) = (count / 4 * 4, channels / 4 * 4);
    for x in (0..square_count).step_by(4) {
        let pixels = [0, 1, 2, 3].map(|i| from[(x + i) * stride..][..channels].as_chunks::<4>().0);
        for quad in 0..channels / 4 {
            let square = pixels.map(|pixel| pixel[quad]);
            for c in 0..4 {
                to[(4 * quad + c) * plane + x..][..4].copy_from_slice(&square.map(|pixel| pixel[c]));
            }
        }
    }
    for channel in 0..channels {
        for x in if channel < square_channels { square_count } else { 0 }..count {
            to[channel * plane + x] = from[x * stride + channel];
        }
    }
}

/// A box whose inputs are in `planes`.
struct StagedPlanes<'a> {
    conv: &'a Conv,
    operands: &'a Operands,
    piece: &'a Piece,
    extent: [usize; 3],
    offsets: &'a [u32],
    planes: &'a [f32],
}

/// A box in tiles of `M` filters by `V` vectors, with room for the sums of one slice.
struct Slices<'a, const M: usize, const V: usize>(StagedPlanes<'a>, &'a mut [f32]);

impl<const M: usize, const V: usize> Kernel for Slices<'_, M, V> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        let Slices(staged @ StagedPlanes { conv, operands, piece, extent, offsets, planes }, sums) = self;
        let weights = operands.panels(conv, piece.group).first;
        let ([depth, height, width], sums_len) = (piece.size, sums.len() / M);
        for z in 0..depth {
            let slice = planes[z * conv.axes[0].stride * extent[1] * extent[2]..].as_ptr();
            for position in (0..(height - 1) * extent[2] + width).step_by(V * S::LANES) {
                // Eight filters by three vectors need 32 registers, so with fewer they take two passes.
                let at_once = const { if S::REGISTERS < 32 && M > 4 { 4 } else { M } };
                for first in (0..M).step_by(at_once) {
                    let mut tile = [[s.zero(); V]; M];
                    for (term, &offset) in offsets.iter().enumerate() {
                        let mut inputs = [s.zero(); V];
                        for v in 0..V {
                            // SAFETY: the terms are in the planes or the spare floats after them.
                            inputs[v] = unsafe { s.read(slice.add(position + offset as usize + v * S::LANES)) };
                        }
                        for m in 0..at_once {
                            // SAFETY: the packed matrix has a row of `M` for each term.
                            let weight = s.splat(unsafe { *weights.add(term * M + first + m) });
                            for v in 0..V {
                                tile[m][v] = s.mul_add(inputs[v], weight, tile[m][v]);
                            }
                        }
                    }
                    for m in 0..at_once {
                        let to = &mut sums[(first + m) * sums_len + position..][..V * S::LANES];
                        for v in 0..V {
                            s.store(&mut to[v * S::LANES..], tile[m][v]);
                        }
                    }
                }
            }
            for y in 0..height {
                staged.emit::<M>([z, y], &sums[y * extent[2]..], sums_len);
            }
        }
    }
}

impl StagedPlanes<'_> {
    /// Finishes one line of the box, whose filters are `stride` apart in `sums`, and writes it channels-last.
    #[inline(always)]
    fn emit<const M: usize>(&self, [z, y]: [usize; 2], sums: &[f32], stride: usize) {
        let (conv, piece, Operands { output, finish, .. }) = (self.conv, self.piece, *self.operands);
        let (filters, first, width) = (conv.filters * conv.groups, piece.group * conv.filters, piece.size[2]);
        let at = [piece.origin[0] + z, piece.origin[1] + y, piece.origin[2]];
        let offset = conv.result_pixel(piece.image, at) * filters + first;
        let bounds = finish.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        // SAFETY: the group has these filters.
        let bias = |m: usize| if finish.bias.is_null() { 0.0 } else { unsafe { *finish.bias.add(first + m) } };
        if filters == M && conv.groups == 1 && finish.residual.is_null() {
            // With a constant number of filters the compiler interleaves whole vectors.
            let lines: [_; M] = core::array::from_fn(|m| (&sums[m * stride..][..width], bias(m)));
            // SAFETY: the line is in this task's box.
            let to = unsafe { core::slice::from_raw_parts_mut(output.add(offset).cast::<[f32; M]>(), width) };
            for (x, to) in to.iter_mut().enumerate() {
                *to = lines.map(|(sums, bias)| clamped(sums[x] + bias, bounds));
            }
            return;
        }
        for m in 0..conv.filters {
            for (x, sum) in sums[m * stride..][..width].iter().enumerate() {
                // SAFETY: the element is in this task's box.
                unsafe { self.operands.emit_one(first + m, offset + x * filters + m, *sum) };
            }
        }
    }
}
