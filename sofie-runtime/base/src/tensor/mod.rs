//! Views, owned tensors, the ports of a model, and the error that all of them give.

mod any_view;
mod error;
mod layout;
#[cfg(feature = "alloc")]
mod owned;
mod port;
mod value;
mod view;

pub use any_view::{AnyView, Strides};
pub use error::{Cause, Error, ErrorKind, Exact};
pub use layout::Layout;
#[cfg(feature = "alloc")]
pub use owned::{AnyTensor, Tensor};
pub use port::{Extent, Port};
pub use value::Value;
pub use view::View;
