//! Attention whose two matmuls are in `bf16`, on AMX. Their terms are padded with zeros to whole steps.

use core::mem::MaybeUninit;
use core::ops::Range;

use sofie_base::packing::attention::{LEAST_FOR_TILES, padded_pairs};
use sofie_base::reference::attention::Attention;

use super::bf16::zip_rows;
use super::tiles::{Products, TileConsumer};
use super::{Head, Matrix, many};
use crate::kernels::bf16::narrow_run;
use crate::kernels::copy::Plane;
use crate::kernels::gemm::tile::Sums;
use crate::simd::amx::{Amx, Halves, SIDE, Square, TILE, TilePair, Tiles};
use crate::simd::{Isa, Kernel, Simd};

/// The proof of AMX, if these sizes repay their padding.
#[inline]
pub(super) fn granted(isa: Isa, how: &Attention) -> Option<Amx> {
    if how.keys.min(how.depth).min(how.width) >= LEAST_FOR_TILES { Amx::of(isa) } else { None }
}

/// # Safety
/// As for [`many::run`]. The sizes are [`granted`], the keys and values have adjacent columns, and `pairs` has room for
/// their [`padded_pairs`].
pub(super) unsafe fn run(amx: Amx, mut head: Head, queries: Range<usize>, [room, pairs]: [*mut f32; 2]) {
    let (isa, Attention { keys, depth, width, .. }) = (Isa::Avx512(amx.simd()), *head.how);
    let ([key_rows, key_words], [_, value_words]) = (padded_pairs(keys, depth), padded_pairs(width, keys));
    // SAFETY: each copy has its own part of `pairs`, and no kernel here has the tiles already.
    unsafe {
        let values = pairs.add(key_rows * key_words);
        amx.simd().call_bf16(Round { isa, head: &head, room, to: [pairs, values], strides: [key_words, value_words] });
        head.k = Matrix { first: pairs, strides: [key_words as isize, 1] };
        head.v = Matrix { first: values, strides: [1, value_words as isize] };
        many::run(OnTiles(&amx.configure(TILE)), isa, &head, queries, room);
    }
}

/// Writes the keys, and the transpose of the values, as rows of pairs. Only [`run`] makes one.
struct Round<'a> {
    isa: Isa,
    head: &'a Head<'a>,
    room: *mut f32,
    to: [*mut f32; 2],
    strides: [usize; 2],
}

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Round { isa, head: Head { how, k, v, .. }, room, to: [keys, values], strides } = self;
        // SAFETY: the rows of both copies have whole steps, and the room holds one step of the values.
        unsafe {
            for key in 0..how.keys {
                let to = keys.add(key * strides[0]);
                s.write(to.add((how.depth - 1) / SIDE * TILE), s.zero());
                narrow_run(s, k.at(key, 0), how.depth, to);
            }
            for key in (0..how.keys).step_by(SIDE) {
                let count = SIDE.min(how.keys - key);
                zip_rows(s, &Matrix { first: v.at(key, 0), ..*v }, [count, how.width], room);
                room.add(count.div_ceil(2) * how.width).write_bytes(0, (TILE - count.div_ceil(2)) * how.width);
                let (from, from_strides) = (room.cast_const().cast(), [1, how.width as isize]);
                let (to, to_strides) = (values.add(key / 2).cast(), [strides[1] as isize, 1]);
                Plane::<u32> { size: [how.width, TILE], from, from_strides, to, to_strides }.copy(isa);
            }
        }
    }
}

#[derive(Clone, Copy)]
struct OnTiles<'a>(&'a Tiles);

impl Products for OnTiles<'_> {
    const TERMS: usize = SIDE;
    const KEYS: usize = 4 * SIDE;
    const MOST_VECTORS: usize = 2;

    #[inline(always)]
    unsafe fn each_tile<S: Simd, const R: usize, const V: usize>(
        self,
        s: S,
        a: &Matrix,
        rows: Range<usize>,
        columns: Range<usize>,
        consumer: &mut impl TileConsumer<S, V>,
    ) {
        let (tiles, mut square) = (self.0, MaybeUninit::<Square>::uninit());
        for row in rows.clone().step_by(SIDE) {
            let end = rows.end.min(row + SIDE);
            let halves = Halves { lower: end - row > TILE, right: V > 1 };
            // SAFETY: `a` is padded to whole squares and both operands to whole steps. `R` divides a tile's rows, so
            // only sums that were stored are read, and those past `end` are never used.
            unsafe {
                tiles.clear();
                for column in columns.clone().step_by(TILE) {
                    let b = consumer.right().add((column - columns.start) * V * TILE);
                    let starts = [a.at(row, column), a.at(row + TILE, column)];
                    let b = TilePair { starts: [b, b.wrapping_add(TILE)], stride: V * TILE };
                    tiles.step::<true>(TilePair { starts, stride: a.strides[0] as usize }, b, halves);
                }
                tiles.store(&mut square, halves);
                for first in (row..end).step_by(R) {
                    let mut tile = Sums::<S, R, V>([[s.zero(); V]; R]);
                    tile.add::<true>(s, square.as_ptr().cast::<f32>().add((first - row) * SIDE), SIDE, TILE);
                    consumer.take(s, first..end.min(first + R), &tile.0);
                }
            }
        }
    }
}
