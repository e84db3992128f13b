//! Vector operations on bytes and half floats, where CPUs of one instruction set differ from each other.

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod arm;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "x86_64")]
use super::isa::is_compiled;
use super::{Isa, Kernel, MOST_LANES, Simd};

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::Widened;

#[cfg(test)]
std::thread_local! {
    /// Lets a test take the ways of a CPU that lacks VNNI, or Arm's dot products.
    pub(crate) static WITHOUT_VNNI: core::cell::Cell<bool> = const { core::cell::Cell::new(false) };
}

pub(crate) type Floats<N> = <<N as LowPrecision>::Simd as Simd>::F32;
pub(crate) type Words<N> = <<N as LowPrecision>::Simd as Simd>::I32;

/// Like [`Kernel`], with the operations of [`LowPrecision`].
pub(crate) trait LowPrecisionKernel {
    /// Implementations are `#[inline(always)]`.
    fn run<N: LowPrecision>(self, n: N);
}

/// An instruction set, and one way to multiply bytes on it. A word is four bytes in memory order.
pub(crate) trait LowPrecision: Copy {
    type Simd: Simd;
    /// A vector of words, made ready for [`LowPrecision::dot`].
    type Factor: Copy;
    /// Whether [`LowPrecision::dot`] leaves registers for a tile of six rows.
    const ROOMY: bool;
    /// Whether [`LowPrecision::unsigned`] takes 128 from each byte, which the kernel must make up for.
    const SHIFTS: bool = false;
    /// Whether [`LowPrecision::dot_lane`] is one instruction.
    const DOTS_BY_LANE: bool = false;
    /// How many results of [`LowPrecision::dot_nibbles`] one sum can take.
    const MOST_NIBBLE_DOTS: usize = usize::MAX;

    fn simd(self) -> Self::Simd;
    /// Runs `kernel` in a function of its own that is compiled for these instructions.
    fn call<K: LowPrecisionKernel>(self, kernel: K);

    /// One word of unsigned bytes in every lane.
    fn unsigned(self, word: i32) -> Self::Factor;
    fn signed(self, words: Words<Self>) -> Self::Factor;
    /// Adds the four products of each lane's bytes to `sums`.
    fn dot(self, sums: Words<Self>, unsigned: Self::Factor, signed: Self::Factor) -> Words<Self>;

    /// [`LowPrecision::dot`] with the unsigned word in one of the first four lanes of `words`.
    #[inline(always)]
    fn dot_lane(self, sums: Words<Self>, words: Words<Self>, lane: usize, signed: Self::Factor) -> Words<Self> {
        let (s, mut lanes) = (self.simd(), [0.0; MOST_LANES]);
        s.store(&mut lanes, s.with_bits(words));
        self.dot(sums, self.unsigned(lanes[lane].to_bits() as i32), signed)
    }

    /// [`LowPrecision::unsigned`] for a word of its own in each lane, whose bytes are all below 128. It never shifts.
    #[inline(always)]
    fn small_unsigned(self, words: Words<Self>) -> Self::Factor {
        self.signed(words)
    }

    /// [`LowPrecision::dot`] for unsigned bytes below 16. Sums start at 0, and end in [`LowPrecision::nibble_total`].
    #[inline(always)]
    fn dot_nibbles(self, sums: Words<Self>, nibbles: Self::Factor, signed: Self::Factor) -> Words<Self> {
        self.dot(sums, nibbles, signed)
    }

    /// The integers that sums of [`LowPrecision::dot_nibbles`] stand for.
    #[inline(always)]
    fn nibble_total(self, sums: Words<Self>) -> Words<Self> {
        sums
    }

    /// Widens the bits of `f16` values.
    ///
    /// # Safety
    /// `LANES` of them are readable at `from`.
    unsafe fn read_halves(self, from: *const u16) -> Floats<Self>;
}

/// Runs `kernel` with a [`LowPrecision::dot`] that is exact for any bytes, but is not the fastest.
#[inline(always)]
pub(crate) fn run<K: LowPrecisionKernel>(isa: Isa, kernel: K) {
    struct Fallback<K>(K);

    impl<K: LowPrecisionKernel> Kernel for Fallback<K> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, s: S) {
            // Sets with a `LowPrecision` of their own never get here, and this keeps their copy from being compiled.
            if const { cfg!(test) || (S::LANES == 4 && S::REGISTERS == 16 && !cfg!(target_feature = "simd128")) } {
                self.0.run(AsFloats(s));
            }
        }
    }

    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(s) if const { is_compiled("avx512") } => x86::Widened(s).call(kernel),
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(s) if const { is_compiled("avx2") } => x86::Widened(s).call(kernel),
        #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
        Isa::Neon => arm::Widened.call(kernel),
        #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
        Isa::Portable => LowPrecision::call(super::simd128::Simd128, kernel),
        #[allow(unreachable_patterns)]
        _ => isa.run(Fallback(kernel)),
    }
}

/// Runs `kernel` with the fastest exact [`LowPrecision::dot`]. `small` promises that no pair of its signed bytes
/// can saturate a sum of 16 bits.
#[inline(always)]
pub(crate) fn run_dots<K: LowPrecisionKernel>(isa: Isa, small: bool, kernel: K) {
    #[cfg(target_arch = "x86_64")]
    let Some(kernel) = x86::run_dots(isa, small, kernel) else { return };
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    let Some(kernel) = (if isa == Isa::Neon { arm::run_dots(kernel) } else { Some(kernel) }) else { return };
    let _ = small;
    run(isa, kernel);
}

/// Works on any instruction set. Four products of bytes sum to less than 2^24, so floats hold them exactly.
#[derive(Clone, Copy)]
struct AsFloats<S>(S);

impl<S: Simd> AsFloats<S> {
    #[inline(always)]
    fn vector(self, lanes: [i32; MOST_LANES]) -> S::I32 {
        self.0.bits(self.0.load(bytemuck::cast_slice(&lanes)))
    }

    #[inline(always)]
    fn byte(self, words: S::I32, index: i32) -> S::F32 {
        self.0.int_to_float(self.0.shift_right(self.0.shift_left(words, 24 - 8 * index), 24))
    }
}

impl<S: Simd> LowPrecision for AsFloats<S> {
    type Simd = S;
    type Factor = [S::F32; 4];
    const ROOMY: bool = false;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn call<K: LowPrecisionKernel>(self, kernel: K) {
        struct Wrapped<K>(K);

        impl<K: LowPrecisionKernel> Kernel for Wrapped<K> {
            type Output = ();

            #[inline(always)]
            fn run<S: Simd>(self, s: S) {
                self.0.run(AsFloats(s));
            }
        }

        self.0.call(Wrapped(kernel));
    }

    #[inline(always)]
    fn unsigned(self, word: i32) -> Self::Factor {
        let (s, [a, b, c, d]) = (self.0, word.to_le_bytes());
        [s.splat(a.into()), s.splat(b.into()), s.splat(c.into()), s.splat(d.into())]
    }

    #[inline(always)]
    fn signed(self, words: S::I32) -> Self::Factor {
        [self.byte(words, 0), self.byte(words, 1), self.byte(words, 2), self.byte(words, 3)]
    }

    #[inline(always)]
    fn dot(self, sums: S::I32, a: Self::Factor, b: Self::Factor) -> S::I32 {
        let s = self.0;
        let sum = s.mul_add(a[3], b[3], s.mul_add(a[2], b[2], s.mul_add(a[1], b[1], s.mul(a[0], b[0]))));
        // In a float between 2^23 and 2^24, the low bits count whole numbers.
        let anchor = s.splat((3 << 22) as f32);
        s.int_add(sums, s.int_sub(s.bits(s.add(sum, anchor)), s.bits(anchor)))
    }

    #[inline(always)]
    unsafe fn read_halves(self, from: *const u16) -> S::F32 {
        let (s, mut lanes) = (self.0, [0; MOST_LANES]);
        for (i, lane) in lanes[..S::LANES].iter_mut().enumerate() {
            // SAFETY: the contract of `read_halves` makes one `u16` for each lane readable at `from`.
            *lane = i32::from(unsafe { from.add(i).read() });
        }
        widen_halves(s, self.vector(lanes))
    }
}

/// The floats whose bits as `f16` are the low half of each lane.
#[inline(always)]
fn widen_halves<S: Simd>(s: S, bits: S::I32) -> S::F32 {
    // The exponent's bias changes by a multiplication, which also normalises subnormal values.
    let shifted = s.shift_left(s.int_and(bits, s.splat_int(0x7FFF)), 13);
    let finite = s.mul(s.with_bits(shifted), s.splat(f32::from_bits((127 + 112) << 23)));
    let special = s.with_bits(s.int_add(shifted, s.splat_int((255 - 31) << 23)));
    let magnitude = s.select(s.lt(finite, s.splat(65536.0)), finite, special);
    s.with_bits(s.int_xor(s.bits(magnitude), s.shift_left(s.int_and(bits, s.splat_int(0x8000)), 16)))
}
