//! A whole int8 GEMM with packed weights, cut into blocks for the caches and into tasks for the threads.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::product;
use sofie_base::packing::gemm::{TILE_ROWS, even_share};
use sofie_base::packing::int8::{Byte, GROUP, packed_len};

use super::Requantized;
use super::block::{Int8Block, PackedWeights, Target};
use crate::kernels::gemm::block::{Finish, LeftOperand};
use crate::kernels::gemm::blocking::share_out;
use crate::kernels::gemm::{Epilogue, misfit};
use crate::simd::{Context, Isa};

/// Bytes of A in a block: it stays in the second-level cache while the strips of B pass through.
const ROWS_BUDGET: usize = 200 * 1024;
/// The most rows in a block.
pub(super) const HEIGHT: usize = 132;

/// The quantised left operand of a GEMM, row-major, and its zero point.
#[derive(Clone, Copy, Debug)]
pub struct Quantized<'a> {
    pub(crate) bytes: &'a [u8],
    /// Flipping these bits makes a byte unsigned.
    pub(crate) flip: u8,
    /// The zero point after that.
    pub(crate) zero: i32,
    pub(crate) matrices: usize,
}

impl<'a> Quantized<'a> {
    #[inline]
    pub fn new<T: Byte>(values: &'a [T], zero: T) -> Self {
        Self { bytes: bytemuck::cast_slice(values), flip: T::BIAS, zero: zero.into() + i32::from(T::BIAS), matrices: 1 }
    }

    /// Makes it a stack of matrices. The packed operand and the result of a GEMM then are stacks of as many.
    #[inline]
    pub fn stacked(self, matrices: usize) -> Self {
        Self { matrices, ..self }
    }
}

/// A factor for the whole GEMM, and one for each of its columns.
#[derive(Clone, Copy, Debug)]
pub struct Scales<'a>(pub f32, pub &'a [f32]);

/// `y = a × b`, where `a` is `m × k`, `b` is `k × n` and packed by `pack`, and each has lost its zero points.
pub fn sums(cx: &mut Context, sizes: [usize; 3], a: Quantized, packed: &[i32], y: &mut [i32]) -> Result<(), Fault> {
    let target = Target::Sums(y.as_mut_ptr());
    // SAFETY: `y` is borrowed exclusively.
    unsafe { multiply(cx, sizes, a, packed, None, Epilogue::NONE, (target, y.len())) }
}

/// `y = epilogue(sums × scales)`
pub fn scaled(
    cx: &mut Context,
    sizes: [usize; 3],
    a: Quantized,
    packed: &[i32],
    scales: Scales,
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    let target = Target::Floats(y.as_mut_ptr());
    // SAFETY: `y` is borrowed exclusively.
    unsafe { multiply(cx, sizes, a, packed, Some(scales), epilogue, (target, y.len())) }
}

/// `y = saturate(round(epilogue(sums × scales)) + zero)`
#[inline]
pub fn requantized<T: Byte>(
    cx: &mut Context,
    sizes: [usize; 3],
    a: Quantized,
    packed: &[i32],
    scales: Scales,
    epilogue: Epilogue,
    y: Requantized<T>,
) -> Result<(), Fault> {
    let (target, epilogue) = y.parts(epilogue)?;
    // SAFETY: `y` is borrowed exclusively, and any byte is a `T`.
    unsafe { multiply(cx, sizes, a, packed, Some(scales), epilogue, target) }
}

/// # Safety
/// `room` elements are writable at `y`, and only [`Target::Sums`] comes without `scales`.
unsafe fn multiply(
    cx: &mut Context,
    sizes @ [m, k, n]: [usize; 3],
    a: Quantized,
    packed: &[i32],
    scales: Option<Scales>,
    epilogue: Epilogue,
    (y, room): (Target, usize),
) -> Result<(), Fault> {
    fn from<T>(all: &[T], start: usize) -> &[T] {
        all.get(start..).unwrap_or_default()
    }

    for matrix in 0..if m == 0 || n == 0 { 0 } else { a.matrices } {
        let offset = product([matrix, m, n]);
        let a = Quantized { bytes: from(a.bytes, product([matrix, m, k])), ..a };
        let packed = from(packed, product([matrix, packed_len(k, n)]));
        let epilogue = Epilogue { residual: epilogue.residual.map(|all| from(all, offset)), ..epilogue };
        // SAFETY: the target moves on by as many elements as its room loses.
        unsafe { multiply_one(cx, sizes, a, packed, scales, epilogue, (y.at(offset), room.saturating_sub(offset)))? };
    }
    Ok(())
}

/// # Safety
/// As for [`multiply`].
unsafe fn multiply_one(
    cx: &mut Context,
    sizes @ [m, k, n]: [usize; 3],
    a: Quantized,
    packed: &[i32],
    scales: Option<Scales>,
    epilogue: Epilogue,
    (y, room): (Target, usize),
) -> Result<(), Fault> {
    let len = m.checked_mul(n).ok_or(Fault::OVERFLOW)?;
    let fits = a.bytes.len() >= m.saturating_mul(k) && room >= len && epilogue.fits(n, len);
    let b = PackedWeights::packed(packed, k, n).filter(|_| fits && scales.is_none_or(|scales| scales.1.len() >= n));
    let b = b.ok_or_else(|| misfit(sizes))?;
    if len == 0 {
        return Ok(());
    }
    // The tiles read whole words of unsigned bytes.
    let (cpu, depth) = (cx.cpu, k.div_ceil(GROUP));
    let copied = if a.flip != 0 || !k.is_multiple_of(GROUP) { m * depth } else { 0 };
    let (copy, row_sums) = cx.scratch::<i32>(copied + if b.zeros.is_null() { 0 } else { m })?.split_at_mut(copied);
    let mut bytes = a.bytes;
    if copied > 0 {
        let copy: &mut [u8] = bytemuck::cast_slice_mut(copy);
        for (to, from) in copy.chunks_exact_mut(depth * GROUP).zip(a.bytes.chunks_exact(k)) {
            to.iter_mut().zip(from).for_each(|(to, from)| *to = from ^ a.flip);
        }
        bytes = copy;
    }
    for (row, sum) in row_sums.iter_mut().enumerate() {
        *sum = bytes[row * depth * GROUP..][..k].iter().fold(0, |sum, &byte| sum.wrapping_add(byte.into()));
    }
    let scales = scales.unwrap_or(Scales(1.0, &[]));
    let gemm = Int8Gemm { depth, n, bytes, zero: a.zero, row_sums, b, scales, epilogue, y };
    // SAFETY: every operand was checked above, and the parts of `y` are disjoint.
    share_out(cpu, [m, depth, n], &|_, rows, columns| unsafe { gemm.part(cpu.isa, rows, columns) });
    Ok(())
}

struct Int8Gemm<'a> {
    depth: usize,
    n: usize,
    bytes: &'a [u8],
    zero: i32,
    row_sums: &'a [i32],
    b: PackedWeights,
    scales: Scales<'a>,
    epilogue: Epilogue<'a>,
    y: Target,
}

// SAFETY: the pointers are used only by an unsafe method, whose caller keeps the threads' parts of `y` apart.
unsafe impl Sync for Int8Gemm<'_> {}

impl Int8Gemm<'_> {
    /// # Safety
    /// As for [`Int8Block::run`], and the ranges lie inside the result.
    unsafe fn part(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>) {
        let stride = self.depth * GROUP;
        let height = even_share(rows.len(), (ROWS_BUDGET / stride.max(1)).clamp(TILE_ROWS, HEIGHT), 2 * TILE_ROWS);
        for row in rows.clone().step_by(height) {
            let offset = row * self.n + columns.start;
            let block = Int8Block {
                rows: height.min(rows.end - row),
                columns: columns.len(),
                taps: 1,
                depth: self.depth,
                a: LeftOperand::Strided { first: self.bytes[row * stride..].as_ptr(), stride: stride as isize },
                zero: self.zero,
                row_sums: self.row_sums.as_ptr().wrapping_add(row),
                b: self.b.at(columns.start),
                scale: self.scales.0,
                scales: self.scales.1.as_ptr().wrapping_add(columns.start),
                row_scales: core::ptr::null(),
                accumulate: false,
                finish: Finish::new(&self.epilogue, columns.start, offset),
                y: self.y.at(offset),
                y_stride: self.n,
            };
            // SAFETY: the block lies inside the GEMM.
            unsafe { block.run(isa) };
        }
    }
}
