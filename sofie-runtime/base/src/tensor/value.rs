//! An input or output of a model, whose type is known only at run time.

use super::{AnyView, View};
use crate::Element;

/// An input or output of a `Model`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A tensor.
    Tensor(AnyView<'a>),
    /// A sequence of tensors.
    #[cfg(feature = "alloc")]
    Sequence(&'a [crate::AnyTensor]),
    /// An optional that holds nothing.
    Absent,
}

impl<'a> From<AnyView<'a>> for Value<'a> {
    fn from(view: AnyView<'a>) -> Self {
        Self::Tensor(view)
    }
}

#[cfg(feature = "alloc")]
impl<'a> From<&'a &[crate::AnyTensor]> for Value<'a> {
    fn from(tensors: &'a &[crate::AnyTensor]) -> Self {
        Self::Sequence(tensors)
    }
}

impl<'a, T> From<&'a Option<T>> for Value<'a>
where
    &'a T: Into<Value<'a>>,
{
    fn from(optional: &'a Option<T>) -> Self {
        optional.as_ref().map_or(Self::Absent, Into::into)
    }
}

impl<'a, T: Element, const N: usize> From<&'a View<'_, T, N>> for Value<'a> {
    #[inline]
    fn from(view: &'a View<'_, T, N>) -> Self {
        Self::Tensor(view.erased())
    }
}
