//! Any convolution, as a GEMM that reaches each tap of each pixel through a table of pointers.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::unravel;
use sofie_base::packing::cache::whole_lines;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::indirect::{most_pixels, packed_len, scratch_len, table_len};
use sofie_base::packing::gemm::{STRIP, TILE_ROWS, even_share};

use super::memory::{Operands, group_panels, spread, wanted_tasks};
use crate::kernels::gemm::block::{Finish, GemmBlock, LeftOperand, Panels};
use crate::kernels::gemm::{Epilogue, Packed};
use crate::simd::{Context, Isa};

/// The most terms in one pass, so that a strip of weights stays in the nearest cache.
const TERMS: usize = 512;

/// `output = epilogue(input ⋆ weights)`
#[inline]
pub fn run<'a>(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: impl Into<Packed<'a>>,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    convolve(cx, conv, input, packed.into(), epilogue, output)
}

fn convolve(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: Packed,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let words = packed.words_for(packed_len(conv), [conv.channels, conv.filters]);
    let weights = (packed.words, words.filter(|_| !conv.pooled));
    let linear = Epilogue { activation: None, ..epilogue };
    let Some(operands) = &Operands::checked(conv, input, weights, &linear, output)? else { return Ok(()) };
    let (cpu, pixels, width) = (cx.cpu.for_work(conv.work()), conv.pixels(), conv.filters * conv.groups);
    let height = even_share(pixels, most_pixels(conv), TILE_ROWS);
    let blocks = pixels.div_ceil(height);
    // With few pixels the threads share out the filters, so that each weight is still fetched once.
    let parts = wanted_tasks(cpu).div_ceil(blocks);
    let share = conv.filters.div_ceil(parts).next_multiple_of(STRIP);
    let parts = conv.filters.div_ceil(share);
    spread(cx, cpu, scratch_len(conv), blocks * parts, &|scratch, task| {
        let (first, column) = (task / parts * height, task % parts * share);
        let table = Table::new(conv, operands.input, first..pixels.min(first + height), scratch);
        for group in 0..conv.groups {
            let filter = group * conv.filters + column;
            let offset = first * width + filter;
            let target = Destination {
                y: operands.output.wrapping_add(offset),
                stride: width,
                columns: share.min(conv.filters - column),
                finish: Finish::new(&epilogue, filter, offset),
            };
            // SAFETY: the operands fit the layer, and these pixels and filters are this task's.
            unsafe { table.multiply(cpu.isa, group, group_panels(conv, packed, group).at(0, column), target) };
        }
    })
}

/// Where a block of results goes.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub y: *mut f32,
    pub stride: usize,
    pub columns: usize,
    pub finish: Finish,
}

/// For each of some pixels and each tap, a pointer to the channels that it reads, or to zeros.
pub(super) struct Table<'a> {
    pointers: &'a [*const f32],
    pixels: usize,
    taps: usize,
    channels: usize,
}

impl<'a> Table<'a> {
    /// `scratch` starts on a cache line.
    pub fn new(conv: &Conv, input: *const f32, pixels: Range<usize>, scratch: &'a mut [f32]) -> Self {
        let ([depth, height, width], taps, stride) = (conv.axes, conv.taps(), conv.channels * conv.groups);
        let (zeros, rest) = scratch[..table_len(conv, pixels.len())].split_at_mut(whole_lines(stride));
        zeros.fill(0.0);
        // SAFETY: any bits are a valid raw pointer, and `align_to_mut` sees to the alignment.
        let pointers = &mut unsafe { rest.align_to_mut::<*const f32>() }.1[..pixels.len() * taps];
        let (mut pixel, mut rest) = (pixels.start, &mut *pointers);
        while pixel < pixels.end && taps > 0 {
            let (image, [z, y, x]) = unravel(pixel, [depth.output, height.output, width.output]);
            let count = (width.output - x).min(pixels.end - pixel);
            let entries;
            (entries, rest) = rest.split_at_mut(count * taps);
            for tap in 0..taps {
                let (dz, [dy, dx]) = unravel(tap, [height.kernel, width.kernel]);
                let line = conv.input_line(image, depth.at(z, dz), height.at(y, dy));
                let (first, valid) = line.map_or((input, 0), |line| (input.wrapping_add(line * stride), width.input));
                let mut at = width.at(x, dx);
                for entry in entries.chunks_exact_mut(taps) {
                    entry[tap] = if at < valid { first.wrapping_add(at * stride) } else { zeros.as_ptr() };
                    at = at.wrapping_add(width.stride);
                }
            }
            pixel += count;
        }
        Self { pointers, pixels: pixels.len(), taps, channels: conv.channels }
    }

    /// Multiplies the channels of one group by `weights`, which has a row for each tap and channel.
    ///
    /// # Safety
    /// The input fits the table's layer, which has this group. `weights` and `target` are as [`GemmBlock::run`]
    /// demands.
    pub unsafe fn multiply(&self, isa: Isa, group: usize, weights: Panels, target: Destination) {
        let depth = even_share(self.channels, TERMS, 2);
        let taps = even_share(self.taps, TERMS / depth, 1);
        for tap in (0..self.taps.max(1)).step_by(taps) {
            for channel in (0..self.channels.max(1)).step_by(depth) {
                let (taps, depth) = (taps.min(self.taps - tap), depth.min(self.channels - channel));
                let start = tap * self.channels + channel;
                let end = start + taps * depth;
                let last = end == self.taps * self.channels;
                let (pointers, offset) = (self.pointers[tap..].as_ptr(), group * self.channels + channel);
                let block = GemmBlock {
                    rows: self.pixels,
                    columns: target.columns,
                    taps,
                    depth,
                    a: LeftOperand::Table { pointers, stride: self.taps, offset },
                    b: weights.at(start, 0),
                    y: target.y,
                    y_stride: target.stride,
                    accumulate: start > 0,
                    finish: if last { target.finish } else { Finish::NONE },
                    next: weights.at(if last { 0 } else { end }, 0).first,
                };
                // SAFETY: each pointer leads to the channels of all groups, and the block's taps and channels are among
                // the rows of `weights`. The contract of this function covers `target`.
                unsafe { block.run(isa) };
            }
            if self.channels == 0 {
                break;
            }
        }
    }
}
