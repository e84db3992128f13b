//! Vectors as plain arrays, for any target. The compiler maps them to whatever the baseline CPU has.

use super::{Kernel, Simd};

/// `N` lanes and `R` registers. Tests use 16 and 32 to run the tiles of AVX-512 on any machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Portable<const N: usize, const R: usize>;

/// Defines methods of [`Simd`] by what they do to lane `i`.
macro_rules! lanewise {
    ($i:ident; $(fn $name:ident($($argument:ident: $type:ty),*) -> $lane:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> [$lane; N] {
            let mut result = [<$lane>::default(); N];
            let mut $i = 0;
            while $i < N {
                result[$i] = $body;
                $i += 1;
            }
            result
        }
    )*};
}

/// Adding and removing 2^23 leaves no bits for a fraction. Unlike `libm::rintf`, this vectorises.
#[inline(always)]
fn round(x: f32) -> f32 {
    const NO_FRACTION: f32 = (1 << 23) as f32;
    if x.abs() < NO_FRACTION { (x.abs() + NO_FRACTION - NO_FRACTION).copysign(x) } else { x }
}

#[inline(always)]
fn floor(x: f32) -> f32 {
    if round(x) > x { round(x) - 1.0 } else { round(x) }
}

impl<const N: usize, const R: usize> Simd for Portable<N, R> {
    type F32 = [f32; N];
    type I32 = [i32; N];
    type Mask = [bool; N];

    const LANES: usize = N;
    const REGISTERS: usize = R;

    #[inline(never)]
    fn call<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> [f32; N] {
        // SAFETY: the contract of `Simd::read` makes a whole vector of floats readable at `from`.
        unsafe { from.cast::<[f32; N]>().read() }
    }

    #[inline(always)]
    unsafe fn read_part(self, from: *const f32, count: usize) -> [f32; N] {
        // SAFETY: only the first `count` floats are read.
        core::array::from_fn(|i| if i < count { unsafe { from.add(i).read() } } else { 0.0 })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, x: [f32; N]) {
        // SAFETY: the contract of `Simd::write` makes a whole vector of floats writable at `to`.
        unsafe { to.cast::<[f32; N]>().write(x) }
    }

    #[inline(always)]
    unsafe fn write_part(self, to: *mut f32, count: usize, x: [f32; N]) {
        for (i, lane) in x.into_iter().enumerate() {
            if i < count {
                // SAFETY: only the first `count` floats are written.
                unsafe { to.add(i).write(lane) }
            }
        }
    }

    #[inline(always)]
    fn sum_lanes(self, x: [f32; N]) -> f32 {
        x.into_iter().sum()
    }

    #[inline(always)]
    fn max_lanes(self, x: [f32; N]) -> f32 {
        x.into_iter().fold(x[0], |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    fn any(self, mask: [bool; N]) -> bool {
        mask.contains(&true)
    }

    #[inline(always)]
    fn mask_bits(self, mask: [bool; N]) -> u32 {
        mask.into_iter().rev().fold(0, |bits, lane| bits << 1 | u32::from(lane))
    }

    lanewise! { i;
        fn splat(x: f32) -> f32 = x;
        fn add(a: [f32; N], b: [f32; N]) -> f32 = a[i] + b[i];
        fn sub(a: [f32; N], b: [f32; N]) -> f32 = a[i] - b[i];
        fn mul(a: [f32; N], b: [f32; N]) -> f32 = a[i] * b[i];
        fn div(a: [f32; N], b: [f32; N]) -> f32 = a[i] / b[i];
        fn mul_add(a: [f32; N], b: [f32; N], c: [f32; N]) -> f32 = a[i] * b[i] + c[i];
        fn min(a: [f32; N], b: [f32; N]) -> f32 = if a[i] < b[i] { a[i] } else { b[i] };
        fn max(a: [f32; N], b: [f32; N]) -> f32 = if a[i] > b[i] { a[i] } else { b[i] };
        fn sqrt(x: [f32; N]) -> f32 = libm::sqrtf(x[i]);
        fn floor(x: [f32; N]) -> f32 = floor(x[i]);
        fn ceil(x: [f32; N]) -> f32 = -floor(-x[i]);
        fn round(x: [f32; N]) -> f32 = round(x[i]);

        fn lt(a: [f32; N], b: [f32; N]) -> bool = a[i] < b[i];
        fn le(a: [f32; N], b: [f32; N]) -> bool = a[i] <= b[i];
        fn eq(a: [f32; N], b: [f32; N]) -> bool = a[i] == b[i];
        fn mask_and(a: [bool; N], b: [bool; N]) -> bool = a[i] & b[i];
        fn mask_or(a: [bool; N], b: [bool; N]) -> bool = a[i] | b[i];
        fn mask_not(a: [bool; N]) -> bool = !a[i];
        fn select(mask: [bool; N], yes: [f32; N], no: [f32; N]) -> f32 = if mask[i] { yes[i] } else { no[i] };

        fn splat_int(x: i32) -> i32 = x;
        fn bits(x: [f32; N]) -> i32 = x[i].to_bits().cast_signed();
        fn with_bits(x: [i32; N]) -> f32 = f32::from_bits(x[i].cast_unsigned());
        fn round_to_int(x: [f32; N]) -> i32 = round(x[i]) as i32;
        fn int_to_float(x: [i32; N]) -> f32 = x[i] as f32;
        fn int_add(a: [i32; N], b: [i32; N]) -> i32 = a[i].wrapping_add(b[i]);
        fn int_sub(a: [i32; N], b: [i32; N]) -> i32 = a[i].wrapping_sub(b[i]);
        fn int_and(a: [i32; N], b: [i32; N]) -> i32 = a[i] & b[i];
        fn int_xor(a: [i32; N], b: [i32; N]) -> i32 = a[i] ^ b[i];
        fn shift_left(x: [i32; N], count: i32) -> i32 = x[i] << count;
        fn shift_right(x: [i32; N], count: i32) -> i32 = x[i] >> count;
    }
}
