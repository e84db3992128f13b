//! What the `sofie` command builds around a model: an executable's `main`, the C interface, and copies of this package.

#[cfg(feature = "exe")]
pub mod exe;
#[cfg(any(feature = "ffi", all(test, feature = "std")))]
#[allow(unsafe_code)]
pub mod ffi;
#[cfg(feature = "sources")]
pub mod sources;
