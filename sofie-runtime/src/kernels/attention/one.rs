//! Attention for one query at a time, with the lanes along the keys' and the values' own elements, as a decoder needs.

use core::ops::Range;
use core::slice;

use super::Head;
use crate::kernels::gemm::tile::prefetch;
use crate::kernels::math;
use crate::simd::{Isa, Kernel, Simd};

/// With more queries than this, giving each a lane is faster.
pub(super) const MOST_QUERIES: usize = 3;
/// Keys in a block.
const KEYS: usize = 128;
/// Vectors of the result that are summed together.
const CHAINS: usize = 4;

/// # Safety
/// The elements of each query, key and value are adjacent, and no other thread touches the head's results.
pub(super) unsafe fn run(isa: Isa, head: &Head) {
    for query in 0..head.how.queries {
        isa.run(Query { head, query });
    }
}

/// Only [`run`] makes one.
struct Query<'a> {
    head: &'a Head<'a>,
    query: usize,
}

impl Kernel for Query<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (head, visible) = (self.head, self.head.visible(s, self.query..self.query + 1));
        // SAFETY: this row of the result belongs to the query.
        let y = unsafe { slice::from_raw_parts_mut(head.y.add(self.query * head.y_stride), head.how.width) };
        y.fill(0.0);
        let (mut peak, mut total) = (f32::MIN, s.zero());
        let mut weights = [0.0; KEYS];
        for start in visible.clone().step_by(KEYS) {
            let keys = start..visible.end.min(start + KEYS);
            let before = peak;
            for (key, weight) in keys.clone().zip(&mut weights) {
                *weight = self.score(s, key);
                peak = if *weight > peak { *weight } else { peak };
            }
            let padded = &mut weights[..keys.len().next_multiple_of(S::LANES)];
            padded[keys.len()..].fill(f32::NEG_INFINITY);
            let shrink = math::decay(s, s.splat(before - peak));
            total = s.mul(total, shrink);
            for scores in padded.chunks_exact_mut(S::LANES) {
                let weight = math::decay(s, s.sub(s.load(scores), s.splat(peak)));
                total = s.add(total, weight);
                s.store(scores, weight);
            }
            let mut column = 0;
            while y.len() - column >= CHAINS * S::LANES {
                self.blend::<S, CHAINS>(
                    s,
                    &weights,
                    keys.clone(),
                    shrink,
                    column,
                    &mut y[column..][..CHAINS * S::LANES],
                );
                column += CHAINS * S::LANES;
            }
            for y in y[column..].chunks_mut(S::LANES) {
                self.blend::<S, 1>(s, &weights, keys.clone(), shrink, column, y);
                column += S::LANES;
            }
        }
        let total = s.sum_lanes(total);
        let (kept, factor) = (total > 0.0 || !head.how.nan_to_zero, 1.0 / total);
        for y in y {
            *y = if kept { *y * factor } else { 0.0 };
        }
    }
}

impl Query<'_> {
    /// `key` is one of the head's.
    #[inline(always)]
    fn score<S: Simd>(&self, s: S, key: usize) -> f32 {
        let (head, depth) = (self.head, self.head.how.depth);
        let (q, k, v) = (head.q.at(self.query, 0), head.k.at(key, 0), head.v.at(key, 0));
        let (mut sum, mut i) = (s.zero(), 0);
        // SAFETY: the operands have this query and this key.
        unsafe {
            while depth - i >= S::LANES {
                // A key-value cache is seldom in a cache of the CPU, so the values are prefetched while the keys are
                // read.
                prefetch(v.wrapping_add(i));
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
