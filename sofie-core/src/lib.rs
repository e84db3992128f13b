//! The model, its lowering to primitives, and the passes over them.
//!
//! Programs use these items through the crate `sofie-onnx`. The hidden modules serve the code generator.

mod custom;
#[doc(hidden)]
pub mod dim;
mod error;
#[doc(hidden)]
pub mod fallible;
#[doc(hidden)]
pub mod ir;
#[doc(hidden)]
pub mod lower;
mod model;
#[doc(hidden)]
pub mod ops;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod transforms;

#[doc(hidden)]
pub use custom::CustomOp;
pub use custom::{CustomNode, TensorType};
pub use dim::Dim;
pub use error::{Error, ErrorKind, Result};
pub use ir::Precision;
#[doc(hidden)]
pub use lower::{Survey, Unsupported, survey};
pub use model::{Attribute, Function, Graph, InitializedTensor, Operator, RModel, ValueInfo, ValueType};
