//! With the feature `sources`, lists this package's files so that the library can embed them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_SOURCES").is_none() {
        return Ok(());
    }
    let mut files = Vec::new();
    let package = ["Cargo.toml", "LICENSE-APACHE", "LICENSE-MIT", "README.md", "build.rs", "src"];
    // The manifest names targets in these folders, and cargo refuses it if their files are missing.
    for entry in package.into_iter().chain(["benches", "examples", "tests"]).map(Path::new) {
        if entry.exists() {
            println!("cargo::rerun-if-changed={}", entry.display());
            collect(entry, &mut files)?;
        }
    }
    files.sort();
    let embed = |path: &str| format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))");
    let names = files.iter().map(|file| file.to_string_lossy().replace('\\', "/"));
    let entries: String = names.map(|name| format!("({name:?}, {}),\n", embed(&name))).collect();

    // A published package has a lockfile of its own. A checkout has the workspace's.
    let lockfile = ["Cargo.lock", "../Cargo.lock"].into_iter().find(|path| Path::new(path).exists());
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("files.rs"), format!("&[{entries}]"))?;
    fs::write(out.join("lockfile.rs"), lockfile.map_or("b\"\"".to_owned(), embed))
}

fn collect(path: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| collect(&entry?.path(), files));
    }
    if !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) {
        files.push(path.to_owned());
    }
    Ok(())
}
