//! The files of this package and of `sofie-base`, so that an installed `sofie` can compile them with nothing but cargo.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;

use include_dir::{Dir, DirEntry, include_dir};

static PACKAGE: Dir = include_dir!("$CARGO_MANIFEST_DIR");

/// The content of each file by its path, with `/` between the parts. The base is in `base/`, as in a checkout.
pub fn files() -> BTreeMap<String, &'static [u8]> {
    let mut files = BTreeMap::new();
    for (prefix, package) in [("", &PACKAGE), ("base/", &sofie_base::host::PACKAGE)] {
        collect(prefix, package, &mut files);
        files.remove(&format!("{prefix}Cargo.lock"));
        // Publishing rewrites a manifest to take the base from the registry, and keeps the original beside it.
        if let Some(original) = files.remove(&format!("{prefix}Cargo.toml.orig")) {
            files.insert(format!("{prefix}Cargo.toml"), original);
        }
    }
    files
}

/// Adds all files under `folder` that are not hidden.
fn collect(prefix: &str, folder: &Dir<'static>, files: &mut BTreeMap<String, &'static [u8]>) {
    for entry in folder.entries() {
        let path = entry.path().to_string_lossy().replace('\\', "/");
        match entry {
            _ if path.starts_with('.') || path.contains("/.") => {}
            DirEntry::Dir(inner) => collect(prefix, inner, files),
            DirEntry::File(file) => {
                files.insert(format!("{prefix}{path}"), file.contents());
            }
        }
    }
}
