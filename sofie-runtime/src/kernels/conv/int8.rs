//! Convolution of bytes, exact on every CPU.
//!
//! The input is copied once, unsigned and with its padding, unless it is so already.
//! A window is then a few *runs* of adjacent bytes, which the
//! GEMM reaches through a table of pointers and reads as whole words. The bytes past a run have no weight.

use core::ops::Range;

use sofie_base::element::{holds, product, unravel};
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::int8::{
    WORDS_PER_POINTER, WindowLayout, copy_len, extent, most_rows, packed_len, table_len,
};
use sofie_base::packing::gemm::{STRIP, TILE_ROWS, even_share};
use sofie_base::packing::int8::{Byte, GROUP};
use sofie_base::reference::window::Axis;
use sofie_base::{Fault, packing};

use super::depthwise::int8::Results;
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::{Finish, LeftOperand};
use crate::kernels::int8::block::{Int8Block, PackedWeights, Target};
use crate::kernels::int8::{Quantized, QuantizedRows, Requantized, Scales};
use crate::kernels::walk::Shared;
use crate::simd::{Context, Kernel, Simd};

/// `output = input ⋆ weights`, where each has lost its zero points.
pub fn sums(cx: &mut Context, conv: &Conv, input: Quantized, packed: &[i32], output: &mut [i32]) -> Result<(), Fault> {
    let target = (Target::Sums(output.as_mut_ptr()), output.len());
    // SAFETY: `output` is borrowed exclusively.
    unsafe { run(cx, conv, input, packed, None, Epilogue::NONE, target) }
}

/// `output = epilogue(sums × scales)`, with a scale for each filter.
pub fn scaled(
    cx: &mut Context,
    conv: &Conv,
    input: Quantized,
    packed: &[i32],
    scales: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let target = (Target::Floats(output.as_mut_ptr()), output.len());
    // SAFETY: `output` is borrowed exclusively.
    unsafe { run(cx, conv, input, packed, Some(Scales(1.0, scales)), epilogue, target) }
}

/// [`scaled`] for an input in which each image is a row of one block. The layer is not depthwise.
pub fn dynamic(
    cx: &mut Context,
    conv: &Conv,
    input: QuantizedRows,
    packed: &[i32],
    scales: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let image = Conv { batch: 1, ..*conv };
    let (inputs, results) = (image.input_len(), image.result_len());
    input.check([conv.batch, inputs, inputs])?;
    holds(output.len(), conv.result_len())?;
    if !epilogue.fits(0, conv.result_len()) || packing::conv::int8::is_depthwise(conv) {
        return Err(conv.unsuited());
    }
    for (at, output) in output.chunks_mut(results.max(1)).take(conv.batch).enumerate() {
        // An empty image has no parameters.
        let (zero, scale) = if inputs > 0 { (input.zeros[at] as u8, input.scales[at]) } else { (0, 1.0) };
        let bytes = Quantized::new(&input.bytes[at * inputs.next_multiple_of(GROUP)..], zero);
        let epilogue = Epilogue { residual: epilogue.residual.map(|all| &all[at * results..]), ..epilogue };
        let target = (Target::Floats(output.as_mut_ptr()), output.len());
        // SAFETY: `output` is borrowed exclusively.
        unsafe { run(cx, &image, bytes, packed, Some(Scales(scale, scales)), epilogue, target)? };
    }
    Ok(())
}

/// `output = saturate(round(epilogue(sums × scales)) + zero)`
#[inline]
pub fn requantized<T: Byte>(
    cx: &mut Context,
    conv: &Conv,
    input: Quantized,
    packed: &[i32],
    scales: &[f32],
    epilogue: Epilogue,
    output: Requantized<T>,
) -> Result<(), Fault> {
    let (target, epilogue) = output.parts(epilogue)?;
    // SAFETY: `output` is borrowed exclusively, and any byte is a `T`.
    unsafe { run(cx, conv, input, packed, Some(Scales(1.0, scales)), epilogue, target) }
}

/// # Safety
/// `room` elements are writable at `output`, and only [`Target::Sums`] comes without `scales`.
unsafe fn run(
    cx: &mut Context,
    conv: &Conv,
    input: Quantized,
    packed: &[i32],
    scales: Option<Scales>,
    epilogue: Epilogue,
    (output, room): (Target, usize),
) -> Result<(), Fault> {
    struct Output(Target);
    // SAFETY: each task writes its own pixels and filters.
    unsafe impl Sync for Output {}

    let (width, len, runs) = (product([conv.filters, conv.groups]), conv.result_len(), WindowLayout::of(conv));
    conv.axes.iter().try_for_each(Axis::check)?;
    holds(input.bytes.len(), conv.input_len())?;
    holds(packed.len(), packed_len(conv))?;
    holds(room, len)?;
    if conv.pooled || !epilogue.fits(width, len) || scales.is_some_and(|scales| scales.1.len() < width) {
        return Err(conv.unsuited());
    } else if len == 0 {
        return Ok(());
    }
    let Scales(scale, scales) = scales.unwrap_or(Scales(1.0, &[]));
    if packing::conv::int8::is_depthwise(conv) {
        if matches!(output, Target::Bytes { residual: Some(_), .. }) {
            return Err(conv.unsuited());
        }
        let results = Results { scales, epilogue, output };
        // SAFETY: every operand has been checked against the layer.
        return unsafe { super::depthwise::int8::run(cx, conv, input, bytemuck::cast_slice(packed), &results) };
    }
    let (cpu, pixels, output) = (cx.cpu.for_work(conv.work() / GROUP), conv.pixels(), &Output(output));
    let height = even_share(pixels, most_rows(conv), TILE_ROWS);
    // With few pixels the threads share out the filters, so that each weight is still fetched once.
    let share = conv.filters.div_ceil(cpu.threads().div_ceil(pixels.div_ceil(height)));
    let (share, terms, room) = (share.next_multiple_of(STRIP), runs.terms(), table_len(conv));
    let parts = conv.filters.div_ceil(share);
    let scratch = cx.scratch::<i32>(room.saturating_mul(cpu.threads()).saturating_add(copy_len(conv)))?;
    let (copy, tables) = scratch.split_at_mut(copy_len(conv));
    let is_unpadded = conv.axes.iter().zip(extent(conv)).all(|(axis, span)| axis.pad == 0 && span <= axis.input);
    let (copy, extent) = if is_unpadded && input.flip == 0 && runs.len.is_multiple_of(GROUP) {
        (input.bytes, conv.axes.map(|axis| axis.input))
    } else {
        cpu.isa.run(PaddedCopy { conv, input, copy: bytemuck::cast_slice_mut(copy) });
        (bytemuck::cast_slice(copy), extent(conv))
    };
    let tables = Shared(tables.as_mut_ptr());
    cpu.parallel(pixels.div_ceil(height) * parts, &move |worker, task| {
        let (first, column) = (task / parts * height, task % parts * share);
        let rows = height.min(pixels - first);
        // SAFETY: each worker has its own room, which starts on a cache line, and any bits are a raw pointer.
        let (pointers, row_sums) = unsafe {
            let (start, count) = (tables.get().add(worker * room), rows * runs.count());
            let row_sums = core::slice::from_raw_parts_mut(start.add(count * WORDS_PER_POINTER), rows);
            (core::slice::from_raw_parts_mut(start.cast::<*const u8>(), count), row_sums)
        };
        point(conv, copy, extent, first..first + rows, pointers);
        for (group, matrix) in
            packed.chunks(packing::int8::packed_len(terms, conv.filters)).take(conv.groups).enumerate()
        {
            let Some(weights) = PackedWeights::packed(matrix, terms, conv.filters) else { return };
            let (filter, offset) = (group * conv.filters + column, group * conv.channels);
            if !weights.zeros.is_null() {
                cpu.isa.run(RowSums { copy, pointers, offset, len: runs.words() * GROUP, row_sums });
            }
            let block = Int8Block {
                rows,
                columns: share.min(conv.filters - column),
                taps: runs.count(),
                depth: runs.words(),
                a: LeftOperand::Table { pointers: pointers.as_ptr(), stride: runs.count(), offset },
                zero: input.zero,
                row_sums: row_sums.as_ptr(),
                b: weights.at(column),
                scale,
                scales: scales.as_ptr().wrapping_add(filter),
                row_scales: core::ptr::null(),
                accumulate: false,
                finish: Finish::new(&epilogue, filter, first * width + filter),
                y: output.0.at(first * width + filter),
                y_stride: width,
            };
            // SAFETY: the operands fit the layer, every run is in the copy, and these pixels and filters are this
            // task's.
            unsafe { block.run(cpu.isa) };
        }
    });
    Ok(())
}

/// Writes where each run of each of `pixels` starts in the copy, which has so many places along each axis.
fn point(
    conv: &Conv,
    copy: &[u8],
    [slices, lines, places]: [usize; 3],
    pixels: Range<usize>,
    pointers: &mut [*const u8],
) {
    let (runs, step) = (WindowLayout::of(conv), conv.channels * conv.groups);
    let place = |image: usize, [z, y, x]: [usize; 3]| (((image * slices + z) * lines + y) * places + x) * step;
    let corner = |image: usize, at: [usize; 3]| place(image, [0, 1, 2].map(|i| at[i] * conv.axes[i].stride));
    let Some((first, others)) = pointers.split_at_mut_checked(runs.count()).filter(|_| runs.count() > 0) else {
        return;
    };
    let (image, at) = unravel(pixels.start, conv.result_shape());
    let (origin, mut left) = (corner(image, at), conv.axes[2].output - at[2] - 1);
    for (run, pointer) in first.iter_mut().enumerate() {
        let (_, tap) = unravel(run, runs.counts);
        *pointer = copy.as_ptr().wrapping_add(origin + place(0, [0, 1, 2].map(|i| tap[i] * conv.axes[i].dilation)));
    }
    // Every other window is the first one, moved.
    let mut distance = 0;
    for (pixel, window) in (pixels.start + 1..).zip(others.chunks_exact_mut(first.len())) {
        if left > 0 {
            (distance, left) = (distance + conv.axes[2].stride * step, left - 1);
        } else {
            let (image, at) = unravel(pixel, conv.result_shape());
            (distance, left) = (corner(image, at) - origin, conv.axes[2].output - 1);
        }
        window.iter_mut().zip(&*first).for_each(|(pointer, start)| *pointer = start.wrapping_add(distance));
    }
}

/// Fills the copy.
struct PaddedCopy<'a> {
    conv: &'a Conv,
    input: Quantized<'a>,
    copy: &'a mut [u8],
}

impl Kernel for PaddedCopy<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let PaddedCopy { conv, input, copy } = self;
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
