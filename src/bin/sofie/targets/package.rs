//! `sofie generate --crate`: a package that holds a model and its own copy of the runtime.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use sofie_codegen::Compiled;
use sofie_runtime::sources;
use walkdir::WalkDir;

use super::{Interface, Name, WEIGHTS_FILE, source, write};
use crate::cache::LOCKFILE;

const MANIFEST: &str = include_str!("templates/crate/manifest.toml");

/// Writes the package. One that an earlier call wrote is replaced.
pub fn write_to(folder: &Path, name: &Name, compiled: &Compiled) -> Result<()> {
    let mark = MANIFEST.lines().next().unwrap_or_default();
    let is_ours = fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|manifest| manifest.starts_with(mark));
    let is_clear = ["Cargo.toml", "Cargo.lock", "src", "runtime"].iter().all(|entry| !folder.join(entry).exists());
    ensure!(
        is_ours || is_clear,
        "{} has files that sofie did not write, and they would be replaced\n  help: name a new folder",
        folder.display()
    );

    let name: Name = name.as_str().to_ascii_lowercase().parse().map_err(anyhow::Error::msg)?;
    let interface = Interface::new(&name, compiled);
    let features = format!("{:?}", compiled.summary().features);
    write(folder, "Cargo.toml", interface.fill(MANIFEST, &[("FEATURES", &features)]))?;
    write(folder, "src/lib.rs", interface.fill(include_str!("templates/crate/root.rs"), &[]))?;
    write(folder, "src/model.rs", source(compiled))?;
    super::write_pieces(folder, &format!("src/{WEIGHTS_FILE}"), &compiled.weight_pieces())?;

    // Two copies of one package cannot be in one program, so each copy has a name of its own.
    let renamed = |content: &[u8]| {
        let rename = |text: String, part| text.replace(&format!("\"sofie-{part}\""), &format!("\"{name}-{part}\""));
        ["runtime", "base"].into_iter().fold(String::from_utf8_lossy(content).into_owned(), rename)
    };
    write(folder, "Cargo.lock", renamed(LOCKFILE))?;
    let (runtime, mut written) = (folder.join("runtime"), BTreeSet::new());
    for (file, content) in sources::files() {
        written.insert(match file.as_str() {
            "Cargo.toml" | "base/Cargo.toml" => write(&runtime, &file, renamed(content))?,
            _ => write(&runtime, &file, content)?,
        });
    }
    // An older copy of the runtime may have had other sources, or a build script.
    for found in
        ["src", "base/src", "build.rs"].into_iter().flat_map(|entry| WalkDir::new(runtime.join(entry))).flatten()
    {
        if found.file_type().is_file() && !written.contains(found.path()) {
            fs::remove_file(found.path())?;
        }
    }
    Ok(())
}
