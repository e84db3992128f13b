//! Passes that make a program faster. Each is linear in the program and keeps its results.

mod attention;
mod byte_results;
mod byte_windows;
mod conv_padding;
mod conv_scales;
mod dead;
mod dense_scales;
mod duplicates;
mod epilogue;
mod flattening;
mod fold;
mod fuse;
mod grid;
mod layers;
mod narrow_weights;
mod projections;
mod rows;
mod term;

pub use dead::drop_dead_code;
pub use epilogue::fuse_epilogues;
pub use fuse::fuse_maps;
pub use layers::join_layers;

use crate::Result;
use crate::ir::Program;

/// In order. Those that look for patterns come before the fusions, while each `Map` is still one operator.
const PASSES: &[fn(&mut Program) -> Result<()>] = &[
    duplicates::merge_duplicates,
    narrow_weights::keep_weights_narrow,
    conv_padding::fold_conv_padding,
    byte_windows::keep_windows_in_bytes,
    fold::fold_constants,
    // Patterns.
    rows::recognise_rows,
    attention::recognise_attention,
    //
    // Fusions.
    conv_scales::fold_conv_scales,
    dense_scales::fold_dense_scales,
    byte_results::fuse_byte_scales,
    epilogue::fuse_epilogues,
    projections::merge_projections,
    byte_results::fuse_requantization,
    flattening::flatten_as_it_lies,
    fuse::fuse_maps,
];

/// Runs every pass.
pub fn optimize(program: &mut Program) -> Result<()> {
    PASSES.iter().try_for_each(|pass| pass(program))
}
