//! What a kernel gets besides its operands.

use bytemuck::Pod;

use super::{Cpu, Fault};

/// The CPU and the scratch memory of one run.
#[derive(Debug)]
pub struct Context<'a> {
    pub cpu: Cpu,
    /// The part of the arena that is set aside for scratch. It starts on a cache line.
    pub(super) reserved: &'a mut [u8],
    #[cfg(feature = "alloc")]
    pub(super) overflow: Option<&'a mut super::Buffer>,
}

impl<'a> Context<'a> {
    /// A context outside any model, whose scratch memory is `buffer`.
    #[cfg(feature = "alloc")]
    pub fn new(cpu: Cpu, buffer: &'a mut super::Buffer) -> Self {
        Self { cpu, reserved: &mut [], overflow: Some(buffer) }
    }

    /// `len` elements of unspecified value that start on a cache line.
    #[inline]
    pub fn scratch<T: Pod>(&mut self, len: usize) -> Result<&mut [T], Fault> {
        let bytes = len.checked_mul(size_of::<T>()).ok_or(Fault::OVERFLOW)?;
        if bytes == 0 {
            return Ok(&mut []);
        }
        if bytes <= self.reserved.len() {
            return Ok(bytemuck::cast_slice_mut(&mut self.reserved[..bytes]));
        }
        #[cfg(feature = "alloc")]
        if let Some(buffer) = &mut self.overflow {
            return buffer.grown(bytes).map(bytemuck::cast_slice_mut);
        }
        Err(Fault::no_memory(bytes))
    }
}
