//! The integer micro-kernel's interface: one block of a product, described by raw pointers.
//!
//! It is cut into tiles as the [block of floats](crate::kernels::gemm::block) is, but always spans the whole of `k`.
//! The tiles multiply the bytes as they are, and correct for the zero points afterwards:
//! `Σ (a - zero) (b - zeros) = Σ a b - zero Σ (b - zeros) - zeros Σ a`. Sums wrap around.

use super::tile;
use crate::kernels::gemm::PANEL;
use crate::kernels::gemm::block::{Finish, Rows};
use crate::simd::{Isa, narrow};

/// Where a [packed](super::pack) B is. Word `[i, j]` is at `first + j / 16 * panel + i * 16 + j % 16`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights {
    pub first: *const i32,
    pub panel: usize,
    /// `Σ (b - zeros)` of each column.
    pub totals: *const i32,
    /// The zero point of each column, or null if all are 0.
    pub zeros: *const i32,
    pub small: bool,
}

impl Weights {
    /// The part from `column` on, which is a multiple of 16.
    #[inline]
    pub fn at(self, column: usize) -> Self {
        let zeros = if self.zeros.is_null() { self.zeros } else { self.zeros.wrapping_add(column) };
        let first = self.first.wrapping_add(column / PANEL * self.panel);
        Self { first, totals: self.totals.wrapping_add(column), zeros, ..self }
    }
}

/// Where the result goes, and as what.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// The sums themselves. Scales and `finish` are not read.
    Sums(*mut i32),
    /// `finish(sum × (scale × scales))`
    Floats(*mut f32),
    /// The low byte of that float, rounded to even, plus `zero`. The clamp of `finish` must keep it in range.
    Bytes { first: *mut u8, zero: i32 },
}

impl Target {
    #[inline]
    pub fn at(self, offset: usize) -> Self {
        match self {
            Self::Sums(first) => Self::Sums(first.wrapping_add(offset)),
            Self::Floats(first) => Self::Floats(first.wrapping_add(offset)),
            Self::Bytes { first, zero } => Self::Bytes { first: first.wrapping_add(offset), zero },
        }
    }
}

/// `y = (a - zero) × (b - zeros)`, converted as [`Target`] says. Any size may be 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub rows: usize,
    pub columns: usize,
    pub taps: usize,
    /// Words in a tap. They need no alignment. A byte whose weights are 0 may be anything.
    pub depth: usize,
    /// Unsigned bytes. Padding is made of `zero`.
    pub a: Rows<u8>,
    pub zero: i32,
    /// `Σ a` of each row. It is read only if B has zero points.
    pub row_sums: *const i32,
    pub b: Weights,
    pub scale: f32,
    /// One for each column.
    pub scales: *const f32,
    pub finish: Finish,
    pub y: Target,
    pub y_stride: usize,
}

impl Block {
    /// # Safety
    /// Every element that the fields describe is readable. Those of `y` are writable, overlap no operand except as the
    /// very same elements of the residual, and no other thread touches them meanwhile.
    #[inline(never)]
    pub unsafe fn run(&self, isa: Isa) {
        narrow::run_dots(isa, self.b.small, tile::Cut(self));
    }
}
