//! What a generated function runs on: its memory, its sizes and its CPU.
//!
//! A [`Graph`] describes a model. A `Runner`, or [`run_in`] without a heap, checks the inputs and hands a [`Machine`]
//! to the graph's function, which runs each step in a [`Frame`] that lends it its tensors.

#[cfg(feature = "alloc")]
mod buffer;
mod context;
mod cpu;
mod fault;
#[allow(unsafe_code)]
mod frame;
mod graph;
mod inputs;
mod machine;
mod results;
#[cfg(feature = "alloc")]
mod runner;
mod runs;
mod sizes;
#[cfg(feature = "alloc")]
mod staging;
#[cfg(feature = "strings")]
mod strings;
#[cfg(all(test, feature = "alloc"))]
mod tests;
mod version;

#[cfg(feature = "alloc")]
pub use buffer::Buffer;
pub use context::Context;
pub use cpu::Cpu;
pub use fault::Fault;
pub use frame::{Frame, Lent, MOST_WRITTEN, view};
pub use graph::{Aligned, Graph, Place};
pub use inputs::shaped;
pub use machine::{Machine, Stop, run_in};
#[cfg(feature = "alloc")]
pub use results::owned;
pub use results::{Output, Results};
#[cfg(feature = "alloc")]
pub use runner::{Generated, Runner};
pub use sizes::{Int, Size, Sizes};
#[cfg(feature = "alloc")]
pub(crate) use staging::{Gather, gather_for};
#[cfg(feature = "strings")]
pub use strings::Strings;
pub use version::{has_feature, is_version};

pub use crate::weights::{HEADER_BYTES, header};

/// The columns of a sequence's table. A row is where a tensor's elements start, its rank, and its sizes.
pub const TABLE_WIDTH: usize = 2 + crate::MAX_RANK;
