//! AVX-512: 32 registers of 16 floats.

use core::arch::x86_64::*;
use core::mem::transmute;

use super::{Kernel, MOST_LANES, Simd, intrinsics};

/// Proof that the CPU has the F, BW, DQ and VL parts of AVX-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        sofie_base::element::cpu::has_avx512().then_some(Self(()))
    }

    /// Only AMD's cores have SSE4a.
    #[inline(always)]
    pub(super) fn is_of_amd(self) -> bool {
        #[cfg(feature = "std")]
        return std::is_x86_feature_detected!("sse4a");
        #[cfg(not(feature = "std"))]
        cfg!(target_feature = "sse4a")
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Simd for Avx512 {
    type F32 = __m512;
    type I32 = __m512i;
    type Mask = __mmask16;

    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const FUSES: bool = true;
    const MAY_HAVE_BF16: bool = true;

    #[inline(always)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        #[inline(never)]
        fn enabled<K: Kernel>(s: Avx512, kernel: K) -> K::Output {
            kernel.run(s)
        }
        // SAFETY: `self` proves the features.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    fn has_bf16(self) -> bool {
        sofie_base::element::cpu::has_avx512_bf16()
    }

    #[inline(always)]
    unsafe fn call_bf16<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
        #[inline(never)]
        fn enabled<K: Kernel>(s: Avx512, kernel: K) -> K::Output {
            kernel.run(s)
        }
        // SAFETY: `self` proves the first four features, and the contract of `Simd::call_bf16` the last.
        unsafe { enabled(self, kernel) }
    }

    #[inline(always)]
    unsafe fn dot_bf16(self, a: __m512, b: __m512, sums: __m512) -> __m512 {
        // SAFETY: the contract of `Simd::dot_bf16` proves the instruction, and any bits are `bf16`.
        unsafe { _mm512_dpbf16_ps(sums, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b)) }
    }

    #[inline(always)]
    unsafe fn narrow_bf16(self, [a, b]: [__m512; 2]) -> __m512 {
        // SAFETY: the contract of `Simd::narrow_bf16` proves the instruction, whose second operand fills the low half.
        unsafe { transmute::<__m512bh, __m512>(_mm512_cvtne2ps_pbh(b, a)) }
    }

    #[inline(always)]
    unsafe fn zip_bf16(self, floats: [__m512; 2]) -> __m512 {
        const ORDER: [u16; 32] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14,
            30, 15, 31,
        ];
        // SAFETY: `narrow_bf16` has the same contract, and `ORDER` is one vector.
        unsafe {
            let halves = self.bits(self.narrow_bf16(floats));
            self.with_bits(_mm512_permutexvar_epi16(_mm512_loadu_si512(ORDER.as_ptr().cast()), halves))
        }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> __m512 {
        // SAFETY: the contract of `Simd::read` makes a whole vector readable at `from`, and the load needs no
        // alignment.
        unsafe { _mm512_loadu_ps(from) }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> __m512 {
        // SAFETY: masked lanes are not accessed.
        unsafe { _mm512_maskz_loadu_ps(first_lanes(count), from) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: __m512) {
        // SAFETY: the contract of `Simd::write` makes a whole vector writable at `to`, and the store needs no
        // alignment.
        unsafe { _mm512_storeu_ps(to, x) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: __m512) {
        // SAFETY: masked lanes are not accessed.
        unsafe { _mm512_mask_storeu_ps(to, first_lanes(count), x) }
    }

    #[inline(always)]
    unsafe fn read_pair(self, from: *const f32) -> __m512 {
        // SAFETY: the contract of `Simd::read_pair` makes two floats readable at `from`.
        unsafe { _mm512_castpd_ps(_mm512_set1_pd(from.cast::<f64>().read_unaligned())) }
    }

    #[inline(always)]
    fn has_loads_to_spare(self) -> bool {
        self.is_of_amd()
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> __m512i {
        // SAFETY: the contract of `Simd::read_bytes` makes `count` bytes readable at `from`, and no more are read.
        unsafe { _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), from.cast())) }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: __m512i) {
        // SAFETY: the contract of `Simd::write_bytes` makes `count` bytes writable at `to`, and no more are written.
        unsafe { _mm_mask_storeu_epi8(to.cast(), first_lanes(count), _mm512_cvtepi32_epi8(x)) }
    }

    #[inline(always)]
    unsafe fn write_four_as_bytes(self, to: *mut u8, [a, b, c, d]: [__m512i; 4], offset: i32) {
        // SAFETY: the contract of `Simd::write_four_as_bytes` makes 64 bytes writable at `to`.
        unsafe {
            let first = _mm512_and_si512(_mm512_packs_epi32(a, b), _mm512_set1_epi16(0xFF));
            let second = _mm512_and_si512(_mm512_packs_epi32(c, d), _mm512_set1_epi16(0xFF));
            let bytes = _mm512_add_epi8(_mm512_packus_epi16(first, second), _mm512_set1_epi8(offset as i8));
            // Packing works within each quarter of a vector.
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_storeu_si512(to.cast(), _mm512_permutexvar_epi32(order, bytes));
        }
    }

    intrinsics! {
        fn int_mul(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        fn mul_add_f64(a: __m512, b: __m512, c: __m512) -> __m512 =
            _mm512_castpd_ps(_mm512_fmadd_pd(_mm512_castps_pd(a), _mm512_castps_pd(b), _mm512_castps_pd(c)));
        fn shuffle(x: [__m512; 2], order: &[u32; MOST_LANES]) -> __m512 =
            _mm512_permutex2var_ps(x[0], _mm512_loadu_si512(order.as_ptr().cast()), x[1]);
        fn splat(x: f32) -> __m512 = _mm512_set1_ps(x);
        fn add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        fn sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        fn mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        fn div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 = _mm512_fmadd_ps(a, b, c);
        fn min(a: __m512, b: __m512) -> __m512 = _mm512_min_ps(a, b);
        fn max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        fn sqrt(x: __m512) -> __m512 = _mm512_sqrt_ps(x);
        fn floor(x: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(x);
        fn ceil(x: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_POS_INF | _MM_FROUND_NO_EXC }>(x);
        fn round(x: __m512) -> __m512 = _mm512_roundscale_ps::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(x);
        fn sum_lanes(x: __m512) -> f32 = _mm512_reduce_add_ps(x);
        fn max_lanes(x: __m512) -> f32 = _mm512_reduce_max_ps(x);

        fn lt(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
        fn le(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b);
        fn eq(a: __m512, b: __m512) -> __mmask16 = _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
        fn mask_and(a: __mmask16, b: __mmask16) -> __mmask16 = a & b;
        fn mask_or(a: __mmask16, b: __mmask16) -> __mmask16 = a | b;
        fn mask_not(a: __mmask16) -> __mmask16 = !a;
        fn any(mask: __mmask16) -> bool = mask != 0;
        fn mask_bits(mask: __mmask16) -> u32 = u32::from(mask);
        fn select(mask: __mmask16, yes: __m512, no: __m512) -> __m512 = _mm512_mask_blend_ps(mask, no, yes);

        fn splat_int(x: i32) -> __m512i = _mm512_set1_epi32(x);
        fn bits(x: __m512) -> __m512i = _mm512_castps_si512(x);
        fn with_bits(x: __m512i) -> __m512 = _mm512_castsi512_ps(x);
        fn round_to_int(x: __m512) -> __m512i = _mm512_cvtps_epi32(x);
        fn int_to_float(x: __m512i) -> __m512 = _mm512_cvtepi32_ps(x);
        fn int_add(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        fn int_sub(a: __m512i, b: __m512i) -> __m512i = _mm512_sub_epi32(a, b);
        fn int_and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        fn int_xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        fn shift_left(x: __m512i, count: i32) -> __m512i = _mm512_sll_epi32(x, _mm_cvtsi32_si128(count));
        fn shift_right(x: __m512i, count: i32) -> __m512i = _mm512_sra_epi32(x, _mm_cvtsi32_si128(count));
    }
}
