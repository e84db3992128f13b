//! What a generated function runs on: its memory, its sizes and its CPU.

#[cfg(feature = "alloc")]
mod buffer;
mod context;
mod cpu;
mod fault;
mod runs;
mod sizes;

#[cfg(feature = "alloc")]
pub use buffer::Buffer;
pub use context::Context;
pub use cpu::Cpu;
pub use fault::Fault;
pub use sizes::{Int, Size, Sizes};
