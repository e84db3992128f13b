//! One loop of a region, and what the driver hands to it.

use crate::simd::Isa;

/// A loop that computes one value from others, element by element.
#[derive(Clone, Copy)]
pub struct Stage {
    /// It returns `false` if it meets a division of an integer by zero.
    ///
    /// # Safety
    /// The operands of the pass have `operand_sizes`, and none is repeated unless the stage `repeats`. They are readable
    /// over the pass's size and its result is writable. An operand either is the result or does not overlap it.
    pub(super) run: unsafe fn(Isa, &Pass) -> bool,
    /// The numbers of the values that it reads.
    pub(super) operands: &'static [u8],
    /// The bytes of an element of each operand, and of the result.
    pub(super) operand_sizes: &'static [u8],
    pub(super) size: usize,
    /// Whether it can read an operand whose rows repeat one element.
    pub(super) repeats: bool,
}

/// The rows of a value in one tile. The elements of each are adjacent, or are one element that is repeated.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub first: *mut u8,
    /// In bytes.
    pub row_stride: isize,
    pub is_repeated: bool,
}

impl Rows {
    /// The first element of a row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> *mut u8 {
        self.first.wrapping_offset(self.row_stride.wrapping_mul(row as isize))
    }
}

/// One stage's work on one tile.
#[derive(Clone, Copy)]
pub(super) struct Pass<'a> {
    values: &'a [Rows],
    operands: &'a [u8],
    pub result: Rows,
    /// Rows and columns, neither of them 0.
    pub size: [usize; 2],
}

impl<'a> Pass<'a> {
    /// Rows that follow each other in every operand and in the result become one.
    #[inline]
    pub fn new(stage: &'a Stage, values: &'a [Rows], result: Rows, [rows, width]: [usize; 2]) -> Self {
        let runs_on =
            |rows: &Rows, size: usize| rows.row_stride == if rows.is_repeated { 0 } else { (width * size) as isize };
        let mut operands = stage.operands.iter().zip(stage.operand_sizes);
        let is_one_row = rows > 1
            && runs_on(&result, stage.size)
            && operands.all(|(&value, &size)| {
                let rows = &values[usize::from(value)];
                runs_on(rows, size.into()) && (stage.repeats || !rows.is_repeated)
            });
        Self {
            values,
            operands: stage.operands,
            result,
            size: if is_one_row { [1, rows * width] } else { [rows, width] },
        }
    }

    #[inline(always)]
    pub fn operand(&self, position: usize) -> Rows {
        self.values[usize::from(self.operands[position])]
    }
}
