//! The register tiles of the two matmuls of [`many`](super::many), and what becomes of each.

#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use sofie_base::packing::attention::KEYS;

use super::{Head, Matrix};
use crate::kernels::gemm::tile::opaque;
use crate::kernels::math::lane_numbers;
use crate::simd::Simd;

/// The rows of the smaller tile, which ends a run of larger ones.
const FEW: usize = 4;

/// Supplies the right operand of a matmul, whose rows are `V` vectors, and takes each tile of the result.
pub(super) trait TileConsumer<S: Simd, const V: usize> {
    fn right(&self) -> *const f32;

    /// Takes the `rows` of the result that a tile has. It may have more, which repeat the last.
    ///
    /// # Safety
    /// The memory that the implementation names has a place for each row of the tile.
    unsafe fn take<const R: usize>(&mut self, s: S, rows: Range<usize>, tile: &[[S::F32; V]; R]);
}

/// A way to compute the two matmuls.
pub(super) trait Products: Copy {
    /// The terms of a step. With more than one, both operands are pairs of `bf16`, padded with zeros to whole steps.
    const TERMS: usize;
    /// The keys in a block.
    const KEYS: usize = KEYS;
    /// The most vectors of queries in a group.
    const MOST_VECTORS: usize = 3;

    /// Multiplies these rows and columns of `a` by the right operand of `consumer`, in tiles of at most `R` rows.
    ///
    /// # Safety
    /// `a` has them, the right operand has a row for each column, and `consumer` can take each row and `R - 1` more.
    unsafe fn each_tile<S: Simd, const R: usize, const V: usize>(
        self,
        s: S,
        a: &Matrix,
        rows: Range<usize>,
        columns: Range<usize>,
        consumer: &mut impl TileConsumer<S, V>,
    );
}

#[derive(Clone, Copy)]
pub(super) struct OnVectors<const BF16: bool>;

impl<const BF16: bool> Products for OnVectors<BF16> {
    const TERMS: usize = if BF16 { 2 } else { 1 };

    #[inline(always)]
    unsafe fn each_tile<S: Simd, const R: usize, const V: usize>(
        self,
        s: S,
        a: &Matrix,
        Range { start: mut row, end }: Range<usize>,
        columns: Range<usize>,
        consumer: &mut impl TileConsumer<S, V>,
    ) {
        while row < end {
            let left = end - row;
            let is_few = left <= FEW || R < left && left <= 2 * FEW;
            let rows = row..end.min(row + if is_few { FEW } else { R });
            row = rows.end;
            // SAFETY: `rows` is not empty and lies in the range that `a` has, and a tile overhangs it by fewer than `R`
            // rows.
            unsafe {
                if is_few {
                    consumer.take(
                        s,
                        rows.clone(),
                        &tile::<S, FEW, V, BF16>(s, a, rows, columns.clone(), consumer.right()),
                    );
                } else {
                    consumer.take(
                        s,
                        rows.clone(),
                        &tile::<S, R, V, BF16>(s, a, rows, columns.clone(), consumer.right()),
                    );
                }
            }
        }
    }
}

/// # Safety
/// As for [`Products::each_tile`]. There is at least one row.
#[inline(always)]
unsafe fn tile<S: Simd, const R: usize, const V: usize, const BF16: bool>(
    s: S,
    a: &Matrix,
    rows: Range<usize>,
    columns: Range<usize>,
    mut b: *const f32,
) -> [[S::F32; V]; R] {
    let (mut tile, mut starts, mut offset) = ([[s.zero(); V]; R], [a.first; R], 0isize);
    for r in 0..R {
        starts[r] = opaque(a.at((rows.start + r).min(rows.end - 1), columns.start));
    }
    for _ in columns {
        // SAFETY: each start is in one of `rows`, `offset` is that of one of `columns`, and `b` is at the row for that
        // column.
        unsafe {
            let mut vectors = [s.zero(); V];
            for v in 0..V {
                vectors[v] = s.read(b.add(v * S::LANES));
            }
            for r in 0..R {
                let x = s.splat(*starts[r].offset(offset));
                for v in 0..V {
                    let (weights, sum) = (vectors[v], tile[r][v]);
                    tile[r][v] = if const { BF16 } { s.dot_bf16(x, weights, sum) } else { s.mul_add(x, weights, sum) };
                }
            }
            (b, offset) = (b.add(V * S::LANES), offset.wrapping_add(a.strides[1]));
        }
    }
    tile
}

/// Writes the scores of the keys from `first` on, and raises `peaks` to them. A mask that differs from one query to
/// the next is already in the scores' place.
pub(super) struct Score<'a, S: Simd, const V: usize> {
    pub head: &'a Head<'a>,
    pub q: *const f32,
    pub first: usize,
    /// The query in the first lane, if the band hides some of these keys from some of the lanes.
    pub banded: Option<usize>,
    pub scores: *mut f32,
    pub peaks: [S::F32; V],
}

impl<S: Simd, const V: usize> TileConsumer<S, V> for Score<'_, S, V> {
    #[inline(always)]
    fn right(&self) -> *const f32 {
        self.q
    }

    #[inline(always)]
    unsafe fn take<const R: usize>(&mut self, s: S, keys: Range<usize>, tile: &[[S::F32; V]; R]) {
        let (head, scale) = (self.head, s.splat(self.head.how.scale));
        // SAFETY: only the rows of `keys` are touched, in the scores and in the mask.
        unsafe {
            for r in 0..R {
                if r >= keys.len() {
                    break;
                }
                let scores = self.scores.add((keys.start + r - self.first) * V * S::LANES);
                let mut row = tile[r];
                for v in 0..V {
                    row[v] = s.mul(row[v], scale);
                }
                if let Some(mask) = &head.mask {
                    for v in 0..V {
                        let mask = match mask.strides[0] {
                            0 => s.splat(*mask.at(0, keys.start + r)),
                            _ => s.read(scores.add(v * S::LANES)),
                        };
                        row[v] = match head.how.mask_replaces {
                            true => s.select(s.eq(mask, s.zero()), row[v], mask),
                            false => s.add(row[v], mask),
                        };
                    }
                }
                if let Some(first_query) = self.banded {
                    let seeing = head.how.band.queries_of(keys.start + r, head.how.queries);
                    let low = s.splat(seeing.start.saturating_sub(first_query) as f32);
                    let high = s.splat(seeing.end.saturating_sub(first_query) as f32);
                    for v in 0..V {
                        let lanes = s.add(lane_numbers(s), s.splat((v * S::LANES) as f32));
                        let sees = s.mask_and(s.le(low, lanes), s.lt(lanes, high));
                        row[v] = s.select(sees, row[v], s.splat(f32::NEG_INFINITY));
                    }
                }
                for v in 0..V {
                    self.peaks[v] = s.max(row[v], self.peaks[v]);
                    s.write(scores.add(v * S::LANES), row[v]);
                }
            }
        }
    }
}

/// Adds weighted values to the results, which are first scaled by `shrink`. Without that there are none yet.
pub(super) struct Blend<S: Simd, const V: usize> {
    pub weights: *const f32,
    pub results: *mut f32,
    pub shrink: Option<[S::F32; V]>,
}

impl<S: Simd, const V: usize> TileConsumer<S, V> for Blend<S, V> {
    #[inline(always)]
    fn right(&self) -> *const f32 {
        self.weights
    }

    #[inline(always)]
    unsafe fn take<const R: usize>(&mut self, s: S, rows: Range<usize>, tile: &[[S::F32; V]; R]) {
        for r in 0..R {
            for v in 0..V {
                // SAFETY: the results have room for an overhanging tile, which only the last one is.
                unsafe {
                    let (at, sum) = (self.results.add(((rows.start + r) * V + v) * S::LANES), tile[r][v]);
                    s.write(
                        at,
                        if let Some(shrink) = &self.shrink { s.mul_add(s.read(at), shrink[v], sum) } else { sum },
                    );
                }
            }
        }
    }
}
