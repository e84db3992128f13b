//! Views, owned tensors and errors. The generator hands out tensors too, so they live in `sofie-base`.

#[cfg(feature = "alloc")]
pub use sofie_base::{AnyTensor, Tensor};
pub use sofie_base::{AnyView, Error, ErrorKind, Extent, Port, Value, View};
