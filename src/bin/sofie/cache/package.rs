//! The package through which cargo compiles the runtime, whole or in part.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use sofie_base::element::cpu::instruction_sets;
use sofie_base::host::StagedFile;
use sofie_runtime::sources;
use walkdir::WalkDir;

use super::toolchain::Toolchain;

/// Pins the dependencies of the runtime, among others.
pub const LOCKFILE: &[u8] = include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.lock"));
/// The runtime's file that has a line for each family of kernels.
const KERNELS: &str = "src/engine/kernels.rs";

#[derive(Hash)]
pub struct Package {
    manifest: String,
    /// The runtime's files by their paths.
    files: BTreeMap<String, Vec<u8>>,
    /// The one instruction set that the kernels are compiled for, if not for all.
    pub isa: Option<&'static str>,
}

impl Package {
    pub fn new<'a>(features: impl Iterator<Item = &'a str>) -> Self {
        let features = Vec::from_iter(BTreeSet::from_iter(features));
        let files = sources::files().into_iter().map(|(name, content)| (name, content.to_vec())).collect();
        Self { manifest: format!("{}features = {features:?}\n", include_str!("host.toml")), files, isa: None }
    }

    pub fn key(&self, toolchain: &Toolchain) -> u64 {
        let mut hasher = DefaultHasher::new();
        (toolchain.key(), self, LOCKFILE).hash(&mut hasher);
        hasher.finish()
    }

    /// Brings the package in `folder` up to date. Files that are right already are not touched, so cargo skips them.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let runtime = folder.join("sofie-runtime");
        let wanted: BTreeSet<PathBuf> = self.files.keys().map(|name| runtime.join(name)).collect();
        for found in WalkDir::new(&runtime).into_iter().flatten() {
            if found.file_type().is_file() && !wanted.contains(found.path()) {
                fs::remove_file(found.path())?;
            }
        }
        let host = [("Cargo.toml", self.manifest.as_bytes()), ("Cargo.lock", LOCKFILE), ("host.rs", b"")];
        let host = host.into_iter().map(|(name, content)| (folder.join(name), content));
        for (path, content) in self.files.iter().map(|(name, content)| (runtime.join(name), &content[..])).chain(host) {
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            StagedFile::if_changed(&path, content)?.map_or(Ok(()), StagedFile::commit)?;
        }
        Ok(())
    }
}

/// The instruction set that a model is going to use on this CPU.
pub fn chosen_isa() -> Option<&'static str> {
    let wanted = env::var_os("SOFIE_ISA").unwrap_or_default();
    instruction_sets().find(|name| wanted == *name).or(instruction_sets().next())
}

/// The features of the runtime that some models need, and their families of kernels as paths such as `kernels::pool`.
pub struct Needs(BTreeSet<String>);

/// The path of the family that a line of [`KERNELS`] names.
fn family(line: &str) -> Option<&str> {
    line.trim().strip_prefix("pub use crate::")?.strip_suffix(';').filter(|path| !path.contains('{'))
}

impl Needs {
    pub fn add(&mut self, features: &[&str], source: &str) {
        let list = String::from_utf8_lossy(sources::files()[KERNELS]);
        let families = list.lines().filter_map(family).filter(|path| source.contains(path));
        self.0.extend(families.chain(features.iter().copied()).map(str::to_owned));
    }

    pub fn package(&self) -> Package {
        let features = self.0.iter().map(String::as_str).filter(|need| !need.contains("::"));
        let mut package = Package { isa: chosen_isa(), ..Package::new(features) };
        let list = String::from_utf8_lossy(&package.files[KERNELS]);
        let kept = list.split_inclusive('\n').filter(|line| family(line).is_none_or(|path| self.0.contains(path)));
        package.files.insert(KERNELS.to_owned(), kept.collect::<String>().into_bytes());
        package
    }
}

impl<'a> FromIterator<&'a str> for Needs {
    fn from_iter<I: IntoIterator<Item = &'a str>>(lines: I) -> Self {
        Self(lines.into_iter().map(str::to_owned).collect())
    }
}

/// One to a line.
impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|need| writeln!(f, "{need}"))
    }
}
