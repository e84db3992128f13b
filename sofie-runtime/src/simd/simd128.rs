//! WebAssembly's vectors of 4 floats. The engine maps them to registers, of which x86 has 16.

use core::arch::wasm32::*;

use super::{Kernel, Simd, intrinsics};

/// This module is compiled only with the target feature `simd128`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd128;

impl Simd for Simd128 {
    type F32 = v128;
    type I32 = v128;
    type Mask = v128;

    const LANES: usize = 4;
    const REGISTERS: usize = 16;

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> v128 {
        // SAFETY: the contract of `Simd::read` makes a whole vector readable at `from`, and the load needs no
        // alignment.
        unsafe { v128_load(from.cast()) }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> v128 {
        // SAFETY: each arm reads `count` floats.
        unsafe {
            match count {
                0 => self.zero(),
                1 => v128_load32_zero(from.cast()),
                2 => v128_load64_zero(from.cast()),
                3 => v128_load32_lane::<2>(v128_load64_zero(from.cast()), from.add(2).cast()),
                _ => self.read(from),
            }
        }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: v128) {
        // SAFETY: the contract of `Simd::write` makes a whole vector writable at `to`, and the store needs no
        // alignment.
        unsafe { v128_store(to.cast(), x) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: v128) {
        // SAFETY: each arm writes `count` floats.
        unsafe {
            match count {
                0 => {}
                1 => v128_store32_lane::<0>(x, to.cast()),
                2 => to.cast::<u64>().write_unaligned(u64x2_extract_lane::<0>(x)),
                3 => {
                    to.cast::<u64>().write_unaligned(u64x2_extract_lane::<0>(x));
                    v128_store32_lane::<2>(x, to.add(2).cast());
                }
                _ => self.write(to, x),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> v128 {
        // SAFETY: the contract of `Simd::read_bytes` makes `count` bytes readable at `from`, and no more are read.
        unsafe { u32x4_extend_low_u16x8(u16x8_extend_low_u8x16(u64x2_splat(super::read_word(from, count)))) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: v128) {
        // SAFETY: the contract of `Simd::write_bytes` makes `count` bytes writable at `to`, and no more are written.
        unsafe {
            let low = i8x16_shuffle::<0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0>(x, x);
            super::write_word(to, count, u64x2_extract_lane::<0>(low));
        }
    }

    intrinsics! {
        fn int_mul(a: v128, b: v128) -> v128 = i32x4_mul(a, b);
        fn mul_add_f64(a: v128, b: v128, c: v128) -> v128 = f64x2_add(f64x2_mul(a, b), c);
        fn splat(x: f32) -> v128 = f32x4_splat(x);
        fn add(a: v128, b: v128) -> v128 = f32x4_add(a, b);
        fn sub(a: v128, b: v128) -> v128 = f32x4_sub(a, b);
        fn mul(a: v128, b: v128) -> v128 = f32x4_mul(a, b);
        fn div(a: v128, b: v128) -> v128 = f32x4_div(a, b);
        fn mul_add(a: v128, b: v128, c: v128) -> v128 = f32x4_add(f32x4_mul(a, b), c);
        // These return their first operand unless the second is beyond it.
        fn min(a: v128, b: v128) -> v128 = f32x4_pmin(b, a);
        fn max(a: v128, b: v128) -> v128 = f32x4_pmax(b, a);
        fn sqrt(x: v128) -> v128 = f32x4_sqrt(x);
        fn floor(x: v128) -> v128 = f32x4_floor(x);
        fn ceil(x: v128) -> v128 = f32x4_ceil(x);
        fn round(x: v128) -> v128 = f32x4_nearest(x);
        fn sum_lanes(x: v128) -> f32 = {
            let two = f32x4_add(x, i32x4_shuffle::<2, 3, 2, 3>(x, x));
            f32x4_extract_lane::<0>(f32x4_add(two, i32x4_shuffle::<1, 1, 1, 1>(two, two)))
        };
        fn max_lanes(x: v128) -> f32 = {
            let two = f32x4_pmax(x, i32x4_shuffle::<2, 3, 2, 3>(x, x));
            f32x4_extract_lane::<0>(f32x4_pmax(two, i32x4_shuffle::<1, 1, 1, 1>(two, two)))
        };

        fn lt(a: v128, b: v128) -> v128 = f32x4_lt(a, b);
        fn le(a: v128, b: v128) -> v128 = f32x4_le(a, b);
        fn eq(a: v128, b: v128) -> v128 = f32x4_eq(a, b);
        fn mask_and(a: v128, b: v128) -> v128 = v128_and(a, b);
        fn mask_or(a: v128, b: v128) -> v128 = v128_or(a, b);
        fn mask_not(a: v128) -> v128 = v128_not(a);
        fn any(mask: v128) -> bool = v128_any_true(mask);
        fn mask_bits(mask: v128) -> u32 = i32x4_bitmask(mask).into();
        fn select(mask: v128, yes: v128, no: v128) -> v128 = v128_bitselect(yes, no, mask);

        fn splat_int(x: i32) -> v128 = i32x4_splat(x);
        fn bits(x: v128) -> v128 = x;
        fn with_bits(x: v128) -> v128 = x;
        fn round_to_int(x: v128) -> v128 = i32x4_trunc_sat_f32x4(f32x4_nearest(x));
        fn int_to_float(x: v128) -> v128 = f32x4_convert_i32x4(x);
        fn int_add(a: v128, b: v128) -> v128 = i32x4_add(a, b);
        fn int_sub(a: v128, b: v128) -> v128 = i32x4_sub(a, b);
        fn int_and(a: v128, b: v128) -> v128 = v128_and(a, b);
        fn int_xor(a: v128, b: v128) -> v128 = v128_xor(a, b);
        fn shift_left(x: v128, count: i32) -> v128 = i32x4_shl(x, count.cast_unsigned());
        fn shift_right(x: v128, count: i32) -> v128 = i32x4_shr(x, count.cast_unsigned());
    }
}
