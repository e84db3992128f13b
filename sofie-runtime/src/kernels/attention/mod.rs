//! `softmax(scale · Q Kᵀ + mask) V`, a block of keys at a time, so that the whole matrix of scores never exists.
//!
//! Each query keeps its largest score so far and the sum of its weights. When a block raises the largest score, what
//! has been summed is scaled down to match. The operands may have any strides.
//!
//! The keys at the end that the mask hides are never read, which halves the work of a causal mask and skips padding.

mod many;
mod one;
#[cfg(test)]
mod tests;
mod tiles;

use core::ops::Range;

use super::Strided;
use super::copy::Plane;
use super::walk::{Shared, last_two};
use crate::MAX_RANK;
use crate::engine::{Context, Fault};
use crate::simd::{Isa, Simd};

/// A key whose mask is below this has no weight beside one whose mask is not.
const HIDDEN: f32 = -1e30;

/// The sizes and the settings of a stack of attention heads.
#[derive(Clone, Copy, Debug)]
pub struct Attention<'a> {
    /// Heads that share keys and values have stride 0 in them.
    pub batch: &'a [usize],
    pub queries: usize,
    pub keys: usize,
    /// The length of a query and of a key.
    pub depth: usize,
    /// The length of a value.
    pub width: usize,
    pub scale: f32,
    /// Whether the mask takes the place of the score wherever it is not 0, and is not added.
    pub mask_replaces: bool,
    /// Whether a query whose weights are NaN, as when it sees no key, gives zeros.
    pub nan_to_zero: bool,
    /// How many of the last axes of `batch` come after the queries in the result.
    pub interleaved: usize,
}

/// With more queries than this, a head's keys and values are first copied side by side. Rows that lie far apart, and
/// above all a power of two apart, compete for a few sets of the cache.
const MOST_IN_PLACE: usize = 3 * many::QUERIES;

/// The most floats of scratch memory that [`attention`] takes on each thread, for `[queries, keys, depth, width]`.
pub const fn attention_scratch([queries, keys, depth, width]: [usize; 4]) -> usize {
    let both = depth.saturating_add(width);
    let copies = if queries > MOST_IN_PLACE { both.saturating_mul(keys).div_ceil(many::QUERIES) } else { 0 };
    both.saturating_add(many::KEYS + many::OVERHANG).saturating_add(copies).saturating_mul(many::QUERIES)
}

/// `q` is `[batch…, queries, depth]`, `k` is `[batch…, keys, depth]`, `v` is `[batch…, keys, width]` and `mask` is
/// `[batch…, queries, keys]`. `y` is dense, with `width` last.
pub fn attention(
    cx: &mut Context,
    how: &Attention,
    [q, k, v]: [Strided<f32>; 3],
    mask: Option<Strided<f32>>,
    y: &mut [f32],
) -> Result<(), Fault> {
    let &Attention { batch, queries, keys, depth, width, .. } = how;
    let heads = batch.iter().fold(1usize, |count, &size| count.saturating_mul(size));
    let len = heads.saturating_mul(queries).saturating_mul(width);
    let mut shape = [0; MAX_RANK + 2];
    let mut covers = |operand: &Strided<f32>, matrix: [usize; 2]| {
        let Some(shape) = shape.get_mut(..batch.len() + 2) else { return false };
        shape[..batch.len()].copy_from_slice(batch);
        shape[batch.len()..].copy_from_slice(&matrix);
        operand.covers(shape)
    };
    let fits = covers(&q, [queries, depth]) && covers(&k, [keys, depth]) && covers(&v, [keys, width]);
    if !(fits
        && mask.is_none_or(|mask| covers(&mask, [queries, keys]))
        && len <= y.len()
        && how.interleaved <= batch.len())
    {
        let sizes = [queries, depth, keys, width].map(|size| size as i64);
        return Err(Fault::new("an operand does not fit attention of {} × {} queries to {} × {} values", &sizes));
    }
    if len == 0 || keys == 0 {
        y[..len].fill(0.0);
        return Ok(());
    }

    let is_dense = |operand: &Strided<f32>, length| length <= 1 || last_two(operand.strides, 0)[1] == 1;
    let singly = queries <= one::MOST_QUERIES && is_dense(&q, depth) && is_dense(&k, depth) && is_dense(&v, width);
    let work = (heads * queries.max(8)).saturating_mul(keys).saturating_mul(depth.saturating_add(width));
    let cpu = cx.cpu.for_work(work);
    let room = if singly { 0 } else { attention_scratch([queries, keys, depth, width]) };
    let scratch = Shared(cx.scratch::<f32>(room.saturating_mul(cpu.threads()))?.as_mut_ptr());
    let inner: usize = batch[batch.len() - how.interleaved..].iter().product();
    let y = Shared(y.as_mut_ptr());
    // A head is cut only so far that the threads finish together.
    let parts = if cpu.threads() == 1 { 1 } else { (8 * cpu.threads()).div_ceil(heads) };
    let share = queries.div_ceil(parts).next_multiple_of(many::QUERIES);
    let parts = queries.div_ceil(share);
    cpu.parallel(heads * parts, &|worker, task| {
        let (index, first) = (task / parts, task % parts * share);
        let [q, k, v] = [&q, &k, &v].map(|operand| Matrix::of(batch, operand, index));
        let y = y.get().wrapping_add((index / inner * queries * inner + index % inner) * width);
        let mask = mask.map(|mask| Matrix::of(batch, &mask, index));
        let mut head = Head { how, q, k, v, mask, y, y_stride: inner * width };
        // SAFETY: the operands are checked, each worker has its own room, and each task its own rows of `y`.
        unsafe {
            if singly {
                return one::run(cpu.isa, &head);
            }
            let room = scratch.get().add(worker * room);
            if queries > MOST_IN_PLACE {
                let copies = room.add(attention_scratch([0, 0, depth, width]));
                head.k = k.compact(cpu.isa, [keys, depth], copies);
                head.v = v.compact(cpu.isa, [keys, width], copies.add(keys * depth));
            }
            many::run(cpu.isa, &head, first..queries.min(first + share), room);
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
        // SAFETY: the caller vouches for both sides.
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
    /// How many keys, counted from the first, include all that have weight for one of `queries`, which the head has.
    #[inline(always)]
    fn visible<S: Simd>(&self, s: S, queries: Range<usize>) -> usize {
        let (keys, mut visible) = (self.how.keys, 0);
        let Some(mask) = &self.mask else { return keys };
        for query in queries.rev() {
            let mut end = keys;
            // SAFETY: the mask has this query, and every key below `end`.
            unsafe {
                while mask.strides[1] == 1 && end >= S::LANES {
                    if s.any(s.mask_not(s.lt(s.read(mask.at(query, end - S::LANES)), s.splat(HIDDEN)))) {
                        break;
                    }
                    end -= S::LANES;
                }
                while end > 0 && *mask.at(query, end - 1) < HIDDEN {
                    end -= 1;
                }
            }
            // Where all keys are hidden, none is outweighed.
            visible = visible.max(if end == 0 { keys } else { end });
            if visible == keys || mask.strides[0] == 0 {
                break;
            }
        }
        visible
    }
}
