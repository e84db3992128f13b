//! Attention for one query at a time, with the lanes along the keys' and the values' own elements, as a decoder needs.

use core::ops::Range;
use core::slice;

use sofie_base::packing::cache::LINE;

use super::Head;
use crate::kernels::gemm::tile::prefetch;
use crate::kernels::math;
use crate::simd::{Isa, Kernel, Simd};

/// With more queries than this, giving each a lane is faster.
pub(super) const MOST_QUERIES: usize = 3;
/// The most queries, of any heads, that pass a block of keys before the next.
pub(super) const MOST_ROWS: usize = 32;
/// Keys in a block. Those of one head stay in the first-level cache with their values, for the heads that share them.
const KEYS: usize = 32;
/// Vectors of the result that are summed together.
const CHAINS: usize = 4;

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
        let (mut first, mut end, mut sharing, mut first_keys) = (usize::MAX, 0, 0, None);
        for query in self.0.iter_mut().flatten() {
            query.visible = query.head.visible(s, query.query..query.query + 1);
            query.result().fill(0.0);
            (first, end) = (first.min(query.visible.start), end.max(query.visible.end));
            sharing += usize::from(*first_keys.get_or_insert(query.head.k.first) == query.head.k.first);
        }
        // Blocks start at multiples of their length, so that no sum depends on which queries run together.
        for start in (first / KEYS * KEYS..end).step_by(KEYS) {
            for (position, query) in self.0.iter_mut().flatten().enumerate() {
                let keys = start.max(query.visible.start)..query.visible.end.min(start + KEYS);
                let only = query.query..query.query + 1;
                if !keys.is_empty() && !query.head.can_skip(s, only, keys.clone(), &mut query.sees_others) {
                    query.add_block(s, keys, [position % sharing, sharing]);
                }
            }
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

    /// Adds the weighted values of `keys`. A cache is seldom in a cache of the CPU, so the queries that share these keys
    /// take turns to prefetch the next block.
    #[inline(always)]
    fn add_block<S: Simd>(&mut self, s: S, keys: Range<usize>, [mut turn, sharing]: [usize; 2]) {
        let (before, y, mut weights) = (self.peak, self.result(), [f32::NEG_INFINITY; KEYS]);
        for (key, weight) in keys.clone().zip(&mut weights) {
            if turn == 0 {
                self.prefetch(key + KEYS);
                turn = sharing;
            }
            turn -= 1;
            *weight = self.score(s, key);
            self.peak = if *weight > self.peak { *weight } else { self.peak };
        }
        let (shrink, mut sums) = (math::decay(s, s.splat(before - self.peak)), s.zero());
        for scores in weights.chunks_exact_mut(S::LANES) {
            let weight = math::decay(s, s.sub(s.load(scores), s.splat(self.peak)));
            sums = s.add(sums, weight);
            s.store(scores, weight);
        }
        self.total = self.total * s.to_array(shrink)[0] + s.sum_lanes(sums);
        let mut column = 0;
        while y.len() - column >= CHAINS * S::LANES {
            self.blend::<S, CHAINS>(s, &weights, keys.clone(), shrink, column, &mut y[column..][..CHAINS * S::LANES]);
            column += CHAINS * S::LANES;
        }
        for y in y[column..].chunks_mut(S::LANES) {
            self.blend::<S, 1>(s, &weights, keys.clone(), shrink, column, y);
            column += S::LANES;
        }
    }

    #[inline(always)]
    fn prefetch(&self, key: usize) {
        for (matrix, len) in [(&self.head.k, self.head.how.depth), (&self.head.v, self.head.how.width)] {
            for column in (0..len).step_by(LINE) {
                prefetch(matrix.at(key, column));
            }
        }
    }

    /// `key` is one of the head's.
    #[inline(always)]
    fn score<S: Simd>(&self, s: S, key: usize) -> f32 {
        let (head, depth) = (&self.head, self.head.how.depth);
        let (q, k) = (head.q.at(self.query, 0), head.k.at(key, 0));
        let (mut sum, mut i) = (s.zero(), 0);
        // SAFETY: the operands have this query and this key.
        unsafe {
            while depth - i >= S::LANES {
                sum = s.mul_add(s.read(q.add(i)), s.read(k.add(i)), sum);
                i += S::LANES;
            }
            if i < depth {
                sum = s.mul_add(s.read_part(q.add(i), depth - i), s.read_part(k.add(i), depth - i), sum);
            }
            let score = s.sum_lanes(sum) * head.how.scale;
            let mask = if let Some(mask) = &head.mask { *mask.at(self.query, key) } else { 0.0 };
            if head.how.mask_replaces && mask != 0.0 { mask } else { score + mask }
        }
    }

    /// Scales `y`, the `N` vectors of the result from `column` on, and adds the values of `keys` by their weights.
    #[inline(always)]
    fn blend<S: Simd, const N: usize>(
        &self,
        s: S,
        weights: &[f32],
        keys: Range<usize>,
        shrink: S::F32,
        column: usize,
        y: &mut [f32],
    ) {
        let mut sums = [s.zero(); N];
        for (key, &weight) in keys.zip(weights) {
            // SAFETY: a value is as long as the result.
            let value = unsafe { slice::from_raw_parts(self.head.v.at(key, column), y.len()) };
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = s.mul_add(s.splat(weight), s.load(&value[i * S::LANES..]), *sum);
            }
        }
        for (i, &sum) in sums.iter().enumerate() {
            let y = &mut y[i * S::LANES..];
            s.store(y, s.mul_add(s.load(y), shrink, sum));
        }
    }
}
