//! The layout of a packed `k × n` matrix of bytes, which is the same for every instruction set.
//!
//! It is a run of words. A word holds [`GROUP`] signed bytes that follow each other along `k`, and the words lie in
//! panels of [`PANEL`] columns as floats do. After the panels come, each padded to whole panels, the columns' sums less
//! their zero points, the zero points, and the flags. So no generated code depends on the values of the weights.

use crate::Strided;
use crate::packing::gemm::PANEL;

/// Steps of `k` in a word.
pub const GROUP: usize = 4;

/// The flag that `pairs_fit` holds for every word, so that `vpmaddubsw` cannot saturate.
pub const SMALL: i32 = 1;
/// The flag that a zero point is not 0.
pub const ASYMMETRIC: i32 = 2;

/// `u8` or `i8`.
pub trait Byte: bytemuck::Pod + Into<i32> + sealed::Sealed {
    /// What is added to a value to make it unsigned: 0 or 128.
    const BIAS: u8;
}

impl Byte for u8 {
    const BIAS: u8 = 0;
}

impl Byte for i8 {
    const BIAS: u8 = 128;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for u8 {}
    impl Sealed for i8 {}
}

/// The most bytes of scratch memory that a matmul takes for each row of `k` activations.
pub const fn scratch_per_row(k: usize) -> usize {
    (k.div_ceil(GROUP) + 1).saturating_mul(GROUP)
}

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

    let (data, down, across): (&[u8], _, _) = (bytemuck::cast_slice(b.data), b.strides[0], b.strides[1]);
    let mut small = true;
    // Plain loops, because a build script runs this unoptimised.
    for word in 0..depth {
        let (rows, mut column) = (k - word * GROUP, 0);
        while column < n {
            let from = b.offset as isize + (word * GROUP) as isize * down + column as isize * across;
            macro_rules! byte {
                ($row:literal) => {
                    if $row < rows { (data[(from + $row * down) as usize] ^ flip) as i8 as i32 } else { 0 }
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

/// Whether each half of a word, times any two unsigned bytes, sums to an `i16`.
#[inline(always)]
fn pairs_fit([a, b, c, d]: [i32; 4]) -> bool {
    // With opposite signs the sum is within a single byte's range, and so is either term.
    const MOST: i32 = i16::MAX as i32 / u8::MAX as i32;
    let (first, second) = (a + b + MOST, c + d + MOST);
    first as u32 <= 2 * MOST as u32 && second as u32 <= 2 * MOST as u32
}
