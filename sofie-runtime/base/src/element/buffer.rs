//! Aligned heap memory that only grows.

use alloc::vec::Vec;

use crate::Fault;

/// Bytes that start on a cache line. Growing keeps the contents and can fail.
#[derive(Debug, Default)]
pub struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    const ALIGN: usize = 64;

    /// A copy of `bytes`, perhaps followed by padding.
    pub fn copy_of(bytes: &[u8]) -> Result<Self, Fault> {
        let mut buffer = Self::default();
        buffer.grown(bytes.len())?.copy_from_slice(bytes);
        Ok(buffer)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    /// The bytes. This makes no reference to them, so some may be on loan meanwhile.
    #[inline]
    pub fn as_raw(&mut self) -> *mut [u8] {
        let first = self.bytes.as_mut_ptr().wrapping_add(self.start);
        core::ptr::slice_from_raw_parts_mut(first, self.bytes.len() - self.start)
    }

    /// The first `len` bytes, after growing to hold them.
    #[inline]
    pub fn grown(&mut self, len: usize) -> Result<&mut [u8], Fault> {
        if len > self.bytes().len() {
            self.grow(len)?;
        }
        Ok(&mut self.bytes_mut()[..len])
    }

    /// Grows by half at least, so that appending in a loop takes linear time. Zeroed pages cost nothing until touched.
    #[cold]
    fn grow(&mut self, len: usize) -> Result<(), Fault> {
        let old = self.bytes();
        let total = len.max(old.len() + old.len() / 2).saturating_add(Self::ALIGN - 1);
        let mut bytes: Vec<u8> = bytemuck::try_zeroed_vec(total).map_err(|()| Fault::no_memory(len))?;
        let start = bytes.as_ptr().addr().wrapping_neg() % Self::ALIGN;
        bytes[start..][..old.len()].copy_from_slice(old);
        *self = Self { bytes, start };
        Ok(())
    }
}
