//! The blocks of a GEMM whose weights are in [`bf16`](sofie_base::packing::bf16). Sums are in `f32`.
//!
//! A CPU that gains by multiplying `bf16` rounds the left operand too. Any other widens the weights.

#![allow(clippy::needless_range_loop)]

#[cfg(target_arch = "x86_64")]
mod amx;
mod staged;
#[cfg(test)]
pub(crate) mod tests;

use core::mem::MaybeUninit;

use sofie_base::packing::gemm::{DEPTH, PANEL, TILE_ROWS, even_share};

use super::gemm::block::{Finish, GemmBlock, LeftOperand, Panels};
use super::gemm::tile::{Multiplier, Sums, opaque, starts};
use super::gemm::{Packed, Runners};
use crate::simd::{Aligned, Isa, Kernel, Simd};

/// Words of the left operand that are rounded at a time. They lie on the stack.
const ROUNDED_WORDS: usize = 8 * TILE_ROWS * DEPTH / 2;

/// Weights whose left operand may be rounded to `bf16`.
#[inline]
pub fn packed(words: &[i32]) -> Packed<'_> {
    Packed { words: bytemuck::cast_slice(words), bf16: Some(Runners { any: fastest, few_rows: widening }) }
}

/// Weights whose left operand stays as it is.
#[inline]
pub fn weights_only(words: &[i32]) -> Packed<'_> {
    Packed { words: bytemuck::cast_slice(words), bf16: Some(Runners { any: widening, few_rows: widening }) }
}

/// The same panels, with each word taken for one element.
fn as_words(b: Panels) -> Panels {
    Panels::new(b.first, b.step, b.panel / 2)
}

/// # Safety
/// As for [`GemmBlock::run`].
unsafe fn fastest(block: &GemmBlock, isa: Isa) {
    let has_terms = block.taps * block.depth > 0;
    #[cfg(target_arch = "x86_64")]
    if has_terms && let Some(amx) = crate::simd::amx::Amx::of(isa) {
        // SAFETY: it has the contract of this function.
        return unsafe { amx::run(amx, block) };
    }
    // SAFETY: both have the contract of this function, and the instructions that `rounding` needs are checked.
    unsafe { if has_terms && isa.gains_by_bf16() { rounding(block, isa) } else { widening(block, isa) } }
}

/// # Safety
/// As for [`GemmBlock::run`].
unsafe fn widening(block: &GemmBlock, isa: Isa) {
    if block.taps * block.depth > 0 && staged::suits(isa, block.rows) {
        // SAFETY: the block has terms.
        return unsafe { block.run_by(isa, staged::multiply) };
    }
    // SAFETY: each row of words meets two elements of A, of which there is an even number.
    unsafe { GemmBlock { depth: block.depth / 2, b: as_words(block.b), ..*block }.run_as::<Widening>(isa) }
}

/// # Safety
/// As for [`GemmBlock::run`]. The CPU multiplies `bf16`, and the block has terms.
#[inline(never)]
unsafe fn rounding(block: &GemmBlock, isa: Isa) {
    let mut room = MaybeUninit::<Aligned<[f32; ROUNDED_WORDS]>>::uninit();
    let (first, words) = (room.as_mut_ptr().cast::<f32>(), block.taps * block.depth / 2);
    // A residual that lies in the result comes with at most `DEPTH` terms, so it is read before it is overwritten.
    let depth = even_share(words, DEPTH / 2, PANEL);
    let height = even_share(block.rows, ROUNDED_WORDS / depth / TILE_ROWS * TILE_ROWS, TILE_ROWS);
    for row in (0..block.rows).step_by(height) {
        for start in (0..words).step_by(depth) {
            let (rows, end, offset) = (height.min(block.rows - row), words.min(start + depth), row * block.y_stride);
            let b = as_words(block.b);
            let part = GemmBlock {
                rows,
                taps: 1,
                depth: end - start,
                a: LeftOperand::Strided { first, stride: depth as isize },
                b: b.at(start, 0),
                y: block.y.wrapping_add(offset),
                accumulate: block.accumulate || start > 0,
                finish: if end == words { block.finish.at(0, offset) } else { Finish::NONE },
                next: match (end < words, row + rows < block.rows) {
                    (true, _) => b.at(end, 0).first,
                    (false, true) => b.first,
                    (false, false) => block.next,
                },
                ..*block
            };
            let round = Round { block, row, rows, terms: [2 * start, 2 * end], to: first, stride: depth };
            // SAFETY: the room holds `height` rows of `depth` words, and the part lies inside the block.
            unsafe {
                isa.run_bf16(round);
                part.run_as::<Dots>(isa);
            }
        }
    }
}

/// Rounds a range of the terms of some rows of A, and writes each row without gaps. Its maker checks the ranges.
struct Round<'a> {
    block: &'a GemmBlock,
    row: usize,
    rows: usize,
    terms: [usize; 2],
    to: *mut f32,
    stride: usize,
}

impl Kernel for Round<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Round { block, row, rows, terms: [first, end], to, stride } = self;
        let mut term = first;
        while term < end {
            let (tap, skipped) = (term / block.depth, term % block.depth);
            let count = (block.depth - skipped).min(end - term);
            for r in 0..rows {
                // SAFETY: the tap has `count` floats after the skipped ones, and the row's room has their words.
                unsafe {
                    let [from] = starts::<f32, 1>(block.a, row + r, tap);
                    narrow_run(s, from.add(skipped), count, to.add(r * stride + (term - first) / 2));
                }
            }
            term += count;
        }
    }
}

/// Rounds `count` floats to pairs of `bf16`, of which the last may end in 0. `to` may be `from`, or lie before it.
///
/// # Safety
/// The CPU multiplies `bf16`. The floats are readable, and their words are writable.
#[inline(always)]
pub(super) unsafe fn narrow_run<S: Simd>(s: S, from: *const f32, count: usize, to: *mut f32) {
    let (whole, lanes) = (count - count % (2 * S::LANES), S::LANES);
    // SAFETY: no float past `count` is read, and no word past theirs is written.
    unsafe {
        for at in (0..whole).step_by(2 * lanes) {
            s.write(to.add(at / 2), s.narrow_bf16([s.read(from.add(at)), s.read(from.add(at + lanes))]));
        }
        if whole < count {
            let (from, rest) = (from.add(whole), count - whole);
            let second = s.read_part(from.wrapping_add(lanes), rest.saturating_sub(lanes));
            let words = s.narrow_bf16([s.read_part(from, rest.min(lanes)), second]);
            s.write_part(to.add(whole / 2), rest.div_ceil(2), words);
        }
    }
}

/// Where vector `v` of a row of panels is.
#[inline(always)]
fn vector_at<S: Simd>(b: *const f32, v: usize, panel: usize) -> *const f32 {
    b.wrapping_add(v * S::LANES / PANEL * panel + v * S::LANES % PANEL)
}

/// A is of `f32`, and each word of B is widened to two.
struct Widening;

impl Multiplier for Widening {
    #[inline(always)]
    unsafe fn step<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    ) {
        // A tall tile has no registers to keep the words in, so it reads them again for their second halves.
        for (half, b) in [(0, b), (1, if R > 2 { opaque(b) } else { b })] {
            let mut weights = [s.zero(); V];
            for v in 0..V {
                // SAFETY: the row of panels at `b` has `V` whole vectors, since panels are padded.
                weights[v] = s.widen_bf16(unsafe { s.read(vector_at::<S>(b, v, panel)) })[half];
            }
            for r in 0..R {
                // SAFETY: each row of `a` has two elements for each row of words.
                let x = s.splat(unsafe { *a[r].add(2 * i + half) });
                for v in 0..V {
                    sums.0[r][v] = s.mul_add(x, weights[v], sums.0[r][v]);
                }
            }
        }
    }
}

/// Both operands are pairs of `bf16`.
struct Dots;

impl Multiplier for Dots {
    const NEEDS_BF16: bool = true;

    #[inline(always)]
    unsafe fn step<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    ) {
        // SAFETY: each row of `a` has word `i`, the row of panels has `V` whole vectors, and the CPU has the instruction.
        unsafe {
            let mut weights = [s.zero(); V];
            for v in 0..V {
                weights[v] = s.read(vector_at::<S>(b, v, panel));
            }
            for r in 0..R {
                let x = s.splat(*a[r].add(i));
                for v in 0..V {
                    sums.0[r][v] = s.dot_bf16(x, weights[v], sums.0[r][v]);
                }
            }
        }
    }
}
