//! Row-major and column-major order.

use super::view::check_length;
use crate::{Error, View};

/// The order in which a tensor's elements lie in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    /// The last index changes fastest, as in C and ONNX.
    #[default]
    RowMajor,
    /// The first index changes fastest, as in Fortran.
    ColumnMajor,
}

impl<'a, T, const N: usize> View<'a, T, N> {
    /// A view of `data`, which must have exactly the elements of `shape` in the order of `layout`.
    pub fn with_layout(data: &'a [T], shape: [usize; N], layout: Layout) -> Result<Self, Error> {
        check_length(&shape, data.len())?;
        Ok(Self::laid_out(data, shape, layout))
    }

    pub(crate) fn laid_out(data: &'a [T], mut shape: [usize; N], layout: Layout) -> Self {
        if layout == Layout::ColumnMajor {
            shape.reverse();
        }
        Self::row_major(data, shape).in_order_of(layout)
    }

    /// The view whose row-major order is this one's order in `layout`.
    pub(crate) fn in_order_of(self, layout: Layout) -> Self {
        if layout == Layout::RowMajor { self } else { self.transposed() }
    }

    /// The view with its axes in reverse order.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }
}
