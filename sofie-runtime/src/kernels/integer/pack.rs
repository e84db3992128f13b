//! The layout of a packed `k × n` matrix of bytes, which is the same for every instruction set.
//!
//! It is a run of words. A word holds [`GROUP`] signed bytes that follow each other along `k`, and the words lie in
//! panels of [`PANEL`] columns as floats do. After the panels come, each padded to whole panels, the columns' sums less
//! their zero points, the zero points, and the flags. So no generated code depends on the values of the weights.

use super::Byte;
use super::block::Weights;
use crate::kernels::Strided;
use crate::kernels::gemm::PANEL;
use crate::simd::narrow::pairs_fit;

/// Steps of `k` in a word.
pub const GROUP: usize = 4;

/// The flag that every word's pairs are small enough for `vpmaddubsw`.
const SMALL: i32 = 1;
/// The flag that a zero point is not 0.
const ASYMMETRIC: i32 = 2;

/// Words in a packed `k × n` matrix, or `usize::MAX` if that overflows.
#[inline]
pub const fn packed_len(k: usize, n: usize) -> usize {
    n.div_ceil(PANEL).saturating_mul(k.div_ceil(GROUP) + 2).saturating_add(1).saturating_mul(PANEL)
}

/// Writes the `k × n` matrix `b` to `out`. `zeros` has no zero point, one, or one for each column.
///
/// # Panics
/// If `b` does not cover `[k, n]`, `zeros` has another length, or `out` is not [`packed_len`] long.
pub fn pack<T: Byte>(k: usize, n: usize, b: Strided<T>, zeros: &[T], out: &mut [i32]) {
    let fits = b.covers(&[k, n]) && (zeros.len() <= 1 || zeros.len() == n) && out.len() == packed_len(k, n);
    assert!(fits, "the operands do not fit a {k} × {n} matrix");
    // Unsigned bytes and their zero points both lose 128, which leaves every difference as it is.
    let flip = T::BIAS ^ 128;
    let (depth, width) = (k.div_ceil(GROUP), n.next_multiple_of(PANEL));
    out.fill(0);
    let (panels, rest) = out.split_at_mut(depth * width);
    let (totals, rest) = rest.split_at_mut(width);
    let (points, flags) = rest.split_at_mut(width);

    let (first, down, across) = (b.data.as_ptr().wrapping_add(b.offset).cast::<u8>(), b.strides[0], b.strides[1]);
    let mut small = true;
    // Plain loops, because a build script runs this unoptimised.
    for word in 0..depth {
        let (rows, mut column) = (k - word * GROUP, 0);
        while column < n {
            let from = first.wrapping_offset((word * GROUP) as isize * down + column as isize * across);
            macro_rules! byte {
                ($row:literal) => {
                    // SAFETY: the element lies inside the matrix, which `b` covers.
                    if $row < rows { (unsafe { *from.offset($row * down) } ^ flip) as i8 as i32 } else { 0 }
                };
            }
            let bytes = [byte!(0), byte!(1), byte!(2), byte!(3)];
            panels[(column / PANEL * depth + word) * PANEL + column % PANEL] =
                bytes[0] & 255 | (bytes[1] & 255) << 8 | (bytes[2] & 255) << 16 | bytes[3] << 24;
            totals[column] = totals[column].wrapping_add(bytes[0] + bytes[1] + bytes[2] + bytes[3]);
            small = small && pairs_fit(bytes);
            column += 1;
        }
    }
    for (column, (total, point)) in totals.iter_mut().zip(&mut points[..n]).enumerate() {
        *point = zeros.get(column).or(zeros.first()).map_or(0, |&zero| zero.into()) - i32::from(flip);
        *total = total.wrapping_sub(point.wrapping_mul(k as i32));
    }
    flags[0] = if small { SMALL } else { 0 } | if points.iter().any(|&point| point != 0) { ASYMMETRIC } else { 0 };
}

impl Weights {
    /// The `k × n` matrix that [`pack`] wrote, or `None` if `packed` is too short.
    #[inline]
    pub fn packed(packed: &[i32], k: usize, n: usize) -> Option<Self> {
        let flags = packed.get(..packed_len(k, n))?[packed_len(k, n) - PANEL];
        let (depth, width) = (k.div_ceil(GROUP), n.next_multiple_of(PANEL));
        let totals = packed[depth * width..].as_ptr();
        let zeros = if flags & ASYMMETRIC != 0 { totals.wrapping_add(width) } else { core::ptr::null() };
        Some(Self { first: packed.as_ptr(), panel: depth * PANEL, totals, zeros, small: flags & SMALL != 0 })
    }
}
