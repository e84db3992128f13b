//! What tools need and inference does not: files, the values that they pass each other, and this package's own sources.

#[cfg(feature = "tools")]
mod arguments;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "tools")]
pub mod scalar;
#[cfg(feature = "files")]
mod staged;
#[cfg(feature = "tools")]
pub mod wire;

#[cfg(feature = "tools")]
pub use arguments::{is_table, names_table, names_text, parse_seconds, parse_size, split_input, weights_beside};
#[cfg(feature = "files")]
pub use staged::StagedFile;

#[cfg(feature = "tools")]
pub type Result<T, E = std::boxed::Box<dyn std::error::Error + Send + Sync>> = core::result::Result<T, E>;

/// The folder of this package. A published `sofie-runtime` does not contain it, and so cannot embed it.
#[cfg(feature = "sources")]
pub static PACKAGE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR");
