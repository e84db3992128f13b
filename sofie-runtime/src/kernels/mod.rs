//! The kernels where speed counts. They may use `unsafe`, behind safe functions that check every length first.

#[cfg(all(test, unix))]
mod any_sizes;
#[cfg(feature = "alloc")]
pub(crate) mod assemble;
pub mod attention;
pub mod chain;
pub mod conv;
mod copy;
pub mod gemm;
pub mod integer;
#[cfg(test)]
mod layouts;
mod map;
pub mod math;
pub mod pool;
pub mod recurrent;
pub mod rows;
mod strided;
mod walk;
pub mod widening;

pub use conv::{Axis, Conv};
pub use copy::copy;
pub use map::{Lanes, map};
pub use pool::Pool;
pub use strided::Strided;
