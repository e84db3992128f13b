//! Copies of strided tensors.
//!
//! The loops are bare, because build scripts run them unoptimised on every weight.

use crate::Strided;
use crate::element::{element_count, locate};

/// Writes the elements of `shape` in `from` to the start of `to`, in row-major order.
///
/// # Panics
/// If `from` does not cover the shape, or `to` is too short for it.
pub fn copy<T: Copy>(shape: &[usize], from: Strided<'_, T>, to: &mut [T]) {
    assert!(from.covers(shape), "the source does not cover the shape");
    let to = &mut to[..element_count(shape).unwrap_or(usize::MAX)];
    if to.is_empty() {
        return;
    }
    // The last two axes that have more than one element, after neighbours that continue each other are merged.
    let (mut outer, mut size, mut strides) = (shape.len(), [1; 2], [0isize; 2]);
    for slot in [1, 0] {
        while let Some(axis) = outer.checked_sub(1) {
            if size[slot] == 1 {
                strides[slot] = from.strides[axis];
            } else if shape[axis] != 1 && from.strides[axis] != strides[slot].wrapping_mul(size[slot] as isize) {
                break;
            }
            (size[slot], outer) = (size[slot] * shape[axis], axis);
        }
    }
    for (index, to) in to.chunks_exact_mut(size[0] * size[1]).enumerate() {
        let offset = locate(index, from.offset, &shape[..outer], &from.strides[..outer]);
        copy_matrix(size, Strided::new(from.data, offset, &strides), to, size[1]);
    }
}

/// Writes the matrix `from` to `to`, whose rows are `pitch` apart.
///
/// # Panics
/// If a side does not hold the matrix.
pub fn copy_matrix<T: Copy>([rows, columns]: [usize; 2], from: Strided<'_, T>, to: &mut [T], pitch: usize) {
    /// Columns that are copied before the next row, so that a transposed source keeps its lines in the cache.
    const BAND: usize = 64;
    let (data, down, across) = (from.data, from.strides[0], from.strides[1]);
    let band = if across == 1 { columns.max(1) } else { BAND };
    for first in (0..columns).step_by(band) {
        let (width, mut row) = (band.min(columns - first), 0);
        while row < rows {
            let start = from.offset as isize + row as isize * down + first as isize * across;
            if across == 1 {
                to[row * pitch..][..width].copy_from_slice(&data[start as usize..][..width]);
            } else {
                let (line, mut column) = (row * pitch + first, 0);
                while column < width {
                    to[line + column] = data[(start + column as isize * across) as usize];
                    column += 1;
                }
            }
            row += 1;
        }
    }
}
