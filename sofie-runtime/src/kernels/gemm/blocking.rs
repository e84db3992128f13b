//! A whole GEMM with packed weights, cut into blocks for the caches and into tasks for the threads.

use core::ops::Range;

use sofie_base::packing::gemm::{DEPTH, PANEL, STRIP, TILE_ROWS, even_share, packed_len};
use sofie_base::{Fault, Strided};

use super::block::{Finish, GemmBlock, LeftOperand, Panels};
use super::dots::Dots;
use super::{Epilogue, Packed, misfit};
use crate::kernels::copy::Plane;
use crate::simd::{Context, Cpu, Isa};

/// Floats of A in a block: it stays in the second-level cache while the strips of B pass through.
const ROWS_BUDGET: usize = 72 * 1024;
/// The most rows in a block. More would scatter the stores of one strip over too many pages.
const HEIGHT: usize = 216;
/// Multiply-adds that take about a millisecond.
const LONG_TASK: usize = 60_000_000;

/// `y = epilogue(a × b)`, where `a` is `m × k`, `b` is `k × n` and packed by `pack`, and `y` is row-major.
///
/// If the elements of a row of `a` are not adjacent, this takes `m × k` floats of scratch memory.
#[inline]
pub fn gemm<'a>(
    cx: &mut Context,
    sizes: [usize; 3],
    a: Strided<f32>,
    packed: impl Into<Packed<'a>>,
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    checked(cx, sizes, a, packed.into(), (epilogue, false), y)
}

/// [`gemm`] with a residual that is either given or, to halve the traffic to memory, the present contents of `y`.
/// In that case `k` is not cut into blocks, so it should be at most [`DEPTH`].
#[inline]
pub fn gemm_onto<'a>(
    cx: &mut Context,
    sizes: [usize; 3],
    a: Strided<f32>,
    packed: impl Into<Packed<'a>>,
    (epilogue, residual): (Epilogue, Option<&[f32]>),
    y: &mut [f32],
) -> Result<(), Fault> {
    checked(cx, sizes, a, packed.into(), (Epilogue { residual, ..epilogue }, residual.is_none()), y)
}

fn checked(
    cx: &mut Context,
    [m, k, n]: [usize; 3],
    a: Strided<f32>,
    packed: Packed,
    (epilogue, onto): (Epilogue, bool),
    y: &mut [f32],
) -> Result<(), Fault> {
    let len = m.checked_mul(n).ok_or(Fault::OVERFLOW)?;
    if !(a.covers(&[m, k]) && packed.holds(packed_len(k, n), [k, n]) && epilogue.fits(n, len) && y.len() >= len) {
        return Err(misfit([m, k, n]));
    }
    if len == 0 {
        return Ok(());
    }
    let cpu = cx.cpu;
    let (mut first, mut stride) = (a.data.as_ptr().wrapping_add(a.offset), a.strides[0]);
    if k > 1 && a.strides[1] != 1 {
        let copy = cx.scratch(m.checked_mul(k).ok_or(Fault::OVERFLOW)?)?;
        // SAFETY: `a` covers the matrix, and `copy` holds it.
        unsafe { copy_rows(cpu.isa, [m, k], first, [stride, a.strides[1]], copy.as_mut_ptr()) };
        (first, stride) = (copy.as_ptr(), k as isize);
    }
    let b = packed.for_rows(m).matrix(0, [k, n]);
    let gemm = Gemm { sizes: [m, k, n], first, stride, b, epilogue, y: y.as_mut_ptr(), y_stride: n };
    // SAFETY: every operand was checked above, and `y` is borrowed exclusively.
    share_out(cpu, [m, k, n], &|_, rows, columns| unsafe { gemm.blocks(cpu.isa, rows, columns, onto) });
    Ok(())
}

/// Writes the matrix at `from` row-major.
///
/// # Safety
/// It is readable, and as many floats are writable at `to`.
pub(crate) unsafe fn copy_rows(isa: Isa, size: [usize; 2], from: *const f32, from_strides: [isize; 2], to: *mut f32) {
    let plane =
        Plane::<u32> { size, from: from.cast(), from_strides, to: to.cast(), to_strides: [size[1] as isize, 1] };
    // SAFETY: the plane is the matrix at `from` on one side, and as many dense floats at `to` on the other.
    unsafe { plane.copy(isa) }
}

/// A GEMM of any size, whose row `r` of A is at `first + r * stride`. A residual is laid out like `y`.
pub(crate) struct Gemm<'a> {
    pub sizes: [usize; 3],
    pub first: *const f32,
    pub stride: isize,
    pub b: Panels,
    pub epilogue: Epilogue<'a>,
    pub y: *mut f32,
    pub y_stride: usize,
}

// SAFETY: the pointers are used only by unsafe methods, whose callers keep the threads' parts of `y` apart.
unsafe impl Sync for Gemm<'_> {}

impl Gemm<'_> {
    /// # Safety
    /// As for [`GemmBlock::run`].
    pub unsafe fn run(&self, cpu: Cpu) {
        // SAFETY: `share_out` gives disjoint ranges inside the result, and the operands cover the whole of it.
        share_out(cpu, self.sizes, &|_, rows, columns| unsafe { self.part(cpu.isa, rows, columns) });
    }

    /// Computes some rows and columns on this thread. `columns` starts at a multiple of 16.
    ///
    /// # Safety
    /// As for [`GemmBlock::run`], and the ranges lie inside the result.
    pub unsafe fn part(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>) {
        // SAFETY: the contract is that of `blocks`, and without `onto` the contents of `y` are not a residual.
        unsafe { self.blocks(isa, rows, columns, false) }
    }

    /// [`Gemm::part`], which with `onto` takes the contents of `y` as the residual.
    unsafe fn blocks(&self, isa: Isa, rows: Range<usize>, columns: Range<usize>, onto: bool) {
        let k = self.sizes[1];
        if self.sizes[2] == 1 && self.b.step == 1 && k >= Dots::SHORTEST && !onto {
            // SAFETY: the one column of B is `k` adjacent floats.
            return unsafe { Dots { gemm: self, column_stride: 0, rows, columns }.run(isa) };
        }
        // A single tile of rows uses each weight once, so nothing is gained by keeping a strip in the cache.
        let depth = if rows.len() <= TILE_ROWS || onto { k.max(1) } else { even_share(k, DEPTH, 2 * PANEL) };
        let height = even_share(rows.len(), (ROWS_BUDGET / depth).clamp(TILE_ROWS, HEIGHT), TILE_ROWS);
        for row in rows.clone().step_by(height) {
            let offset = row * self.y_stride + columns.start;
            let mut finish = Finish::new(&self.epilogue, columns.start, offset);
            if onto {
                finish.residual = self.y.wrapping_add(offset);
            }
            for start in (0..k.max(1)).step_by(depth) {
                let end = k.min(start + depth);
                let first = self.first.wrapping_offset((row as isize).wrapping_mul(self.stride)).wrapping_add(start);
                // Weights are stored in the order of their use, so the next GEMM's follow the last strip.
                let next = match (end < k, rows.end - row > height) {
                    (true, _) => self.b.at(end, columns.start),
                    (false, true) => self.b.at(0, columns.start),
                    (false, false) => self.b.at(0, columns.end.next_multiple_of(PANEL)),
                };
                let block = GemmBlock {
                    rows: height.min(rows.end - row),
                    columns: columns.len(),
                    taps: 1,
                    depth: end - start,
                    a: LeftOperand::Strided { first, stride: self.stride },
                    b: self.b.at(start, columns.start),
                    y: self.y.wrapping_add(offset),
                    y_stride: self.y_stride,
                    accumulate: start > 0,
                    finish: if end == k { finish } else { Finish::NONE },
                    next: next.first,
                };
                // SAFETY: the block lies inside the GEMM.
                unsafe { block.run(isa) };
            }
        }
    }
}

/// Cuts the result of a GEMM among as many threads as it repays, and calls `part(worker, rows, columns)` for each
/// piece. `columns` starts at a multiple of [`STRIP`].
#[inline]
pub(crate) fn share_out(cpu: Cpu, [m, k, n]: [usize; 3], part: &(dyn Fn(usize, Range<usize>, Range<usize>) + Sync)) {
    // Fetching a weight from memory costs as much as several multiply-adds.
    let cpu = cpu.for_work(m.max(8).saturating_mul(k).saturating_mul(n));
    if cpu.threads() == 1 {
        return part(0, 0..m, 0..n);
    }
    // A thread that keeps its rows from layer to layer finds them in its own cache. But it reads all the weights, which
    // takes enough rows to hide.
    let by_rows = m / cpu.threads() >= 8 * TILE_ROWS || m > n;
    let (size, unit) = if by_rows { (m, TILE_ROWS) } else { (n, STRIP) };
    // Every task starts with cold caches, so only long work is cut finer, against a thread that falls behind.
    let each = (m.saturating_mul(k).saturating_mul(n) / cpu.threads() / LONG_TASK).clamp(1, 8);
    let units = size.div_ceil(unit);
    let tasks = units.min(each * cpu.threads());
    let edge = |task: usize| size.min((units / tasks * task + units % tasks * task / tasks) * unit);
    cpu.parallel(tasks, &|worker, task| {
        let range = edge(task)..edge(task + 1);
        if by_rows { part(worker, range, 0..n) } else { part(worker, 0..m, range) }
    });
}
