//! Allocations as large as a model's tensors, which give an error where others would abort the process.

use std::borrow::Cow;

use bytemuck::Pod;
use bytes::Bytes;

use crate::{Error, Result};

fn no_memory<T>(len: usize) -> Error {
    let bytes = len.saturating_mul(size_of::<T>());
    Error::limit(format!("cannot allocate {bytes} bytes: the model is too large for the memory to be had"))
}

/// An empty vector with room for `len` elements.
pub fn room_for<T>(len: usize) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| no_memory::<T>(len))?;
    Ok(vector)
}

pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| no_memory::<T>(len))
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
