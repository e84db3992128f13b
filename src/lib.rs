//! Turns an ONNX model into Rust source ahead of time.
//!
//! A [`Generator`] takes a model from a file, or an [`RModel`] that is built in code, to a Rust module. That module
//! calls the crate `sofie-runtime` and needs nothing else. [`gnn`] builds the models of graph networks.

mod file;
mod generator;
pub mod gnn;
#[doc(hidden)]
pub mod onnx;
mod out_dir;

use std::io;
use std::path::Path;

pub use file::OnnxFile;
pub use generator::Generator;
pub use sofie_base::ElementType;
pub use sofie_core::{Attribute, Function, Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
pub use sofie_core::{CustomNode, TensorType};
pub use sofie_core::{Dim, Error, ErrorKind, Precision, Result};

/// The Rust examples of the manual run as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/graph-networks.md")]
#[doc = include_str!("../docs/library.md")]
#[doc = include_str!("../docs/models-in-code.md")]
#[doc = include_str!("../docs/tensors.md")]
struct Manual;

fn io_error(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {verb} {}: {error}", path.display()))
}
