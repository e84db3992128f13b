//! Packs matrices of bytes that arrive at run time, as the keys and values of a quantised attention do.

use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::int8::{ASYMMETRIC, GROUP, packed_len};

use super::Quantized;
use crate::simd::Cpu;

/// Writes each row-major `k × n` matrix of `b` to `out`, in the layout of [`sofie_base::packing::int8`].
///
/// # Panics
/// If `b` has fewer matrices than `out` has room for.
pub fn pack(cpu: Cpu, [k, n]: [usize; 2], b: Quantized, out: &mut [i32]) {
    let len = packed_len(k, n);
    cpu.for_work(b.bytes.len().saturating_mul(4)).for_each_chunk(out, len, &mut [(); 0], &|first, out, _| {
        for (matrix, out) in (first..).zip(out.chunks_exact_mut(len)) {
            let bytes = &b.bytes[matrix * k * n..][..k * n];
            cpu.isa.vectorize(
                #[inline(always)]
                || pack_matrix([k, n], Quantized { bytes, ..b }, out),
            );
        }
    });
}

#[inline(always)]
fn pack_matrix([k, n]: [usize; 2], b: Quantized, out: &mut [i32]) {
    // The packed bytes are signed, so they and their zero point are 128 less than the unsigned ones.
    let (flip, zero) = (b.flip ^ 128, b.zero - 128);
    let (depth, width) = (k.div_ceil(GROUP), n.next_multiple_of(PANEL));
    let (panels, rest) = out.split_at_mut(depth * width);
    let (totals, rest) = rest.split_at_mut(width);
    let (zeros, flags) = rest.split_at_mut(width);
    for (panel, totals) in totals.as_chunks_mut::<PANEL>().0.iter_mut().enumerate() {
        let (column, mut sums) = (panel * PANEL, [zero.wrapping_mul(k as i32).wrapping_neg(); PANEL]);
        let lines = panels[column * depth..][..PANEL * depth].as_chunks_mut::<PANEL>().0;
        for (line, first) in lines.iter_mut().zip((0..k).step_by(GROUP)) {
            let mut words = [0; PANEL];
            for step in 0..GROUP.min(k - first) {
                let row = &b.bytes[(first + step) * n + column..];
                // Past the last column stand the bytes of the next row, whose sums nobody reads.
                let bytes = row.first_chunk().copied().unwrap_or_else(|| padded(row));
                for lane in 0..PANEL {
                    words[lane] |= i32::from(bytes[lane] ^ flip) << (8 * step);
                    sums[lane] = sums[lane].wrapping_add((bytes[lane] ^ flip).cast_signed().into());
                }
            }
            *line = words;
        }
        *totals = sums;
    }
    zeros.fill(zero);
    flags.fill(if zero == 0 { 0 } else { ASYMMETRIC });
}

fn padded(bytes: &[u8]) -> [u8; PANEL] {
    core::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))
}
