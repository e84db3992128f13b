//! What a kernel runs on: its threads, its scratch memory, and a thin layer over each instruction set.
//!
//! A value of a [`Simd`] type exists only after its instruction set has been detected, which makes its methods safe.
//! Code that is generic over `Simd` must be `#[inline(always)]` all the way up to a [`Kernel`], or it is compiled
//! without the instruction set and runs tens of times slower. For the same reason it avoids closures.

#[cfg(target_arch = "x86_64")]
pub(crate) mod amx;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod context;
mod cpu;
mod interleaved;
mod isa;
#[cfg(feature = "alloc")]
mod journal;
pub(crate) mod low_precision;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
#[allow(dead_code, reason = "some targets have vectors of their own for a baseline")]
mod portable;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod simd128;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod sse2;
pub(crate) mod words;

pub use context::Context;
pub use cpu::Cpu;
pub(crate) use interleaved::Interleave;
pub use isa::Isa;
#[cfg(feature = "alloc")]
pub(crate) use journal::Journal;

/// Floats in the widest vector.
pub const MOST_LANES: usize = 16;

/// Bytes that start on a cache line.
#[derive(Clone, Debug)]
#[repr(C, align(64))]
pub struct Aligned<T>(pub T);

/// Work that is compiled once for each instruction set.
pub trait Kernel {
    type Output;

    /// Implementations are `#[inline(always)]`.
    fn run<S: Simd>(self, s: S) -> Self::Output;
}

/// The vector operations of one instruction set.
pub trait Simd: Copy + Send + Sync + 'static {
    type F32: Copy;
    type I32: Copy;
    type Mask: Copy;

    /// Floats in a vector: 4, 8 or 16.
    const LANES: usize;
    /// Vector registers, which bound the size of a kernel's tile.
    const REGISTERS: usize;
    /// Whether [`Simd::mul_add`] rounds once.
    const FUSES: bool = false;
    /// Whether a multiply-add can take a factor from one lane of a register, so that [`Simd::splat_lane`] is free.
    const MULTIPLIES_BY_LANE: bool = false;
    /// Whether a long formula is faster on two vectors at a time. Two must not exceed [`MOST_LANES`].
    const INTERLEAVES: bool = false;

    /// Whether some CPUs of this instruction set multiply `bf16`. Tests take the widest portable vectors for one.
    const MAY_HAVE_BF16: bool = cfg!(test) && Self::LANES == MOST_LANES;

    /// Runs `kernel` in a function of its own that is compiled for this instruction set.
    fn call<K: Kernel>(self, kernel: K) -> K::Output;

    /// Whether this CPU multiplies `bf16`.
    #[inline(always)]
    fn has_bf16(self) -> bool {
        Self::MAY_HAVE_BF16
    }

    /// [`Simd::call`] with the instructions for `bf16`.
    ///
    /// # Safety
    /// [`Simd::has_bf16`] holds.
    #[inline(always)]
    unsafe fn call_bf16<K: Kernel>(self, kernel: K) -> K::Output {
        self.call(kernel)
    }

    /// The two `bf16` in each lane, as floats.
    #[inline(always)]
    fn widen_bf16(self, pairs: Self::F32) -> [Self::F32; 2] {
        let words = self.bits(pairs);
        [self.with_bits(self.shift_left(words, 16)), self.with_bits(self.int_and(words, self.splat_int(-1 << 16)))]
    }

    /// Adds the two products of the pairs of `bf16` in each lane to `sums`.
    ///
    /// # Safety
    /// [`Simd::has_bf16`] holds.
    #[inline(always)]
    unsafe fn dot_bf16(self, a: Self::F32, b: Self::F32, sums: Self::F32) -> Self::F32 {
        let (a, b) = (self.widen_bf16(a), self.widen_bf16(b));
        self.mul_add(a[0], b[0], self.mul_add(a[1], b[1], sums))
    }

    /// Rounds to `bf16`, and pairs each lane of the first vector with that of the second.
    ///
    /// # Safety
    /// [`Simd::has_bf16`] holds.
    #[inline(always)]
    unsafe fn zip_bf16(self, [a, b]: [Self::F32; 2]) -> Self::F32 {
        let (a, b) = (self.to_array(a), self.to_array(b));
        let words: [i32; MOST_LANES] = core::array::from_fn(|lane| sofie_base::packing::bf16::pair(a[lane], b[lane]));
        self.load(bytemuck::cast_slice(&words))
    }

    /// Rounds the floats of both vectors to `bf16`, in their order.
    ///
    /// # Safety
    /// [`Simd::has_bf16`] holds.
    #[inline(always)]
    unsafe fn narrow_bf16(self, floats: [Self::F32; 2]) -> Self::F32 {
        let [even, odd] = [0, 1].map(|first| core::array::from_fn(|lane| (2 * lane + first) as u32));
        // SAFETY: both functions have the same contract.
        unsafe { self.zip_bf16([self.shuffle(floats, &even), self.shuffle(floats, &odd)]) }
    }

    /// # Safety
    /// `LANES` floats are readable at `from`.
    unsafe fn read(self, from: *const f32) -> Self::F32;
    /// Reads `count` floats and zeroes the other lanes.
    ///
    /// # Safety
    /// `count <= LANES`, and `count` floats are readable at `from`.
    unsafe fn read_part(self, from: *const f32, count: usize) -> Self::F32;
    /// # Safety
    /// `LANES` floats are writable at `to`.
    unsafe fn write(self, to: *mut f32, x: Self::F32);
    /// # Safety
    /// `count <= LANES`, and `count` floats are writable at `to`.
    unsafe fn write_part(self, to: *mut f32, count: usize, x: Self::F32);

    fn splat(self, x: f32) -> Self::F32;
    fn add(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn sub(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn mul(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn div(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `a * b + c`, rounded once where the hardware can.
    fn mul_add(self, a: Self::F32, b: Self::F32, c: Self::F32) -> Self::F32;
    /// `if a < b { a } else { b }`: a NaN in `b` survives.
    fn min(self, a: Self::F32, b: Self::F32) -> Self::F32;
    /// `if a > b { a } else { b }`: a NaN in `b` survives.
    fn max(self, a: Self::F32, b: Self::F32) -> Self::F32;
    fn sqrt(self, x: Self::F32) -> Self::F32;

    /// The larger of each pair of lanes, or NaN if either is.
    #[inline(always)]
    fn larger(self, a: Self::F32, b: Self::F32) -> Self::F32 {
        self.select(self.eq(a, a), self.max(a, b), a)
    }

    /// `x` within bounds that are not NaN, or NaN if it is.
    #[inline(always)]
    fn clamp(self, x: Self::F32, low: Self::F32, high: Self::F32) -> Self::F32 {
        self.min(high, self.max(low, x))
    }

    /// One of the first four lanes in every lane.
    #[inline(always)]
    fn splat_lane(self, x: Self::F32, lane: usize) -> Self::F32 {
        self.shuffle([x; 2], &[lane as u32; MOST_LANES])
    }

    fn floor(self, x: Self::F32) -> Self::F32;
    fn ceil(self, x: Self::F32) -> Self::F32;
    /// Rounds to the nearest integer, ties to even.
    fn round(self, x: Self::F32) -> Self::F32;
    /// The sum of the lanes.
    fn sum_lanes(self, x: Self::F32) -> f32;
    /// The largest lane. Unspecified if one is NaN.
    fn max_lanes(self, x: Self::F32) -> f32;

    fn lt(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    fn le(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    fn eq(self, a: Self::F32, b: Self::F32) -> Self::Mask;
    fn mask_and(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn mask_or(self, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn mask_not(self, a: Self::Mask) -> Self::Mask;
    /// Whether any lane is set.
    fn any(self, mask: Self::Mask) -> bool;
    /// One bit for each lane, the first lane lowest.
    fn mask_bits(self, mask: Self::Mask) -> u32;
    fn select(self, mask: Self::Mask, yes: Self::F32, no: Self::F32) -> Self::F32;

    fn splat_int(self, x: i32) -> Self::I32;
    fn bits(self, x: Self::F32) -> Self::I32;
    fn with_bits(self, x: Self::I32) -> Self::F32;
    /// Rounds to the nearest integer, ties to even. Unspecified outside the range of `i32`.
    fn round_to_int(self, x: Self::F32) -> Self::I32;
    fn int_to_float(self, x: Self::I32) -> Self::F32;
    fn int_add(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn int_sub(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn int_and(self, a: Self::I32, b: Self::I32) -> Self::I32;
    fn int_xor(self, a: Self::I32, b: Self::I32) -> Self::I32;
    /// `count` is below 32.
    fn shift_left(self, x: Self::I32, count: i32) -> Self::I32;
    /// Keeps the sign. `count` is below 32.
    fn shift_right(self, x: Self::I32, count: i32) -> Self::I32;

    /// Whether multiply-adds keep their full rate when each loads an operand of its own.
    #[inline(always)]
    fn has_loads_to_spare(self) -> bool {
        false
    }

    /// Two floats, over and over.
    ///
    /// # Safety
    /// They are readable at `from`.
    #[inline(always)]
    unsafe fn read_pair(self, from: *const f32) -> Self::F32 {
        // SAFETY: the contract of `Simd::read_pair` makes two floats readable at `from`.
        self.load([unsafe { from.cast::<[f32; 2]>().read() }; MOST_LANES / 2].as_flattened())
    }

    /// The lanes that `order` names, of `a` followed by `b`, each modulo their number.
    #[inline(always)]
    fn shuffle(self, [a, b]: [Self::F32; 2], order: &[u32; MOST_LANES]) -> Self::F32 {
        let (mut lanes, mut shuffled) = ([0.0; 2 * MOST_LANES], [0.0; MOST_LANES]);
        self.store(&mut lanes, a);
        self.store(&mut lanes[Self::LANES..], b);
        for lane in 0..Self::LANES {
            shuffled[lane] = lanes[order[lane] as usize % (2 * Self::LANES)];
        }
        self.load(&shuffled)
    }

    /// One byte in each of the first `count` lanes, without a sign, and 0 in the others.
    ///
    /// # Safety
    /// `count <= LANES`, and `count` bytes are readable at `from`.
    #[inline(always)]
    unsafe fn read_bytes(self, from: *const u8, count: usize) -> Self::I32 {
        let mut lanes = [0; MOST_LANES];
        for (at, lane) in lanes[..count].iter_mut().enumerate() {
            // SAFETY: `at` is below `count`.
            *lane = i32::from(unsafe { from.add(at).read() });
        }
        self.bits(self.load(bytemuck::cast_slice(&lanes)))
    }

    /// Writes the low byte of the first `count` lanes.
    ///
    /// # Safety
    /// `count <= LANES`, and `count` bytes are writable at `to`.
    #[inline(always)]
    unsafe fn write_bytes(self, to: *mut u8, count: usize, x: Self::I32) {
        let lanes: [i32; MOST_LANES] = bytemuck::cast(self.to_array(self.with_bits(x)));
        for (at, &lane) in lanes[..count].iter().enumerate() {
            // SAFETY: `at` is below `count`.
            unsafe { to.add(at).write(lane as u8) };
        }
    }

    /// Writes the low byte of each lane of two vectors.
    ///
    /// # Safety
    /// `2 × LANES` bytes are writable at `to`.
    #[inline(always)]
    unsafe fn write_two_as_bytes(self, to: *mut u8, x: [Self::I32; 2]) {
        // SAFETY: these are the two runs of `LANES` bytes.
        unsafe {
            self.write_bytes(to, Self::LANES, x[0]);
            self.write_bytes(to.add(Self::LANES), Self::LANES, x[1]);
        }
    }

    /// Writes the low byte of `x + offset` for four vectors, whose lanes fit in 16 bits.
    ///
    /// # Safety
    /// `4 × LANES` bytes are writable at `to`.
    #[inline(always)]
    unsafe fn write_four_as_bytes(self, to: *mut u8, x: [Self::I32; 4], offset: i32) {
        for (at, x) in x.into_iter().enumerate() {
            // SAFETY: this is one of the four runs of `LANES` bytes.
            unsafe { self.write_bytes(to.add(at * Self::LANES), Self::LANES, self.int_add(x, self.splat_int(offset))) };
        }
    }

    /// The low 32 bits of each product.
    #[inline(always)]
    fn int_mul(self, a: Self::I32, b: Self::I32) -> Self::I32 {
        let mut a: [i32; MOST_LANES] = bytemuck::cast(self.to_array(self.with_bits(a)));
        let b: [i32; MOST_LANES] = bytemuck::cast(self.to_array(self.with_bits(b)));
        for lane in 0..Self::LANES {
            a[lane] = a[lane].wrapping_mul(b[lane]);
        }
        self.bits(self.load(bytemuck::cast_slice(&a)))
    }

    /// [`Simd::mul_add`] on vectors in which each pair of lanes holds the bits of one `f64`.
    #[inline(always)]
    fn mul_add_f64(self, a: Self::F32, b: Self::F32, c: Self::F32) -> Self::F32 {
        let [a, b, mut c]: [[f64; MOST_LANES / 2]; 3] =
            bytemuck::cast([self.to_array(a), self.to_array(b), self.to_array(c)]);
        for lane in 0..Self::LANES / 2 {
            c[lane] += a[lane] * b[lane];
        }
        self.load(bytemuck::cast_slice(&c))
    }

    /// The lanes, followed by zeros.
    #[inline(always)]
    fn to_array(self, x: Self::F32) -> [f32; MOST_LANES] {
        let mut lanes = [0.0; MOST_LANES];
        self.store(&mut lanes, x);
        lanes
    }

    #[inline(always)]
    fn zero(self) -> Self::F32 {
        self.splat(0.0)
    }

    #[inline(always)]
    fn neg(self, x: Self::F32) -> Self::F32 {
        self.with_bits(self.int_xor(self.bits(x), self.splat_int(i32::MIN)))
    }

    #[inline(always)]
    fn abs(self, x: Self::F32) -> Self::F32 {
        self.with_bits(self.int_and(self.bits(x), self.splat_int(i32::MAX)))
    }

    /// The first `LANES` floats of `from`, or all of them followed by zeros.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::F32 {
        // SAFETY: either branch reads within the slice.
        unsafe {
            if from.len() >= Self::LANES { self.read(from.as_ptr()) } else { self.read_part(from.as_ptr(), from.len()) }
        }
    }

    /// Stores as many lanes as `to` has room for.
    #[inline(always)]
    fn store(self, to: &mut [f32], x: Self::F32) {
        // SAFETY: either branch writes within the slice.
        unsafe {
            if to.len() >= Self::LANES {
                self.write(to.as_mut_ptr(), x)
            } else {
                self.write_part(to.as_mut_ptr(), to.len(), x)
            }
        }
    }
}

/// Defines casts from a float to an integer.
macro_rules! truncations {
    ($($name:ident($float:ty) -> $integer:ty;)*) => {$(
        /// `as`, in a form that lets a loop run on vectors.
        #[inline(always)]
        pub fn $name(x: $float) -> $integer {
            const LIMIT: $float = -(<$integer>::MIN as $float);
            let within = if x.abs() < LIMIT { x } else { 0.0 };
            // SAFETY: it is finite, and the integer's type holds its integer part.
            let integer = unsafe { within.to_int_unchecked() };
            let integer = if x >= LIMIT { <$integer>::MAX } else { integer };
            if x <= -LIMIT { <$integer>::MIN } else { integer }
        }
    )*};
}

truncations! {
    f32_to_i32(f32) -> i32;
    f32_to_i64(f32) -> i64;
    f64_to_i32(f64) -> i32;
    f64_to_i64(f64) -> i64;
}

/// The first `count` bytes at `from` as a word, the first lowest.
///
/// # Safety
/// `count <= 8`, and `count` bytes are readable at `from`.
#[allow(dead_code, reason = "not every target has vectors of its own")]
#[inline(always)]
unsafe fn read_word(from: *const u8, count: usize) -> u64 {
    // SAFETY: each arm reads `count` bytes.
    unsafe {
        match count {
            8 => u64::from_le(from.cast::<u64>().read_unaligned()),
            4 => u32::from_le(from.cast::<u32>().read_unaligned()).into(),
            _ => (0..count).fold(0, |word, at| word | u64::from(from.add(at).read()) << (8 * at)),
        }
    }
}

/// Writes the first `count` bytes of `word`, the lowest first.
///
/// # Safety
/// `count <= 8`, and `count` bytes are writable at `to`.
#[allow(dead_code, reason = "not every target has vectors of its own")]
#[inline(always)]
unsafe fn write_word(to: *mut u8, count: usize, word: u64) {
    // SAFETY: each arm writes `count` bytes.
    unsafe {
        match count {
            8 => to.cast::<u64>().write_unaligned(word.to_le()),
            4 => to.cast::<u32>().write_unaligned((word as u32).to_le()),
            _ => (0..count).for_each(|at| to.add(at).write((word >> (8 * at)) as u8)),
        }
    }
}

/// Defines methods of [`Simd`] whose bodies are intrinsics that touch no memory of the caller's.
#[allow(unused_macros)]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            // SAFETY: `self` exists only where the CPU has the instruction set.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}
#[allow(unused_imports)]
use intrinsics;

#[cfg(test)]
mod tests {
    #[test]
    fn truncation_is_that_of_a_cast() {
        let edges = [0.0, 0.5, 1.5, 8_388_607.5, 2_147_483_520.0, 2_147_483_648.0, f32::INFINITY];
        let spread = (0..u32::MAX).step_by(65_521).map(f32::from_bits);
        for x in edges.into_iter().flat_map(|x| [x, -x]).chain(spread) {
            assert_eq!((super::f32_to_i32(x), super::f32_to_i64(x)), (x as i32, x as i64), "{x}");
            let wide = f64::from(x) * 0.999_999_999_9;
            assert_eq!((super::f64_to_i32(wide), super::f64_to_i64(wide)), (wide as i32, wide as i64), "{wide}");
        }
    }
}
