//! Convolution of bytes, exact on every CPU: the windows of a block of pixels are copied as the rows of a product.

use core::ops::Range;

use super::Conv;
use super::memory::spread;
use super::window::{Axis, holds, product, unravel};
use crate::engine::{Context, Fault};
use crate::kernels::Strided;
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::{Finish, Rows, STRIP, TILE_ROWS};
use crate::kernels::gemm::blocking::even_share;
use crate::kernels::integer::block::{Block, Target, Weights};
use crate::kernels::integer::{self, Byte, GROUP, Left};
use crate::simd::{Kernel, Simd};

/// Bytes in a block of rows, which stays in the second-level cache while the strips of weights pass.
const BUDGET: usize = 256 * 1024;
/// The most rows in a block.
const HEIGHT: usize = 96;
/// Bytes that are copied at once. A copy may write up to this many too far, which the next one overwrites.
const CHUNK: usize = 32;

/// Words in the packed weights.
pub fn packed_len(conv: &Conv) -> usize {
    integer::packed_len(conv.terms(), conv.filters).saturating_mul(conv.groups)
}

/// Packs `weights`, whose shape is `[groups × filters, taps, channels]`, with a zero point for each filter.
pub fn pack<T: Byte>(conv: &Conv, weights: &[T], zeros: &[T], packed: &mut [i32]) -> Result<(), Fault> {
    let (terms, filters) = (conv.terms(), conv.filters);
    holds(weights.len(), product([terms, filters, conv.groups]))?;
    holds(zeros.len(), product([filters, conv.groups]))?;
    holds(packed.len(), packed_len(conv))?;
    for (group, matrix) in packed.chunks_exact_mut(integer::packed_len(terms, filters)).take(conv.groups).enumerate() {
        let strides = [1, terms as isize];
        let columns = Strided::new(weights, group * filters * terms, &strides);
        integer::pack(terms, filters, columns, &zeros[group * filters..][..filters], matrix);
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
pub fn scratch_len(conv: &Conv) -> usize {
    product([most_rows(conv), conv.terms().div_ceil(GROUP) + 1]).saturating_add(CHUNK / GROUP)
}

fn most_rows(conv: &Conv) -> usize {
    (BUDGET / conv.terms().max(1)).min(conv.pixels()).clamp(1, HEIGHT).next_multiple_of(TILE_ROWS)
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
    struct Shared(Target);
    // SAFETY: each task writes its own pixels and filters.
    unsafe impl Sync for Shared {}

    let (width, len, terms) = (product([conv.filters, conv.groups]), conv.result_len(), conv.terms());
    conv.axes.iter().try_for_each(Axis::check)?;
    holds(input.bytes.len(), conv.input_len())?;
    holds(packed.len(), packed_len(conv))?;
    holds(room, len)?;
    if conv.pooled || !epilogue.fits(width, len) || scales.is_some_and(|scales| scales.len() < width) {
        return Err(conv.unsuited());
    } else if len == 0 {
        return Ok(());
    }
    let (cpu, pixels, output) = (cx.cpu.for_work(conv.work() / GROUP), conv.pixels(), &Shared(output));
    let height = even_share(pixels, most_rows(conv), TILE_ROWS);
    // With few pixels the threads share out the filters, so that each weight is still fetched once.
    let share = conv.filters.div_ceil(cpu.threads().div_ceil(pixels.div_ceil(height)));
    let (share, depth) = (share.next_multiple_of(STRIP), terms.div_ceil(GROUP));
    let parts = conv.filters.div_ceil(share);
    spread(cx, cpu, scratch_len(conv), pixels.div_ceil(height) * parts, &move |scratch, task| {
        let (first, column) = (task / parts * height, task % parts * share);
        let (pixels, (row_sums, rows)) = (first..pixels.min(first + height), scratch.split_at_mut(height));
        let (row_sums, rows): (&mut [i32], &mut [u8]) =
            (bytemuck::cast_slice_mut(row_sums), bytemuck::cast_slice_mut(rows));
        for (group, matrix) in packed.chunks(integer::packed_len(terms, conv.filters)).take(conv.groups).enumerate() {
            let Some(weights) = Weights::packed(matrix, terms, conv.filters) else { return };
            let row_sums = &mut row_sums[..if weights.zeros.is_null() { 0 } else { pixels.len() }];
            cpu.isa.run(Windows { conv, input, group, pixels: pixels.clone(), rows, row_sums });
            let filter = group * conv.filters + column;
            let block = Block {
                rows: pixels.len(),
                columns: share.min(conv.filters - column),
                taps: 1,
                depth,
                a: Rows::Strided { first: rows.as_ptr(), stride: (depth * GROUP) as isize },
                zero: input.zero,
                row_sums: row_sums.as_ptr(),
                b: weights.at(column),
                scale: 1.0,
                scales: scales.unwrap_or_default().as_ptr().wrapping_add(filter),
                finish: Finish::new(&epilogue, filter, first * width + filter),
                y: output.0.at(first * width + filter),
                y_stride: width,
            };
            // SAFETY: the operands fit the layer, and these pixels and filters are this task's.
            unsafe { block.run(cpu.isa) };
        }
    })
}

/// Copies one group's terms of some pixels to rows of whole words, as unsigned bytes, and fills `row_sums`.
struct Windows<'a> {
    conv: &'a Conv,
    input: Left<'a>,
    group: usize,
    pixels: Range<usize>,
    rows: &'a mut [u8],
    row_sums: &'a mut [i32],
}

impl Kernel for Windows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Windows { conv, input, group, pixels, rows, row_sums } = self;
        let ([depth, height, width], channels, terms) = (conv.axes, conv.channels, conv.terms());
        let (stride, step) = (terms.next_multiple_of(GROUP), channels * conv.groups);
        let is_run = conv.groups == 1 && width.dilation == 1;
        let (mut image, [mut z, mut y, mut x]) = unravel(pixels.start, conv.result_shape());
        for row in 0..if terms > 0 { pixels.len() } else { 0 } {
            let (mut to, is_inside) = (row * stride, is_run && width.taps(x).len() == width.kernel);
            for dz in 0..depth.kernel {
                for dy in 0..height.kernel {
                    let line = conv.input_line(image, depth.at(z, dz), height.at(y, dy));
                    let (runs, len) = if is_inside { (1, width.kernel * channels) } else { (width.kernel, channels) };
                    for dx in 0..runs {
                        match line.filter(|_| width.at(x, dx) < width.input) {
                            Some(line) => {
                                let from = (line + width.at(x, dx)) * step + group * channels;
                                copy_flipped(&input.bytes[from..], &mut rows[to..], len, input.flip);
                            }
                            None => rows[to..][..len].fill(input.zero as u8),
                        }
                        to += len;
                    }
                }
            }
            x += 1;
            if x == width.output {
                (image, [z, y, x]) = unravel(pixels.start + row + 1, conv.result_shape());
            }
        }
        for (row, sum) in row_sums.iter_mut().enumerate() {
            *sum = rows[row * stride..][..terms].iter().fold(0, |sum, &byte| sum.wrapping_add(byte.into()));
        }
    }
}

/// Copies at least `len` bytes with the bits of `flip` flipped: whole chunks, where `from` has them.
#[inline(always)]
fn copy_flipped(from: &[u8], to: &mut [u8], len: usize, flip: u8) {
    let chunks = len.div_ceil(CHUNK);
    let Some(whole) = from.as_chunks::<CHUNK>().0.get(..chunks) else {
        return to[..len].iter_mut().zip(from).for_each(|(to, from)| *to = from ^ flip);
    };
    for (to, from) in to.as_chunks_mut::<CHUNK>().0[..chunks].iter_mut().zip(whole) {
        let mut chunk = *from;
        chunk.iter_mut().for_each(|byte| *byte ^= flip);
        *to = chunk;
    }
}
