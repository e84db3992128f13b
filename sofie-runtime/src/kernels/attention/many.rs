//! Attention with one query in each lane.
//!
//! Scores and results are computed transposed, `K Qᵀ` and `Vᵀ Pᵀ`. So keys and values are the operands that are
//! broadcast one element at a time and need no packing, and the softmax never combines the lanes of a vector.

#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::bf16::zip_rows;
use super::tiles::{Blend, Products, Score};
use super::{Head, Matrix};
use crate::kernels::copy::Plane;
use crate::kernels::math;
use crate::simd::{Isa, Kernel, Simd};

/// # Safety
/// The head has these queries, and no other thread touches their results or the floats at `room`,
/// which are as many as [`attention_scratch`](sofie_base::packing::attention::attention_scratch) says. The CPU has
/// what `products` needs, and the head's keys and values are in the form that it takes.
pub(super) unsafe fn run<P: Products>(products: P, isa: Isa, head: &Head, queries: Range<usize>, room: *mut f32) {
    isa.run(GroupLoop(Group { products, isa, head, queries, room }));
}

/// Queries that fill a few vectors. Only [`run`] makes one.
struct Group<'a, P> {
    products: P,
    isa: Isa,
    head: &'a Head<'a>,
    queries: Range<usize>,
    room: *mut f32,
}

/// Cuts queries into groups, and chooses the shape of their tiles.
struct GroupLoop<'a, P>(Group<'a, P>);

impl<P: Products> Kernel for GroupLoop<'_, P> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        // Eight rows by 3 of 32 registers, or six by 2 of 16, leave room for a row of queries and an element of a key.
        let most = if S::REGISTERS >= 32 { P::MOST_VECTORS } else { 2 } * S::LANES;
        let Range { mut start, end } = self.0.queries;
        while start < end {
            let group = Group { queries: start..end.min(start + most), ..self.0 };
            start = group.queries.end;
            match group.queries.len().div_ceil(S::LANES) {
                1 => Tiled::<8, 1, P>(&group).call(s),
                _ if const { S::REGISTERS < 32 } => Tiled::<6, 2, P>(&group).call(s),
                3 if const { P::MOST_VECTORS > 2 } => Tiled::<8, 3, P>(&group).call(s),
                _ => Tiled::<8, 2, P>(&group).call(s),
            }
        }
    }
}

/// A group of `V` vectors, computed in tiles of `R` rows. All its matrices in the room have rows of `V` vectors.
struct Tiled<'a, const R: usize, const V: usize, P>(&'a Group<'a, P>);

impl<const R: usize, const V: usize, P: Products> Kernel for Tiled<'_, R, V, P> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Group { products, isa, head, ref queries, room } = *self.0;
        let (how, row) = (head.how, V * S::LANES);
        // SAFETY: the room holds these three matrices, and the head's operands cover every key and query.
        unsafe {
            let (q, scores, results) = (room, room.add(how.depth * row), room.add((how.depth + P::KEYS) * row));
            self.gather(s, &head.q, 0..how.depth, q);
            let depth = Self::as_factor(s, q, 0..how.depth);
            let (mut peaks, mut totals) = ([s.splat(f32::MIN); V], [s.zero(); V]);
            let visible = head.visible(s, queries.clone());
            if visible.is_empty() {
                results.write_bytes(0, how.width * row);
            }
            // The keys that are in the band of every query of the group.
            let common =
                how.band.keys_of(queries.end - 1, how.keys).start..how.band.keys_of(queries.start, how.keys).end;
            let first = if visible.is_empty() { visible.start } else { visible.start / P::TERMS * P::TERMS };
            let (mut start, mut has_results, mut sees_others) = (first, false, None);
            while start < visible.end {
                let (keys, mut shrink) = (start..visible.end.min(start + P::KEYS), peaks);
                start = keys.end;
                if head.can_skip(s, queries.clone(), keys.clone(), &mut sees_others) {
                    continue;
                }
                if let Some(mask) = head.mask.as_ref().filter(|mask| mask.strides[0] != 0) {
                    self.gather(s, mask, keys.clone(), scores);
                }
                let banded = (keys.start < common.start || keys.end > common.end).then_some(queries.start);
                let mut score = Score::<S, V> { head, q, first: keys.start, banded, scores, peaks };
                products.each_tile::<S, R, V>(s, &head.k, keys.clone(), depth.clone(), &mut score);
                peaks = score.peaks;
                let sums = weigh(s, scores, keys.len(), &peaks);
                for v in 0..V {
                    shrink[v] = math::decay(s, s.sub(shrink[v], peaks[v]));
                    totals[v] = s.mul_add(totals[v], shrink[v], sums[v]);
                }
                let mut blend = Blend::<S, V> { weights: scores, results, shrink: has_results.then_some(shrink) };
                has_results = true;
                let keys = Self::as_factor(s, scores, keys);
                products.each_tile::<S, R, V>(s, &head.v.transposed(), 0..how.width, keys, &mut blend);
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

impl<const R: usize, const V: usize, P: Products> Tiled<'_, R, V, P> {
    #[inline(always)]
    fn call<S: Simd>(self, s: S) {
        if const { P::TERMS == 1 } {
            s.call(self);
        } else if const { S::MAY_HAVE_BF16 } {
            // SAFETY: by the contract of `run`, the CPU multiplies `bf16`.
            unsafe { s.call_bf16(self) };
        }
    }

    /// Makes a matrix in the room the right operand of a matmul over `terms`, and gives the columns of the left one.
    ///
    /// # Safety
    /// The matrix has a row for each term, and room for the pairs of whole steps. The first term starts a step.
    #[inline(always)]
    unsafe fn as_factor<S: Simd>(s: S, first: *mut f32, terms: Range<usize>) -> Range<usize> {
        if const { P::TERMS == 1 } {
            return terms;
        }
        let (matrix, size) = (Matrix { first, strides: [(V * S::LANES) as isize, 1] }, [terms.len(), V * S::LANES]);
        let (pairs, padded) = (terms.len().div_ceil(2), terms.len().next_multiple_of(P::TERMS) / 2);
        // SAFETY: the pairs take the place of the floats.
        unsafe {
            zip_rows(s, &matrix, size, first);
            if padded > pairs {
                first.add(pairs * size[1]).write_bytes(0, (padded - pairs) * size[1]);
            }
        }
        terms.start / 2..terms.start / 2 + padded
    }

    /// Writes the transpose of some columns of the queries' rows in `matrix`. Spare lanes become zero.
    ///
    /// # Safety
    /// The matrix has these rows and columns, and `to` is a matrix in the room with a row for each column.
    #[inline(always)]
    unsafe fn gather<S: Simd>(&self, s: S, matrix: &Matrix, columns: Range<usize>, to: *mut f32) {
        let (queries, row) = (&self.0.queries, V * S::LANES);
        let (from, from_strides) = (matrix.at(queries.start, columns.start).cast(), matrix.transposed().strides);
        let (size, to_strides) = ([columns.len(), queries.len()], [row as isize, 1]);
        // SAFETY: `attention` has checked that the matrix covers the group's queries, and `to` has a row of `V` vectors
        // for each column, which no query's lane passes.
        unsafe {
            if queries.len() < row {
                for i in 1..=columns.len() {
                    s.write(to.add(i * row - S::LANES), s.zero());
                }
            }
            Plane::<u32> { size, from, from_strides, to: to.cast(), to_strides }.copy(self.0.isa);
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
            // SAFETY: the scores have `keys` rows of `V` vectors, and this is vector `v` of row `key`.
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
