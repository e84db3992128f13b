//! Attention with one query in each lane.
//!
//! Scores and results are computed transposed, `K Qᵀ` and `Vᵀ Pᵀ`. So keys and values are the operands that are
//! broadcast one element at a time and need no packing, and the softmax never combines the lanes of a vector.

#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::{Head, Matrix};
use crate::kernels::copy::Plane;
use crate::kernels::gemm::tile::{opaque, prefetch};
use crate::kernels::math;
use crate::simd::{Isa, Kernel, Simd};

/// The most queries that are worked on together: three of the widest vectors.
pub(super) const QUERIES: usize = 48;
/// Keys in a block, whose scores stay in the first-level cache beside the queries or the results.
pub(super) const KEYS: usize = 64;
/// Rows by which the last tile of the results may overhang them.
pub(super) const OVERHANG: usize = 8;

/// # Safety
/// The head has these queries, at most [`QUERIES`], and no other thread touches their results or the floats at `room`,
/// which are as many as [`attention_scratch`](super::attention_scratch) says.
pub(super) unsafe fn run(isa: Isa, head: &Head, queries: Range<usize>, room: *mut f32) {
    isa.run(Cut(Group { isa, head, queries, room }));
}

/// Queries that fill a few vectors. Only [`run`] makes one.
struct Group<'a> {
    isa: Isa,
    head: &'a Head<'a>,
    queries: Range<usize>,
    room: *mut f32,
}

/// Cuts queries into groups, and chooses the shape of their tiles.
struct Cut<'a>(Group<'a>);

impl Kernel for Cut<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Range { mut start, end } = self.0.queries;
        while start < end {
            let group = Group { queries: start..end.min(start + 3 * S::LANES), ..self.0 };
            start = group.queries.end;
            match group.queries.len().div_ceil(S::LANES) {
                1 => s.call(Tiled::<8, 1>(&group)),
                2 if const { S::REGISTERS >= 32 } => s.call(Tiled::<8, 2>(&group)),
                _ if const { S::REGISTERS >= 32 } => s.call(Tiled::<8, 3>(&group)),
                2 => s.call(Tiled::<4, 2>(&group)),
                _ => s.call(Tiled::<4, 3>(&group)),
            }
        }
    }
}

/// A group of `V` vectors, computed in tiles of `R` rows. All its matrices in the room have rows of `V` vectors.
struct Tiled<'a, const R: usize, const V: usize>(&'a Group<'a>);

impl<const R: usize, const V: usize> Kernel for Tiled<'_, R, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Group { isa, head, ref queries, room } = *self.0;
        let (how, row) = (head.how, V * S::LANES);
        // SAFETY: the room holds these three matrices, and the head's operands cover every key and query.
        unsafe {
            let (q, scores, results) = (room, room.add(how.depth * row), room.add((how.depth + KEYS) * row));
            self.gather(s, &head.q, 0..how.depth, q);
            let (mut peaks, mut totals) = ([s.splat(f32::MIN); V], [s.zero(); V]);
            let (mut start, visible) = (0, head.visible(s, queries.clone()));
            while start < visible {
                let keys = start..visible.min(start + KEYS);
                let mut shrink = peaks;
                self.score(s, q, keys.clone(), scores, &mut peaks);
                let sums = weigh(s, scores, keys.len(), &peaks);
                for v in 0..V {
                    shrink[v] = math::decay(s, s.sub(shrink[v], peaks[v]));
                    totals[v] = s.mul_add(totals[v], shrink[v], sums[v]);
                }
                start = keys.end;
                self.blend(s, scores, keys, &shrink, results);
            }
            for v in 0..V {
                let factor = s.div(s.splat(1.0), totals[v]);
                let kept = s.lt(s.zero(), totals[v]);
                let cleared = how.nan_to_zero && s.any(s.mask_not(kept));
                for column in 0..how.width {
                    let at = results.add(column * row + v * S::LANES);
                    let y = s.mul(s.read(at), factor);
                    s.write(at, if cleared { s.select(kept, y, s.zero()) } else { y });
                }
            }
            let (from, from_strides) = (results.cast(), [1, row as isize]);
            let (to, to_strides) = (head.y.add(queries.start * head.y_stride).cast(), [head.y_stride as isize, 1]);
            Plane::<u32> { size: [queries.len(), how.width], from, from_strides, to, to_strides }.copy(isa);
        }
    }
}

impl<const R: usize, const V: usize> Tiled<'_, R, V> {
    /// Writes the transpose of some columns of the queries' rows in `matrix`. Spare lanes become zero.
    ///
    /// # Safety
    /// Here and below: the operands have these rows and columns, and the pointers are the matrices in the room.
    #[inline(always)]
    unsafe fn gather<S: Simd>(&self, s: S, matrix: &Matrix, columns: Range<usize>, to: *mut f32) {
        let (queries, row) = (&self.0.queries, V * S::LANES);
        let (from, from_strides) = (matrix.at(queries.start, columns.start).cast(), matrix.transposed().strides);
        let (size, to_strides) = ([columns.len(), queries.len()], [row as isize, 1]);
        // SAFETY: the caller vouches for both sides.
        unsafe {
            if queries.len() < row {
                for i in 1..=columns.len() {
                    s.write(to.add(i * row - S::LANES), s.zero());
                }
            }
            Plane::<u32> { size, from, from_strides, to: to.cast(), to_strides }.copy(self.0.isa);
        }
    }

    /// Writes the scores of `keys`, and raises `peaks` to them.
    #[inline(always)]
    unsafe fn score<S: Simd>(
        &self,
        s: S,
        q: *const f32,
        keys: Range<usize>,
        scores: *mut f32,
        peaks: &mut [S::F32; V],
    ) {
        let (head, row) = (self.0.head, V * S::LANES);
        let scale = s.splat(head.how.scale);
        // SAFETY: the caller vouches for the memory, and a tile overhangs the keys only inside the block.
        unsafe {
            let mut shared = None;
            match &head.mask {
                Some(mask) if mask.strides[0] == 0 => shared = Some(mask),
                Some(mask) => self.gather(s, mask, keys.clone(), scores),
                None => {}
            }
            let mut key = keys.start;
            while key < keys.end {
                let scores = scores.add((key - keys.start) * row);
                self.fetch(key);
                let mut tile = [[s.zero(); V]; R];
                accumulate(s, &mut tile, &head.k, key..keys.end, 0..head.how.depth, q);
                if head.mask.is_none() && key + R <= keys.end {
                    for r in 0..R {
                        for v in 0..V {
                            let score = s.mul(tile[r][v], scale);
                            peaks[v] = s.max(score, peaks[v]);
                            s.write(scores.add(r * row + v * S::LANES), score);
                        }
                    }
                    key += R;
                    continue;
                }
                for r in 0..R {
                    if key + r >= keys.end {
                        break;
                    }
                    for v in 0..V {
                        let at = scores.add(r * row + v * S::LANES);
                        let mut score = s.mul(tile[r][v], scale);
                        if head.mask.is_some() {
                            let mask = if let Some(mask) = shared { s.splat(*mask.at(0, key + r)) } else { s.read(at) };
                            score = match head.how.mask_replaces {
                                true => s.select(s.eq(mask, s.zero()), score, mask),
                                false => s.add(score, mask),
                            };
                        }
                        peaks[v] = s.max(score, peaks[v]);
                        s.write(at, score);
                    }
                }
                key += R;
            }
        }
    }

    /// Asks for the keys of the next tile and for the values of this one, whose rows may lie far apart.
    #[inline(always)]
    fn fetch(&self, key: usize) {
        const LINE: usize = 16;
        let head = self.0.head;
        if head.how.keys > 4 * KEYS {
            for (matrix, first, length) in [(&head.k, key + R, head.how.depth), (&head.v, key, head.how.width)] {
                for line in 0..length.div_ceil(LINE) {
                    for r in 0..R {
                        prefetch(matrix.at(first + r, line * LINE));
                    }
                }
            }
        }
    }

    /// Scales the results by `shrink`, and adds the values of `keys` by their weights.
    #[inline(always)]
    unsafe fn blend<S: Simd>(
        &self,
        s: S,
        weights: *const f32,
        keys: Range<usize>,
        shrink: &[S::F32; V],
        results: *mut f32,
    ) {
        let (head, row) = (self.0.head, V * S::LANES);
        let mut column = 0;
        while column < head.how.width {
            let mut tile = [[s.zero(); V]; R];
            // SAFETY: the caller vouches for the memory, and the results have room for an overhanging tile.
            unsafe {
                let results = results.add(column * row);
                accumulate(s, &mut tile, &head.v.transposed(), column..head.how.width, keys.clone(), weights);
                for r in 0..R {
                    for v in 0..V {
                        let (at, sum) = (results.add(r * row + v * S::LANES), tile[r][v]);
                        s.write(at, if keys.start == 0 { sum } else { s.mul_add(s.read(at), shrink[v], sum) });
                    }
                }
            }
            column += R;
        }
    }
}

/// Adds to `tile` the product of the first `R` of `rows` of `a`, within `columns`, and `b`. Missing rows repeat the last.
///
/// # Safety
/// `a` has these rows, at least one, and these columns. `b` has a row of `V` vectors for each of them.
#[inline(always)]
unsafe fn accumulate<S: Simd, const R: usize, const V: usize>(
    s: S,
    tile: &mut [[S::F32; V]; R],
    a: &Matrix,
    rows: Range<usize>,
    columns: Range<usize>,
    mut b: *const f32,
) {
    let mut starts = [a.first; R];
    for r in 0..R {
        starts[r] = opaque(a.at((rows.start + r).min(rows.end - 1), columns.start));
    }
    let mut offset = 0isize;
    for _ in columns {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            let mut vectors = [s.zero(); V];
            for v in 0..V {
                vectors[v] = s.read(b.add(v * S::LANES));
            }
            for r in 0..R {
                let x = s.splat(*starts[r].offset(offset));
                for v in 0..V {
                    tile[r][v] = s.mul_add(x, vectors[v], tile[r][v]);
                }
            }
            (b, offset) = (b.add(V * S::LANES), offset.wrapping_add(a.strides[1]));
        }
    }
}

/// Turns `keys` rows of scores into weights, and returns their sums.
///
/// # Safety
/// The rows are writable.
#[inline(always)]
unsafe fn weigh<S: Simd, const V: usize>(s: S, scores: *mut f32, keys: usize, peaks: &[S::F32; V]) -> [S::F32; V] {
    let mut sums = [s.zero(); V];
    for key in 0..keys {
        for v in 0..V {
            // SAFETY: the caller vouches for the memory.
            unsafe {
                let at = scores.add((key * V + v) * S::LANES);
                let weight = math::decay(s, s.sub(s.read(at), peaks[v]));
                sums[v] = s.add(sums[v], weight);
                s.write(at, weight);
            }
        }
    }
    sums
}
