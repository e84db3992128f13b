//! Gathering and scattering, compiled for each instruction set.

use sofie_base::Fault;
use sofie_base::reference::index::{self as plain, Places};

use crate::simd::Cpu;

/// [`plain::gather`]
#[inline]
pub fn gather<T: Copy>(cpu: Cpu, x: &[T], places: impl Places, out: &mut [T]) -> Result<(), Fault> {
    cpu.isa.vectorize(
        #[inline(always)]
        move || plain::gather(x, places, out),
    )
}

/// [`plain::scatter`]
#[inline]
pub fn scatter<T: Copy>(
    cpu: Cpu,
    updates: &[T],
    places: impl Places,
    out: &mut [T],
    combine: impl Fn(T, T) -> T,
) -> Result<(), Fault> {
    cpu.isa.vectorize(
        #[inline(always)]
        move || plain::scatter(updates, places, out, combine),
    )
}
