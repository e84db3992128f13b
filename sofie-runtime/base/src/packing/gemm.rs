//! The layout of a packed `k × n` matrix, which is the same for every instruction set.
//!
//! The columns are cut into panels of [`PANEL`], each stored row by row, the last padded with zeros. A matrix of 8
//! columns or fewer is one narrower panel, followed by zeros so that [`PANEL`] floats can be read at any of its rows.

use crate::Strided;
use crate::reference::copy::copy_matrix;

/// Columns in a panel: one cache line of floats.
pub const PANEL: usize = 16;

/// Rows in a full tile. Blocks of a multiple of this run fastest.
pub const TILE_ROWS: usize = 6;
/// A multiple of the columns in a full tile, on every instruction set.
pub const STRIP: usize = 64;

/// The most steps of `k` in a block.
pub const DEPTH: usize = 512;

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
    out[(n - n % PANEL) * k..].fill(0.0);
    for column in (0..n).step_by(PANEL) {
        let columns = Strided { offset: b.offset.wrapping_add_signed(column as isize * b.strides[1]), ..b };
        copy_matrix([k, PANEL.min(n - column)], columns, &mut out[column * k..], panel_width(n));
    }
}

/// The most floats of scratch memory that a matmul of two run-time operands takes on each thread.
#[inline]
pub const fn matmul_scratch([m, k, n]: [usize; 3]) -> usize {
    packed_len(k, n).saturating_add(m.saturating_mul(k)).saturating_add(PANEL) / PANEL * PANEL
}

/// The size, a positive multiple of `unit`, that cuts `total` into the fewest near-equal parts of about `most` at most.
#[inline]
pub fn even_share(total: usize, most: usize, unit: usize) -> usize {
    let share = if total <= most { total } else { total.div_ceil(total.div_ceil(most)) };
    share.max(1).next_multiple_of(unit)
}
