//! What a build script must look out for: two models in one module, and a large model without optimisation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, Once, PoisonError};
use std::{env, fs};

use sofie_core::{Dim, Error, RModel, Result};

/// Where a model comes from.
#[derive(PartialEq)]
pub enum Source {
    File(PathBuf),
    Memory(Box<RModel>),
}

impl Source {
    /// The same for every path that leads to the file.
    pub fn file(path: &Path) -> Self {
        Self::File(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
    }

    fn describe(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Memory(_) => "a model in memory".to_owned(),
        }
    }
}

/// Reserves the file of the module `name` for one source. What an earlier run of the script wrote does not count.
pub fn claim(module: &Path, name: &str, source: Source) -> Result<()> {
    static CLAIMS: Mutex<BTreeMap<PathBuf, Source>> = Mutex::new(BTreeMap::new());
    let mut claims = CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(first) = claims.get(module).filter(|first| **first != source) {
        let (first, second) = (first.describe(), source.describe());
        let message = format!("two models would be built as the module {name:?}: first {first}, and now {second}");
        return Err(Error::invalid(message).with_help("give each a name of its own with Generator::name"));
    }
    claims.insert(module.to_owned(), source);
    Ok(())
}

/// Has cargo show one warning, if the package is compiled without optimisation and a call would take milliseconds so.
pub fn warn_if_unoptimised(name: &str, flops: &Dim) {
    const LEAST_FLOPS: i64 = 10_000_000;
    static WARNING: Once = Once::new();
    if env::var_os("OPT_LEVEL").is_some_and(|level| level == "0") && flops.estimate() >= LEAST_FLOPS {
        WARNING.call_once(|| {
            println!(
                "cargo::warning=the model {name:?} is not optimised, so it may run 100 times slower: use --release, or \
                 in the workspace's Cargo.toml put `opt-level = 1` under [profile.dev], and under [profile.dev.package] \
                 set both sofie-base and sofie-runtime to `{{ opt-level = 3, debug-assertions = false }}`"
            );
        });
    }
}
