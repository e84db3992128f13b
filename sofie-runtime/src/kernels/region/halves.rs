//! The stages that convert between `f16` and `f32`, by the instructions for that where the CPU has them.

use sofie_base::{Fault, f16};

use super::scalars::{Scalars, plain};
use super::stage::{Pass, Stage};
use crate::simd::Isa;

struct Widen;

impl Scalars for Widen {
    type Operands = (f16, ());
    type Result = f32;

    #[inline(always)]
    fn apply((x, ()): Self::Operands) -> Result<f32, Fault> {
        Ok(x.to_f32())
    }
}

struct Narrow;

impl Scalars for Narrow {
    type Operands = (f32, ());
    type Result = f16;

    #[inline(always)]
    fn apply((x, ()): Self::Operands) -> Result<f16, Fault> {
        Ok(f16::from_f32(x))
    }
}

impl Stage {
    pub const fn f16_to_f32(operand: &'static [u8; 1]) -> Self {
        Self::of_scalars::<Widen>(convert::<Widen, true>, operand)
    }

    pub const fn f32_to_f16(operand: &'static [u8; 1]) -> Self {
        Self::of_scalars::<Narrow>(convert::<Narrow, false>, operand)
    }
}

/// # Safety
/// As for [`Stage::run`].
unsafe fn convert<E: Scalars, const WIDENS: bool>(isa: Isa, pass: &Pass) -> bool {
    #[cfg(target_arch = "x86_64")]
    if matches!(isa, Isa::Avx512(_) | Isa::Avx2(_)) {
        for row in 0..pass.size[0] {
            // SAFETY: both instruction sets are detected only with F16C, and the rows are those of a stage.
            unsafe { x86::convert::<WIDENS>(pass.operand(0).row(row), pass.result.row(row), pass.size[1]) };
        }
        return true;
    }
    // SAFETY: this function has the same contract.
    unsafe { plain::<E>(isa, pass) }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::*;

    const LANES: usize = 8;

    /// # Safety
    /// `len` elements are readable at `from` and writable at `to`: of `f16` and `f32` if it widens, and else the reverse.
    #[target_feature(enable = "avx,f16c")]
    pub unsafe fn convert<const WIDENS: bool>(from: *const u8, to: *mut u8, len: usize) {
        let (read, written, whole) = (if WIDENS { 2 } else { 4 }, if WIDENS { 4 } else { 2 }, len / LANES * LANES);
        // SAFETY: the whole vectors lie within `len`, and the rest goes through buffers of one vector.
        unsafe {
            for at in (0..whole).step_by(LANES) {
                vector::<WIDENS>(from.add(at * read), to.add(at * written));
            }
            if whole < len {
                let (mut rest, mut result) = ([0u8; 4 * LANES], [0u8; 4 * LANES]);
                rest.as_mut_ptr().copy_from_nonoverlapping(from.add(whole * read), (len - whole) * read);
                vector::<WIDENS>(rest.as_ptr(), result.as_mut_ptr());
                to.add(whole * written).copy_from_nonoverlapping(result.as_ptr(), (len - whole) * written);
            }
        }
    }

    /// # Safety
    /// As for [`convert`], with eight elements.
    #[inline]
    #[target_feature(enable = "avx,f16c")]
    unsafe fn vector<const WIDENS: bool>(from: *const u8, to: *mut u8) {
        // SAFETY: each side moves eight elements.
        unsafe {
            if WIDENS {
                _mm256_storeu_ps(to.cast(), _mm256_cvtph_ps(_mm_loadu_si128(from.cast())));
            } else {
                _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from.cast())));
            }
        }
    }
}
