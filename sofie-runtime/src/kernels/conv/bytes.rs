//! Convolution of bytes, exact on every CPU.
//!
//! The input is copied once, unsigned and with its padding. A window is then a few *runs* of adjacent bytes, which the
//! product reaches through a table of pointers and reads as whole words. The bytes past a run have no weight.

use core::ops::Range;

use super::Conv;
use super::memory::whole_lines;
use super::window::{Axis, holds, product, unravel};
use crate::engine::{Context, Fault};
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::{Finish, Rows, STRIP, TILE_ROWS};
use crate::kernels::gemm::blocking::even_share;
use crate::kernels::integer::block::{Block, Target, Weights};
use crate::kernels::integer::{self, Byte, GROUP, Left};
use crate::kernels::walk::Shared;
use crate::simd::{Kernel, Simd};

/// The most rows in a block.
const HEIGHT: usize = 240;
/// The most pointers in a table, unless one tile needs more.
const POINTERS: usize = 2048;
const WORDS_PER_POINTER: usize = size_of::<*const u8>().div_ceil(GROUP);

/// How a window of one group lies in the copy.
#[derive(Clone, Copy)]
struct Runs {
    /// The runs along each axis.
    counts: [usize; 3],
    /// The bytes in each.
    len: usize,
}

impl Runs {
    fn of(conv: &Conv) -> Self {
        let [depth, height, width] = conv.axes.map(|axis| axis.kernel);
        match conv.groups == 1 && conv.axes[2].dilation == 1 {
            true => Self { counts: [depth, height, 1], len: product([width, conv.channels]) },
            false => Self { counts: [depth, height, width], len: conv.channels },
        }
    }

    fn count(&self) -> usize {
        product(self.counts)
    }

    fn words(&self) -> usize {
        self.len.div_ceil(GROUP)
    }

    /// The rows of the packed matrix.
    fn terms(&self) -> usize {
        product([self.count(), self.words(), GROUP])
    }
}

/// Words in the packed weights.
pub fn packed_len(conv: &Conv) -> usize {
    integer::packed_len(Runs::of(conv).terms(), conv.filters).saturating_mul(conv.groups)
}

/// Packs `weights`, whose shape is `[groups × filters, taps, channels]`, with a zero point for each filter.
#[cfg(feature = "alloc")]
pub fn pack<T: Byte>(conv: &Conv, weights: &[T], zeros: &[T], packed: &mut [i32]) -> Result<(), Fault> {
    let (runs, filters) = (Runs::of(conv), conv.filters);
    let (terms, all_filters) = (runs.terms(), product([filters, conv.groups]));
    holds(weights.len(), product([conv.terms(), all_filters]))?;
    holds(zeros.len(), all_filters)?;
    holds(packed.len(), packed_len(conv))?;
    let len = product([terms, filters]);
    let mut padded: alloc::vec::Vec<T> = bytemuck::try_zeroed_vec(len).map_err(|()| Fault::no_memory(len))?;
    let mut from = weights.chunks_exact(runs.len.max(1));
    for (group, matrix) in packed.chunks_exact_mut(integer::packed_len(terms, filters)).take(conv.groups).enumerate() {
        let (zeros, strides) = (&zeros[group * filters..][..filters], [1, terms as isize]);
        for (column, &zero) in padded.chunks_exact_mut(terms.max(1)).zip(zeros) {
            for (to, run) in column.chunks_exact_mut(runs.words() * GROUP).zip(&mut from) {
                to[..run.len()].copy_from_slice(run);
                to[run.len()..].fill(zero);
            }
        }
        integer::pack(terms, filters, crate::kernels::Strided::new(&padded, 0, &strides), zeros, matrix);
    }
    Ok(())
}

/// Floats of scratch memory on one thread.
pub fn scratch_len(conv: &Conv) -> usize {
    copy_len(conv).saturating_add(table_len(conv))
}

/// The places of the copy along each axis.
fn extent(conv: &Conv) -> [usize; 3] {
    conv.axes.map(|axis| axis.span(axis.output))
}

/// Words in the copy, with one more for the last run to read into.
fn copy_len(conv: &Conv) -> usize {
    whole_lines(product([conv.batch, product(extent(conv)), conv.channels, conv.groups]).div_ceil(GROUP) + 1)
}

/// Words in the pointers and the sums of one block of rows.
fn table_len(conv: &Conv) -> usize {
    whole_lines(product([most_rows(conv), product([Runs::of(conv).count(), WORDS_PER_POINTER]).saturating_add(1)]))
}

fn most_rows(conv: &Conv) -> usize {
    (POINTERS / Runs::of(conv).count().max(1)).min(conv.pixels()).clamp(1, HEIGHT).next_multiple_of(TILE_ROWS)
}

/// `output = input ⋆ weights`, where each has lost its zero points.
pub fn sums(cx: &mut Context, conv: &Conv, input: Left, packed: &[i32], output: &mut [i32]) -> Result<(), Fault> {
    let target = (Target::Sums(output.as_mut_ptr()), output.len());
    // SAFETY: `output` is borrowed exclusively.
    unsafe { run(cx, conv, input, packed, None, Epilogue::NONE, target) }
}

/// `output = epilogue(sums × scales)`, with a scale for each filter.
pub fn scaled(
    cx: &mut Context,
    conv: &Conv,
    input: Left,
    packed: &[i32],
    scales: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let target = (Target::Floats(output.as_mut_ptr()), output.len());
    // SAFETY: `output` is borrowed exclusively.
    unsafe { run(cx, conv, input, packed, Some(scales), epilogue, target) }
}

/// `output = saturate(round(epilogue(sums × scales)) + zero)`
#[inline]
pub fn requantized<T: Byte>(
    cx: &mut Context,
    conv: &Conv,
    input: Left,
    packed: &[i32],
    scales: &[f32],
    epilogue: Epilogue,
    (output, zero): (&mut [T], T),
) -> Result<(), Fault> {
    let target = (Target::Bytes { first: output.as_mut_ptr().cast(), zero: zero.into() }, output.len());
    // SAFETY: `output` is borrowed exclusively, and any byte is a `T`.
    unsafe { run(cx, conv, input, packed, Some(scales), integer::saturating(epilogue, zero), target) }
}

/// # Safety
/// `room` elements are writable at `output`, and only [`Target::Sums`] comes without `scales`.
unsafe fn run(
    cx: &mut Context,
    conv: &Conv,
    input: Left,
    packed: &[i32],
    scales: Option<&[f32]>,
    epilogue: Epilogue,
    (output, room): (Target, usize),
) -> Result<(), Fault> {
    struct Output(Target);
    // SAFETY: each task writes its own pixels and filters.
    unsafe impl Sync for Output {}

    let (width, len, runs) = (product([conv.filters, conv.groups]), conv.result_len(), Runs::of(conv));
    conv.axes.iter().try_for_each(Axis::check)?;
    holds(input.bytes.len(), conv.input_len())?;
    holds(packed.len(), packed_len(conv))?;
    holds(room, len)?;
    if conv.pooled || !epilogue.fits(width, len) || scales.is_some_and(|scales| scales.len() < width) {
        return Err(conv.unsuited());
    } else if len == 0 {
        return Ok(());
    }
    let (cpu, pixels, output) = (cx.cpu.for_work(conv.work() / GROUP), conv.pixels(), &Output(output));
    let height = even_share(pixels, most_rows(conv), TILE_ROWS);
    // With few pixels the threads share out the filters, so that each weight is still fetched once.
    let share = conv.filters.div_ceil(cpu.threads().div_ceil(pixels.div_ceil(height)));
    let (share, terms, room) = (share.next_multiple_of(STRIP), runs.terms(), table_len(conv));
    let parts = conv.filters.div_ceil(share);
    let scratch = cx.scratch::<i32>(room.saturating_mul(cpu.threads()).saturating_add(copy_len(conv)))?;
    let (copy, tables) = scratch.split_at_mut(copy_len(conv));
    cpu.isa.run(Padding { conv, input, copy: bytemuck::cast_slice_mut(copy) });
    let (copy, tables): (&[u8], _) = (bytemuck::cast_slice(copy), Shared(tables.as_mut_ptr()));
    cpu.parallel(pixels.div_ceil(height) * parts, &move |worker, task| {
        let (first, column) = (task / parts * height, task % parts * share);
        let rows = height.min(pixels - first);
        // SAFETY: each worker has its own room, which starts on a cache line, and any bits are a raw pointer.
        let (pointers, row_sums) = unsafe {
            let (start, count) = (tables.get().add(worker * room), rows * runs.count());
            let row_sums = core::slice::from_raw_parts_mut(start.add(count * WORDS_PER_POINTER), rows);
            (core::slice::from_raw_parts_mut(start.cast::<*const u8>(), count), row_sums)
        };
        point(conv, copy, first..first + rows, pointers);
        for (group, matrix) in packed.chunks(integer::packed_len(terms, conv.filters)).take(conv.groups).enumerate() {
            let Some(weights) = Weights::packed(matrix, terms, conv.filters) else { return };
            let (filter, offset) = (group * conv.filters + column, group * conv.channels);
            if !weights.zeros.is_null() {
                cpu.isa.run(RowSums { copy, pointers, offset, len: runs.words() * GROUP, row_sums });
            }
            let block = Block {
                rows,
                columns: share.min(conv.filters - column),
                taps: runs.count(),
                depth: runs.words(),
                a: Rows::Table { pointers: pointers.as_ptr(), stride: runs.count(), offset },
                zero: input.zero,
                row_sums: row_sums.as_ptr(),
                b: weights.at(column),
                scale: 1.0,
                scales: scales.unwrap_or_default().as_ptr().wrapping_add(filter),
                finish: Finish::new(&epilogue, filter, first * width + filter),
                y: output.0.at(first * width + filter),
                y_stride: width,
            };
            // SAFETY: the operands fit the layer, every run is in the copy, and these pixels and filters are this task's.
            unsafe { block.run(cpu.isa) };
        }
    });
    Ok(())
}

/// Writes where each run of each of `pixels` starts in the copy.
fn point(conv: &Conv, copy: &[u8], pixels: Range<usize>, pointers: &mut [*const u8]) {
    let (runs, [slices, lines, places], step) = (Runs::of(conv), extent(conv), conv.channels * conv.groups);
    let place = |image: usize, [z, y, x]: [usize; 3]| (((image * slices + z) * lines + y) * places + x) * step;
    let (mut pixel, count) = (pixels.start, runs.count());
    while pixel < pixels.end {
        let (image, at) = unravel(pixel, conv.result_shape());
        let neighbours = (conv.axes[2].output - at[2]).min(pixels.end - pixel);
        let entries = &mut pointers[(pixel - pixels.start) * count..][..neighbours * count];
        for run in 0..count {
            let (_, tap) = unravel(run, runs.counts);
            let start = place(image, [0, 1, 2].map(|i| at[i] * conv.axes[i].stride + tap[i] * conv.axes[i].dilation));
            for (neighbour, entry) in entries.chunks_exact_mut(count).enumerate() {
                entry[run] = copy.as_ptr().wrapping_add(start + neighbour * conv.axes[2].stride * step);
            }
        }
        pixel += neighbours;
    }
}

/// Fills the copy.
struct Padding<'a> {
    conv: &'a Conv,
    input: Left<'a>,
    copy: &'a mut [u8],
}

impl Kernel for Padding<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Padding { conv, input, copy } = self;
        let ([depth, height, width], [slices, lines, places]) = (conv.axes, extent(conv));
        let (step, skipped) = (conv.channels * conv.groups, (-width.pad).max(0) as usize);
        let indent = places.min(width.pad.max(0) as usize);
        let real = width.input.saturating_sub(skipped).min(places - indent) * step;
        for (line, to) in copy.chunks_exact_mut((places * step).max(1)).take(conv.batch * slices * lines).enumerate() {
            let (image, [z, y]) = unravel(line, [slices, lines]);
            let [z, y] = [(z, depth), (y, height)].map(|(at, axis)| (at as isize - axis.pad) as usize);
            let from = conv.input_line(image, z, y).filter(|_| real > 0);
            let from = from.map_or(&[][..], |line| &input.bytes[(line + skipped) * step..][..real]);
            let (before, to) = to.split_at_mut(indent * step);
            let (to, after) = to.split_at_mut(from.len());
            to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ input.flip);
            for padding in [before, after].into_iter().filter(|padding| !padding.is_empty()) {
                padding.fill(input.zero as u8);
            }
        }
    }
}

/// Adds up the `len` bytes from `offset` on of all the runs of each row.
struct RowSums<'a> {
    copy: &'a [u8],
    pointers: &'a [*const u8],
    offset: usize,
    len: usize,
    row_sums: &'a mut [i32],
}

impl Kernel for RowSums<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let RowSums { copy, pointers, offset, len, row_sums } = self;
        for (runs, sum) in pointers.chunks_exact(pointers.len() / row_sums.len()).zip(row_sums) {
            *sum = 0;
            for run in runs {
                for &byte in &copy[run.addr() - copy.as_ptr().addr() + offset..][..len] {
                    *sum = sum.wrapping_add(byte.into());
                }
            }
        }
    }
}
