//! The fast form of each family of primitives, tested against its reference in `sofie-base`.
//!
//! A kernel may use `unsafe`, behind safe functions that check every length first. Where the plain loops of the
//! reference are fast enough, the kernel only gives them their scratch memory and instruction set.

#[cfg(all(test, unix))]
mod any_sizes;
pub mod attention;
pub mod bf16;
pub mod chain;
pub mod conv;
mod copy;
pub mod determinant;
pub mod fourier;
pub mod gemm;
#[cfg(all(test, unix))]
mod guard;
pub mod index;
pub mod int8;
#[cfg(test)]
mod layouts;
pub mod linear_attention;
pub mod lookup;
pub mod math;
pub mod pool;
pub mod recurrent;
pub mod reduction;
pub mod region;
pub mod sampling;
pub mod sort;
pub mod sparse;
pub mod suppression;
pub mod svm;
pub mod trees;
mod walk;
pub mod weight_only;

pub use copy::copy;

pub use pool::Pool;
pub use region::Lanes;
pub use sofie_base::Strided;
pub use sofie_base::packing::conv::Conv;
pub use sofie_base::reference::window::Axis;
