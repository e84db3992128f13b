//! Attention for one query at a time, with the lanes along the keys' and the values' own elements, as a decoder needs.

#![allow(clippy::needless_range_loop)]

use core::ops::Range;
use core::slice;

use sofie_base::packing::cache::LINE;

use super::{Head, Matrix};
use crate::kernels::gemm::tile::prefetch;
use crate::kernels::math;
use crate::simd::{Isa, Kernel, Simd};

/// With more queries than this, giving each a lane is faster.
pub(super) const MOST_QUERIES: usize = 3;
/// The most queries, of any heads, that pass a block of keys before the next.
pub(super) const MOST_ROWS: usize = 32;
/// Keys in a block. Those of one head stay in the first-level cache with their values, for the heads that share them.
const KEYS: usize = 32;
/// Scores, or vectors of the result, that are summed together.
const CHAINS: usize = 4;
/// The most queries that share each load of a key or a value.
const SHARING: usize = 3;

/// Computes up to [`MOST_ROWS`] queries, each given as its head and its number.
///
/// A cache that grows has the heads of one step side by side. So all the queries take the same few steps at a time, and
/// the cache is read from one end to the other.
///
/// # Safety
/// The elements of each query, key and value are adjacent, and no other thread touches these results.
pub(super) unsafe fn run(isa: Isa, rows: &mut dyn Iterator<Item = (Head, usize)>) {
    let mut queries = [const { None }; MOST_ROWS];
    for (slot, (head, query)) in queries.iter_mut().zip(rows) {
        *slot = Some(Query { head, query, visible: 0..0, sees_others: None, peak: f32::MIN, total: 0.0 });
    }
    isa.run(Queries(&mut queries));
}

/// The rows of `len` floats that a head prefetches in place of the first block of its `own`.
///
/// Heads that lie side by side, from `first` to `last`, each take one stretch of the whole block. Memory serves that
/// faster than a piece of every row.
#[inline(always)]
fn to_prefetch(own: Matrix, [first, last]: [*const f32; 2], len: usize) -> Matrix {
    let offset = |head: *const f32| head.addr().wrapping_sub(first.addr()) / size_of::<f32>();
    if own.strides[0] != offset(last).wrapping_add(len) as isize {
        return own;
    }
    Matrix { first: own.first.wrapping_add(offset(own.first).wrapping_mul(KEYS - 1)), strides: [len as isize, 1] }
}

#[inline(always)]
fn prefetch_run(first: *const f32, len: usize) {
    (0..len).step_by(LINE).for_each(|at| prefetch(first.wrapping_add(at)));
}

/// A query, and its largest score and its sum of weights so far. Only [`run`] makes one.
struct Query<'a> {
    head: Head<'a>,
    query: usize,
    visible: Range<usize>,
    sees_others: Option<bool>,
    peak: f32,
    total: f32,
}

struct Queries<'a, 'b>(&'b mut [Option<Query<'a>>]);

impl Kernel for Queries<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (mut first, mut end, mut ends) = (usize::MAX, 0, None);
        for query in self.0.iter_mut().flatten() {
            let [keys, values] = ends.get_or_insert([[query.head.k.first; 2], [query.head.v.first; 2]]);
            (keys[1], values[1]) = (query.head.k.first, query.head.v.first);
            query.visible = query.head.visible(s, query.query..query.query + 1);
            query.result().fill(0.0);
            (first, end) = (first.min(query.visible.start), end.max(query.visible.end));
        }
        let Some(ends) = ends else { return };
        // Blocks start at multiples of their length, so that no sum depends on which queries run together.
        for start in (first / KEYS * KEYS..end).step_by(KEYS) {
            let mut group = Group { queries: [const { None }; SHARING], keys: 0..0, is_first: true, ends };
            for query in self.0.iter_mut().flatten() {
                let keys = start.max(query.visible.start)..query.visible.end.min(start + KEYS);
                let only = query.query..query.query + 1;
                if !keys.is_empty() && !query.head.can_skip(s, only, keys.clone(), &mut query.sees_others) {
                    group.join(s, query, keys);
                }
            }
            group.flush(s);
        }
        for query in self.0.iter_mut().flatten() {
            let (kept, factor) = (query.total > 0.0 || !query.head.how.nan_to_zero, 1.0 / query.total);
            for y in query.result() {
                *y = if kept { *y * factor } else { 0.0 };
            }
        }
    }
}

impl<'a> Query<'a> {
    #[inline(always)]
    fn result(&mut self) -> &'a mut [f32] {
        // SAFETY: this row of the result belongs to the query, and each caller is done with it before the next asks.
        unsafe { slice::from_raw_parts_mut(self.head.y.add(self.query * self.head.y_stride), self.head.how.width) }
    }

    /// Turns the scores of `keys` into their weights, and gives the factor by which the earlier weights shrink.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, s: S, keys: Range<usize>, scores: &mut [f32; KEYS]) -> S::F32 {
        if let Some(mask) = &self.head.mask {
            let mut terms = [0.0; KEYS];
            for (key, term) in keys.zip(&mut terms) {
                // SAFETY: the mask covers this query and this key.
                *term = unsafe { *mask.at(self.query, key) };
            }
            for (score, term) in scores.iter_mut().zip(terms) {
                *score = if self.head.how.mask_replaces && term != 0.0 { term } else { *score + term };
            }
        }
        let (before, mut peaks, mut sums) = (self.peak, s.splat(self.peak), s.zero());
        for scores in scores.chunks_exact(S::LANES) {
            peaks = s.max(s.load(scores), peaks);
        }
        self.peak = s.max_lanes(peaks);
        for scores in scores.chunks_exact_mut(S::LANES) {
            let weights = math::decay(s, s.sub(s.load(scores), s.splat(self.peak)));
            sums = s.add(sums, weights);
            s.store(scores, weights);
        }
        let shrink = math::decay(s, s.splat(before - self.peak));
        self.total = self.total * s.to_array(shrink)[0] + s.sum_lanes(sums);
        shrink
    }
}

/// Queries that wait to pass the same keys and values. They fill the slots from the first on.
struct Group<'a, 'b> {
    queries: [Option<&'b mut Query<'a>>; SHARING],
    keys: Range<usize>,
    /// Whether no group before it had these keys.
    is_first: bool,
    /// Where the keys of the task's first and last head start, and their values.
    ends: [[*const f32; 2]; 2],
}

impl<'a, 'b> Group<'a, 'b> {
    /// Adds a query, after running those that cannot go with it.
    #[inline(always)]
    fn join<S: Simd>(&mut self, s: S, query: &'b mut Query<'a>, keys: Range<usize>) {
        let place = |head: &Head| [head.k.first, head.v.first];
        let is_alike = self.queries[0].as_ref().is_some_and(|first| place(&first.head) == place(&query.head));
        if !is_alike || keys != self.keys || self.queries[SHARING - 1].is_some() {
            self.flush(s);
            (self.keys, self.is_first) = (keys, !is_alike);
        }
        self.queries[self.queries.iter().flatten().count()] = Some(query);
    }

    /// Runs the queries, and leaves the group empty.
    #[inline(always)]
    fn flush<S: Simd>(&mut self, s: S) {
        let Some(Query { head, .. }) = self.queries[0] else { return };
        let keys = self.keys.clone();
        let next = |matrix: Matrix, ends, len| {
            let rows = to_prefetch(matrix, ends, len);
            let further = matrix.strides[0].wrapping_mul((keys.start + KEYS) as isize);
            Matrix { first: rows.first.wrapping_offset(further), ..rows }
        };
        let ahead = [next(head.k, self.ends[0], head.how.depth), next(head.v, self.ends[1], head.how.width)];
        let ahead = self.is_first.then_some(ahead);
        match self.queries.each_mut().map(Option::take) {
            [Some(a), Some(b), Some(c)] => s.call(Block { queries: [a, b, c], keys, ahead }),
            [Some(a), Some(b), None] => s.call(Block { queries: [a, b], keys, ahead }),
            [Some(a), ..] => s.call(Block { queries: [a], keys, ahead }),
            [None, ..] => {}
        }
    }
}

/// Adds the weighted values of up to [`KEYS`] keys to the results of `Q` queries, whose heads all have them.
struct Block<'a, 'b, const Q: usize> {
    queries: [&'b mut Query<'a>; Q],
    keys: Range<usize>,
    /// A cache is seldom in a cache of the CPU, so the first queries to pass a block prefetch the next.
    ahead: Option<[Matrix; 2]>,
}

impl<const Q: usize> Kernel for Block<'_, '_, Q> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        let (mut weights, mut shrinks) = ([[f32::NEG_INFINITY; KEYS]; Q], [s.zero(); Q]);
        let (count, width) = (self.keys.len(), self.queries[0].head.how.width);
        for at in (0..count - count % CHAINS).step_by(CHAINS) {
            self.score::<S, CHAINS>(s, at, &mut weights);
        }
        for at in count - count % CHAINS..count {
            self.score::<S, 1>(s, at, &mut weights);
        }
        for q in 0..Q {
            shrinks[q] = self.queries[q].weigh(s, self.keys.clone(), &mut weights[q]);
        }
        let whole = width - width % (CHAINS * S::LANES);
        for column in (0..whole).step_by(CHAINS * S::LANES) {
            self.blend::<S, CHAINS>(s, &weights, shrinks, column, CHAINS * S::LANES);
        }
        for column in (whole..width).step_by(S::LANES) {
            self.blend::<S, 1>(s, &weights, shrinks, column, S::LANES.min(width - column));
        }
    }
}

impl<const Q: usize> Block<'_, '_, Q> {
    /// Writes the scores of `N` of the block's keys, from number `at` on.
    #[inline(always)]
    fn score<S: Simd, const N: usize>(&self, s: S, at: usize, scores: &mut [[f32; KEYS]; Q]) {
        let (head, depth) = (&self.queries[0].head, self.queries[0].head.how.depth);
        let (mut queries, mut keys) = ([head.q.first; Q], [head.k.first; N]);
        for q in 0..Q {
            queries[q] = self.queries[q].head.q.at(self.queries[q].query, 0);
        }
        for n in 0..N {
            keys[n] = head.k.at(self.keys.start + at + n, 0);
            if let Some([next_keys, _]) = self.ahead {
                prefetch_run(next_keys.at(at + n, 0), depth);
            }
        }
        let (mut sums, whole) = ([[s.zero(); N]; Q], depth - depth % S::LANES);
        // SAFETY: the operands have these queries and keys, each of `depth` adjacent floats.
        unsafe {
            for i in (0..whole).step_by(S::LANES) {
                for n in 0..N {
                    let key = s.read(keys[n].add(i));
                    for q in 0..Q {
                        sums[q][n] = s.mul_add(s.read(queries[q].add(i)), key, sums[q][n]);
                    }
                }
            }
            if whole < depth {
                for n in 0..N {
                    let key = s.read_part(keys[n].add(whole), depth - whole);
                    for q in 0..Q {
                        sums[q][n] = s.mul_add(s.read_part(queries[q].add(whole), depth - whole), key, sums[q][n]);
                    }
                }
            }
        }
        for q in 0..Q {
            for n in 0..N {
                scores[q][at + n] = s.sum_lanes(sums[q][n]) * head.how.scale;
            }
        }
    }

    /// Shrinks `len` floats of each result from `column` on, which fill `N` vectors, and adds the weighted values.
    #[inline(always)]
    fn blend<S: Simd, const N: usize>(
        &mut self,
        s: S,
        weights: &[[f32; KEYS]; Q],
        shrinks: [S::F32; Q],
        column: usize,
        len: usize,
    ) {
        let (values, mut sums) = (self.queries[0].head.v, [[s.zero(); N]; Q]);
        // Each pass over some columns prefetches as large a share of the rows.
        let width = self.queries[0].head.how.width;
        let (mut row, mut fetched) = (column * KEYS / width, 0);
        for (key, at) in self.keys.clone().zip(0..KEYS) {
            if let Some([_, next_values]) = self.ahead {
                prefetch_run(next_values.at(row, fetched), len);
                (row, fetched) = if fetched + len < width { (row, fetched + len) } else { (row + 1, 0) };
            }
            // SAFETY: a value is as long as the result.
            let value = unsafe { slice::from_raw_parts(values.at(key, column), len) };
            for n in 0..N {
                let x = s.load(&value[n * S::LANES..]);
                for q in 0..Q {
                    sums[q][n] = s.mul_add(s.splat(weights[q][at]), x, sums[q][n]);
                }
            }
        }
        for q in 0..Q {
            let result = &mut self.queries[q].result()[column..][..len];
            for n in 0..N {
                let y = &mut result[n * S::LANES..];
                s.store(y, s.mul_add(s.load(y), shrinks[q], sums[q][n]));
            }
        }
    }
}
