//! The largest elements of rows. Short rows of floats each take a lane, so that no comparison is a branch.
//!
//! The vector kernels give up when they meet a NaN, and leave its place in the order to the plain loops.

mod extremes;
#[cfg(test)]
mod tests;

use core::mem::MaybeUninit;

pub use extremes::arg_extreme;
use sofie_base::Fault;
use sofie_base::reference::sort::{self as plain, Key};

use super::copy::Plane;
use crate::simd::{Aligned, Context, Isa, Kernel, MOST_LANES, Simd};

/// Each element passes all the best so far, which stops paying past these sizes.
const MOST_BEST: usize = 128;
const MOST_COMPARISONS: usize = 1 << 14;
/// Fewer rows leave too many lanes idle.
const FEWEST_ROWS: usize = 8;
/// Elements of each row that are transposed at a time.
const RUN: usize = 64;

/// [`plain::top_k`]
pub fn top_k<T: Key + PartialOrd>(
    cx: &mut Context,
    x: &[T],
    sizes: [usize; 2],
    largest: bool,
    values: &mut [T],
    indices: &mut [i64],
) -> Result<(), Fault> {
    if !values.is_empty() {
        plain::top_k(x, sizes, largest, values, indices, cx.scratch(plain::top_k_scratch(sizes))?);
    }
    Ok(())
}

/// The same for floats.
pub fn top_k_f32(
    cx: &mut Context,
    x: &[f32],
    sizes @ [size, k]: [usize; 2],
    largest: bool,
    values: &mut [f32],
    indices: &mut [i64],
) -> Result<(), Fault> {
    let is_short = (1..=size.min(MOST_BEST)).contains(&k) && size.saturating_mul(k) <= MOST_COMPARISONS;
    let isa = cx.cpu.isa;
    if is_short && values.len() / k >= FEWEST_ROWS && isa.run(Insertion { isa, x, sizes, largest, values, indices }) {
        return Ok(());
    }
    top_k(cx, x, sizes, largest, values, indices)
}

/// Room for [`RUN`] vectors.
type Columns = MaybeUninit<Aligned<[f32; RUN * MOST_LANES]>>;

/// Up to [`RUN`] columns from `start` on, of a matrix with at most as many rows as a vector has lanes. Each column is one
/// vector of the result, in which a missing row is 0.
#[inline(always)]
fn transposed<'a, S: Simd>(isa: Isa, rows: &[f32], width: usize, start: usize, room: &'a mut Columns) -> &'a [f32] {
    let (size @ [columns, count], to) =
        ([RUN.min(width - start), S::LANES.min(rows.len() / width)], room.as_mut_ptr().cast::<f32>());
    let (from_strides, to_strides) = ([1, width as isize], [S::LANES as isize, 1]);
    // SAFETY: the plane lies inside `rows` and inside the room, of which all that the result covers gets written.
    unsafe {
        if count < S::LANES {
            to.write_bytes(0, columns * S::LANES);
        }
        Plane::<u32> { size, from: rows[start..].as_ptr().cast(), from_strides, to: to.cast(), to_strides }.copy(isa);
        core::slice::from_raw_parts(to, columns * S::LANES)
    }
}

/// An insertion sort in each lane. It says whether it has succeeded.
struct Insertion<'a> {
    isa: Isa,
    x: &'a [f32],
    sizes: [usize; 2],
    largest: bool,
    values: &'a mut [f32],
    indices: &'a mut [i64],
}

impl Kernel for Insertion<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let Self { isa, x, sizes: [size, k], largest, values, indices } = self;
        let (sign, mut room) = (s.splat(if largest { 1.0 } else { -1.0 }), Columns::uninit());
        // The best so far in descending order, each with its index.
        let mut best = [[s.zero(); 2]; MOST_BEST];
        let results = values.chunks_mut(S::LANES * k).zip(indices.chunks_mut(S::LANES * k));
        for (rows, (values, indices)) in x.chunks(S::LANES * size).zip(results) {
            for start in (0..size).step_by(RUN) {
                let columns = transposed::<S>(isa, rows, size, start, &mut room);
                for (index, column) in (start..).zip(columns.chunks_exact(S::LANES)) {
                    let new = [s.mul(s.load(column), sign), s.splat(index as f32)];
                    if s.any(s.mask_not(s.eq(new[0], new[0]))) {
                        return false;
                    }
                    insert(s, &mut best[..k.min(index + 1)], new, index < k);
                }
            }
            for (rank, &[_, positions]) in best[..k].iter().enumerate() {
                for (row, position) in s.to_array(positions).into_iter().enumerate().take(values.len() / k) {
                    let position = crate::simd::f32_to_i32(position) as usize;
                    (values[row * k + rank], indices[row * k + rank]) = (rows[row * size + position], position as i64);
                }
            }
        }
        true
    }
}

/// Puts `new` after all that are at least as large, and moves the others down. The last drops out, or is empty.
#[inline(always)]
fn insert<S: Simd>(s: S, best: &mut [[S::F32; 2]], new: [S::F32; 2], is_last_empty: bool) {
    let last = best.len() - 1;
    let mut current = best[last];
    let mut gives_way = if is_last_empty { s.eq(new[0], new[0]) } else { s.lt(current[0], new[0]) };
    for slot in (1..=last).rev() {
        let above = best[slot - 1];
        let moves_down = s.lt(above[0], new[0]);
        for part in 0..2 {
            best[slot][part] = s.select(moves_down, above[part], s.select(gives_way, new[part], current[part]));
        }
        (current, gives_way) = (above, moves_down);
    }
    best[0] = [s.select(gives_way, new[0], current[0]), s.select(gives_way, new[1], current[1])];
}
