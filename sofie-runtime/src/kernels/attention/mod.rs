//! `softmax(scale · Q Kᵀ + mask) V`, a block of keys at a time, so that the whole matrix of scores never exists.
//!
//! Each query keeps its largest score so far and the sum of its weights. When a block raises the largest score, what
//! has been summed is scaled down to match. The operands may have any strides.
//!
//! Keys outside the band are skipped, and so are the blocks of keys that the mask hides, such as padding. That halves
//! the work of causal attention. A NaN in a hidden key or value therefore need not reach the result.

#[cfg(target_arch = "x86_64")]
mod amx;
mod bf16;
mod many;
mod one;
#[cfg(test)]
mod tests;
mod tiles;

use core::ops::Range;

use sofie_base::element::product;
use sofie_base::packing::attention::{MOST_IN_PLACE, QUERIES, attention_scratch};
use sofie_base::packing::gemm::even_share;
use sofie_base::reference::attention::Attention;
use sofie_base::{Fault, Strided};

use super::copy::Plane;
use super::walk::{Shared, last_two};
use crate::simd::{Context, Isa, Simd};

pub use bf16::attention_bf16;

/// A key whose mask is below this has no weight beside one whose mask is not.
const HIDDEN: f32 = -1e30;

/// `q` is `[batch…, queries, depth]`, `k` is `[batch…, keys, depth]`, `v` is `[batch…, keys, width]` and `mask` is
/// `[batch…, queries, keys]`. `y` is dense, with `width` last.
#[inline]
pub fn attention(
    cx: &mut Context,
    how: &Attention,
    operands: [Strided<f32>; 3],
    mask: Option<Strided<f32>>,
    y: &mut [f32],
) -> Result<(), Fault> {
    attend(cx, how, operands, mask, None, y)
}

/// Computes some queries of a head in `bf16`, with the room for [`many::run`] and that for the keys and values.
type RoundingRunner = unsafe fn(Isa, Head, Range<usize>, [*mut f32; 2]);

fn attend(
    cx: &mut Context,
    how: &Attention,
    [q, k, v]: [Strided<f32>; 3],
    mask: Option<Strided<f32>>,
    bf16: Option<RoundingRunner>,
    y: &mut [f32],
) -> Result<(), Fault> {
    let &Attention { batch, queries, keys, depth, width, .. } = how;
    let heads = how.check([&q, &k, &v], mask.as_ref(), y.len())?;
    let len = product([heads, queries, width]);
    if len == 0 || keys == 0 {
        y[..len].fill(0.0);
        return Ok(());
    }

    let is_dense = |operand: &Strided<f32>, length| length <= 1 || last_two(operand.strides, 0)[1] == 1;
    let singly = queries <= one::MOST_QUERIES && is_dense(&q, depth) && is_dense(&k, depth) && is_dense(&v, width);
    let work = (heads * queries.max(8)).saturating_mul(keys).saturating_mul(depth.saturating_add(width));
    let cpu = cx.cpu.for_work(work);
    let room = if singly { 0 } else { attention_scratch([queries, keys, depth, width], bf16.is_some()) };
    let scratch = Shared(cx.scratch::<f32>(room.saturating_mul(cpu.threads()))?.as_mut_ptr());
    let inner: usize = batch[batch.len() - how.interleaved..].iter().product();
    let y = Shared(y.as_mut_ptr());
    let head = |index: usize| {
        let [q, k, v] = [&q, &k, &v].map(|operand| Matrix::of(batch, operand, index));
        let y = y.get().wrapping_add((index / inner * queries * inner + index % inner) * width);
        Head { how, q, k, v, mask: mask.map(|mask| Matrix::of(batch, &mask, index)), y, y_stride: inner * width }
    };
    if singly {
        let rows = heads * queries;
        let share = even_share(rows, rows.div_ceil(cpu.threads()).min(one::MOST_ROWS), 1);
        cpu.parallel(rows.div_ceil(share), &|_, task| {
            let rows = task * share..rows.min((task + 1) * share);
            // SAFETY: the operands are checked and have adjacent elements, and each task has its own rows of `y`.
            unsafe { one::run(cpu.isa, &mut rows.map(|row| (head(row / queries), row % queries))) }
        });
        return Ok(());
    }
    // A head is cut only so far that the threads finish together.
    let parts = if cpu.threads() == 1 { 1 } else { (8 * cpu.threads()).div_ceil(heads) };
    let share = queries.div_ceil(parts).next_multiple_of(QUERIES);
    let parts = queries.div_ceil(share);
    cpu.parallel(heads * parts, &|worker, task| {
        let (mut head, first) = (head(task / parts), task % parts * share);
        // SAFETY: the operands are checked, each worker has its own room, and each task its own rows of `y`.
        unsafe {
            let room = scratch.get().add(worker * room);
            let copies = room.add(attention_scratch([0, 0, depth, width], false));
            let own = first..queries.min(first + share);
            if let Some(run) = bf16 {
                return run(cpu.isa, head, own, [room, copies]);
            }
            if queries > MOST_IN_PLACE {
                head.k = head.k.compact(cpu.isa, [keys, depth], copies);
                head.v = head.v.compact(cpu.isa, [keys, width], copies.add(keys * depth));
            }
            many::run(tiles::OnVectors::<false>, cpu.isa, &head, own, room);
        }
    });
    Ok(())
}

#[derive(Clone, Copy)]
struct Matrix {
    first: *const f32,
    strides: [isize; 2],
}

impl Matrix {
    /// Matrix number `index` of a stack.
    fn of(batch: &[usize], operand: &Strided<f32>, mut index: usize) -> Self {
        let mut first = operand.data.as_ptr().wrapping_add(operand.offset);
        for (&size, &stride) in batch.iter().zip(operand.strides).rev() {
            if index > 0 {
                first = first.wrapping_offset(((index % size) as isize).wrapping_mul(stride));
                index /= size;
            }
        }
        Self { first, strides: last_two(operand.strides, 0) }
    }

    /// The matrix without gaps: itself, or a copy at `to`.
    ///
    /// # Safety
    /// It has this size, and `to` has room for it.
    unsafe fn compact(self, isa: Isa, size: [usize; 2], to: *mut f32) -> Self {
        let strides = [size[1] as isize, 1];
        if self.strides == strides {
            return self;
        }
        let (from, from_strides) = (self.first.cast(), self.strides);
        // SAFETY: the matrix has `size`, as `attention` has checked, and the copy at `to` is dense and of that size.
        unsafe { Plane::<u32> { size, from, from_strides, to: to.cast(), to_strides: strides }.copy(isa) };
        Self { first: to, strides }
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> *const f32 {
        let [down, across] = self.strides;
        self.first
            .wrapping_offset((row as isize).wrapping_mul(down).wrapping_add((column as isize).wrapping_mul(across)))
    }

    #[inline(always)]
    fn transposed(&self) -> Self {
        Self { first: self.first, strides: [self.strides[1], self.strides[0]] }
    }
}

/// The operands of one head, which cover its sizes. There are keys, and the values are not empty.
struct Head<'a> {
    how: &'a Attention<'a>,
    q: Matrix,
    k: Matrix,
    v: Matrix,
    mask: Option<Matrix>,
    y: *mut f32,
    y_stride: usize,
}

impl Head<'_> {
    /// Whether the mask hides all of `keys` from `query`. Both are the head's.
    #[inline(always)]
    fn hides<S: Simd>(&self, s: S, query: usize, Range { mut start, end }: Range<usize>) -> bool {
        let Some(mask) = &self.mask else { return false };
        // SAFETY: `attention` has checked that the mask covers all queries and keys.
        unsafe {
            while mask.strides[1] == 1 && start + S::LANES <= end {
                if s.any(s.mask_not(s.lt(s.read(mask.at(query, start)), s.splat(HIDDEN)))) {
                    return false;
                }
                start += S::LANES;
            }
            (start..end).all(|key| *mask.at(query, key) < HIDDEN)
        }
    }

    /// Whether `keys` have no weight for any of `queries`. `sees_others` remembers whether each of those sees a key,
    /// for the hidden keys share the weight of one that does not.
    #[inline(always)]
    fn can_skip<S: Simd>(
        &self,
        s: S,
        queries: Range<usize>,
        keys: Range<usize>,
        sees_others: &mut Option<bool>,
    ) -> bool {
        for query in queries.clone().rev() {
            if !self.hides(s, query, keys.clone()) {
                return false;
            }
        }
        if sees_others.is_none() {
            let mut all_see = true;
            for query in queries {
                all_see &= !self.hides(s, query, self.how.band.keys_of(query, self.how.keys));
            }
            *sees_others = Some(all_see);
        }
        *sees_others == Some(true)
    }

    /// A range of keys outside which none has weight for any of `queries`. Those are the head's, and at least one.
    #[inline(always)]
    fn visible<S: Simd>(&self, s: S, queries: Range<usize>) -> Range<usize> {
        let (band, keys) = (&self.how.band, self.how.keys);
        let first = band.keys_of(queries.start, keys).start;
        let Some(mask) = &self.mask else { return first..band.keys_of(queries.end - 1, keys).end };
        let mut visible = first;
        for query in queries.rev() {
            let seen = band.keys_of(query, keys);
            if seen.end <= visible {
                break;
            }
            let mut end = seen.end;
            // SAFETY: `attention` has checked that the mask covers all queries and keys, and `end <= keys`.
            unsafe {
                while mask.strides[1] == 1 && end - seen.start >= S::LANES {
                    if s.any(s.mask_not(s.lt(s.read(mask.at(query, end - S::LANES)), s.splat(HIDDEN)))) {
                        break;
                    }
                    end -= S::LANES;
                }
                while end > seen.start && *mask.at(query, end - 1) < HIDDEN {
                    end -= 1;
                }
            }
            // If the mask hides all keys of the band, they share the weight.
            visible = visible.max(if end == seen.start { seen.end } else { end });
            if mask.strides[0] == 0 && band.is_all() {
                break;
            }
        }
        first..visible
    }
}
