//! Allocations as large as a model's tensors, which give an error where others would abort the process.

use std::borrow::Cow;

use bytemuck::Pod;
use bytes::Bytes;
use sofie_base::Fault;
pub use sofie_base::element::{room_for, zeros};

use crate::{Error, Result};

#[doc(hidden)]
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        if fault.is_about_memory() { Self::limit(fault.to_string()) } else { Self::invalid(fault.to_string()) }
    }
}

/// `parts` end to end.
pub fn joined<T: Copy>(parts: &[impl AsRef<[T]>]) -> Result<Vec<T>> {
    let mut all = room_for(parts.iter().map(|part| part.as_ref().len()).sum())?;
    parts.iter().for_each(|part| all.extend_from_slice(part.as_ref()));
    Ok(all)
}

pub fn owned<T: Copy>(elements: Cow<[T]>) -> Result<Vec<T>> {
    match elements {
        Cow::Borrowed(elements) => joined(&[elements]),
        Cow::Owned(elements) => Ok(elements),
    }
}

/// The elements that `bytes` hold, which are copied if they are not aligned.
pub fn aligned<T: Pod>(bytes: &[u8]) -> Result<Cow<'_, [T]>> {
    if let Ok(elements) = bytemuck::try_cast_slice(bytes) {
        return Ok(Cow::Borrowed(elements));
    }
    let mut elements = zeros(bytes.len() / size_of::<T>())?;
    bytemuck::cast_slice_mut(&mut elements).copy_from_slice(bytes);
    Ok(elements.into())
}

/// The bytes of `elements`, which need no copy and keep their alignment.
pub fn into_bytes<T: Pod + Send>(elements: Vec<T>) -> Bytes {
    struct Owner<T>(Vec<T>);

    impl<T: Pod> AsRef<[u8]> for Owner<T> {
        fn as_ref(&self) -> &[u8] {
            bytemuck::cast_slice(&self.0)
        }
    }

    Bytes::from_owner(Owner(elements))
}
