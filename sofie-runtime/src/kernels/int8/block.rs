//! The int8 micro-kernel's interface: one block of a GEMM, described by raw pointers.
//!
//! It is cut into tiles as the [block of floats](crate::kernels::gemm::block) is, but always spans the whole of `k`.
//! The tiles multiply the bytes as they are, and correct for the zero points afterwards:
//! `Σ (a - zero) (b - zeros) = Σ a b - zero Σ (b - zeros) - zeros Σ a`. Sums wrap around.

use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::int8::{ASYMMETRIC, GROUP, SMALL, packed_len};

use super::tile;
use crate::kernels::gemm::block::{Finish, LeftOperand};
use crate::simd::{Isa, low_precision};

/// Where a [packed](sofie_base::packing::int8) B is. Word `[i, j]` is at `first + j / 16 * panel + i * 16 + j % 16`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedWeights {
    pub first: *const i32,
    pub panel: usize,
    /// `Σ (b - zeros)` of each column.
    pub totals: *const i32,
    /// The zero point of each column, or null if all are 0.
    pub zeros: *const i32,
    pub small: bool,
}

impl PackedWeights {
    /// The `k × n` matrix that [`pack`](sofie_base::packing::int8::pack) wrote, or `None` if `packed` is too short.
    #[inline]
    pub fn packed(packed: &[i32], k: usize, n: usize) -> Option<Self> {
        let flags = packed.get(..packed_len(k, n))?[packed_len(k, n) - PANEL];
        let (depth, width) = (k.div_ceil(GROUP), n.next_multiple_of(PANEL));
        let totals = packed[depth * width..].as_ptr();
        let zeros = if flags & ASYMMETRIC != 0 { totals.wrapping_add(width) } else { core::ptr::null() };
        Some(Self { first: packed.as_ptr(), panel: depth * PANEL, totals, zeros, small: flags & SMALL != 0 })
    }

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
    Bytes { first: *mut u8, zero: i32, residual: Option<ResidualAt> },
}

/// Where a [`Residual`](super::Residual) is. Its rows are as far apart as the result's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ResidualAt {
    pub first: *const u8,
    /// Whether its elements are `f32`, and not `u8`.
    pub has_floats: bool,
    pub factor: f32,
}

impl ResidualAt {
    #[inline(always)]
    pub fn at(self, offset: usize) -> Self {
        Self {
            first: self.first.wrapping_add(if self.has_floats { offset * size_of::<f32>() } else { offset }),
            ..self
        }
    }
}

impl Target {
    #[inline]
    pub fn at(self, offset: usize) -> Self {
        match self {
            Self::Sums(first) => Self::Sums(first.wrapping_add(offset)),
            Self::Floats(first) => Self::Floats(first.wrapping_add(offset)),
            Self::Bytes { first, zero, residual } => {
                Self::Bytes { first: first.wrapping_add(offset), zero, residual: residual.map(|all| all.at(offset)) }
            }
        }
    }
}

/// `y = (a - zero) × (b - zeros)`, converted as [`Target`] says. Any size may be 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Int8Block {
    pub rows: usize,
    pub columns: usize,
    pub taps: usize,
    /// Words in a tap. They need no alignment. A byte whose weights are 0 may be anything.
    pub depth: usize,
    /// Unsigned bytes. Padding is made of `zero`.
    pub a: LeftOperand<u8>,
    pub zero: i32,
    /// `Σ a` of each row. It is read only if B has zero points.
    pub row_sums: *const i32,
    pub b: PackedWeights,
    pub scale: f32,
    /// One for each column.
    pub scales: *const f32,
    /// One more for each row, or null.
    pub row_scales: *const f32,
    /// Whether the scaled sums are added to the floats that are in the result.
    pub accumulate: bool,
    pub finish: Finish,
    pub y: Target,
    pub y_stride: usize,
}

impl Int8Block {
    /// # Safety
    /// Every element that the fields describe is readable. Those of `y` are writable, overlap no operand except as the
    /// very same elements of the residual, and no other thread touches them meanwhile.
    #[inline(never)]
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: both have the same contract.
        unsafe { self.multiply(isa) };
        if let Some(activation) = self.finish.activation {
            let Target::Floats(y) = self.y else { panic!("only floats can be activated") };
            // SAFETY: these are the results that have just been written.
            unsafe { activation.apply_to_rows(isa, y, [self.rows, self.columns], self.y_stride) };
        }
    }

    /// [`Int8Block::run`] without the activation.
    #[inline(always)]
    unsafe fn multiply(&self, isa: Isa) {
        #[cfg(target_arch = "x86_64")]
        if super::amx::suits(self)
            && let Some(amx) = crate::simd::amx::Amx::of(isa)
        {
            // SAFETY: the block suits, and is as `Int8Block::run` demands.
            return unsafe { super::amx::run(amx, self) };
        }
        low_precision::run_dots(isa, self.b.small, tile::Int8BlockLoop(self));
    }
}
