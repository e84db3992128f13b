//! A block of a GEMM on [AMX](crate::simd::amx), for `bf16` and for bytes.
//!
//! [`SIDE`] rows of A at a time are staged side by side, and stay in the first-level cache while B passes through from
//! the second. Packed panels already have the layout of a tile. The vector units finish each square of sums while the
//! tiles work on the next.

use core::mem::MaybeUninit;
use core::ops::Range;

use sofie_base::packing::cache::odd_lines;
use sofie_base::packing::gemm::{PANEL, even_share};

use super::tile::prefetch;
use crate::simd::amx::{Amx, Halves, SIDE, Square, TILE, TilePair};
use crate::simd::{Kernel, Simd};

/// Words of B that stay in the second-level cache, beside as many that are prefetched.
const WEIGHTS_BUDGET: usize = 96 * 1024;
/// Rows of a square that are finished together.
pub(crate) const FINISHED_ROWS: usize = 4;

/// Words that [`multiply`] needs for staging rows of up to `words` words.
pub(crate) const fn room_for(words: usize) -> usize {
    SIDE * (words + 3 * TILE)
}

/// The sizes of a block, none of which is 0, and its packed B.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub rows: usize,
    pub columns: usize,
    pub words: usize,
    /// Word `[i, j]` is at `b + j / 16 * panel + i * 16 + j % 16`.
    pub b: *const f32,
    pub panel: usize,
    /// The B that is used next. It is only prefetched, so it may be any address.
    pub next: *const f32,
}

/// What differs between the types. Its methods are `#[inline(always)]`.
pub(crate) trait Ends {
    const BF16: bool;

    /// Writes the words of some rows of A, `stride` apart. It may write a vector past the end of each.
    ///
    /// # Safety
    /// The block has these rows, and `to` has room for them.
    unsafe fn stage<S: Simd>(&self, s: S, rows: Range<usize>, to: *mut f32, stride: usize);

    /// Turns sums into the results of these rows and of at most [`SIDE`] columns.
    ///
    /// # Safety
    /// The block has these results, and their sums are at `sums`, in rows of [`SIDE`].
    unsafe fn finish(&self, amx: Amx, sums: *const f32, rows: Range<usize>, columns: Range<usize>);
}

/// Multiplies a block. Each result depends only on its own row and column, so the way a GEMM is cut changes no bit.
///
/// # Safety
/// B is readable in whole panels, `ends` serves a block of these sizes, and [`room_for`] its words are at `room`.
#[inline(always)]
pub(crate) unsafe fn multiply<E: Ends>(amx: Amx, product: Product, ends: &E, room: *mut f32) {
    // SAFETY: `amx` proves the instructions for `bf16`.
    unsafe { amx.simd().call_bf16(SquareLoop { amx, product, ends, room }) }
}

/// Only [`multiply`] makes one.
struct SquareLoop<'a, E> {
    amx: Amx,
    product: Product,
    ends: &'a E,
    room: *mut f32,
}

impl<E: Ends> Kernel for SquareLoop<'_, E> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { amx, product: Product { rows, columns, words, b, panel, next }, ends, room } = self;
        let (step, stride) = (words.min(TILE), odd_lines(words + TILE));
        let (steps, width) = (words.div_ceil(step), even_share(columns, (WEIGHTS_BUDGET / words).max(SIDE), SIDE));
        // In each step, these lines of B are prefetched, and these rows of the square before are finished.
        let (fetched, finished) = (SIDE.div_ceil(rows.div_ceil(SIDE)), SIDE.div_ceil(steps * FINISHED_ROWS));
        let (mut square, mut waiting) = (MaybeUninit::<Square>::uninit(), Waiting::NONE);
        // SAFETY: no kernel calls another while it has the tiles. The squares lie inside the block, whose operands the
        // contract of `multiply` makes valid, and a step reads no row of B past `words`.
        unsafe {
            let tiles = amx.configure(step);
            for first in (0..columns).step_by(width) {
                let end = columns.min(first + width);
                let ahead = if end < columns { b.add(end / PANEL * panel) } else { next };
                let mut ahead = Prefetcher { panel: ahead, line: 0 };
                for row in (0..rows).step_by(SIDE) {
                    let rows = row..rows.min(row + SIDE);
                    ends.stage(s, rows.clone(), room, stride);
                    align_last_step(s, room, [rows.len(), words], stride);
                    for column in (first..end).step_by(SIDE) {
                        let halves = Halves { lower: rows.len() > TILE, right: end - column > TILE };
                        let strip = b.add(column / PANEL * panel);
                        tiles.clear();
                        for word in (0..words).step_by(step) {
                            let (a, b) = (room.add(word).cast_const(), strip.add(word.min(words - step) * PANEL));
                            let a = TilePair { starts: [a, a.add(TILE * stride)], stride };
                            let b = TilePair { starts: [b, b.wrapping_add(panel)], stride: PANEL };
                            if E::BF16 {
                                tiles.step::<true>(a, b, halves)
                            } else {
                                tiles.step::<false>(a, b, halves)
                            }
                            ahead.fetch(fetched, words, panel);
                            waiting.finish(amx, ends, finished * FINISHED_ROWS);
                        }
                        tiles.store(&mut square, halves);
                        let columns = column..end.min(column + SIDE);
                        waiting = Waiting { sums: square.as_ptr().cast(), rows: rows.clone(), columns };
                    }
                }
            }
            waiting.finish(amx, ends, SIDE);
        }
    }
}

/// A last step that is short takes the last [`TILE`] rows of B, so its words of A move to its end, after zeros.
///
/// # Safety
/// The staged rows are at `first`, with room for whole steps.
#[inline(always)]
unsafe fn align_last_step<S: Simd>(s: S, first: *mut f32, [rows, words]: [usize; 2], stride: usize) {
    let rest = words % TILE;
    if words > TILE && rest > 0 {
        let is_new = s.le(s.splat((TILE - rest) as f32), crate::kernels::math::lane_numbers(s));
        for row in 0..rows {
            // SAFETY: the row has more than a vector of words, and room for its last step.
            unsafe {
                let end = first.add(row * stride + words);
                s.write(end.sub(rest), s.select(is_new, s.read(end.sub(TILE)), s.zero()));
            }
        }
    }
}

/// The rows of a square that are not finished yet.
struct Waiting {
    sums: *const f32,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Waiting {
    const NONE: Self = Self { sums: core::ptr::null(), rows: 0..0, columns: 0..0 };

    /// # Safety
    /// As for [`Ends::finish`].
    #[inline(always)]
    unsafe fn finish<E: Ends>(&mut self, amx: Amx, ends: &E, most: usize) {
        let (start, count) = (self.rows.start, self.rows.len().min(most));
        if count > 0 {
            // SAFETY: these are the first of the rows that wait.
            unsafe { ends.finish(amx, self.sums, start..start + count, self.columns.clone()) };
            (self.sums, self.rows.start) = (self.sums.wrapping_add(count * SIDE), start + count);
        }
    }
}

/// Walks the lines of B, panel by panel.
struct Prefetcher {
    panel: *const f32,
    line: usize,
}

impl Prefetcher {
    /// Prefetches `count` more lines, of panels that have `lines` and are `apart` words apart.
    #[inline(always)]
    fn fetch(&mut self, count: usize, lines: usize, apart: usize) {
        for _ in 0..count {
            prefetch(self.panel.wrapping_add(self.line * PANEL));
            self.line += 1;
            if self.line == lines {
                (self.panel, self.line) = (self.panel.wrapping_add(apart), 0);
            }
        }
    }
}
