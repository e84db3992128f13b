//! Passes that make a program faster. Each is linear in the program and keeps its results.

mod dead;
mod duplicates;
mod epilogue;
mod fold;
mod fuse;
mod layers;

pub use dead::drop_dead_code;
pub use fuse::fuse_maps;
pub use layers::join_layers;

use crate::Result;
use crate::program::Program;

/// In order. Those that look for patterns come before the fusions, while each `Map` is still one operator.
const PASSES: &[fn(&mut Program) -> Result<()>] = &[
    duplicates::merge_duplicates,
    fold::fold_constants,
    // Patterns.
    //
    // Fusions.
    epilogue::fuse_epilogues,
    fuse::fuse_maps,
];

/// Runs every pass.
pub fn optimize(program: &mut Program) -> Result<()> {
    PASSES.iter().try_for_each(|pass| pass(program))
}
