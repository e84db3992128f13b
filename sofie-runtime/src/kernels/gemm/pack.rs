//! The layout of a packed `k × n` matrix, which is the same for every instruction set.
//!
//! The columns are cut into panels of [`PANEL`], each stored row by row, the last padded with zeros. A matrix of 8
//! columns or fewer is one narrower panel, followed by zeros so that [`PANEL`] floats can be read at any of its rows.

use super::misfit;
use crate::engine::Fault;
use crate::kernels::Strided;
use crate::kernels::copy::Plane;
use crate::simd::Isa;

/// Columns in a panel: one cache line of floats.
pub const PANEL: usize = 16;

/// Floats from one row of a panel to the next, in a matrix of `n` columns.
#[inline]
pub const fn panel_width(n: usize) -> usize {
    if n < PANEL { n.next_power_of_two() } else { PANEL }
}

/// Floats in a packed `k × n` matrix, or `usize::MAX` if that overflows.
#[inline]
pub const fn packed_len(k: usize, n: usize) -> usize {
    if k == 0 || n == 0 {
        return 0;
    }
    let width = panel_width(n);
    n.div_ceil(PANEL).saturating_mul(width).saturating_mul(k).saturating_add(PANEL - width)
}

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

/// The position that `index` names on an axis of `size`.
#[inline]
pub(crate) fn position(index: i64, size: usize) -> Result<usize, Fault> {
    let from_start = if index < 0 { index.wrapping_add(size as i64) } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < size).ok_or_else(|| Fault::index(index, size))
}
