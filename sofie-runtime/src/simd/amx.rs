//! Intel's AMX: eight tile registers, and instructions that multiply whole tiles of `bf16` or of bytes.
//!
//! Stable Rust has no intrinsics for it. The compiler never uses the tiles, so they keep their values between two `asm!`.

use core::arch::asm;

use super::avx512::Avx512;
use super::isa::is_compiled;
use super::{Aligned, Isa};

/// The rows of a tile, and the most words in each.
pub(crate) const TILE: usize = 16;
/// The rows and the columns of a [`Square`].
pub(crate) const SIDE: usize = 2 * TILE;

/// Two by two tiles of sums, row-major. For bytes each holds the bits of an `i32`.
pub(crate) type Square = Aligned<[f32; SIDE * SIDE]>;

#[cfg(test)]
std::thread_local! {
    /// Lets a test take the ways of a CPU that lacks AMX.
    pub(crate) static WITHOUT_AMX: core::cell::Cell<bool> = const { core::cell::Cell::new(false) };
}

/// Proof that the CPU has AMX for both types and AVX512-BF16, and that this process may use the tiles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Amx(Avx512);

impl Amx {
    #[inline]
    pub fn of(isa: Isa) -> Option<Self> {
        #[cfg(test)]
        if WITHOUT_AMX.get() {
            return None;
        }
        match isa {
            Isa::Avx512(s) if const { is_compiled("avx512") } && is_granted() => Some(Self(s)),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn simd(self) -> Avx512 {
        self.0
    }

    /// Sets the tiles up for steps of `words` words, from 1 to [`TILE`].
    ///
    /// # Safety
    /// This thread has no other [`Tiles`] while the result lives.
    #[inline(always)]
    pub unsafe fn configure(self, words: usize) -> Tiles {
        const FULL: [usize; 2] = [TILE, TILE];
        let (left, right) = ([TILE, words], [words, TILE]);
        // The first byte names the palette. Each tile's bytes in a row are from byte 16 on, and its rows from 48.
        let mut config = Aligned([0u8; 64]);
        config.0[0] = 1;
        for (tile, [rows, words]) in [FULL, FULL, FULL, FULL, left, left, right, right].into_iter().enumerate() {
            (config.0[16 + 2 * tile], config.0[48 + tile]) = (4 * words as u8, rows as u8);
        }
        // SAFETY: `self` proves the instruction, which reads these 64 bytes.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &config, options(readonly, nostack, preserves_flags)) };
        Tiles(core::marker::PhantomData)
    }
}

/// Linux gives a process the tiles only when it asks. Threads of other C libraries have too little stack for the kernels.
#[cfg(all(feature = "std", target_os = "linux", target_env = "gnu", not(miri)))]
fn is_granted() -> bool {
    use core::ffi::c_long;

    unsafe extern "C" {
        fn syscall(number: c_long, ...) -> c_long;
    }
    const ARCH_PRCTL: c_long = 158;
    const REQUEST_PERMISSION: c_long = 0x1023;
    const TILE_DATA: c_long = 18;
    /// AMX-BF16, AMX-TILE and AMX-INT8 in leaf 7 of `cpuid`.
    const FEATURES: u32 = 1 << 22 | 1 << 24 | 1 << 25;

    static GRANTED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    *GRANTED.get_or_init(|| {
        sofie_base::element::cpu::has_avx512_bf16()
            && core::arch::x86_64::__cpuid_count(7, 0).edx & FEATURES == FEATURES
            && std::env::var_os("SOFIE_NO_AMX").is_none_or(|value| value.is_empty())
            // SAFETY: the call touches no memory of this process.
            && unsafe { syscall(ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA) } == 0
    })
}

#[cfg(not(all(feature = "std", target_os = "linux", target_env = "gnu", not(miri))))]
#[inline]
fn is_granted() -> bool {
    false
}

/// The configured tiles of this thread: 0 to 3 are a [`Square`] of sums, 4 and 5 are of A, and 6 and 7 of B.
pub(crate) struct Tiles(core::marker::PhantomData<*const ()>);

/// Two tiles of an operand: where each starts, and the words from one of their rows to the next.
#[derive(Clone, Copy)]
pub(crate) struct TilePair {
    pub starts: [*const f32; 2],
    pub stride: usize,
}

/// Whether the lower and the right tiles of a [`Square`] are in use.
#[derive(Clone, Copy)]
pub(crate) struct Halves {
    pub lower: bool,
    pub right: bool,
}

impl Tiles {
    #[inline(always)]
    pub fn clear(&self) {
        // SAFETY: `self` proves that the tiles are configured.
        unsafe {
            asm!(
                "tilezero tmm0",
                "tilezero tmm1",
                "tilezero tmm2",
                "tilezero tmm3",
                options(nomem, nostack, preserves_flags)
            )
        }
    }

    /// Adds one step of `a × b` to the sums. A word is a pair of `bf16`, or else four bytes, of which B's are signed.
    ///
    /// # Safety
    /// The tiles in use are readable. A row of A may be uninitialised if its sums are never read.
    #[inline(always)]
    pub unsafe fn step<const BF16: bool>(&self, a: TilePair, b: TilePair, Halves { lower, right }: Halves) {
        macro_rules! load {
            ($instruction:literal, $pair:ident[$index:literal]) => {
                asm!(
                    concat!($instruction, ", [{} + {} * 4]"),
                    in(reg) $pair.starts[$index],
                    in(reg) $pair.stride,
                    options(readonly, nostack, preserves_flags)
                )
            };
        }
        macro_rules! multiply {
            ($tiles:literal) => {
                if const { BF16 } {
                    asm!(concat!("tdpbf16ps ", $tiles), options(nomem, nostack, preserves_flags))
                } else {
                    asm!(concat!("tdpbusd ", $tiles), options(nomem, nostack, preserves_flags))
                }
            };
        }
        // SAFETY: `self` proves that the tiles are configured, and only those in use are loaded.
        unsafe {
            // B is loaded with the hint that it passes through, so that A stays in the first-level cache.
            load!("tileloadd tmm4", a[0]);
            load!("tileloaddt1 tmm6", b[0]);
            multiply!("tmm0, tmm4, tmm6");
            if lower {
                load!("tileloadd tmm5", a[1]);
                multiply!("tmm2, tmm5, tmm6");
            }
            if right {
                load!("tileloaddt1 tmm7", b[1]);
                multiply!("tmm1, tmm4, tmm7");
                if lower {
                    multiply!("tmm3, tmm5, tmm7");
                }
            }
        }
    }

    /// Writes the sums that are in use.
    #[inline(always)]
    pub fn store(&self, square: &mut core::mem::MaybeUninit<Square>, Halves { lower, right }: Halves) {
        let first = square.as_mut_ptr().cast::<f32>();
        macro_rules! store {
            ($tile:literal, $offset:expr) => {
                asm!(
                    concat!("tilestored [{} + {} * 4], ", $tile),
                    in(reg) first.add($offset),
                    in(reg) SIDE,
                    options(nostack, preserves_flags)
                )
            };
        }
        // SAFETY: `self` proves that the tiles are configured, and each is a quarter of the square.
        unsafe {
            store!("tmm0", 0);
            if lower {
                store!("tmm2", TILE * SIDE);
            }
            if right {
                store!("tmm1", TILE);
                if lower {
                    store!("tmm3", TILE * SIDE + TILE);
                }
            }
        }
    }
}

impl Drop for Tiles {
    /// Tiles that are released cost nothing when the system switches threads.
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `self` proves the instruction.
        unsafe { asm!("tilerelease", options(nomem, nostack, preserves_flags)) }
    }
}
