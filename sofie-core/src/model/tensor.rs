//! A tensor whose elements are stored in the model.

use std::sync::Arc;

use bytes::Bytes;
use sofie_base::{AnyTensor, AnyView, Element, ElementType, MAX_RANK};

use crate::{Error, Result};

/// A weight or another constant. Cloning shares the elements.
#[derive(Clone, Debug, PartialEq)]
pub struct InitializedTensor {
    name: String,
    element_type: ElementType,
    shape: Vec<usize>,
    bytes: Bytes,
    strings: Arc<[String]>,
}

impl InitializedTensor {
    /// A tensor that holds a copy of `elements`, in row-major order.
    pub fn new<T: Element>(name: impl Into<String>, shape: &[usize], elements: &[T]) -> Result<Self> {
        let (name, len) = (name.into(), [elements.len()]);
        let view = AnyView::new(elements, &len).map_err(|error| Error::invalid(error.to_string()))?;
        let Some(strings) = view.as_slice::<String>() else {
            return Self::from_bytes(name, T::TYPE, shape, Bytes::copy_from_slice(view.as_bytes().unwrap_or_default()));
        };
        let count = Self::count(&name, T::TYPE, shape)?;
        if count != strings.len() {
            let got = strings.len();
            return Err(Error::invalid(format!(
                "tensor {name:?} of shape {shape:?} needs {count} strings, but has {got}"
            )));
        }
        Ok(Self { name, element_type: T::TYPE, shape: shape.to_vec(), bytes: Bytes::new(), strings: strings.into() })
    }

    /// A tensor that shares `bytes`: little-endian elements in row-major order, with a whole byte for each element of
    /// a type under 8 bits.
    pub fn from_bytes(
        name: impl Into<String>,
        element_type: ElementType,
        shape: &[usize],
        bytes: Bytes,
    ) -> Result<Self> {
        let name = name.into();
        let needed = Self::count(&name, element_type, shape)? * element_type.size();
        if element_type == ElementType::String {
            return Err(Error::invalid(format!("tensor {name:?} holds strings, which cannot be given as bytes")));
        }
        if bytes.len() != needed {
            let got = bytes.len();
            let facts = format!("tensor {name:?} is {element_type}{shape:?} and needs {needed} bytes, but has {got}");
            return Err(Error::invalid(facts));
        }
        let bytes = match element_type {
            ElementType::Bool if bytes.iter().any(|&byte| byte > 1) => bytes.iter().map(|&byte| byte.min(1)).collect(),
            _ => bytes,
        };
        Ok(Self { name, element_type, shape: shape.to_vec(), bytes, strings: Arc::default() })
    }

    /// The number of elements of `shape`, after checking it against the limits on rank and size.
    #[doc(hidden)]
    pub fn count(name: &str, element_type: ElementType, shape: &[usize]) -> Result<usize> {
        if shape.len() > MAX_RANK {
            let rank = shape.len();
            return Err(Error::limit(format!("tensor {name:?} has rank {rank}, but the limit is {MAX_RANK}")));
        }
        let bytes = shape.iter().try_fold(element_type.size(), |bytes, &size| bytes.checked_mul(size.max(1)));
        match bytes.filter(|&bytes| isize::try_from(bytes).is_ok()) {
            Some(_) => Ok(shape.iter().product()),
            None => Err(Error::limit(format!("tensor {name:?} is too large: the size of shape {shape:?} overflows"))),
        }
    }

    /// The same tensor under another name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The tensor's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as [`InitializedTensor::from_bytes`] takes them. Empty for strings.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The elements of a tensor of strings. Empty for any other.
    pub fn strings(&self) -> &[String] {
        &self.strings
    }

    /// A copy of the elements, if they are of type `T`.
    pub fn to_vec<T: Element>(&self) -> Option<Vec<T>> {
        self.to_any().ok()?.view().as_slice().map(<[T]>::to_vec)
    }

    /// A copy as a tensor of the runtime.
    pub fn to_any(&self) -> Result<AnyTensor> {
        match self.element_type {
            ElementType::String => AnyTensor::new(&self.strings, &self.shape),
            element_type => AnyTensor::from_bytes(element_type, &self.bytes, &self.shape),
        }
        .map_err(|error| Error::limit(format!("tensor {:?}: {error}", self.name)))
    }
}
