//! Allocations whose size comes from a model or an input, and which so must not abort the process.

use alloc::string::String;
use alloc::vec::Vec;

use crate::Fault;

/// An empty vector with room for `len` elements.
pub fn room_for<T>(len: usize) -> Result<Vec<T>, Fault> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| Fault::no_memory(len.saturating_mul(size_of::<T>())))?;
    Ok(vector)
}

/// A vector of `len` zeros. Its pages cost nothing until they are touched.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>, Fault> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Fault::no_memory(len.saturating_mul(size_of::<T>())))
}

/// A copy of a text.
pub fn text(text: &str) -> Result<String, Fault> {
    let mut copy = String::new();
    copy.try_reserve_exact(text.len()).map_err(|_| Fault::no_memory(text.len()))?;
    copy.push_str(text);
    Ok(copy)
}

/// A copy of each text.
pub fn texts<'a>(texts: impl ExactSizeIterator<Item = &'a str>) -> Result<Vec<String>, Fault> {
    let mut copies = room_for(texts.len())?;
    for each in texts {
        copies.push(text(each)?);
    }
    Ok(copies)
}
