//! The model @NAME@, compiled by sofie @VERSION@.

#![no_std]
#![forbid(unsafe_code)]

mod model;

pub use model::*;
/// The views, tensors and errors that the model's functions take and return.
pub use sofie_runtime as runtime;
