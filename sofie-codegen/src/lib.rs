//! Kernel selection, memory planning and the emitters that write Rust. Programs use it through `sofie-onnx`.

mod options;
#[doc(hidden)]
pub mod select;

pub use options::Options;
mod compiled;
pub use compiled::{BlockSummary, Compiled, Embed, StepSummary, Summary, compile};
