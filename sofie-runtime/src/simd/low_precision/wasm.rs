//! Products of bytes in WebAssembly: even and odd bytes are widened, and multiplied in pairs, which is exact.

use core::arch::wasm32::*;

use super::{LowPrecision, LowPrecisionKernel, widen_halves};
use crate::simd::intrinsics;
use crate::simd::simd128::Simd128;

impl LowPrecision for Simd128 {
    type Simd = Simd128;
    type Factor = [v128; 2];
    const ROOMY: bool = false;

    #[inline(never)]
    fn call<K: LowPrecisionKernel>(self, kernel: K) {
        kernel.run(self)
    }

    intrinsics! {
        fn simd() -> Simd128 = Simd128;
        fn unsigned(word: i32) -> [v128; 2] = {
            let words = i32x4_splat(word);
            [v128_and(words, i16x8_splat(0xFF)), u16x8_shr(words, 8)]
        };
        fn signed(words: v128) -> [v128; 2] = [i16x8_shr(i16x8_shl(words, 8), 8), i16x8_shr(words, 8)];
        fn dot(sums: v128, a: [v128; 2], b: [v128; 2]) -> v128 =
            i32x4_add(i32x4_add(sums, i32x4_dot_i16x8(a[0], b[0])), i32x4_dot_i16x8(a[1], b[1]));
    }

    #[inline(always)]
    unsafe fn read_halves(self, from: *const u16) -> v128 {
        // SAFETY: the contract of `read_halves` makes one `u16` for each lane readable at `from`.
        widen_halves(self, unsafe { u32x4_load_extend_u16x4(from) })
    }
}
