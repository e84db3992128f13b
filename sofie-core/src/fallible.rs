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
