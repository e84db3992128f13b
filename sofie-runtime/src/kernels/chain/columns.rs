//! The input of a chain as parts side by side, which is what a `Concat` of `Gather`s makes in a graph network.

use core::ops::Range;

use crate::engine::Fault;
use crate::kernels::Strided;
use crate::kernels::gemm::misfit;
use crate::kernels::gemm::pack::position;
use crate::simd::{Isa, Kernel, Simd};

/// Some adjacent columns of a chain's input.
#[derive(Clone, Copy, Debug)]
pub struct Columns<'a> {
    width: usize,
    x: Strided<'a, f32>,
    /// The rows that `x` has, and which of them each row of the input is.
    picks: Option<(usize, &'a [i64])>,
}

impl<'a> Columns<'a> {
    /// The matrix `x` of `width` columns.
    #[inline]
    pub fn new(width: usize, x: Strided<'a, f32>) -> Self {
        Self { width, x, picks: None }
    }

    /// The rows that `indices` name, of the `rows` that the matrix has. Negative indices count from the end.
    #[inline]
    pub fn picked(self, rows: usize, indices: &'a [i64]) -> Self {
        Self { picks: Some((rows, indices)), ..self }
    }

    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// Checks that this has all the rows of a product of `sizes`.
    pub(super) fn check(&self, sizes: [usize; 3]) -> Result<(), Fault> {
        let rows = self.picks.map_or(sizes[0], |(rows, _)| rows);
        if !self.x.covers(&[rows, self.width]) {
            return Err(misfit(sizes));
        }
        let Some((_, indices)) = self.picks else { return Ok(()) };
        let indices = indices.get(..sizes[0]).ok_or_else(|| misfit(sizes))?;
        // Signs alone show whether all are in `0..rows`, without a branch for each.
        let last = (rows as i64).wrapping_sub(1);
        if indices.iter().fold(last, |signs, &index| signs | index | last.wrapping_sub(index)) >= 0 {
            return Ok(());
        }
        indices.iter().try_for_each(|&index| position(index, rows).map(drop))
    }

    #[inline(always)]
    fn row(&self, row: isize) -> *const f32 {
        self.x.data.as_ptr().wrapping_add(self.x.offset).wrapping_offset(row.wrapping_mul(self.x.strides[0]))
    }

    /// Where the rows from `start` on are, and their stride, if a tile can read them there.
    pub(super) fn in_place(&self, start: usize) -> Option<(*const f32, isize)> {
        (self.picks.is_none() && self.x.strides[1] == 1).then(|| (self.row(start as isize), self.x.strides[0]))
    }
}

/// Copies `rows` of the parts side by side.
///
/// # Safety
/// The parts are [checked](Columns::check) for these rows, and `to` holds as many rows, `stride` apart, of all parts.
pub(super) unsafe fn join(isa: Isa, parts: &[Columns], rows: Range<usize>, to: *mut f32, stride: usize) {
    isa.run(Join { parts, rows, to, stride });
}

struct Join<'a> {
    parts: &'a [Columns<'a>],
    rows: Range<usize>,
    to: *mut f32,
    stride: usize,
}

impl Kernel for Join<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        for &part in self.parts {
            let (width, across) = (part.width, part.x.strides[1]);
            let mut to = self.to;
            for row in self.rows.clone() {
                let from = part.row(match part.picks {
                    Some((rows, indices)) => indices[row] as isize + if indices[row] < 0 { rows as isize } else { 0 },
                    None => row as isize,
                });
                // SAFETY: the caller of `join` vouches for `width` floats on either side.
                unsafe {
                    if across != 1 {
                        (0..width).for_each(|i| *to.add(i) = *from.offset(i as isize * across));
                    } else if width < S::LANES {
                        s.write_part(to, width, s.read_part(from, width));
                    } else {
                        // The last vector overlaps the one before, so that none is partial.
                        let last = width - S::LANES;
                        for i in (0..last).step_by(S::LANES) {
                            s.write(to.add(i), s.read(from.add(i.min(last))));
                        }
                        s.write(to.add(last), s.read(from.add(last)));
                    }
                }
                to = to.wrapping_add(self.stride);
            }
            self.to = self.to.wrapping_add(width);
        }
    }
}
