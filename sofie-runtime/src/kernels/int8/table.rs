//! Any function from a byte to a byte, as a table.

use sofie_base::packing::int8::Byte;

use crate::simd::{Cpu, Isa};

/// What an element costs, in the units of [`Cpu::for_work`].
const WORK: usize = 4;

/// Sets each element of `y` to the entry of `table` that the bits of `x` name.
///
/// # Panics
/// If `table` has not 256 entries, or `x` is shorter than `y`.
#[inline]
pub fn translate<X: Byte, Y: Byte>(cpu: Cpu, x: &[X], table: &[Y], y: &mut [Y]) {
    let table = bytemuck::cast_slice(table).try_into().expect("a table has an entry for each byte");
    translate_bytes(cpu, bytemuck::cast_slice(x), table, bytemuck::cast_slice_mut(y));
}

fn translate_bytes(cpu: Cpu, x: &[u8], table: &[u8; 256], y: &mut [u8]) {
    cpu.for_work(y.len().saturating_mul(WORK)).for_each_chunk(y, 1, &mut [(); 0], &|first, y, _| {
        let x = &x[first..][..y.len()];
        let done = in_vectors(cpu.isa, x, table, y);
        for (y, &x) in y[done..].iter_mut().zip(&x[done..]) {
            *y = table[usize::from(x)];
        }
    });
}

/// Translates whole vectors if the CPU can hold the table in registers, and gives the number of bytes that are done.
#[allow(unused_variables)]
fn in_vectors(isa: Isa, x: &[u8], table: &[u8; 256], y: &mut [u8]) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Isa::Avx512(_) = isa {
        // SAFETY: the instruction set includes the feature.
        return unsafe { with_avx512(x, table, y) };
    }
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    if isa == Isa::Neon {
        return with_neon(x, table, y);
    }
    0
}

/// The table is 128 pairs of bytes. A lookup gives the pair, and the lowest bit of the index picks its half.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw")]
fn with_avx512(x: &[u8], table: &[u8; 256], y: &mut [u8]) -> usize {
    use core::arch::x86_64::*;
    // SAFETY: each load moves one chunk of a vector's length.
    let load = |bytes: &[u8; 64]| unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) };
    let quarters = [0, 1, 2, 3].map(|at| load(&table.as_chunks().0[at]));
    // It looks up the low byte of each 16-bit lane, and leaves any bits in the high one.
    let look_up = |indices: __m512i| {
        let pairs = _mm512_srli_epi16::<1>(indices);
        let low = _mm512_permutex2var_epi16(quarters[0], pairs, quarters[1]);
        let high = _mm512_permutex2var_epi16(quarters[2], pairs, quarters[3]);
        let found = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(indices, _mm512_set1_epi16(128)), low, high);
        _mm512_mask_srli_epi16::<8>(found, _mm512_test_epi16_mask(indices, _mm512_set1_epi16(1)), found)
    };
    for (y, x) in y.as_chunks_mut::<64>().0.iter_mut().zip(x.as_chunks().0) {
        let (even, odd) = (look_up(load(x)), _mm512_slli_epi16::<8>(look_up(_mm512_srli_epi16::<8>(load(x)))));
        // SAFETY: the store moves one chunk of a vector's length.
        unsafe { _mm512_storeu_si512(y.as_mut_ptr().cast(), _mm512_mask_blend_epi8(0xAAAA_AAAA_AAAA_AAAA, even, odd)) };
    }
    y.len() / 64 * 64
}

/// Each quarter of the table fills four registers. A lookup past its quarter leaves the lane as it is.
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
fn with_neon(x: &[u8], table: &[u8; 256], y: &mut [u8]) -> usize {
    use core::arch::aarch64::*;
    // SAFETY: the target has NEON, and each load or store moves one chunk of its own length.
    unsafe {
        let quarters = [0, 64, 128, 192].map(|start| vld1q_u8_x4(table[start..][..64].as_ptr()));
        for (y, x) in y.as_chunks_mut::<16>().0.iter_mut().zip(x.as_chunks::<16>().0) {
            let (mut indices, mut found) = (vld1q_u8(x.as_ptr()), vdupq_n_u8(0));
            for quarter in quarters {
                found = vqtbx4q_u8(found, quarter, indices);
                indices = vsubq_u8(indices, vdupq_n_u8(64));
            }
            vst1q_u8(y.as_mut_ptr(), found);
        }
    }
    y.len() / 16 * 16
}
