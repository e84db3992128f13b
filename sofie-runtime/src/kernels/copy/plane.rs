//! The two-dimensional copy to which every other comes down.

use bytemuck::Pod;

use super::transpose;
use crate::simd::Isa;

/// A copy of `size` rows and columns of words, which need not be aligned.
#[derive(Clone, Copy)]
pub(in crate::kernels) struct Plane<W> {
    pub size: [usize; 2],
    pub from: *const W,
    pub from_strides: [isize; 2],
    pub to: *mut W,
    pub to_strides: [isize; 2],
}

impl<W: Pod> Plane<W> {
    /// # Safety
    /// Here and in every method: each word of `from` is readable, each of `to` is writable, and none is in both.
    pub unsafe fn copy(&self, isa: Isa) {
        // SAFETY: each branch has the strides that its method expects.
        unsafe {
            match (self.from_strides, self.to_strides) {
                ([_, 1], [_, 1]) => self.copy_rows(),
                ([_, 0], [_, 1]) => self.fill_rows(),
                ([1, _], [_, 1]) => transpose::copy(isa, self),
                _ => self.copy_singly(),
            }
        }
    }

    /// The part of `size` that starts at `row` and `column`.
    #[inline(always)]
    pub(super) fn part(&self, [row, column]: [usize; 2], size: [usize; 2]) -> Self {
        let offset = |[down, across]: [isize; 2]| {
            (row as isize).wrapping_mul(down).wrapping_add((column as isize).wrapping_mul(across))
        };
        let (from, to) =
            (self.from.wrapping_offset(offset(self.from_strides)), self.to.wrapping_offset(offset(self.to_strides)));
        Self { size, from, to, ..*self }
    }

    /// Calls `visit` with the first word of each row on either side.
    #[inline(always)]
    fn each_row(&self, visit: impl Fn(*const W, *mut W)) {
        let Self { size: [rows, _], mut from, from_strides, mut to, to_strides } = *self;
        for _ in 0..rows {
            visit(from, to);
            (from, to) = (from.wrapping_offset(from_strides[0]), to.wrapping_offset(to_strides[0]));
        }
    }

    /// Rows are contiguous on both sides.
    unsafe fn copy_rows(&self) {
        let bytes = self.size[1] * size_of::<W>();
        // SAFETY: each branch moves exactly the bytes of a row.
        unsafe {
            match bytes {
                0..4 => self.copy_singly(),
                4..8 => self.copy_ends::<4>(bytes),
                8..16 => self.copy_ends::<8>(bytes),
                16..=32 => self.copy_ends::<16>(bytes),
                33..=64 => self.copy_ends::<32>(bytes),
                65..=128 => self.copy_ends::<64>(bytes),
                _ => self.each_row(|from, to| to.cast::<u8>().copy_from_nonoverlapping(from.cast(), bytes)),
            }
        }
    }

    /// Copies rows of `N` to `2 * N` bytes as their first and last `N`, which needs neither a call nor a branch.
    #[inline(always)]
    unsafe fn copy_ends<const N: usize>(&self, bytes: usize) {
        // SAFETY: both pieces lie inside the row.
        self.each_row(|from, to| unsafe {
            for at in [0, bytes - N] {
                to.cast::<u8>().add(at).copy_from_nonoverlapping(from.cast::<u8>().add(at), N);
            }
        });
    }

    /// Each row repeats one word, and is contiguous in the destination.
    unsafe fn fill_rows(&self) {
        let columns = self.size[1];
        // SAFETY: every write lies inside the row.
        unsafe {
            match columns {
                0..2 => self.copy_singly(),
                2..4 => self.fill_ends::<2>(),
                4..=8 => self.fill_ends::<4>(),
                _ => self.each_row(|from, to| {
                    let word = from.read_unaligned();
                    (0..columns).for_each(|column| to.add(column).write_unaligned(word));
                }),
            }
        }
    }

    /// Fills rows of `N` to `2 * N` words as their first and last `N`.
    #[inline(always)]
    unsafe fn fill_ends<const N: usize>(&self) {
        let last = self.size[1] - N;
        // SAFETY: both pieces lie inside the row.
        self.each_row(|from, to| unsafe {
            let words = [from.read_unaligned(); N];
            for at in [0, last] {
                to.add(at).cast::<[W; N]>().write_unaligned(words);
            }
        });
    }

    /// Any strides. Bands of a few rows keep both sides in the cache, and the inner loop runs along the longer axis.
    #[inline(never)]
    pub(super) unsafe fn copy_singly(&self) {
        const BAND: usize = 128;
        let swap = |[a, b]: [isize; 2]| [b, a];
        let plane = match self.size {
            [rows, columns] if columns < 8 && rows > columns => Self {
                size: [columns, rows],
                from_strides: swap(self.from_strides),
                to_strides: swap(self.to_strides),
                ..*self
            },
            _ => *self,
        };
        let ([rows, columns], from_step, to_step) = (plane.size, plane.from_strides[1], plane.to_strides[1]);
        for start in (0..columns).step_by(BAND) {
            let width = BAND.min(columns - start);
            plane.part([0, start], [rows, width]).each_row(|from, to| {
                for column in 0..width as isize {
                    // SAFETY: the column is in the plane.
                    unsafe {
                        to.offset(column * to_step).write_unaligned(from.offset(column * from_step).read_unaligned())
                    }
                }
            });
        }
    }
}
