//! The weights file: the check of its header, and its bytes once they are loaded.

use sofie_base::Fault;
use sofie_base::packing::{HEADER_BYTES, MAGIC, header};
use sofie_base::tensor::Cause;

use super::Graph;
use crate::Error;

/// Refuses weights that were not made for the code of `graph`.
pub(super) fn check(graph: &Graph, bytes: &[u8]) -> Result<(), Error> {
    let lengths = [bytes.len(), graph.weight_bytes].map(|len| len as i64);
    let message = match bytes.get(..HEADER_BYTES) {
        _ if !MAGIC.iter().zip(bytes).all(|(a, b)| a == b) => "this is not a weights file that sofie generated",
        Some(found) if found != header(graph.layout, graph.weight_bytes) => {
            "the weights are for another layout: generate them from a model of the same architecture, with the same \
             options and version of sofie"
        }
        _ if bytes.len() < graph.weight_bytes => "the weights are truncated: they have {} of {} bytes",
        _ if bytes.len() > graph.weight_bytes => "the weights are too long: they have {} bytes instead of {}",
        _ => return Ok(()),
    };
    Err(Error(Cause::Weights(Fault::new(message, &lengths))))
}

#[cfg(feature = "alloc")]
pub use loaded::Weights;

#[cfg(feature = "alloc")]
mod loaded {
    use alloc::sync::Arc;

    use super::{Cause, Error};
    use sofie_base::element::Buffer;

    /// The contents of a `.weights` file, for a generated `Session::with_weights`. Clones share the memory.
    #[derive(Clone)]
    pub struct Weights(Source);

    #[derive(Clone)]
    enum Source {
        Embedded(&'static [u8]),
        Copied(Arc<Buffer>, usize),
        #[cfg(feature = "mmap")]
        Mapped(Arc<memmap2::Mmap>),
    }

    impl Weights {
        pub(crate) fn embedded(bytes: &'static [u8]) -> Self {
            Self(Source::Embedded(bytes))
        }

        /// A copy of `bytes`.
        pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
            let buffer = Buffer::copy_of(bytes).map_err(|fault| Error(Cause::Argument(fault)))?;
            Ok(Self(Source::Copied(buffer.into(), bytes.len())))
        }

        /// Reads a file into memory.
        #[cfg(feature = "std")]
        pub fn read(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
            use std::io::{ErrorKind::OutOfMemory, Read};
            let (mut file, mut buffer) = (std::fs::File::open(path)?, Buffer::default());
            let len = usize::try_from(file.metadata()?.len()).map_err(|_| OutOfMemory)?;
            file.read_exact(buffer.grown(len).map_err(|_| OutOfMemory)?)?;
            Ok(Self(Source::Copied(buffer.into(), len)))
        }

        /// Maps a file into memory. Its pages are read when they are first used, and processes share them.
        ///
        /// # Safety
        /// The file must not be written to or truncated while it is mapped. Renaming another over it, which is how
        /// sofie writes files, does no harm.
        #[cfg(feature = "mmap")]
        #[allow(unsafe_code)]
        pub unsafe fn map(path: impl AsRef<std::path::Path>) -> std::io::Result<Self> {
            // SAFETY: the contract of this function keeps the file unchanged while it is mapped.
            let map = unsafe { memmap2::Mmap::map(&std::fs::File::open(path)?) }?;
            Ok(Self(Source::Mapped(map.into())))
        }

        #[inline]
        pub(crate) fn bytes(&self) -> &[u8] {
            match &self.0 {
                Source::Embedded(bytes) => bytes,
                Source::Copied(buffer, len) => &buffer.bytes()[..*len],
                #[cfg(feature = "mmap")]
                Source::Mapped(map) => map,
            }
        }
    }

    impl core::fmt::Debug for Weights {
        fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
            write!(f, "Weights({} bytes)", self.bytes().len())
        }
    }
}
