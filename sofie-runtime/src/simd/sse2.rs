//! SSE2, which every x86-64 CPU has: 16 registers of 4 floats. It sums and rounds as the plain arrays do, and
//! compiles much faster.

use core::arch::x86_64::*;

use super::{Kernel, Simd, intrinsics};

/// This module is compiled only with the target feature `sse2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sse2;

impl Sse2 {
    /// `magnitude`, which is not negative, with the sign of `x`.
    #[inline(always)]
    fn signed_as(self, magnitude: __m128, x: __m128) -> __m128 {
        self.mask_or(magnitude, self.mask_and(x, self.splat(-0.0)))
    }
}

impl Simd for Sse2 {
    type F32 = __m128;
    type I32 = __m128i;
    type Mask = __m128;

    const LANES: usize = 4;
    const REGISTERS: usize = 16;

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> __m128 {
        // SAFETY: the contract of `Simd::read` makes a whole vector readable at `from`, and the load needs no
        // alignment.
        unsafe { _mm_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> __m128 {
        // SAFETY: each arm reads `count` floats.
        unsafe {
            match count {
                0 => self.zero(),
                1 => _mm_load_ss(from),
                2 => _mm_castsi128_ps(_mm_loadu_si64(from.cast())),
                3 => _mm_movelh_ps(_mm_castsi128_ps(_mm_loadu_si64(from.cast())), _mm_load_ss(from.add(2))),
                _ => self.read(from),
            }
        }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: __m128) {
        // SAFETY: the contract of `Simd::write` makes a whole vector writable at `to`, and the store needs no
        // alignment.
        unsafe { _mm_storeu_ps(to, x) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: __m128) {
        // SAFETY: each arm writes `count` floats.
        unsafe {
            match count {
                0 => {}
                1 => _mm_store_ss(to, x),
                2 => _mm_storeu_si64(to.cast(), self.bits(x)),
                3 => {
                    _mm_storeu_si64(to.cast(), self.bits(x));
                    _mm_store_ss(to.add(2), _mm_movehl_ps(x, x));
                }
                _ => self.write(to, x),
            }
        }
    }

    /// Adding and removing 2^23 leaves no bits for a fraction.
    #[inline(always)]
    fn round(self, x: __m128) -> __m128 {
        let (size, no_fraction) = (self.abs(x), self.splat((1 << 23) as f32));
        let rounded = self.sub(self.add(size, no_fraction), no_fraction);
        self.select(self.lt(size, no_fraction), self.signed_as(rounded, x), x)
    }

    #[inline(always)]
    fn floor(self, x: __m128) -> __m128 {
        let nearest = self.round(x);
        self.sub(nearest, self.mask_and(self.lt(x, nearest), self.splat(1.0)))
    }

    #[inline(always)]
    fn ceil(self, x: __m128) -> __m128 {
        self.neg(self.floor(self.neg(x)))
    }

    #[inline(always)]
    fn sum_lanes(self, x: __m128) -> f32 {
        let [a, b, c, d]: [f32; 4] = bytemuck::cast(x);
        a + b + c + d
    }

    #[inline(always)]
    fn select(self, mask: __m128, yes: __m128, no: __m128) -> __m128 {
        self.mask_or(self.mask_and(mask, yes), self.mask_and(self.mask_not(mask), no))
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> __m128i {
        // SAFETY: the contract of `Simd::read_bytes` makes `count` bytes readable at `from`, and no more are read.
        unsafe {
            let (bytes, zero) = (_mm_cvtsi64_si128(super::read_word(from, count).cast_signed()), _mm_setzero_si128());
            _mm_unpacklo_epi16(_mm_unpacklo_epi8(bytes, zero), zero)
        }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: __m128i) {
        // SAFETY: the contract of `Simd::write_bytes` makes `count` bytes writable at `to`, and no more are written.
        unsafe {
            let low = _mm_and_si128(x, _mm_set1_epi32(0xFF));
            let halves = _mm_packs_epi32(low, low);
            super::write_word(to, count, _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)).cast_unsigned());
        }
    }

    intrinsics! {
        fn splat(x: f32) -> __m128 = _mm_set1_ps(x);
        fn add(a: __m128, b: __m128) -> __m128 = _mm_add_ps(a, b);
        fn sub(a: __m128, b: __m128) -> __m128 = _mm_sub_ps(a, b);
        fn mul(a: __m128, b: __m128) -> __m128 = _mm_mul_ps(a, b);
        fn div(a: __m128, b: __m128) -> __m128 = _mm_div_ps(a, b);
        fn mul_add(a: __m128, b: __m128, c: __m128) -> __m128 = _mm_add_ps(_mm_mul_ps(a, b), c);
        fn min(a: __m128, b: __m128) -> __m128 = _mm_min_ps(a, b);
        fn max(a: __m128, b: __m128) -> __m128 = _mm_max_ps(a, b);
        fn sqrt(x: __m128) -> __m128 = _mm_sqrt_ps(x);
        fn max_lanes(x: __m128) -> f32 = {
            let two = _mm_max_ps(x, _mm_movehl_ps(x, x));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_shuffle_ps::<1>(two, two)))
        };

        fn lt(a: __m128, b: __m128) -> __m128 = _mm_cmplt_ps(a, b);
        fn le(a: __m128, b: __m128) -> __m128 = _mm_cmple_ps(a, b);
        fn eq(a: __m128, b: __m128) -> __m128 = _mm_cmpeq_ps(a, b);
        fn mask_and(a: __m128, b: __m128) -> __m128 = _mm_and_ps(a, b);
        fn mask_or(a: __m128, b: __m128) -> __m128 = _mm_or_ps(a, b);
        fn mask_not(a: __m128) -> __m128 = _mm_xor_ps(a, _mm_castsi128_ps(_mm_set1_epi32(-1)));
        fn any(mask: __m128) -> bool = _mm_movemask_ps(mask) != 0;
        fn mask_bits(mask: __m128) -> u32 = _mm_movemask_ps(mask).cast_unsigned();

        fn splat_int(x: i32) -> __m128i = _mm_set1_epi32(x);
        fn bits(x: __m128) -> __m128i = _mm_castps_si128(x);
        fn with_bits(x: __m128i) -> __m128 = _mm_castsi128_ps(x);
        fn round_to_int(x: __m128) -> __m128i = _mm_cvtps_epi32(x);
        fn int_to_float(x: __m128i) -> __m128 = _mm_cvtepi32_ps(x);
        fn int_add(a: __m128i, b: __m128i) -> __m128i = _mm_add_epi32(a, b);
        fn int_sub(a: __m128i, b: __m128i) -> __m128i = _mm_sub_epi32(a, b);
        fn int_and(a: __m128i, b: __m128i) -> __m128i = _mm_and_si128(a, b);
        fn int_xor(a: __m128i, b: __m128i) -> __m128i = _mm_xor_si128(a, b);
        fn shift_left(x: __m128i, count: i32) -> __m128i = _mm_sll_epi32(x, _mm_cvtsi32_si128(count));
        fn shift_right(x: __m128i, count: i32) -> __m128i = _mm_sra_epi32(x, _mm_cvtsi32_si128(count));
    }
}
