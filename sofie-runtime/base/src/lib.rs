//! What sofie's generator shares with the code that it generates. There is no SIMD here, so it compiles quickly.
//!
//! Programs use these items through the crates `sofie-runtime` and `sofie-onnx`, and only those paths are stable.

#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

// The layers, of which each uses only those before it: element, reference, packing, tensor, toolkit, host.
#[doc(hidden)]
pub mod element;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod packing;
#[doc(hidden)]
pub mod reference;
pub mod tensor;
pub mod toolkit;

#[doc(inline)]
pub use element::{Complex, Element, ElementType, MAX_RANK};
#[doc(inline)]
pub use element::{F4E2M1, F6E2M3, F6E3M2, F8E4M3Fn, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz, F8E8M0, I2, I4, U2, U4};
#[doc(hidden)]
pub use element::{Fault, Strided};
#[cfg(feature = "half")]
pub use half::{bf16, f16};
#[cfg(feature = "alloc")]
pub use tensor::{AnyTensor, Tensor};
pub use tensor::{AnyView, Error, ErrorKind, Extent, Port, Value, View};
