//! The blocks in `bf16` on AMX.

use core::mem::MaybeUninit;
use core::ops::Range;

use sofie_base::packing::gemm::{DEPTH, even_share};

use super::{Round, as_words};
use crate::kernels::gemm::amx::{Ends, FINISHED_ROWS, Product, multiply, room_for};
use crate::kernels::gemm::block::{Finish, GemmBlock};
use crate::kernels::gemm::tile::Sums;
use crate::simd::amx::{Amx, SIDE, TILE};
use crate::simd::{Aligned, Isa, Kernel, Simd};

/// # Safety
/// As for [`GemmBlock::run`]. The block has terms.
#[inline(never)]
pub(super) unsafe fn run(amx: Amx, block: &GemmBlock) {
    if block.rows == 0 || block.columns == 0 {
        return;
    }
    let mut room = MaybeUninit::<Aligned<[f32; room_for(DEPTH / 2)]>>::uninit();
    let (b, words) = (as_words(block.b), block.taps * block.depth / 2);
    // A GEMM of many rows arrives cut at the same terms, so that both round alike.
    let depth = even_share(words, DEPTH / 2, TILE);
    for start in (0..words).step_by(depth) {
        let end = words.min(start + depth);
        let (finish, next) = if end == words { (block.finish, block.next) } else { (Finish::NONE, b.at(end, 0).first) };
        let part = Part {
            block: GemmBlock { accumulate: block.accumulate || start > 0, finish, ..*block },
            terms: [2 * start, 2 * end],
        };
        let (rows, columns, first) = (block.rows, block.columns, b.at(start, 0).first);
        let next = if next.is_null() { first } else { next };
        let product = Product { rows, columns, words: end - start, b: first, panel: b.panel, next };
        // SAFETY: the part lies inside the block, and has at most the words that the room is for.
        unsafe { multiply(amx, product, &part, room.as_mut_ptr().cast()) };
    }
}

/// A range of the terms of a block.
struct Part {
    block: GemmBlock,
    terms: [usize; 2],
}

impl Ends for Part {
    const BF16: bool = true;

    #[inline(always)]
    unsafe fn stage<S: Simd>(&self, s: S, rows: Range<usize>, to: *mut f32, stride: usize) {
        Round { block: &self.block, row: rows.start, rows: rows.len(), terms: self.terms, to, stride }.run(s);
    }

    #[inline(always)]
    unsafe fn finish(&self, amx: Amx, sums: *const f32, rows: Range<usize>, columns: Range<usize>) {
        let (block, size) = (&self.block, [rows.len(), columns.len()]);
        let first = block.y.wrapping_add(rows.start * block.y_stride + columns.start);
        if columns.len() > TILE {
            amx.simd().call(Results::<2> { block, sums, rows, columns });
        } else {
            amx.simd().call(Results::<1> { block, sums, rows, columns });
        }
        if let Some(activation) = block.finish.activation {
            // SAFETY: these are the results that have just been written.
            unsafe { activation.apply_to_rows(Isa::Avx512(amx.simd()), first, size, block.y_stride) };
        }
    }
}

/// The arguments of [`Ends::finish`], for columns that take `V` vectors.
struct Results<'a, const V: usize> {
    block: &'a GemmBlock,
    sums: *const f32,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl<const V: usize> Kernel for Results<'_, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        self.advance::<S, FINISHED_ROWS>(s);
        self.advance::<S, 1>(s);
    }
}

impl<const V: usize> Results<'_, V> {
    /// Finishes as many groups of `R` rows as are left.
    #[inline(always)]
    fn advance<S: Simd, const R: usize>(&mut self, s: S) {
        let (block, column, last) = (self.block, self.columns.start, self.columns.len() - (V - 1) * TILE);
        while self.rows.len() >= R {
            let (offset, mut tile) = (self.rows.start * block.y_stride + column, Sums::<S, R, V>([[s.zero(); V]; R]));
            for r in 0..R {
                block.prefetch_row(offset + r * block.y_stride + 2 * SIDE, V);
            }
            // SAFETY: by the contract of `Ends::finish`, the tile lies inside the block and inside the sums.
            unsafe {
                tile.add::<true>(s, self.sums, SIDE, TILE);
                if block.accumulate {
                    tile.add::<false>(s, block.y.add(offset), block.y_stride, last);
                }
                tile.finish(s, &block.finish, [column, offset], block.y_stride, last);
                tile.write(s, block.y.add(offset), block.y_stride, last);
            }
            (self.sums, self.rows.start) = (self.sums.wrapping_add(R * SIDE), self.rows.start + R);
        }
    }
}
