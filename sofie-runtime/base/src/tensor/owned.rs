//! Tensors that own their elements.

use alloc::string::String;
use alloc::vec::Vec;
use core::ops::Index;

use super::Layout;
use super::view::check_length;
use crate::element::{Buffer, Data, texts};
use crate::tensor::Cause;
use crate::{AnyView, Element, ElementType, Error, View};

/// Owned elements of type `T`, as a tensor of `N` axes. It is row-major unless another [`Layout`] is asked for.
#[derive(Clone, Debug)]
pub struct Tensor<T, const N: usize> {
    pub(crate) data: Vec<T>,
    pub(crate) shape: [usize; N],
    pub(crate) layout: Layout,
}

impl<T, const N: usize> Tensor<T, N> {
    /// A tensor of `data`, which must have exactly the elements of `shape` in row-major order.
    pub fn new(data: Vec<T>, shape: [usize; N]) -> Result<Self, Error> {
        Self::with_layout(data, shape, Layout::RowMajor)
    }

    /// A tensor of `data`, which must have exactly the elements of `shape` in the order of `layout`.
    pub fn with_layout(data: Vec<T>, shape: [usize; N], layout: Layout) -> Result<Self, Error> {
        check_length(&shape, data.len())?;
        Ok(Self { data, shape, layout })
    }

    /// The order of the elements in memory.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The size of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// A view of the whole tensor.
    pub fn view(&self) -> View<'_, T, N> {
        View::laid_out(&self.data, self.shape, self.layout)
    }

    /// The elements in the order of the layout.
    pub fn as_slice(&self) -> &[T] {
        &self.data
    }

    /// The elements in the order of the layout.
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// The elements in the order of the layout.
    pub fn into_vec(self) -> Vec<T> {
        self.data
    }
}

/// Compares the shapes and the elements at each index, whatever the layouts.
impl<T: PartialEq, const N: usize> PartialEq for Tensor<T, N> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape && self.view().iter().eq(other.view().iter())
    }
}

impl<T, const N: usize> Index<[usize; N]> for Tensor<T, N> {
    type Output = T;

    /// Panics if the index is out of range, as a slice does.
    fn index(&self, index: [usize; N]) -> &T {
        self.view().get(index).unwrap_or_else(|| panic!("index {index:?} is out of range for shape {:?}", self.shape))
    }
}

impl<'a, T, const N: usize> From<&'a Tensor<T, N>> for View<'a, T, N> {
    fn from(tensor: &'a Tensor<T, N>) -> Self {
        tensor.view()
    }
}

/// An owned tensor of any element type and rank, in row-major order.
#[derive(Clone, Debug)]
pub struct AnyTensor {
    element_type: ElementType,
    shape: Vec<usize>,
    elements: alloc::sync::Arc<Elements>,
}

#[derive(Debug)]
enum Elements {
    Bytes { buffer: Buffer, len: usize },
    Strings(Vec<String>),
}

impl AnyTensor {
    /// A copy of `data`, which must have exactly the elements of `shape`.
    pub fn new<T: Element>(data: &[T], shape: &[usize]) -> Result<Self, Error> {
        check_length(shape, data.len())?;
        Self::copy_of(T::TYPE, T::erase(data), shape)
    }

    /// A copy of elements in this machine's byte order. The bytes need not be aligned.
    pub fn from_bytes(element_type: ElementType, bytes: &[u8], shape: &[usize]) -> Result<Self, Error> {
        let tensor = Self::copy_of(element_type, Data::Bytes(bytes), shape)?;
        AnyView::from_bytes(element_type, tensor.view().as_bytes().unwrap_or_default(), shape)?;
        Ok(tensor)
    }

    #[doc(hidden)]
    pub fn copy_of(element_type: ElementType, data: Data<'_>, shape: &[usize]) -> Result<Self, Error> {
        let elements = match data {
            Data::Strings(strings) => texts(strings.iter().map(String::as_str)).map(Elements::Strings),
            Data::Bytes(bytes) => Buffer::copy_of(bytes).map(|buffer| Elements::Bytes { buffer, len: bytes.len() }),
        };
        let elements = elements.map_err(|fault| Error(Cause::Argument(fault)))?;
        Ok(Self { element_type, shape: shape.to_vec(), elements: elements.into() })
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// A view of the whole tensor.
    pub fn view(&self) -> AnyView<'_> {
        let data = match &*self.elements {
            Elements::Bytes { buffer, len } => Data::Bytes(&buffer.bytes()[..*len]),
            Elements::Strings(strings) => Data::Strings(strings),
        };
        AnyView { element_type: self.element_type, data, shape: &self.shape, strides: None }
    }
}
