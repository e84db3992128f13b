//! Products as dot products, for a B whose columns are adjacent floats and that is used too little to be packed.

use core::ops::Range;

use super::blocking::Gemm;
use crate::simd::{Isa, Kernel, Simd};

/// Part of a product whose column `j` of B is at `b.first + j * column_stride`.
pub(super) struct Dots<'a> {
    pub product: &'a Gemm<'a>,
    pub column_stride: isize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Dots<'_> {
    /// Below this depth, adding up the lanes costs more than the vectors save.
    pub const SHORTEST: usize = 16;

    /// # Safety
    /// As for [`Gemm::part`], with B laid out as this type says.
    pub unsafe fn run(self, isa: Isa) {
        isa.run(Checked(self));
    }
}

/// Only [`Dots::run`] makes one.
struct Checked<'a>(Dots<'a>);

impl Kernel for Checked<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Dots { product, column_stride, rows, columns } = self.0;
        let epilogue = &product.epilogue;
        for column in columns {
            let b = product.b.first.wrapping_offset(column as isize * column_stride);
            for row in rows.clone() {
                let a = product.first.wrapping_offset(row as isize * product.stride);
                let at = row * product.y_stride + column;
                // SAFETY: the row and the column lie inside the product.
                let mut sum = unsafe { dot(s, a, b, product.sizes[1]) };
                if let Some(bias) = epilogue.bias {
                    sum += bias[column];
                }
                if let Some(residual) = epilogue.residual {
                    sum += residual[at];
                }
                if let Some([low, high]) = epilogue.clamp {
                    sum = if low > sum { low } else { sum };
                    sum = if high < sum { high } else { sum };
                }
                // SAFETY: as above.
                unsafe { product.y.add(at).write(sum) };
            }
        }
    }
}

/// # Safety
/// `len` floats are readable at `a` and at `b`.
#[inline(always)]
unsafe fn dot<S: Simd>(s: S, a: *const f32, b: *const f32, len: usize) -> f32 {
    let mut sums = [s.zero(); 4];
    let mut i = 0;
    // SAFETY: every read ends at or before `len`.
    unsafe {
        while len - i >= sums.len() * S::LANES {
            for sum in &mut sums {
                *sum = s.mul_add(s.read(a.add(i)), s.read(b.add(i)), *sum);
                i += S::LANES;
            }
        }
        while len - i >= S::LANES {
            sums[0] = s.mul_add(s.read(a.add(i)), s.read(b.add(i)), sums[0]);
            i += S::LANES;
        }
        if i < len {
            sums[1] = s.mul_add(s.read_part(a.add(i), len - i), s.read_part(b.add(i), len - i), sums[1]);
        }
    }
    s.sum_lanes(s.add(s.add(sums[0], sums[1]), s.add(sums[2], sums[3])))
}
