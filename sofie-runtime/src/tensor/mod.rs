//! Views, owned tensors and errors. The generator hands out tensors too, so all but [`Value`] live in `sofie-base`.

mod value;

#[cfg(feature = "alloc")]
pub use sofie_base::{AnyTensor, Tensor};
pub use sofie_base::{AnyView, Error, ErrorKind, Extent, Port, View};
pub use value::Value;
