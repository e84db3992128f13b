//! What the generator and the fast kernels must agree on: the layouts of packed weights, which shapes a kernel suits,
//! the sizes of scratch memory, and the places of tensors. None of it depends on the instruction set.

#![forbid(unsafe_code)]

pub mod attention;
pub mod bf16;
pub mod cache;
pub mod chain;
pub mod conv;
pub mod dynamic_int8;
pub mod gemm;
pub mod hashed;
mod header;
pub mod int8;
mod place;
pub mod svm;
pub mod weight_only;

pub use header::{HEADER_BYTES, MAGIC, header};
pub use place::{MOST_WRITTEN, Place, Size, TABLE_WIDTH};

/// The most inputs and stages that a region has in all.
pub const MOST_REGION_VALUES: usize = 128;
