//! Turns an ONNX model into Rust source ahead of time.

mod file;
mod generator;
#[doc(hidden)]
pub mod onnx;

use std::io;
use std::path::Path;

pub use file::OnnxFile;
pub use generator::Generator;
pub use sofie_core::{Attribute, Function, Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
pub use sofie_core::{Dim, Error, ErrorKind, Result};
pub use sofie_runtime::ElementType;

fn io_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.display()))
}
