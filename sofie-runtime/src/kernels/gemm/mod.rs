//! GEMM whose right operand is packed in panels, and the micro-kernel that other kernels share.

#[cfg(target_arch = "x86_64")]
pub(crate) mod amx;
mod batched;
pub(crate) mod block;
pub(crate) mod blocking;
mod dots;
mod epilogue;
mod other_types;
mod pack;
mod packed;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tile;

pub use batched::matmul;
pub use blocking::{gemm, gemm_onto};
pub use epilogue::Epilogue;
pub use other_types::{matmul_f64, matmul_i32};
pub use pack::{gather_columns, pack};
pub use packed::Packed;
pub(crate) use packed::Runners;

use sofie_base::Fault;

/// The generator sizes every operand, so this means that the generated code or its weights were changed.
#[cold]
pub(crate) fn misfit([m, k, n]: [usize; 3]) -> Fault {
    Fault::new("an operand does not fit a matmul of {} × {} by {} × {}", &[m, k, k, n].map(|size| size as i64))
}
