//! Allocations whose size comes from a model or an input, and which so must not abort the process.

use alloc::string::String;
use alloc::vec::Vec;

use crate::engine::Fault;

/// An empty vector with room for `len` elements.
pub fn room_for<T>(len: usize) -> Result<Vec<T>, Fault> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| Fault::no_memory(len.saturating_mul(size_of::<T>())))?;
    Ok(vector)
}

pub fn text(text: &str) -> Result<String, Fault> {
    let mut copy = String::new();
    copy.try_reserve_exact(text.len()).map_err(|_| Fault::no_memory(text.len()))?;
    copy.push_str(text);
    Ok(copy)
}

pub fn texts<'a>(mut texts: impl ExactSizeIterator<Item = &'a str>) -> Result<Vec<String>, Fault> {
    let mut copies = room_for(texts.len())?;
    texts.try_for_each(|each| text(each).map(|copy| copies.push(copy)))?;
    Ok(copies)
}
