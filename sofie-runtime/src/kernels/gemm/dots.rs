//! GEMM as dot products, for a B whose columns are adjacent floats and that is used too little to be packed.

use core::ops::Range;

use super::blocking::Gemm;
use crate::simd::{Isa, Kernel, Simd};

/// Part of a GEMM whose column `j` of B is at `b.first + j * column_stride`.
pub(super) struct Dots<'a> {
    pub gemm: &'a Gemm<'a>,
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
        let (gemm, size) = (self.gemm, [self.rows.len(), self.columns.len()]);
        let first = gemm.y.wrapping_add(self.rows.start * gemm.y_stride + self.columns.start);
        isa.run(DotLoop(self));
        if let Some(activation) = gemm.epilogue.activation {
            // SAFETY: these are the results that have just been written.
            unsafe { activation.apply_to_rows(isa, first, size, gemm.y_stride) };
        }
    }
}

/// Only [`Dots::run`] makes one.
struct DotLoop<'a>(Dots<'a>);

impl Kernel for DotLoop<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Dots { gemm, column_stride, rows, columns } = self.0;
        let epilogue = &gemm.epilogue;
        for column in columns {
            let b = gemm.b.first.wrapping_offset(column as isize * column_stride);
            for row in rows.clone() {
                let a = gemm.first.wrapping_offset(row as isize * gemm.stride);
                let at = row * gemm.y_stride + column;
                // SAFETY: the row and the column lie inside the GEMM.
                let mut sum = unsafe { dot(s, a, b, gemm.sizes[1]) };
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
                // SAFETY: the row and the column lie inside the result, and no other thread has them.
                unsafe { gemm.y.add(at).write(sum) };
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
