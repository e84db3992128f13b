//! The kernels that generated code may call. A family that is not named here, or used by one that is, is not compiled.
//!
//! `sofie run` makes use of that, and compiles a copy without the lines for the single families that a model lacks.

pub use crate::kernels::{Axis, Conv, Lanes, Pool, Strided, copy, math, region};

pub use crate::kernels::attention;
pub use crate::kernels::bf16;
pub use crate::kernels::chain;
pub use crate::kernels::determinant;
pub use crate::kernels::fourier;
pub use crate::kernels::gemm;
pub use crate::kernels::index;
pub use crate::kernels::int8;
pub use crate::kernels::linear_attention;
pub use crate::kernels::lookup;
pub use crate::kernels::pool;
pub use crate::kernels::recurrent;
pub use crate::kernels::reduction;
pub use crate::kernels::sampling;
pub use crate::kernels::sort;
pub use crate::kernels::sparse;
pub use crate::kernels::suppression;
pub use crate::kernels::svm;
pub use crate::kernels::trees;
pub use crate::kernels::weight_only;

pub mod conv {
    pub use crate::kernels::conv::depthwise;
    pub use crate::kernels::conv::direct;
    pub use crate::kernels::conv::dots;
    pub use crate::kernels::conv::indirect;
    pub use crate::kernels::conv::int8;
    pub use crate::kernels::conv::overlap;
    pub use crate::kernels::conv::paired;
    pub use crate::kernels::conv::planar;
    pub use crate::kernels::conv::separable;
    pub use crate::kernels::conv::transposed;
    pub use crate::kernels::conv::winograd;
}
