//! The model, its lowering to primitives, and the passes over them.
//!
//! Programs use these items through the crate `sofie-onnx`. The hidden modules serve the code generator.

#[doc(hidden)]
pub mod dim;
mod error;
mod model;

pub use dim::Dim;
pub use error::{Error, ErrorKind, Result};
pub use model::{Attribute, Function, Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
