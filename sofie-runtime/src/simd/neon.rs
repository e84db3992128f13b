//! NEON, which every aarch64 CPU has: 32 registers of 4 floats.

use core::arch::aarch64::*;

use super::{Kernel, Simd, intrinsics};

/// This module is compiled only for targets that have NEON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon;

impl Simd for Neon {
    type F32 = float32x4_t;
    type I32 = int32x4_t;
    type Mask = uint32x4_t;

    const LANES: usize = 4;
    const REGISTERS: usize = 32;
    const FUSES: bool = true;
    const MULTIPLIES_BY_LANE: bool = true;

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> float32x4_t {
        // SAFETY: the contract of `Simd::read` makes a whole vector of floats readable at `from`.
        unsafe { vld1q_f32(from) }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> float32x4_t {
        // SAFETY: each arm reads `count` floats.
        unsafe {
            match count {
                0 => self.zero(),
                1 => vld1q_lane_f32::<0>(from, self.zero()),
                2 => vcombine_f32(vld1_f32(from), vdup_n_f32(0.0)),
                3 => vcombine_f32(vld1_f32(from), vld1_lane_f32::<0>(from.add(2), vdup_n_f32(0.0))),
                _ => self.read(from),
            }
        }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: float32x4_t) {
        // SAFETY: the contract of `Simd::write` makes a whole vector of floats writable at `to`.
        unsafe { vst1q_f32(to, x) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: float32x4_t) {
        // SAFETY: each arm writes `count` floats.
        unsafe {
            match count {
                0 => {}
                1 => vst1q_lane_f32::<0>(to, x),
                2 => vst1_f32(to, vget_low_f32(x)),
                3 => {
                    vst1_f32(to, vget_low_f32(x));
                    vst1q_lane_f32::<2>(to.add(2), x);
                }
                _ => self.write(to, x),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> int32x4_t {
        // SAFETY: the contract of `Simd::read_bytes` makes `count` bytes readable at `from`, and no more are read.
        unsafe { vreinterpretq_s32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(super::read_word(from, count)))))) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: int32x4_t) {
        // SAFETY: the contract of `Simd::write_bytes` makes `count` bytes writable at `to`, and no more are written.
        unsafe {
            let bytes = vmovn_s16(vcombine_s16(vmovn_s32(x), vdup_n_s16(0)));
            super::write_word(to, count, vget_lane_u64::<0>(vreinterpret_u64_s8(bytes)));
        }
    }

    intrinsics! {
        fn int_mul(a: int32x4_t, b: int32x4_t) -> int32x4_t = vmulq_s32(a, b);
        fn mul_add_f64(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = {
            let [a, b, c] = [vreinterpretq_f64_f32(a), vreinterpretq_f64_f32(b), vreinterpretq_f64_f32(c)];
            vreinterpretq_f32_f64(vfmaq_f64(c, a, b))
        };
        fn shuffle(x: [float32x4_t; 2], order: &[u32; super::MOST_LANES]) -> float32x4_t = {
            // The table lookup takes the number of each byte.
            let lanes = vandq_u32(vld1q_u32(order.as_ptr()), vdupq_n_u32(7));
            let bytes = vreinterpretq_u8_u32(vmlaq_n_u32(vdupq_n_u32(0x0302_0100), lanes, 0x0404_0404));
            let table = uint8x16x2_t(vreinterpretq_u8_f32(x[0]), vreinterpretq_u8_f32(x[1]));
            vreinterpretq_f32_u8(vqtbl2q_u8(table, bytes))
        };
        fn splat(x: f32) -> float32x4_t = vdupq_n_f32(x);
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t = vaddq_f32(a, b);
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t = vsubq_f32(a, b);
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t = vmulq_f32(a, b);
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t = vdivq_f32(a, b);
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t = vfmaq_f32(c, a, b);
        // `fmin` and `fmax` would keep a NaN in `a` too, and the answers would differ from other CPUs'.
        fn min(a: float32x4_t, b: float32x4_t) -> float32x4_t = vbslq_f32(vcltq_f32(a, b), a, b);
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t = vbslq_f32(vcgtq_f32(a, b), a, b);
        fn clamp(x: float32x4_t, low: float32x4_t, high: float32x4_t) -> float32x4_t = vminq_f32(high, vmaxq_f32(low, x));
        fn splat_lane(x: float32x4_t, lane: usize) -> float32x4_t = match lane {
            0 => vdupq_laneq_f32::<0>(x),
            1 => vdupq_laneq_f32::<1>(x),
            2 => vdupq_laneq_f32::<2>(x),
            _ => vdupq_laneq_f32::<3>(x),
        };
        fn sqrt(x: float32x4_t) -> float32x4_t = vsqrtq_f32(x);
        fn floor(x: float32x4_t) -> float32x4_t = vrndmq_f32(x);
        fn ceil(x: float32x4_t) -> float32x4_t = vrndpq_f32(x);
        fn round(x: float32x4_t) -> float32x4_t = vrndnq_f32(x);
        fn sum_lanes(x: float32x4_t) -> f32 = vaddvq_f32(x);
        fn max_lanes(x: float32x4_t) -> f32 = vmaxvq_f32(x);

        fn lt(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcltq_f32(a, b);
        fn le(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vcleq_f32(a, b);
        fn eq(a: float32x4_t, b: float32x4_t) -> uint32x4_t = vceqq_f32(a, b);
        fn mask_and(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t = vandq_u32(a, b);
        fn mask_or(a: uint32x4_t, b: uint32x4_t) -> uint32x4_t = vorrq_u32(a, b);
        fn mask_not(a: uint32x4_t) -> uint32x4_t = vmvnq_u32(a);
        fn any(mask: uint32x4_t) -> bool = vmaxvq_u32(mask) != 0;
        fn mask_bits(mask: uint32x4_t) -> u32 = vaddvq_u32(vandq_u32(mask, vld1q_u32([1, 2, 4, 8].as_ptr())));
        fn select(mask: uint32x4_t, yes: float32x4_t, no: float32x4_t) -> float32x4_t = vbslq_f32(mask, yes, no);

        fn splat_int(x: i32) -> int32x4_t = vdupq_n_s32(x);
        fn bits(x: float32x4_t) -> int32x4_t = vreinterpretq_s32_f32(x);
        fn with_bits(x: int32x4_t) -> float32x4_t = vreinterpretq_f32_s32(x);
        fn round_to_int(x: float32x4_t) -> int32x4_t = vcvtnq_s32_f32(x);
        fn int_to_float(x: int32x4_t) -> float32x4_t = vcvtq_f32_s32(x);
        fn int_add(a: int32x4_t, b: int32x4_t) -> int32x4_t = vaddq_s32(a, b);
        fn int_sub(a: int32x4_t, b: int32x4_t) -> int32x4_t = vsubq_s32(a, b);
        fn int_and(a: int32x4_t, b: int32x4_t) -> int32x4_t = vandq_s32(a, b);
        fn int_xor(a: int32x4_t, b: int32x4_t) -> int32x4_t = veorq_s32(a, b);
        fn shift_left(x: int32x4_t, count: i32) -> int32x4_t = vshlq_s32(x, vdupq_n_s32(count));
        fn shift_right(x: int32x4_t, count: i32) -> int32x4_t = vshlq_s32(x, vdupq_n_s32(-count));
    }
}
