//! `sofie generate --crate`: a package that holds a model and its own copy of the runtime.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use sofie_codegen::Compiled;
use sofie_runtime::sources;
use walkdir::WalkDir;

use super::{Interface, Name, WEIGHTS_FILE, source, write};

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
        let name = format!("name = \"{name}-runtime\"");
        String::from_utf8_lossy(content).replacen("name = \"sofie-runtime\"", &name, 1)
    };
    write(folder, "Cargo.lock", renamed(sources::LOCKFILE))?;
    let (runtime, mut written) = (folder.join("runtime"), BTreeSet::new());
    for &(file, content) in sources::FILES {
        written.insert(match file {
            "Cargo.toml" => write(&runtime, file, renamed(content))?,
            _ => write(&runtime, file, content)?,
        });
    }
    for found in WalkDir::new(runtime.join("src")).into_iter().flatten() {
        if found.file_type().is_file() && !written.contains(found.path()) {
            fs::remove_file(found.path())?;
        }
    }
    Ok(())
}
