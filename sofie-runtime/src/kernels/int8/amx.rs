//! The blocks in int8 on AMX. The sums are exact, so a block may take this way or that of the vectors.

use core::mem::MaybeUninit;
use core::ops::Range;

use sofie_base::element::product;
use sofie_base::packing::gemm::PANEL;

use super::block::Int8Block;
use super::tile::Totals;
use crate::kernels::gemm::amx::{Ends, FINISHED_ROWS, Product, multiply, room_for};
use crate::kernels::gemm::tile::starts;
use crate::simd::amx::{Amx, SIDE, TILE};
use crate::simd::low_precision::{LowPrecision, LowPrecisionKernel, Widened};
use crate::simd::{Aligned, Simd};

/// The most words in a row of A, whose staged rows lie on the stack.
const MOST_WORDS: usize = 1536;
/// Fewer rows wait for the weights either way.
const LEAST_ROWS: usize = 4;
/// The products of words that repay the setting up of the tiles. Tests take this way at any size.
const LEAST_WORK: usize = if cfg!(test) { 1 } else { 1 << 16 };

#[inline]
pub(super) fn suits(block: &Int8Block) -> bool {
    let words = product([block.taps, block.depth]);
    block.rows >= LEAST_ROWS && words <= MOST_WORDS && product([block.rows, words, block.columns]) >= LEAST_WORK
}

/// # Safety
/// As for [`Int8Block::run`], and the block [`suits`].
#[inline(never)]
pub(super) unsafe fn run(amx: Amx, block: &Int8Block) {
    let mut room = MaybeUninit::<Aligned<[f32; room_for(MOST_WORDS)]>>::uninit();
    let (Int8Block { rows, columns, .. }, b, panel) = (*block, block.b.first.cast::<f32>(), block.b.panel);
    // Weights are stored in the order of their use.
    let next = b.wrapping_add(columns.div_ceil(PANEL) * panel);
    let product = Product { rows, columns, words: block.taps * block.depth, b, panel, next };
    // SAFETY: the product is the block's, which has at most the words that the room is for.
    unsafe { multiply(amx, product, block, room.as_mut_ptr().cast()) };
}

impl Ends for Int8Block {
    const BF16: bool = false;

    #[inline(always)]
    unsafe fn stage<S: Simd>(&self, s: S, rows: Range<usize>, to: *mut f32, stride: usize) {
        let (whole, rest) = (self.depth - self.depth % S::LANES, self.depth % S::LANES);
        for (at, row) in rows.enumerate() {
            for tap in 0..self.taps {
                // SAFETY: only the tap's words are read, by loads that need no alignment. The last store passes them by
                // less than a vector.
                unsafe {
                    let [from] = starts::<u8, 1>(self.a, row, tap);
                    let (from, to) = (from.cast::<f32>(), to.add(at * stride + tap * self.depth));
                    for word in (0..whole).step_by(S::LANES) {
                        s.write(to.add(word), s.read(crate::kernels::gemm::tile::opaque(from.add(word))));
                    }
                    if rest > 0 {
                        s.write(to.add(whole), s.read_part(from.add(whole), rest));
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish(&self, amx: Amx, sums: *const f32, rows: Range<usize>, columns: Range<usize>) {
        if columns.len() > TILE {
            Widened(amx.simd()).call(Results::<2> { block: self, sums, rows, columns });
        } else {
            Widened(amx.simd()).call(Results::<1> { block: self, sums, rows, columns });
        }
    }
}

/// The arguments of [`Ends::finish`], for columns that take `V` vectors.
struct Results<'a, const V: usize> {
    block: &'a Int8Block,
    sums: *const f32,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<const V: usize> LowPrecisionKernel for Results<'_, V> {
    #[inline(always)]
    fn run<N: LowPrecision>(mut self, n: N) {
        self.advance::<N, FINISHED_ROWS>(n);
        self.advance::<N, 1>(n);
    }
}

impl<const V: usize> Results<'_, V> {
    /// Finishes as many groups of `R` rows as are left.
    #[inline(always)]
    fn advance<N: LowPrecision, const R: usize>(&mut self, n: N) {
        let (s, last) = (n.simd(), self.columns.len() - (V - 1) * TILE);
        while self.rows.len() >= R {
            let (corner, mut tile) =
                ([self.rows.start, self.columns.start], Totals::<N, R, V>([[s.splat_int(0); V]; R]));
            // SAFETY: by the contract of `Ends::finish`, the tile lies inside the block and inside the sums.
            unsafe {
                tile.start(n, self.block, corner, [s.splat_int(0); V]);
                for (r, row) in tile.0.iter_mut().enumerate() {
                    for (v, total) in row.iter_mut().enumerate() {
                        *total = s.int_add(*total, s.bits(s.read(self.sums.add(r * SIDE + v * TILE))));
                    }
                }
                tile.write(n, self.block, corner, last);
            }
            (self.sums, self.rows.start) = (self.sums.wrapping_add(R * SIDE), self.rows.start + R);
        }
    }
}
