//! Matrix products whose right operand is packed in panels, and the micro-kernel that other kernels share.

pub(crate) mod block;
pub(crate) mod blocking;
mod epilogue;
mod pack;
#[cfg(test)]
mod tests;
mod tile;

pub use blocking::gemm;
pub use epilogue::Epilogue;
pub use pack::{PANEL, pack, packed_len, panel_width};

use crate::engine::Fault;

/// The generator sizes every operand, so this means that the generated code or its weights were changed.
#[cold]
pub(crate) fn misfit([m, k, n]: [usize; 3]) -> Fault {
    Fault::new("an operand does not fit a product of {} × {} by {} × {}", &[m, k, k, n].map(|size| size as i64))
}
