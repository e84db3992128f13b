//! AVX2 with FMA: 16 registers of 8 floats.

use core::arch::x86_64::*;

use super::{Kernel, MOST_LANES, Simd, intrinsics};

/// Proof that the CPU has AVX2, FMA and F16C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        sofie_base::element::cpu::has_avx2().then_some(Self(()))
    }

    intrinsics! {
        fn first_lanes(count: usize) -> __m256i =
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    }
}

impl Simd for Avx2 {
    type F32 = __m256;
    type I32 = __m256i;
    type Mask = __m256;

    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const FUSES: bool = true;
    const INTERLEAVES: bool = true;

    #[inline(always)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,fma,f16c")]
        #[inline(never)]
        fn enabled<K: Kernel>(s: Avx2, kernel: K) -> K::Output {
            kernel.run(s)
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> __m256 {
        // SAFETY: the contract of `Simd::read` makes a whole vector readable at `from`, and the load needs no
        // alignment.
        unsafe { _mm256_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> __m256 {
        // SAFETY: masked lanes are not accessed.
        unsafe { _mm256_maskload_ps(from, self.first_lanes(count)) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: __m256) {
        // SAFETY: the contract of `Simd::write` makes a whole vector writable at `to`, and the store needs no
        // alignment.
        unsafe { _mm256_storeu_ps(to, x) }
    }

    // A masked store is microcoded on AMD before Zen 4, so this stores 4, 2 and 1 floats as the count's bits say.
    #[inline(always)]
    unsafe fn write_part(self, mut to: *mut f32, count: usize, x: __m256) {
        // SAFETY: the pieces add up to `count` floats.
        unsafe {
            if count == 8 {
                return self.write(to, x);
            }
            let mut rest = _mm256_castps256_ps128(x);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(x), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn read_pair(self, from: *const f32) -> __m256 {
        // SAFETY: the contract of `Simd::read_pair` makes two floats readable at `from`.
        unsafe { _mm256_castpd_ps(_mm256_set1_pd(from.cast::<f64>().read_unaligned())) }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> __m256i {
        // SAFETY: the contract of `Simd::read_bytes` makes `count` bytes readable at `from`, and no more are read.
        unsafe { _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(super::read_word(from, count).cast_signed())) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: __m256i) {
        // SAFETY: the contract of `Simd::write_bytes` makes `count` bytes writable at `to`, and no more are written.
        unsafe {
            let low = _mm256_shuffle_epi8(x, _mm256_set1_epi32(0x0C08_0400));
            let bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            super::write_word(to, count, _mm_cvtsi128_si64(bytes).cast_unsigned());
        }
    }

    #[inline(always)]
    unsafe fn write_two_as_bytes(self, to: *mut u8, x: [__m256i; 2]) {
        // SAFETY: the contract of `Simd::write_two_as_bytes` makes 16 bytes writable at `to`.
        unsafe {
            let low_bytes = _mm256_set1_epi32(0x0C08_0400);
            let (a, b) = (_mm256_shuffle_epi8(x[0], low_bytes), _mm256_shuffle_epi8(x[1], low_bytes));
            let both = _mm256_blend_epi32::<0xAA>(a, b);
            let bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256::<1>(both));
            _mm_storeu_si128(to.cast(), bytes);
        }
    }

    intrinsics! {
        fn int_mul(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        fn mul_add_f64(a: __m256, b: __m256, c: __m256) -> __m256 =
            _mm256_castpd_ps(_mm256_fmadd_pd(_mm256_castps_pd(a), _mm256_castps_pd(b), _mm256_castps_pd(c)));
        fn shuffle(x: [__m256; 2], order: &[u32; MOST_LANES]) -> __m256 = {
            let order = _mm256_loadu_si256(order.as_ptr().cast());
            let is_second = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(order));
            _mm256_blendv_ps(_mm256_permutevar8x32_ps(x[0], order), _mm256_permutevar8x32_ps(x[1], order), is_second)
        };
        fn splat(x: f32) -> __m256 = _mm256_set1_ps(x);
        fn add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        fn sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        fn mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        fn div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 = _mm256_fmadd_ps(a, b, c);
        fn min(a: __m256, b: __m256) -> __m256 = _mm256_min_ps(a, b);
        fn max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        // A lane of ones is a NaN, and more ports do an `or` than a blend.
        fn larger(a: __m256, b: __m256) -> __m256 =
            _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        fn sqrt(x: __m256) -> __m256 = _mm256_sqrt_ps(x);
        fn floor(x: __m256) -> __m256 = _mm256_floor_ps(x);
        fn ceil(x: __m256) -> __m256 = _mm256_ceil_ps(x);
        fn round(x: __m256) -> __m256 = _mm256_round_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(x);
        fn sum_lanes(x: __m256) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
        fn max_lanes(x: __m256) -> f32 = {
            let four = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        };

        fn lt(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
        fn le(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
        fn eq(a: __m256, b: __m256) -> __m256 = _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
        fn mask_and(a: __m256, b: __m256) -> __m256 = _mm256_and_ps(a, b);
        fn mask_or(a: __m256, b: __m256) -> __m256 = _mm256_or_ps(a, b);
        fn mask_not(a: __m256) -> __m256 = _mm256_xor_ps(a, _mm256_castsi256_ps(_mm256_set1_epi32(-1)));
        fn any(mask: __m256) -> bool = _mm256_movemask_ps(mask) != 0;
        fn mask_bits(mask: __m256) -> u32 = _mm256_movemask_ps(mask).cast_unsigned();
        fn select(mask: __m256, yes: __m256, no: __m256) -> __m256 = _mm256_blendv_ps(no, yes, mask);

        fn splat_int(x: i32) -> __m256i = _mm256_set1_epi32(x);
        fn bits(x: __m256) -> __m256i = _mm256_castps_si256(x);
        fn with_bits(x: __m256i) -> __m256 = _mm256_castsi256_ps(x);
        fn round_to_int(x: __m256) -> __m256i = _mm256_cvtps_epi32(x);
        fn int_to_float(x: __m256i) -> __m256 = _mm256_cvtepi32_ps(x);
        fn int_add(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        fn int_sub(a: __m256i, b: __m256i) -> __m256i = _mm256_sub_epi32(a, b);
        fn int_and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        fn int_xor(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        fn shift_left(x: __m256i, count: i32) -> __m256i = _mm256_sll_epi32(x, _mm_cvtsi32_si128(count));
        fn shift_right(x: __m256i, count: i32) -> __m256i = _mm256_sra_epi32(x, _mm_cvtsi32_si128(count));
    }
}
