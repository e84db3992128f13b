//! The layout of a packed `k × n` matrix, which is the same for every instruction set.
//!
//! The columns are cut into panels of [`PANEL`], each stored row by row, the last padded with zeros. A matrix of 8
//! columns or fewer is one narrower panel, followed by zeros so that [`PANEL`] floats can be read at any of its rows.

use crate::kernels::Strided;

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
    if out.is_empty() {
        return;
    }
    let (width, down, across) = (panel_width(n), b.strides[0], b.strides[1]);
    let panels = n.div_ceil(PANEL);
    if !n.is_multiple_of(PANEL) {
        out[(panels - 1) * k * width..].fill(0.0);
    }
    for (index, panel) in out.chunks_exact_mut(k * width).take(panels).enumerate() {
        let columns = PANEL.min(n - index * PANEL);
        let first = b.data.as_ptr().wrapping_add(b.offset).wrapping_offset((index * PANEL) as isize * across);
        for (row, to) in panel.chunks_exact_mut(width).enumerate() {
            let (from, to) = (first.wrapping_offset(row as isize * down), to.as_mut_ptr());
            // SAFETY: `b` covers these `columns` elements of the row, and `columns <= width`.
            unsafe {
                match (across, columns) {
                    (1, PANEL) => to.copy_from_nonoverlapping(from, PANEL),
                    _ => copy_strided(from, across, to, columns),
                }
            }
        }
    }
}

/// A bare loop, because build scripts run it unoptimised on every weight.
///
/// # Safety
/// `count` floats are readable from `from` in steps of `stride`, and writable at `to`.
#[inline(always)]
unsafe fn copy_strided(from: *const f32, stride: isize, to: *mut f32, count: usize) {
    let mut i = 0;
    while i < count {
        // SAFETY: the caller vouches for the memory.
        unsafe { *to.add(i) = *from.offset(i as isize * stride) };
        i += 1;
    }
}
