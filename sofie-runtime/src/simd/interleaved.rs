//! Two vectors that act as one, so that the instructions of a formula alternate between them.
//!
//! A formula such as GELU is one long chain in which each instruction waits for the one before. A CPU that looks ahead
//! too little to reach the next vectors' chains idles, and here it always has two. They also share what they broadcast.

use super::{Kernel, MOST_LANES, Simd};

/// Runs a kernel on two vectors at a time where [`Simd::INTERLEAVES`] holds.
pub(crate) struct Interleave<K>(pub K);

impl<K: Kernel> Kernel for Interleave<K> {
    type Output = K::Output;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> K::Output {
        if const { S::INTERLEAVES } { self.0.run(Interleaved(s)) } else { self.0.run(s) }
    }
}

/// Vectors of twice the lanes of `S`.
#[derive(Clone, Copy)]
struct Interleaved<S>(S);

/// Defines methods that apply the one of the same name to both halves.
macro_rules! on_both {
    ($(fn $name:ident($($half:ident: $type:ident),* $(; $shared:ident: $scalar:ty)?) -> $result:ident;)*) => {$(
        #[inline(always)]
        fn $name(self, $($half: Self::$type,)* $($shared: $scalar)?) -> Self::$result {
            [self.0.$name($($half[0],)* $($shared)?), self.0.$name($($half[1],)* $($shared)?)]
        }
    )*};
}

impl<S: Simd> Simd for Interleaved<S> {
    type F32 = [S::F32; 2];
    type I32 = [S::I32; 2];
    type Mask = [S::Mask; 2];

    const LANES: usize = 2 * S::LANES;
    const REGISTERS: usize = S::REGISTERS / 2;
    const FUSES: bool = S::FUSES;

    #[inline(always)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        self.0.call(Interleave(kernel))
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> Self::F32 {
        // SAFETY: the contract of `Simd::read` makes both halves readable.
        unsafe { [self.0.read(from), self.0.read(from.add(S::LANES))] }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> Self::F32 {
        let first = count.min(S::LANES);
        // SAFETY: the two parts add up to `count` floats.
        unsafe { [self.0.read_part(from, first), self.0.read_part(from.add(first), count - first)] }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: Self::F32) {
        // SAFETY: the contract of `Simd::write` makes both halves writable.
        unsafe {
            self.0.write(to, x[0]);
            self.0.write(to.add(S::LANES), x[1]);
        }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: Self::F32) {
        // SAFETY: either branch writes `count` floats.
        unsafe {
            let (skipped, last) = if count > S::LANES {
                self.0.write(to, x[0]);
                (S::LANES, x[1])
            } else {
                (0, x[0])
            };
            self.0.write_part(to.add(skipped), count - skipped, last);
        }
    }

    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> Self::I32 {
        // SAFETY: `count` bytes are readable at `from`, and both halves in `padded`.
        unsafe {
            if count == Self::LANES {
                return [self.0.read_bytes(from, S::LANES), self.0.read_bytes(from.add(S::LANES), S::LANES)];
            }
            // A copy takes so little code that the loop around it keeps its registers.
            let mut padded = [0; MOST_LANES];
            padded.as_mut_ptr().copy_from_nonoverlapping(from, count);
            [self.0.read_bytes(padded.as_ptr(), S::LANES), self.0.read_bytes(padded.as_ptr().add(S::LANES), S::LANES)]
        }
    }

    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: Self::I32) {
        let first = count.min(S::LANES);
        // SAFETY: the two parts add up to `count` bytes.
        unsafe {
            if count == Self::LANES {
                return self.0.write_two_as_bytes(to, x);
            }
            self.0.write_bytes(to, first, x[0]);
            self.0.write_bytes(to.add(first), count - first, x[1]);
        }
    }

    #[inline(always)]
    fn sum_lanes(self, x: Self::F32) -> f32 {
        self.0.sum_lanes(self.0.add(x[0], x[1]))
    }

    #[inline(always)]
    fn max_lanes(self, x: Self::F32) -> f32 {
        self.0.max_lanes(self.0.max(x[0], x[1]))
    }

    #[inline(always)]
    fn any(self, mask: Self::Mask) -> bool {
        self.0.any(self.0.mask_or(mask[0], mask[1]))
    }

    #[inline(always)]
    fn mask_bits(self, mask: Self::Mask) -> u32 {
        self.0.mask_bits(mask[0]) | self.0.mask_bits(mask[1]) << S::LANES
    }

    on_both! {
        fn splat(; x: f32) -> F32;
        fn add(a: F32, b: F32) -> F32;
        fn sub(a: F32, b: F32) -> F32;
        fn mul(a: F32, b: F32) -> F32;
        fn div(a: F32, b: F32) -> F32;
        fn mul_add(a: F32, b: F32, c: F32) -> F32;
        fn min(a: F32, b: F32) -> F32;
        fn max(a: F32, b: F32) -> F32;
        fn sqrt(x: F32) -> F32;
        fn floor(x: F32) -> F32;
        fn ceil(x: F32) -> F32;
        fn round(x: F32) -> F32;

        fn lt(a: F32, b: F32) -> Mask;
        fn le(a: F32, b: F32) -> Mask;
        fn eq(a: F32, b: F32) -> Mask;
        fn mask_and(a: Mask, b: Mask) -> Mask;
        fn mask_or(a: Mask, b: Mask) -> Mask;
        fn mask_not(a: Mask) -> Mask;
        fn select(mask: Mask, yes: F32, no: F32) -> F32;

        fn splat_int(; x: i32) -> I32;
        fn bits(x: F32) -> I32;
        fn with_bits(x: I32) -> F32;
        fn round_to_int(x: F32) -> I32;
        fn int_to_float(x: I32) -> F32;
        fn int_add(a: I32, b: I32) -> I32;
        fn int_sub(a: I32, b: I32) -> I32;
        fn int_and(a: I32, b: I32) -> I32;
        fn int_xor(a: I32, b: I32) -> I32;
        fn shift_left(x: I32; count: i32) -> I32;
        fn shift_right(x: I32; count: i32) -> I32;
    }
}
