//! Kernels that work along an axis: reductions, softmax and normalisation.

mod lines;
mod norm;
mod reduce;
mod softmax;
#[cfg(test)]
mod tests;

pub use norm::norm;
pub use reduce::reduce;
pub use softmax::{log_softmax, softmax};
