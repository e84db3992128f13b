//! This package's own files, so that an installed `sofie` can compile the runtime with nothing but cargo.

/// Each file's path within the package, with `/` between its parts, and its content.
pub static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// A `Cargo.lock` that pins the package's dependencies, among others.
pub static LOCKFILE: &[u8] = include!(concat!(env!("OUT_DIR"), "/lockfile.rs"));
