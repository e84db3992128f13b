//! How a CPU computes a program: in which types and layouts, which nodes run as one, and by which kernels.

mod chains;
pub mod conv;
mod epilogue;
mod flattening;
mod fused;
pub mod kernels;
mod large_constants;
mod layout;
mod precision;
mod projections;
mod rebase;
pub mod region;
mod requantize;
mod select;
mod sparse;
mod subnormals;
mod widen;

pub use fused::Epilogue;
pub use precision::gains_by;
use sofie_core::Result;
use sofie_core::ir::Program;

use crate::Options;

/// A named step from one program to the next.
#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Program, &Options) -> Result<()>,
    /// Whether it runs without optimisation too.
    pub is_required: bool,
}

impl Pass {
    const fn optional(name: &'static str, run: fn(&mut Program, &Options) -> Result<()>) -> Self {
        Self { name, run, is_required: false }
    }

    const fn required(name: &'static str, run: fn(&mut Program, &Options) -> Result<()>) -> Self {
        Self { name, run, is_required: true }
    }
}

/// The passes that settle types and layouts, and join nodes that one kernel can compute.
pub const FUSION: &[Pass] = &[
    Pass::required("widen-operands", widen::widen_operands),
    Pass::optional("choose-layouts", layout::choose_layouts),
    Pass::optional("fuse-int8-scales", requantize::fuse_int8_scales),
    Pass::optional("fuse-epilogues", epilogue::fuse_epilogues),
    Pass::optional("flush-subnormal-weights", subnormals::flush_subnormal_weights),
    Pass::optional("merge-projections", projections::merge_projections),
    Pass::optional("fuse-requantization", requantize::fuse_requantization),
    Pass::optional("reorder-flattened-weights", flattening::reorder_flattened_weights),
    Pass::optional("fuse-maps", region::fuse_maps),
    Pass::optional("fold-large-constants", large_constants::fold_large_constants),
    Pass::optional("tabulate-bytes", region::tabulate_bytes),
    Pass::optional("fold-byte-scales", region::fold_byte_scales),
    Pass::optional("unroll-short-reductions", region::unroll_short_reductions),
    Pass::optional("fuse-pools", conv::fuse_pools),
    // A clamp that followed a pool now follows the convolution.
    Pass::optional("fuse-pooled-epilogues", epilogue::fuse_epilogues),
    Pass::optional("fuse-activations", epilogue::fuse_activations),
    Pass::optional("fuse-separable", conv::fuse_separable),
    Pass::optional("convolutions-to-matmuls", conv::convolutions_to_matmuls),
    Pass::optional("skip-zero-weights", sparse::skip_zero_weights),
    Pass::optional("chain-dense-layers", chains::chain_dense_layers),
];

/// The passes after which only kernels, copies, concatenations, sizes and control are left.
pub const SELECTION: &[Pass] = &[
    Pass::required("select-kernels", select::select_kernels),
    // Selection adds copies for the kernels that read no strides.
    Pass::optional("fuse-copies", region::fuse_maps),
    Pass::required("compile-regions", region::compile_regions),
];
