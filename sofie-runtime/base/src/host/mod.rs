//! What tools need and inference does not: files that are written whole, and this package's own sources.

#[cfg(feature = "files")]
mod staged;

#[cfg(feature = "files")]
pub use staged::StagedFile;

/// The folder of this package. A published `sofie-runtime` does not contain it, and so cannot embed it.
#[cfg(feature = "sources")]
pub static PACKAGE: include_dir::Dir = include_dir::include_dir!("$CARGO_MANIFEST_DIR");
