//! What a kernel gets besides its operands.

use bytemuck::Pod;
use sofie_base::Fault;
#[cfg(feature = "strings")]
use sofie_base::reference::strings::Strings;

use crate::simd::Cpu;

/// The CPU and the scratch memory of one run.
#[derive(Debug)]
pub struct Context<'a> {
    pub cpu: Cpu,
    /// The part of the arena that is set aside for scratch. It starts on a cache line.
    pub(crate) reserved: &'a mut [u8],
    #[cfg(feature = "alloc")]
    pub(crate) overflow: Option<&'a mut sofie_base::element::Buffer>,
    /// It is there if steps write over a state.
    #[cfg(feature = "alloc")]
    pub(crate) journal: Option<&'a mut super::Journal>,
    #[cfg(feature = "strings")]
    pub(crate) strings: Option<&'a mut Strings>,
    /// Those of a context outside any model.
    #[cfg(feature = "strings")]
    own_strings: Option<alloc::boxed::Box<Strings>>,
    /// The state of the stream of [`Context::draw`], once that has started.
    pub(crate) stream: Option<u64>,
}

impl<'a> Context<'a> {
    /// A context outside any model, whose scratch memory is `buffer`.
    #[cfg(feature = "alloc")]
    pub fn new(cpu: Cpu, buffer: &'a mut sofie_base::element::Buffer) -> Self {
        let mut cx = Self::within(cpu, &mut []);
        cx.overflow = Some(buffer);
        cx
    }

    /// A context whose only scratch memory is `reserved`.
    #[inline]
    pub(crate) fn within(cpu: Cpu, reserved: &'a mut [u8]) -> Self {
        Self {
            cpu,
            reserved,
            #[cfg(feature = "alloc")]
            overflow: None,
            #[cfg(feature = "alloc")]
            journal: None,
            #[cfg(feature = "strings")]
            strings: None,
            #[cfg(feature = "strings")]
            own_strings: None,
            stream: None,
        }
    }

    /// The texts that the handles in tensors of strings stand for.
    #[cfg(feature = "strings")]
    pub fn strings(&mut self) -> &mut Strings {
        self.strings.as_deref_mut().unwrap_or_else(|| self.own_strings.get_or_insert_default())
    }

    /// A seed for a random operator that has none. With `std`, each session's stream starts at a random point.
    pub fn draw(&mut self) -> u64 {
        #[cfg(feature = "std")]
        let start = || core::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        #[cfg(not(feature = "std"))]
        let start = u64::default;
        let state = self.stream.get_or_insert_with(start);
        *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        *state ^ *state >> 32
    }

    /// Keeps elements that are about to be overwritten, in case they are part of a state and the run fails.
    #[inline]
    pub fn save<T: Pod>(&mut self, old: &[T]) -> Result<(), Fault> {
        #[cfg(feature = "alloc")]
        if let Some(journal) = &mut self.journal {
            return journal.save(bytemuck::cast_slice(old));
        }
        let _ = old;
        Ok(())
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
