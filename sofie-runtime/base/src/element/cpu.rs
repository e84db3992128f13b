//! Which of the instruction sets that the kernels are written for this CPU has.

/// Whether the CPU has these features of x86. Without `std`, only those that the program is compiled for count.
#[cfg(target_arch = "x86_64")]
macro_rules! has {
    ($($feature:tt),*) => {{
        #[cfg(feature = "std")]
        let present = $(std::is_x86_feature_detected!($feature))&&*;
        #[cfg(not(feature = "std"))]
        let present = cfg!(all($(target_feature = $feature),*));
        present
    }};
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx512() -> bool {
    has!("avx512f", "avx512bw", "avx512dq", "avx512vl")
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx512_bf16() -> bool {
    has!("avx512bf16")
}

#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    has!("avx2", "fma", "f16c")
}

/// The names that `SOFIE_ISA` takes on this CPU, the fastest first.
pub fn instruction_sets() -> impl Iterator<Item = &'static str> {
    let sets = [
        #[cfg(target_arch = "x86_64")]
        has_avx512().then_some("avx512"),
        #[cfg(target_arch = "x86_64")]
        has_avx2().then_some("avx2"),
        cfg!(all(target_arch = "aarch64", target_feature = "neon")).then_some("neon"),
        Some("portable"),
    ];
    sets.into_iter().flatten()
}
