//! The three ways to multiply bytes on x86, each in two widths.

use core::arch::x86_64::*;

use super::{LowPrecision, LowPrecisionKernel};
use crate::simd::avx2::Avx2;
use crate::simd::avx512::Avx512;
use crate::simd::isa::is_compiled;
use crate::simd::{Isa, intrinsics};

/// `vpdpbusd`, which is exact. A value proves that the CPU has it.
#[derive(Clone, Copy)]
struct Vnni<S>(S);

/// `vpmaddubsw`, which saturates unless the signed bytes are small.
#[derive(Clone, Copy)]
struct Pairs<S>(S);

/// Each adds two products of a nibble and a signed byte.
const NIBBLE_DOTS_IN_16_BITS: usize = i16::MAX as usize / (2 * 15 * 128);

/// `vpmaddwd` on the even and on the odd bytes, which is exact.
#[derive(Clone, Copy)]
pub(crate) struct Widened<S>(pub S);

macro_rules! has {
    ($feature:tt) => {{
        #[cfg(feature = "std")]
        let present = std::is_x86_feature_detected!($feature);
        #[cfg(not(feature = "std"))]
        let present = cfg!(target_feature = $feature);
        #[cfg(test)]
        let present = present && !super::WITHOUT_VNNI.get();
        present
    }};
}

/// Gives the kernel back if only [`Widened`] is exact.
#[inline(always)]
pub(super) fn run_dots<K: LowPrecisionKernel>(isa: Isa, small: bool, kernel: K) -> Option<K> {
    match isa {
        Isa::Avx512(s) if const { is_compiled("avx512") } && has!("avx512vnni") => Vnni(s).call(kernel),
        Isa::Avx2(s) if const { is_compiled("avx2") } && has!("avxvnni") => Vnni(s).call(kernel),
        Isa::Avx512(s) if const { is_compiled("avx512") } && small => Pairs(s).call(kernel),
        Isa::Avx2(s) if const { is_compiled("avx2") } && small => Pairs(s).call(kernel),
        _ => return Some(kernel),
    }
    None
}

/// The items of [`LowPrecision`] that depend on the width alone, for a type whose values prove `$features`.
macro_rules! width {
    (Avx512, $features:literal) => {
        width!(@ Avx512, $features);

        #[inline(always)]
        unsafe fn read_halves(self, from: *const u16) -> __m512 {
            // SAFETY: the contract of `read_halves` makes one `u16` for each lane readable at `from`.
            unsafe { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }
        }
    };
    (Avx2, $features:literal) => {
        width!(@ Avx2, $features);

        #[inline(always)]
        unsafe fn read_halves(self, from: *const u16) -> __m256 {
            // SAFETY: the contract of `read_halves` makes one `u16` for each lane readable at `from`.
            unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }
        }
    };
    (@ $simd:ident, $features:literal) => {
        type Simd = $simd;

        #[inline(always)]
        fn simd(self) -> $simd {
            self.0
        }

        #[inline(always)]
        fn call<K: LowPrecisionKernel>(self, kernel: K) {
            #[target_feature(enable = $features)]
            #[inline(never)]
            fn enabled<N: LowPrecision, K: LowPrecisionKernel>(n: N, kernel: K) {
                kernel.run(n)
            }
            // SAFETY: `self` proves the features.
            unsafe { enabled(self, kernel) }
        }
    };
}

impl LowPrecision for Vnni<Avx512> {
    width!(Avx512, "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni");
    type Factor = __m512i;
    const ROOMY: bool = true;

    intrinsics! {
        fn unsigned(word: i32) -> __m512i = _mm512_set1_epi32(word);
        fn signed(words: __m512i) -> __m512i = words;
        fn dot(sums: __m512i, a: __m512i, b: __m512i) -> __m512i = _mm512_dpbusd_epi32(sums, a, b);
    }
}

impl LowPrecision for Vnni<Avx2> {
    width!(Avx2, "avx2,fma,f16c,avxvnni");
    type Factor = __m256i;
    const ROOMY: bool = true;

    intrinsics! {
        fn unsigned(word: i32) -> __m256i = _mm256_set1_epi32(word);
        fn signed(words: __m256i) -> __m256i = words;
        fn dot(sums: __m256i, a: __m256i, b: __m256i) -> __m256i = _mm256_dpbusd_avx_epi32(sums, a, b);
    }
}

impl LowPrecision for Pairs<Avx512> {
    width!(Avx512, "avx512f,avx512bw,avx512dq,avx512vl");
    type Factor = __m512i;
    const ROOMY: bool = false;
    const MOST_NIBBLE_DOTS: usize = NIBBLE_DOTS_IN_16_BITS;

    intrinsics! {
        fn unsigned(word: i32) -> __m512i = _mm512_set1_epi32(word);
        fn signed(words: __m512i) -> __m512i = words;
        fn dot(sums: __m512i, a: __m512i, b: __m512i) -> __m512i =
            _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1)));
        fn dot_nibbles(sums: __m512i, a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi16(sums, _mm512_maddubs_epi16(a, b));
        fn nibble_total(sums: __m512i) -> __m512i = _mm512_madd_epi16(sums, _mm512_set1_epi16(1));
    }
}

impl LowPrecision for Pairs<Avx2> {
    width!(Avx2, "avx2,fma,f16c");
    type Factor = __m256i;
    const ROOMY: bool = false;
    const MOST_NIBBLE_DOTS: usize = NIBBLE_DOTS_IN_16_BITS;

    intrinsics! {
        fn unsigned(word: i32) -> __m256i = _mm256_set1_epi32(word);
        fn signed(words: __m256i) -> __m256i = words;
        fn dot(sums: __m256i, a: __m256i, b: __m256i) -> __m256i =
            _mm256_add_epi32(sums, _mm256_madd_epi16(_mm256_maddubs_epi16(a, b), _mm256_set1_epi16(1)));
        fn dot_nibbles(sums: __m256i, a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi16(sums, _mm256_maddubs_epi16(a, b));
        fn nibble_total(sums: __m256i) -> __m256i = _mm256_madd_epi16(sums, _mm256_set1_epi16(1));
    }
}

impl LowPrecision for Widened<Avx512> {
    width!(Avx512, "avx512f,avx512bw,avx512dq,avx512vl");
    type Factor = [__m512i; 2];
    const ROOMY: bool = false;

    intrinsics! {
        fn unsigned(word: i32) -> [__m512i; 2] = {
            let words = _mm512_set1_epi32(word);
            [_mm512_and_si512(words, _mm512_set1_epi16(0xFF)), _mm512_srli_epi16::<8>(words)]
        };
        fn signed(words: __m512i) -> [__m512i; 2] =
            [_mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(words)), _mm512_srai_epi16::<8>(words)];
        fn dot(sums: __m512i, a: [__m512i; 2], b: [__m512i; 2]) -> __m512i =
            _mm512_add_epi32(_mm512_add_epi32(sums, _mm512_madd_epi16(a[0], b[0])), _mm512_madd_epi16(a[1], b[1]));
    }
}

impl LowPrecision for Widened<Avx2> {
    width!(Avx2, "avx2,fma,f16c");
    type Factor = [__m256i; 2];
    const ROOMY: bool = false;

    intrinsics! {
        fn unsigned(word: i32) -> [__m256i; 2] = {
            let words = _mm256_set1_epi32(word);
            [_mm256_and_si256(words, _mm256_set1_epi16(0xFF)), _mm256_srli_epi16::<8>(words)]
        };
        fn signed(words: __m256i) -> [__m256i; 2] =
            [_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(words)), _mm256_srai_epi16::<8>(words)];
        fn dot(sums: __m256i, a: [__m256i; 2], b: [__m256i; 2]) -> __m256i =
            _mm256_add_epi32(_mm256_add_epi32(sums, _mm256_madd_epi16(a[0], b[0])), _mm256_madd_epi16(a[1], b[1]));
    }
}
