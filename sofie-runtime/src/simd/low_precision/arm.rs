//! The three ways to multiply bytes on aarch64. Stable Rust has no intrinsics for the dot products.

use core::arch::aarch64::*;
use core::arch::asm;

use super::{LowPrecision, LowPrecisionKernel};
use crate::simd::intrinsics;
use crate::simd::neon::Neon;

/// `usdot`, which is the very operation. A value proves that the CPU has it.
#[derive(Clone, Copy)]
struct Mixed;

/// `sdot` on the unsigned bytes less 128. A value proves that the CPU has it.
#[derive(Clone, Copy)]
struct Shifted;

/// Products of the even and of the odd bytes, each of which fits 16 bits.
#[derive(Clone, Copy)]
pub(super) struct Widened;

macro_rules! has {
    ($feature:tt) => {{
        #[cfg(feature = "std")]
        let present = std::arch::is_aarch64_feature_detected!($feature);
        #[cfg(not(feature = "std"))]
        let present = cfg!(target_feature = $feature);
        #[cfg(test)]
        let present = present && !super::WITHOUT_VNNI.get();
        present
    }};
}

/// Gives the kernel back if the CPU has no dot product.
#[inline(always)]
pub(super) fn run_dots<K: LowPrecisionKernel>(kernel: K) -> Option<K> {
    if has!("i8mm") {
        Mixed.call(kernel);
    } else if has!("dotprod") {
        Shifted.call(kernel);
    } else {
        return Some(kernel);
    }
    None
}

/// Defines a function that adds to each lane of `sums` the four products of its bytes.
macro_rules! dot_instruction {
    ($name:ident, $feature:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: the instruction is enabled, and touches only these registers.
            unsafe {
                asm!(
                    concat!(stringify!($name), " {0:v}.4s, {1:v}.16b, {2:v}.16b"),
                    inout(vreg) sums, in(vreg) a, in(vreg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

/// The same for an instruction that takes the bytes of `b` from one lane.
macro_rules! dot_lane_instruction {
    ($name:ident, $instruction:literal, $feature:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name<const LANE: usize>(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: the instruction is enabled, and touches only these registers.
            unsafe {
                asm!(
                    concat!($instruction, " {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]"),
                    inout(vreg) sums, in(vreg) a, in(vreg) b, const LANE,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        }
    };
}

dot_instruction!(usdot, "i8mm");
dot_instruction!(sdot, "dotprod");
dot_lane_instruction!(sudot_lane, "sudot", "i8mm");
dot_lane_instruction!(sdot_lane, "sdot", "dotprod");

/// Calls the form of `$function` for a lane.
macro_rules! for_lane {
    ($lane:expr, $function:ident $arguments:tt) => {
        match $lane {
            0 => $function::<0> $arguments,
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            _ => $function::<3> $arguments,
        }
    };
}

/// The items of [`LowPrecision`] that all three ways share, for a type whose values prove `$feature`.
macro_rules! shared {
    ($feature:literal) => {
        type Simd = Neon;

        intrinsics! {
            fn simd() -> Neon = Neon;
        }

        #[inline(always)]
        fn call<K: LowPrecisionKernel>(self, kernel: K) {
            #[target_feature(enable = $feature)]
            #[inline(never)]
            fn enabled<N: LowPrecision, K: LowPrecisionKernel>(n: N, kernel: K) {
                kernel.run(n)
            }
            // SAFETY: `self` proves the feature.
            unsafe { enabled(self, kernel) }
        }

        #[inline(always)]
        unsafe fn read_halves(self, from: *const u16) -> float32x4_t {
            let floats;
            // SAFETY: NEON has the instruction, and the contract of `read_halves` makes one `u16` for each lane
            // readable at `from`.
            unsafe {
                asm!(
                    "fcvtl {0:v}.4s, {1:v}.4h",
                    lateout(vreg) floats, in(vreg) vld1_u16(from),
                    options(pure, nomem, nostack),
                );
            }
            floats
        }
    };
}

/// The top bit of each byte of a word.
const SIGNS: i32 = i32::from_ne_bytes([0x80; 4]);

impl LowPrecision for Mixed {
    shared!("i8mm");
    type Factor = int32x4_t;
    const ROOMY: bool = true;
    const DOTS_BY_LANE: bool = true;

    intrinsics! {
        fn unsigned(word: i32) -> int32x4_t = vdupq_n_s32(word);
        fn signed(words: int32x4_t) -> int32x4_t = words;
        fn dot(sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = usdot(sums, a, b);
        fn dot_lane(sums: int32x4_t, words: int32x4_t, lane: usize, signed: int32x4_t) -> int32x4_t =
            for_lane!(lane, sudot_lane(sums, signed, words));
    }
}

impl LowPrecision for Shifted {
    shared!("dotprod");
    type Factor = int32x4_t;
    const ROOMY: bool = true;
    const SHIFTS: bool = true;
    const DOTS_BY_LANE: bool = true;

    intrinsics! {
        fn unsigned(word: i32) -> int32x4_t = vdupq_n_s32(word ^ SIGNS);
        fn signed(words: int32x4_t) -> int32x4_t = words;
        fn dot(sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t = sdot(sums, a, b);
        fn dot_lane(sums: int32x4_t, words: int32x4_t, lane: usize, signed: int32x4_t) -> int32x4_t =
            for_lane!(lane, sdot_lane(sums, signed, veorq_s32(words, vdupq_n_s32(SIGNS))));
    }
}

impl LowPrecision for Widened {
    shared!("neon");
    type Factor = [int16x8_t; 2];
    const ROOMY: bool = false;

    intrinsics! {
        fn unsigned(word: i32) -> [int16x8_t; 2] = {
            let words = vreinterpretq_u16_s32(vdupq_n_s32(word));
            [vreinterpretq_s16_u16(vandq_u16(words, vdupq_n_u16(0xFF))), vreinterpretq_s16_u16(vshrq_n_u16::<8>(words))]
        };
        fn signed(words: int32x4_t) -> [int16x8_t; 2] = {
            let words = vreinterpretq_s16_s32(words);
            [vshrq_n_s16::<8>(vshlq_n_s16::<8>(words)), vshrq_n_s16::<8>(words)]
        };
        fn dot(sums: int32x4_t, a: [int16x8_t; 2], b: [int16x8_t; 2]) -> int32x4_t =
            vpadalq_s16(vpadalq_s16(sums, vmulq_s16(a[0], b[0])), vmulq_s16(a[1], b[1]));
    }
}
