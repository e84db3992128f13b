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
    match isa {
        // SAFETY: the instruction set includes the feature.
        Isa::Avx512(_) => return unsafe { with_avx512(x, table, y) },
        // SAFETY: the instruction set includes the feature.
        Isa::Avx2(_) => return unsafe { with_avx2(x, table, y) },
        _ => {}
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

/// A shuffle looks up 16 entries, and gives 0 for a negative index. So in each half of the table an index meets all the
/// rows up to its own, which hold their differences from the row before.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(x: &[u8], table: &[u8; 256], y: &mut [u8]) -> usize {
    use core::arch::x86_64::*;
    // SAFETY: each load moves one row of 16 entries.
    let row =
        |at: usize| _mm256_broadcastsi128_si256(unsafe { _mm_loadu_si128(table[16 * at..][..16].as_ptr().cast()) });
    let differences: [__m256i; 16] =
        core::array::from_fn(|at| if at % 8 == 0 { row(at) } else { _mm256_xor_si256(row(at), row(at - 1)) });
    for (y, x) in y.as_chunks_mut::<32>().0.iter_mut().zip(x.as_chunks::<32>().0) {
        // SAFETY: the load moves one chunk of a vector's length.
        let bytes = unsafe { _mm256_loadu_si256(x.as_ptr().cast()) };
        let mut indices = _mm256_and_si256(bytes, _mm256_set1_epi8(127));
        let (mut low, mut high) = (_mm256_setzero_si256(), _mm256_setzero_si256());
        for at in 0..8 {
            low = _mm256_xor_si256(low, _mm256_shuffle_epi8(differences[at], indices));
            high = _mm256_xor_si256(high, _mm256_shuffle_epi8(differences[8 + at], indices));
            indices = _mm256_sub_epi8(indices, _mm256_set1_epi8(16));
        }
        // SAFETY: the store moves one chunk of a vector's length.
        unsafe { _mm256_storeu_si256(y.as_mut_ptr().cast(), _mm256_blendv_epi8(low, high, bytes)) };
    }
    y.len() / 32 * 32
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
