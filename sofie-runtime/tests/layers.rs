//! No folder of the runtime or of its base names one that comes after it.

use std::fs;
use std::path::{Path, PathBuf};

const RUNTIME: [&str; 6] = ["tensor", "simd", "kernels", "engine", "toolkit", "host"];
const BASE: [&str; 6] = ["element", "reference", "packing", "tensor", "toolkit", "host"];

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The items of the crate's root that the code of a module names. The module is `depth` modules below the root.
fn root_items(source: &str, depth: usize) -> Vec<String> {
    let code: String = source.lines().flat_map(|line| [line.split("//").next().unwrap_or_default(), "\n"]).collect();
    // Exported macros expand in other crates, which see all layers.
    let code = code.replace("$crate::", "").replace(&"super::".repeat(depth), "crate::");
    let mut items = Vec::new();
    for path in code.split("crate::").skip(1) {
        let named = if path.starts_with('{') { words(path.split(';').next().unwrap_or(path)).count() } else { 1 };
        items.extend(words(path).take(named).map(str::to_owned));
    }
    items
}

/// The position of the layer that `item` is, or that `lib` re-exports it from.
fn layer_of(item: &str, lib: &str, layers: &[&str]) -> Option<usize> {
    let mut exports = lib.lines().filter_map(|line| line.strip_prefix("pub use "));
    let origin =
        exports.find(|export| words(export).skip(1).any(|word| word == item)).and_then(|export| words(export).next());
    layers.iter().position(|&layer| layer == item || Some(layer) == origin)
}

/// What `source`, which is in `layers[own]`, names of later layers.
fn later_items(source: &str, depth: usize, own: usize, lib: &str, layers: &[&str]) -> Vec<String> {
    root_items(source, depth).into_iter().filter(|item| layer_of(item, lib, layers) > Some(own)).collect()
}

#[test]
fn each_folder_uses_only_those_before_it() {
    for (folder, layers) in [("src", RUNTIME), ("base/src", BASE)] {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
        for file in files_under(&root).into_iter().filter(|file| !file.ends_with("lib.rs")) {
            let path = file.strip_prefix(&root).unwrap();
            let own = layers.iter().position(|layer| path.starts_with(layer));
            let own = own.unwrap_or_else(|| panic!("{} is in no layer", file.display()));
            let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
            let later = later_items(&fs::read_to_string(&file).unwrap(), depth, own, &lib, &layers);
            assert!(later.is_empty(), "{} uses {later:?}, of a later layer", file.display());
        }
    }
}

#[test]
fn every_way_to_name_a_later_layer_is_seen() {
    let later = |source| later_items(source, 2, 2, "pub use engine::{Attributes, Model};", &RUNTIME);
    assert_eq!(later("use crate::engine::Frame;"), ["engine"]);
    assert_eq!(later("use crate::{simd::Isa,\n Model};"), ["Model"]);
    assert_eq!(later("fn f() { super::super::host::exe::main() }"), ["host"]);
    assert!(later("use crate::simd::Isa; // not crate::engine\nuse super::Lanes;").is_empty());
}
