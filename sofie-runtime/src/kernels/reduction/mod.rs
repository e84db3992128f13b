//! Kernels that work along an axis: reductions, softmax and normalisation.

mod bytes;
mod lines;
mod norm;
mod reduce;
mod softmax;
#[cfg(test)]
mod tests;

pub use bytes::sum_bytes;
pub use norm::norm;
pub use reduce::reduce;
pub use softmax::{log_softmax, softmax};
