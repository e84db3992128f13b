//! The choice of instruction set, made once and then carried as a value.

#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
use super::neon::Neon;
use super::{Kernel, Simd};
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};

/// What [`Isa::Portable`] runs: all that the target has without asking. A WebAssembly module cannot ask, so it holds
/// one copy of each kernel.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
const BASELINE: super::simd128::Simd128 = super::simd128::Simd128;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
const BASELINE: super::sse2::Sse2 = super::sse2::Sse2;
#[cfg(not(any(
    all(target_arch = "wasm32", target_feature = "simd128"),
    all(target_arch = "x86_64", target_feature = "sse2")
)))]
const BASELINE: super::portable::Portable<4, 16> = super::portable::Portable;

/// Whether the kernels are compiled for the instruction set of this name. `sofie run` compiles them for one alone.
pub(super) const fn is_compiled(name: &str) -> bool {
    match option_env!("SOFIE_COMPILE_ONLY_ISA") {
        Some(only) => only.eq_ignore_ascii_case(name) || only.is_empty(),
        None => true,
    }
}

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isa {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    Neon,
    Portable,
    /// The geometry of AVX-512 on plain arrays.
    #[cfg(test)]
    Wide,
}

impl Isa {
    /// Every instruction set of this CPU, the fastest first.
    pub fn available() -> impl Iterator<Item = Isa> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Isa::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Isa::Avx2),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Some(Isa::Neon),
            Some(Isa::Portable),
            #[cfg(test)]
            Some(Isa::Wide),
        ];
        sets.into_iter().flatten().filter(|isa| is_compiled(isa.name()))
    }

    /// The instruction set that `SOFIE_ISA` names, or else the fastest. `None` if it names one that the CPU lacks.
    pub fn detect() -> Option<Isa> {
        #[cfg(feature = "std")]
        {
            static CHOSEN: std::sync::OnceLock<Option<Isa>> = std::sync::OnceLock::new();
            *CHOSEN.get_or_init(|| {
                let wanted = std::env::var_os("SOFIE_ISA").filter(|name| !name.is_empty());
                Isa::available().find(|isa| wanted.as_ref().is_none_or(|name| name == isa.name()))
            })
        }
        #[cfg(not(feature = "std"))]
        Isa::available().next()
    }

    /// The name that `SOFIE_ISA` takes.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => "avx2",
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Isa::Neon => "neon",
            Isa::Portable => "portable",
            #[cfg(test)]
            Isa::Wide => "wide",
        }
    }

    /// Runs plain loops that the compiler may vectorise with this instruction set.
    ///
    /// The closure and all that it calls are `#[inline(always)]`, as for a [`Kernel`].
    #[inline(always)]
    pub fn vectorize<T>(self, loops: impl FnOnce() -> T) -> T {
        struct Loops<F>(F);

        impl<T, F: FnOnce() -> T> Kernel for Loops<F> {
            type Output = T;

            #[inline(always)]
            fn run<S: Simd>(self, _: S) -> T {
                self.0()
            }
        }

        self.run(Loops(loops))
    }

    /// Whether this CPU's vectors multiply `bf16`, and faster than `f32`. AMD's do, and Intel's are slower at it.
    #[inline]
    pub(crate) fn gains_by_bf16(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(s) => is_compiled("avx512") && s.has_bf16() && (cfg!(test) || s.is_of_amd()),
            #[cfg(test)]
            Isa::Wide => true,
            _ => false,
        }
    }

    /// [`Isa::run`] with the instructions for `bf16`.
    ///
    /// # Safety
    /// [`Isa::gains_by_bf16`] holds.
    #[inline(always)]
    pub(crate) unsafe fn run_bf16<K: Kernel>(self, _kernel: K) -> K::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `Isa::gains_by_bf16` has asked this very value.
            Isa::Avx512(s) if const { is_compiled("avx512") } => unsafe { s.call_bf16(_kernel) },
            #[cfg(test)]
            Isa::Wide => super::portable::Portable::<16, 32>.call(_kernel),
            _ => unreachable!("this instruction set has no bf16"),
        }
    }

    /// Runs the copy of `kernel` that is compiled for this instruction set.
    #[inline(always)]
    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(s) if const { is_compiled("avx512") } => s.call(kernel),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(s) if const { is_compiled("avx2") } => s.call(kernel),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Isa::Neon if const { is_compiled("neon") } => Neon.call(kernel),
            Isa::Portable if const { is_compiled("portable") } => BASELINE.call(kernel),
            #[cfg(test)]
            Isa::Wide => super::portable::Portable::<16, 32>.call(kernel),
            _ => unreachable!("only the sets that are compiled are available"),
        }
    }
}
