//! The arguments that the `sofie` command and the executables that it builds both take.

use std::ffi::OsStr;
use std::format;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::prelude::rust_2024::*;
use std::time::Duration;

/// Parses a number of seconds.
pub fn parse_seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or_else(|| "expected a number of seconds, such as 0.5".to_owned())
}

/// Parses `NAME=VALUE`.
pub fn parse_size(text: &str) -> Result<(String, usize), String> {
    let (name, value) = text.rsplit_once('=').ok_or("expected NAME=VALUE, such as batch=8")?;
    Ok((name.to_owned(), value.parse().map_err(|_| format!("{value:?} is not a size"))?))
}

/// Splits `[NAME=]FILE`. A file that exists is never split, whatever its name has in it.
pub fn split_input(argument: &OsStr) -> (Option<&str>, &Path) {
    match argument.to_str().and_then(|text| text.split_once('=')) {
        Some((name, file)) if !Path::new(argument).exists() => (Some(name), Path::new(file)),
        _ => (None, Path::new(argument)),
    }
}

/// Whether the name is that of a table.
pub fn names_table(path: &Path) -> bool {
    path.extension().is_some_and(|extension| ["csv", "tsv"].iter().any(|own| extension.eq_ignore_ascii_case(own)))
}

/// Whether the name is that of a table or of other text.
pub fn names_text(path: &Path) -> bool {
    names_table(path) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"))
}

/// Whether an input is a table. An npy or an npz is none, whatever its name.
pub fn is_table(path: &Path) -> bool {
    let mut start = [0; 4];
    // What is read from a pipe is gone.
    let is_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    names_text(path) && !(is_read && matches!(&start, b"\x93NUM" | b"PK\x03\x04" | b"PK\x05\x06"))
}

/// Where a program that has no embedded weights looks for them.
pub fn weights_beside(program: &Path) -> PathBuf {
    program.with_added_extension("weights")
}
