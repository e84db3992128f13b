//! The kernels where speed counts. They may use `unsafe`, behind safe functions that check every length first.

pub mod gemm;
mod strided;

pub use strided::Strided;
