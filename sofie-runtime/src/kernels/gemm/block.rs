//! The micro-kernel's interface: one block of a GEMM, described by raw pointers.
//!
//! The caller chooses blocks that suit the caches and the threads. [`GemmBlock::run`] cuts a block into register tiles:
//! strip by strip of columns, and down the rows within a strip. So a strip of B is reused from the nearest cache, and
//! the block's rows of A should fit in the second level. Every element is summed in the order of `k` whatever the
//! tile, and accumulating resumes that sum, so the way a GEMM is cut into blocks never changes a bit of it.

use core::ptr;

use sofie_base::packing::gemm::{PANEL, STRIP, TILE_ROWS, panel_width};

use super::Epilogue;
use super::tile::{self, BlockLoop, Floats, Multiplier};
use crate::kernels::region::Activation;
use crate::simd::Isa;

/// Where the rows of A are. Each row is `taps` runs of `depth` adjacent elements.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LeftOperand<T = f32> {
    /// Row `r` is at `first + r * stride`. There is one tap.
    Strided { first: *const T, stride: isize },
    /// Tap `t` of row `r` is at `pointers[r * stride + t] + offset`. Padding points to zeros.
    Table { pointers: *const *const T, stride: usize, offset: usize },
    /// Tap `t` of row `r` is at `first + r * stride + shifts[t * apart]`.
    Shifted { first: *const T, stride: usize, shifts: *const u32, apart: usize },
}

impl<T> LeftOperand<T> {
    /// The same rows from `tap` on, without the first `skipped` elements of each tap.
    #[inline]
    pub fn at(self, tap: usize, skipped: usize) -> Self {
        match self {
            Self::Strided { first, stride } => Self::Strided { first: first.wrapping_add(skipped), stride },
            Self::Table { pointers, stride, offset } => {
                Self::Table { pointers: pointers.wrapping_add(tap), stride, offset: offset + skipped }
            }
            Self::Shifted { first, stride, shifts, apart } => Self::Shifted {
                first: first.wrapping_add(skipped),
                stride,
                shifts: shifts.wrapping_add(tap * apart),
                apart,
            },
        }
    }
}

/// Where B is: element `[i, j]` is at `first + j / 16 * panel + i * step + j % 16`. Row `i` is `tap * depth + d`.
///
/// Whole vectors are read, so each row must be readable up to the next multiple of 16 columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels {
    pub first: *const f32,
    pub step: usize,
    pub panel: usize,
    /// For weights in `bf16`, what runs their blocks. Offsets then count those, and rows come in pairs.
    pub bf16: Option<BlockRunner>,
}

/// It has the contract of [`GemmBlock::run`].
pub(crate) type BlockRunner = unsafe fn(&GemmBlock, Isa);

impl Panels {
    #[inline]
    pub fn new(first: *const f32, step: usize, panel: usize) -> Self {
        Self { first, step, panel, bf16: None }
    }

    /// A `k × n` matrix as [`pack`](super::pack) writes it. A row-major one has `step: n, panel: 16`.
    #[inline]
    pub fn packed(packed: *const f32, k: usize, n: usize) -> Self {
        Self::new(packed, panel_width(n), k.wrapping_mul(PANEL))
    }

    /// The part from `row` and `column` on. As an operand of a block, `column` is a multiple of 16.
    #[inline]
    pub fn at(self, row: usize, column: usize) -> Self {
        let offset = column / PANEL * self.panel + row * self.step + column % PANEL;
        Self { first: self.first.wrapping_add(offset >> u32::from(self.bf16.is_some())), ..self }
    }
}

/// An [`Epilogue`] at a block's first element. A null pointer stands for an absent operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finish {
    pub bias: *const f32,
    /// Its rows are as far apart as the result's.
    pub residual: *const f32,
    pub clamp: Option<[f32; 2]>,
    /// The tiles leave it to whoever runs them.
    pub activation: Option<Activation>,
}

impl Finish {
    /// For a partial sum, which a later block accumulates onto.
    pub const NONE: Self = Self { bias: ptr::null(), residual: ptr::null(), clamp: None, activation: None };

    /// For the block that starts in `column`, at element `offset` of the result.
    #[inline]
    pub fn new(epilogue: &Epilogue, column: usize, offset: usize) -> Self {
        let Epilogue { bias, residual, clamp, activation } = *epilogue;
        let [bias, residual] = [bias, residual].map(|operand| operand.map_or(ptr::null(), <[f32]>::as_ptr));
        Self { bias, residual, clamp, activation }.at(column, offset)
    }

    /// For the part of the block that starts in `column`, at its element `offset`.
    #[inline]
    pub fn at(self, column: usize, offset: usize) -> Self {
        let moved = |operand: *const f32, by| if operand.is_null() { operand } else { operand.wrapping_add(by) };
        Self { bias: moved(self.bias, column), residual: moved(self.residual, offset), ..self }
    }
}

/// `y = finish(a × b)`, or `y = finish(y + a × b)` when accumulating. Any size may be 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GemmBlock {
    pub rows: usize,
    pub columns: usize,
    pub taps: usize,
    pub depth: usize,
    pub a: LeftOperand,
    pub b: Panels,
    pub y: *mut f32,
    pub y_stride: usize,
    pub accumulate: bool,
    pub finish: Finish,
    /// The first strip of the B that the caller uses next, or null. It is only prefetched, so it may be any address.
    pub next: *const f32,
}

impl GemmBlock {
    /// Prefetches some cache lines of the result and of the residual, from element `offset` on.
    #[inline(always)]
    pub(crate) fn prefetch_row(&self, offset: usize, lines: usize) {
        (0..lines).for_each(|line| tile::prefetch(self.y.wrapping_add(offset + line * PANEL)));
        if !self.finish.residual.is_null() && self.finish.residual != self.y {
            (0..lines).for_each(|line| tile::prefetch(self.finish.residual.wrapping_add(offset + line * PANEL)));
        }
    }

    /// # Safety
    /// Every element that the fields describe is readable. Those of `y` are writable, overlap no operand except as the
    /// very same elements of `residual`, and no other thread touches them meanwhile.
    #[inline]
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: both have the contract of this function.
        unsafe { self.b.bf16.map_or_else(|| self.run_as::<Floats>(isa), |run| run(self, isa)) }
    }

    /// Runs the block with this way to multiply. Its depth and the offsets of B count rows of words.
    ///
    /// # Safety
    /// As for [`GemmBlock::run`], and the CPU has what `M` needs.
    #[inline(never)]
    pub(crate) unsafe fn run_as<M: Multiplier>(&self, isa: Isa) {
        // SAFETY: the tiles do all that the block asks for, but for its activation.
        unsafe { self.run_by(isa, |block, isa| isa.run(BlockLoop::<M>::new(block))) }
    }

    /// Runs the block with a function that leaves out the activation.
    ///
    /// # Safety
    /// As for [`GemmBlock::run`] and for `multiply`.
    #[inline(always)]
    pub(crate) unsafe fn run_by(&self, isa: Isa, multiply: BlockRunner) {
        // SAFETY: it has the contract of this function.
        let Some(activation) = self.finish.activation else { return unsafe { multiply(self, isa) } };
        // Each strip of a tall block is activated before the next pushes it out of the cache.
        let width = if self.rows > TILE_ROWS { STRIP } else { self.columns.max(1) };
        for column in (0..self.columns).step_by(width) {
            let strip = Self {
                columns: width.min(self.columns - column),
                b: self.b.at(0, column),
                y: self.y.wrapping_add(column),
                finish: self.finish.at(column, column),
                next: if column + width < self.columns { self.b.at(0, column + width).first } else { self.next },
                ..*self
            };
            // SAFETY: the strip lies inside the block, whose results are this thread's.
            unsafe {
                multiply(&strip, isa);
                activation.apply_to_rows(isa, strip.y, [strip.rows, strip.columns], strip.y_stride);
            }
        }
    }
}
