//! A matmul in int8 of floats that are quantised at run time, each block of each row with parameters of its own.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::{holds, product};
use sofie_base::packing::dynamic_int8::{MOST_STEPS, block_len, packed_len, words_in_block};
use sofie_base::packing::gemm::{PANEL, TILE_ROWS, even_share};
use sofie_base::packing::int8::{self, GROUP};
use sofie_base::reference::quantize::activation_parameters;

use super::block::{Int8Block, PackedWeights, Target};
use super::gemm::HEIGHT;
use crate::kernels::gemm::block::{Finish, GemmBlock, LeftOperand, Panels};
use crate::kernels::gemm::blocking::share_out;
use crate::kernels::gemm::{Epilogue, misfit};
use crate::kernels::walk::Shared;
use crate::simd::{Context, Cpu, Isa, Kernel, Simd};

/// What an element costs to quantise, in the units of [`Cpu::for_work`].
const WORK: usize = 12;
/// Columns that get all their blocks before the next do, so that their sums stay in the second-level cache.
const WIDTH: usize = 768;
/// The same for a row with its remainder, whose sums are on the stack.
const REFINED_WIDTH: usize = 384;

/// What [`quantize_rows`] writes.
#[derive(Clone, Copy, Debug)]
pub struct QuantizedRows<'a> {
    /// Each row is padded to whole words.
    pub bytes: &'a [u8],
    /// `[blocks, rows]`, as the scales are.
    pub zeros: &'a [i32],
    pub scales: &'a [f32],
    /// Whether [`quantize_refined`] has written it.
    pub refined: bool,
}

impl QuantizedRows<'_> {
    /// Proves that it has the rows for these arguments of [`quantize_rows`].
    #[inline]
    pub(crate) fn check(&self, [rows, len, block]: [usize; 3]) -> Result<(), Fault> {
        holds(self.bytes.len(), product([rows, len.div_ceil(GROUP), GROUP]))?;
        holds(self.zeros.len().min(self.scales.len()), product([rows, len.div_ceil(block.max(1))]))
    }
}

/// Quantises `rows` rows of `len` floats, in blocks of `block`. The scale of a block with NaN or an infinity is NaN.
pub fn quantize_rows(
    cpu: Cpu,
    sizes @ [rows, len, block]: [usize; 3],
    x: &[f32],
    bytes: &mut [u8],
    zeros: &mut [i32],
    scales: &mut [f32],
) -> Result<(), Fault> {
    holds(x.len(), product([rows, len]))?;
    QuantizedRows { bytes, zeros, scales, refined: false }.check(sizes)?;
    if rows == 0 || len == 0 {
        return Ok(());
    }
    let (cpu, block) = (cpu.for_work(product([rows, len, WORK])), block.max(1));
    let (bytes, zeros, scales) = (Shared(bytes.as_mut_ptr()), Shared(zeros.as_mut_ptr()), Shared(scales.as_mut_ptr()));
    let share = rows.div_ceil(cpu.threads());
    cpu.parallel(rows.div_ceil(share), &|_, task| {
        for row in task * share..rows.min((task + 1) * share) {
            for (at, x) in x[row * len..][..len].chunks(block).enumerate() {
                // SAFETY: all three results are checked above, and each row belongs to one task.
                unsafe {
                    let to = bytes.get().add(row * len.next_multiple_of(GROUP) + at * block);
                    let (scale, zero) = cpu.isa.run(QuantizeBlock(x, core::slice::from_raw_parts_mut(to, x.len())));
                    (*scales.get().add(at * rows + row), *zeros.get().add(at * rows + row)) = (scale, zero.into());
                }
            }
        }
    });
    Ok(())
}

/// As [`quantize_rows`], but what a lone row loses by rounding becomes a second row, which gives it about 16 bits.
///
/// That costs little, because the time for one row goes into fetching the weights. It keeps the few huge features of a
/// language model from drowning the others.
pub fn quantize_refined(
    cpu: Cpu,
    sizes @ [rows, len, block]: [usize; 3],
    x: &[f32],
    bytes: &mut [u8],
    zeros: &mut [i32],
    scales: &mut [f32],
) -> Result<(), Fault> {
    if rows != 1 {
        return quantize_rows(cpu, sizes, x, bytes, zeros, scales);
    }
    holds(x.len(), len)?;
    holds(MOST_STEPS, block)?;
    QuantizedRows { bytes, zeros, scales, refined: true }.check([2, len, block])?;
    let ((first, second), block) = (bytes.split_at_mut(len.next_multiple_of(GROUP)), block.max(1));
    let mut remainder = [0.0; MOST_STEPS];
    for (at, x) in x[..len].chunks(block).enumerate() {
        let (rounded, remainder) = (&mut first[at * block..][..x.len()], &mut remainder[..x.len()]);
        let (scale, zero) = cpu.isa.run(QuantizeBlock(x, rounded));
        for ((remainder, x), &byte) in remainder.iter_mut().zip(x).zip(&*rounded) {
            *remainder = x - (f32::from(byte) - f32::from(zero)) * scale;
        }
        (scales[2 * at], zeros[2 * at]) = (scale, zero.into());
        let (scale, zero) = cpu.isa.run(QuantizeBlock(remainder, &mut second[at * block..][..x.len()]));
        (scales[2 * at + 1], zeros[2 * at + 1]) = (scale, zero.into());
    }
    Ok(())
}

/// Quantises floats to as many bytes, and gives the scale and the zero point.
struct QuantizeBlock<'a>(&'a [f32], &'a mut [u8]);

impl Kernel for QuantizeBlock<'_> {
    type Output = (f32, u8);

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> (f32, u8) {
        let QuantizeBlock(x, y) = self;
        let (mut facts, whole) = ([[s.zero(); 3]; 2], x.chunks_exact(2 * S::LANES));
        for (floats, facts) in whole.remainder().chunks(S::LANES).zip(&mut facts) {
            observe(s, facts, s.load(floats));
        }
        for floats in whole {
            observe(s, &mut facts[0], s.load(floats));
            observe(s, &mut facts[1], s.load(&floats[S::LANES..]));
        }
        let [a, b] = facts;
        let (low, high) = (-s.max_lanes(s.neg(s.min(a[0], b[0]))), s.max_lanes(s.max(a[1], b[1])));
        let (scale, zero) = activation_parameters(low, high);
        let (factor, highest) = (s.splat(1.0 / scale), s.splat(f32::from(255 - zero)));
        let (lowest, point) = (s.splat(-f32::from(zero)), s.splat_int(zero.into()));
        let (mut from, mut to) = (x.chunks_exact(S::LANES), y.chunks_exact_mut(S::LANES));
        for (x, y) in (&mut from).zip(&mut to) {
            let steps = s.round_to_int(s.clamp(s.mul(s.load(x), factor), lowest, highest));
            // SAFETY: `y` is one vector of bytes.
            unsafe { s.write_bytes(y.as_mut_ptr(), S::LANES, s.int_add(steps, point)) };
        }
        let (x, y) = (from.remainder(), to.into_remainder());
        let steps = s.round_to_int(s.clamp(s.mul(s.load(x), factor), lowest, highest));
        // SAFETY: `y` is shorter than a vector.
        unsafe { s.write_bytes(y.as_mut_ptr(), y.len(), s.int_add(steps, point)) };
        (scale + s.sum_lanes(s.add(a[2], b[2])), zero)
    }
}

/// Updates the lowest and the highest value, and a sum that is 0 for as long as all values are finite.
#[inline(always)]
fn observe<S: Simd>(s: S, [low, high, poison]: &mut [S::F32; 3], x: S::F32) {
    (*low, *high, *poison) = (s.min(x, *low), s.max(x, *high), s.mul_add(x, s.zero(), *poison));
}

/// `y = epilogue(a × b)`, where `a` is `m × k` in blocks of [`block_len`], and `b` is packed as `dynamic_int8`.
pub fn dynamic_gemm(
    cx: &mut Context,
    sizes @ [m, k, n]: [usize; 3],
    a: QuantizedRows,
    packed: &[i32],
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    let len = m.checked_mul(n).ok_or(Fault::OVERFLOW)?;
    let stored = if a.refined && m == 1 { 2 } else { m };
    a.check([stored, k, block_len(k)])?;
    if !(k > 0 && packed.len() >= packed_len(k, n) && epilogue.fits(n, len) && y.len() >= len) {
        return Err(misfit(sizes));
    }
    if len == 0 {
        return Ok(());
    }
    let gemm = DynamicGemm { isa: cx.cpu.isa, sizes: [stored, k, n], a, packed };
    let y = Shared(y.as_mut_ptr());
    share_out(cx.cpu, [m, k.div_ceil(GROUP), n], &|_, rows, columns| {
        let height = even_share(rows.len(), HEIGHT, 2 * TILE_ROWS);
        let width = if stored > m { REFINED_WIDTH } else { WIDTH };
        for row in rows.clone().step_by(height) {
            for column in columns.clone().step_by(width) {
                let (rows, columns) = (row..rows.end.min(row + height), column..columns.end.min(column + width));
                let (y, finish) =
                    (y.get().wrapping_add(row * n + column), Finish::new(&epilogue, column, row * n + column));
                // SAFETY: every operand was checked above, and the parts of `y` are disjoint.
                unsafe {
                    if stored > m {
                        gemm.refined_row(columns, finish, y)
                    } else {
                        gemm.part(rows, columns, finish, y, n)
                    }
                }
            }
        }
    });
    Ok(())
}

/// The operands of [`dynamic_gemm`], once they are checked.
struct DynamicGemm<'a> {
    isa: Isa,
    sizes: [usize; 3],
    a: QuantizedRows<'a>,
    packed: &'a [i32],
}

impl DynamicGemm<'_> {
    /// Adds up the products of all blocks for a part of the result, which starts at `y`.
    ///
    /// # Safety
    /// The ranges lie inside the matrices, and `y` and `finish` are as [`Int8Block::run`] needs them for that part.
    unsafe fn part(&self, rows: Range<usize>, columns: Range<usize>, finish: Finish, y: *mut f32, y_stride: usize) {
        let Self { isa, sizes: [m, k, n], a, packed } = *self;
        let (block, stride) = (block_len(k), k.next_multiple_of(GROUP));
        for (at, start) in (0..k).step_by(block).enumerate() {
            let (steps, matrix) = (block.min(k - start), &packed[at * words_in_block(block, n)..]);
            let Some(b) = PackedWeights::packed(matrix, steps, n) else { return };
            let part = Int8Block {
                rows: rows.len(),
                columns: columns.len(),
                taps: 1,
                depth: steps.div_ceil(GROUP),
                a: LeftOperand::Strided {
                    first: a.bytes[rows.start * stride + start..].as_ptr(),
                    stride: stride as isize,
                },
                // A zero point for each row times a total for each column has the form of the tiles' correction for a
                // zero point for each column.
                zero: 0,
                row_sums: a.zeros[at * m + rows.start..].as_ptr(),
                b: PackedWeights { zeros: b.totals, ..b }.at(columns.start),
                scale: 1.0,
                scales: matrix[int8::packed_len(steps, n) + columns.start..].as_ptr().cast(),
                row_scales: a.scales[at * m + rows.start..].as_ptr(),
                accumulate: start > 0,
                finish: if start + steps == k { finish } else { Finish::NONE },
                y: Target::Floats(y),
                y_stride,
            };
            // SAFETY: the block lies inside the operands, which `dynamic_gemm` has checked.
            unsafe { part.run(isa) };
        }
    }

    /// Multiplies a row and its remainder in one pass over the weights, and adds the two results.
    ///
    /// # Safety
    /// As for [`DynamicGemm::part`], with at most [`REFINED_WIDTH`] columns.
    unsafe fn refined_row(&self, columns: Range<usize>, finish: Finish, y: *mut f32) {
        let (mut both, count) = ([[0.0f32; REFINED_WIDTH]; 2], columns.len());
        let (sums, ones) = (both.as_mut_ptr().cast::<f32>(), [1.0f32; 2]);
        let total = GemmBlock {
            rows: 1,
            columns: count,
            taps: 1,
            depth: 2,
            a: LeftOperand::Strided { first: ones.as_ptr(), stride: 2 },
            b: Panels::new(sums, REFINED_WIDTH, PANEL),
            y,
            y_stride: count,
            accumulate: false,
            finish,
            next: core::ptr::null(),
        };
        // SAFETY: `both` has two rows of whole panels, which the first call writes and the second reads.
        unsafe {
            self.part(0..2, columns, Finish::NONE, sums, REFINED_WIDTH);
            total.run(self.isa);
        }
    }
}
