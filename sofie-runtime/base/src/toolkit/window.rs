//! An image as the columns of its sliding blocks, and back.

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::ops::Add;

use super::assemble::assemble;
use super::threads_for;
use crate::element::element_count;
use crate::reference::im2col;
use crate::reference::window::Axis;
use crate::tensor::Layout;
use crate::{Element, Error, Fault, Tensor, View};

/// A block that slides over the last `D` axes of `[batch, channels, …]`, as that of a convolution does.
///
/// ```
/// # mod sofie_runtime { pub use sofie_base::{Error, View, toolkit as tensors}; }
/// use sofie_runtime::{View, tensors::Window};
///
/// let image = View::new(&[1, 2, 3, 4, 5, 6], [1, 1, 2, 3])?;
/// let columns = Window::new([2, 2]).im2col(image)?;
/// assert_eq!((columns.shape(), columns.as_slice()), ([1, 4, 2], &[1, 2, 2, 3, 4, 5, 5, 6][..]));
/// # Ok::<(), sofie_runtime::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<const D: usize> {
    block: [usize; D],
    strides: [usize; D],
    dilations: [usize; D],
    pads: [[usize; D]; 2],
}

impl<const D: usize> Window<D> {
    /// A block of this size that moves a pixel at a time and stays inside the image.
    pub fn new(block: [usize; D]) -> Self {
        Self { block, strides: [1; D], dilations: [1; D], pads: [[0; D]; 2] }
    }

    /// Sets how far the block moves along each axis.
    #[must_use]
    pub fn strides(self, strides: [usize; D]) -> Self {
        Self { strides, ..self }
    }

    /// Sets how far apart the block's elements lie along each axis.
    #[must_use]
    pub fn dilations(self, dilations: [usize; D]) -> Self {
        Self { dilations, ..self }
    }

    /// Sets the zeros that stand before and after the image along each axis.
    #[must_use]
    pub fn pads(self, before: [usize; D], after: [usize; D]) -> Self {
        Self { pads: [before, after], ..self }
    }

    /// `[batch, channels × block elements, positions]`: a column for each position of the block. `N` is `D + 2`.
    pub fn im2col<T: Element + Default, const N: usize>(&self, image: View<T, N>) -> Result<Tensor<T, 3>, Error> {
        let (axes, shape) = self.over(image.shape)?;
        let mut data = zeros(&shape)?;
        im2col::im2col(&row_major(image)?, &axes, &mut data);
        Tensor::new(data, shape)
    }

    /// The image of this shape in which each pixel is the sum of its copies in `columns`.
    pub fn col2im<T: Element + Copy + Default + Add<Output = T>, const N: usize>(
        &self,
        columns: View<T, 3>,
        shape: [usize; N],
    ) -> Result<Tensor<T, N>, Error> {
        let (axes, needed) = self.over(shape)?;
        if let Some(axis) = (0..3).find(|&axis| columns.shape[axis] != needed[axis]) {
            let facts = [columns.shape[axis], axis, needed[axis]];
            return Err(Error::argument("the columns have size {} on axis {}, but the image needs {}", &facts));
        }
        let mut data = zeros(&shape)?;
        im2col::add_columns(&row_major(columns)?, &axes, &mut data, T::add);
        Tensor::new(data, shape)
    }

    /// How the block moves over an image of this shape, and the shape of the columns.
    fn over<const N: usize>(&self, image: [usize; N]) -> Result<([Axis; D], [usize; 3]), Error> {
        const { assert!(D > 0 && N == D + 2, "an image has a batch, channels, and the axes of the block") };
        let (mut axes, mut shape) = ([Axis::UNIT; D], [image[0], image[1], 1]);
        for (at, axis) in axes.iter_mut().enumerate() {
            let [before, after] = self.pads.map(|pads| pads[at].min(isize::MAX as usize / 2));
            *axis = Axis::new(image[2 + at], 0, self.block[at], before.cast_signed());
            *axis = axis.stride(self.strides[at]).dilation(self.dilations[at]);
            axis.check().map_err(Error::refused)?;
            let (padded, span) = (axis.input + before + after, axis.span(1));
            let too_small =
                || Error::argument("the block spans {} on axis {}, but the image {}", &[span, 2 + at, padded]);
            axis.output = padded.checked_sub(span).ok_or_else(too_small)? / axis.stride + 1;
            axis.check().map_err(Error::refused)?;
            for (size, factor) in shape[1..].iter_mut().zip([axis.kernel, axis.output]) {
                *size = size.checked_mul(factor).ok_or(Error::refused(Fault::OVERFLOW))?;
            }
        }
        Ok((axes, shape))
    }
}

fn zeros<T: Element + Default>(shape: &[usize]) -> Result<Vec<T>, Error> {
    let filled = |len| assemble(threads_for(len), [len, 1], &|range, run| run.push_with(range.len(), |_| T::default()));
    element_count(shape).ok_or(Fault::OVERFLOW).and_then(filled).map_err(Error::refused)
}

fn row_major<T: Element, const N: usize>(view: View<'_, T, N>) -> Result<Cow<'_, [T]>, Error> {
    view.as_slice().map_or_else(|| Ok(view.to_layout(Layout::RowMajor)?.into_vec().into()), |dense| Ok(dense.into()))
}
