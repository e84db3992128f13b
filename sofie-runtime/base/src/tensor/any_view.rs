//! A borrowed tensor whose element type and rank are known only at run time.

use super::view::{check_length, check_strides, is_row_major};
use crate::element::{Data, element_count};
use crate::{Element, ElementType, Error, View};

/// A borrowed tensor of any element type and rank.
#[derive(Clone, Copy, Debug)]
pub struct AnyView<'a> {
    pub(crate) element_type: ElementType,
    pub(crate) data: Data<'a>,
    pub(crate) shape: &'a [usize],
    /// `None` if the data is exactly the elements in row-major order.
    pub(crate) strides: Option<Strides<'a>>,
}

/// Where the elements of an [`AnyView`] are in its data.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Strides<'a> {
    pub offset: usize,
    pub steps: &'a [isize],
}

impl<'a> AnyView<'a> {
    /// A view of `data` in row-major order, which must have exactly the elements of `shape`.
    #[inline]
    pub fn new<T: Element>(data: &'a [T], shape: &'a [usize]) -> Result<Self, Error> {
        check_length(shape, data.len())?;
        Ok(Self { element_type: T::TYPE, data: T::erase(data), shape, strides: None })
    }

    /// A view of elements in this machine's byte order and in row-major order. The bytes must be aligned for the type.
    pub fn from_bytes(element_type: ElementType, bytes: &'a [u8], shape: &'a [usize]) -> Result<Self, Error> {
        let size = element_type.size();
        let alignment =
            if matches!(element_type, ElementType::Complex64 | ElementType::Complex128) { size / 2 } else { size };
        if element_type == ElementType::String {
            return Err(Error::argument("a tensor of strings cannot be made from bytes", &[]));
        }
        if !bytes.len().is_multiple_of(size) {
            return Err(Error::argument("{} bytes are not a whole number of {}-byte elements", &[bytes.len(), size]));
        }
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(alignment) {
            return Err(Error::argument("the data is not aligned to {} bytes", &[alignment]));
        }
        if let Some(&byte) = bytes.iter().take_while(|_| element_type == ElementType::Bool).find(|&&byte| byte > 1) {
            return Err(Error::argument("a bool must be 0 or 1, but one is {}", &[byte.into()]));
        }
        check_length(shape, bytes.len() / size)?;
        Ok(Self { element_type, data: Data::Bytes(bytes), shape, strides: None })
    }

    /// A view whose element `[i, j, …]` is `data[offset + i * strides[0] + j * strides[1] + …]`.
    pub fn strided<T: Element>(
        data: &'a [T],
        shape: &'a [usize],
        strides: &'a [isize],
        offset: usize,
    ) -> Result<Self, Error> {
        check_strides(data.len(), offset, strides, shape)?;
        if is_row_major(shape, strides) {
            let len = element_count(shape).unwrap_or(0);
            return Self::new(&data[offset.min(data.len())..][..len], shape);
        }
        let strides = Some(Strides { offset, steps: strides });
        Ok(Self { element_type: T::TYPE, data: T::erase(data), shape, strides })
    }

    /// A view of `data`, which the caller knows to be exactly the elements of `shape` in row-major order.
    #[doc(hidden)]
    #[inline]
    pub fn row_major(element_type: ElementType, data: Data<'a>, shape: &'a [usize]) -> Self {
        Self { element_type, data, shape, strides: None }
    }

    /// The memory that the elements are in, and their places in it unless it is just them in row-major order.
    #[doc(hidden)]
    #[inline]
    pub fn storage(&self) -> (Data<'a>, Option<Strides<'a>>) {
        (self.data, self.strides)
    }

    /// The type of the elements.
    #[inline]
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements, if they are of type `T` and lie in row-major order. Those of a model's outputs always do.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Option<&'a [T]> {
        if self.element_type == T::TYPE && self.strides.is_none() { T::restore(self.data) } else { None }
    }

    /// The bytes of the elements, if they lie in row-major order and are not strings.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        self.data.bytes().filter(|_| self.strides.is_none())
    }

    /// The typed view, if the elements are of type `T` and there are `N` axes.
    #[inline]
    pub fn typed<T: Element, const N: usize>(&self) -> Option<View<'a, T, N>> {
        let data = T::restore(self.data).filter(|_| self.element_type == T::TYPE)?;
        let shape = self.shape.try_into().ok()?;
        Some(match self.strides {
            None => View::row_major(data, shape),
            Some(Strides { offset, steps }) => View { data, offset, shape, strides: steps.try_into().ok()? },
        })
    }
}

impl<T: Element, const N: usize> View<'_, T, N> {
    /// The same tensor without its element type and rank.
    #[doc(hidden)]
    #[inline]
    pub fn erased(&self) -> AnyView<'_> {
        let (data, strides) = match self.as_slice() {
            Some(dense) => (dense, None),
            None => (self.data, Some(Strides { offset: self.offset, steps: &self.strides })),
        };
        AnyView { element_type: T::TYPE, data: T::erase(data), shape: &self.shape, strides }
    }
}
