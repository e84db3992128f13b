//! Packs a matrix into [panels](sofie_base::packing::gemm) at run time, and reads columns back.

use sofie_base::packing::gemm::{PANEL, packed_len, panel_width};
use sofie_base::reference::gather::position;
use sofie_base::{Fault, Strided};

use super::misfit;
use crate::kernels::copy::Plane;
use crate::simd::Isa;

/// Writes the `k × n` matrix `b` to `out` in panels.
///
/// # Panics
/// If `b` does not cover `[k, n]`, or `out` is not [`packed_len`] long.
pub fn pack(k: usize, n: usize, b: Strided<f32>, out: &mut [f32]) {
    assert!(b.covers(&[k, n]) && out.len() == packed_len(k, n), "the operands do not fit a {k} × {n} matrix");
    let (isa, first) = (Isa::available().next().unwrap_or(Isa::Portable), b.data.as_ptr().wrapping_add(b.offset));
    // SAFETY: both operands are checked above.
    unsafe { pack_from(isa, [k, n], first, [b.strides[0], b.strides[1]], out) }
}

/// # Safety
/// The matrix at `first` is readable, and `out` is [`packed_len`] long.
pub(crate) unsafe fn pack_from(isa: Isa, [k, n]: [usize; 2], first: *const f32, strides: [isize; 2], out: &mut [f32]) {
    /// Rows that are copied to every panel before the next are read, so that a wide matrix is read in order.
    const BAND: usize = 64;
    if out.is_empty() {
        return;
    }
    let (width, panels) = (panel_width(n), n.div_ceil(PANEL));
    if !n.is_multiple_of(PANEL) {
        out[(panels - 1) * k * width..].fill(0.0);
    }
    let band = if strides[1] == 1 { BAND } else { k };
    for row in (0..k).step_by(band) {
        for column in (0..n).step_by(PANEL) {
            let plane = Plane {
                size: [band.min(k - row), PANEL.min(n - column)],
                from: first.wrapping_offset(row as isize * strides[0] + column as isize * strides[1]).cast::<u32>(),
                from_strides: strides,
                to: out[column * k + row * width..].as_mut_ptr().cast(),
                to_strides: [width as isize, 1],
            };
            // SAFETY: the plane lies inside the matrix on one side and inside its panel on the other.
            unsafe { plane.copy(isa) };
        }
    }
}

/// Copies the columns that `indices` name, each as one row of `out`. Negative indices count from the end.
///
/// This is how an embedding table is read when its transpose is also the last layer, so that it is stored once.
pub fn gather_columns([k, n]: [usize; 2], packed: &[f32], indices: &[i64], out: &mut [f32]) -> Result<(), Fault> {
    if packed.len() < packed_len(k, n) || out.len() < indices.len().saturating_mul(k) {
        return Err(misfit([indices.len(), k, n]));
    }
    for (i, &index) in indices.iter().enumerate() {
        let column = position(index, n)?;
        let from = packed.iter().skip(column / PANEL * PANEL * k + column % PANEL).step_by(panel_width(n));
        out[i * k..][..k].iter_mut().zip(from).for_each(|(to, from)| *to = *from);
    }
    Ok(())
}
