//! The extension module that `sofie.InferenceSession` loads. It is a wheel's, built by cargo alone and kept in the cache.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::python::{FILES, ROOT};
use super::{WEIGHTS_FILE, source, write, write_pieces};
use crate::cache::{Cache, Shelf, output_of};
use crate::model::{self, ModelArguments};
use crate::progress;

/// The name that Python expects of an extension module on this system.
const MODULE: &str = if cfg!(windows) { "_native.pyd" } else { "_native.so" };

/// Print the path of a model's Python module, which is compiled unless that was done before
#[derive(Args)]
pub struct PythonModule {
    /// Let its sessions use several threads
    #[arg(long)]
    threads: bool,
    #[command(flatten)]
    model: ModelArguments,
}

impl PythonModule {
    pub fn execute(self) -> Result<()> {
        let (compiled, cache) = (model::compile(&self.model.embedding_generator()?)?, Cache::open()?);
        let (source, weights) = (source(&compiled), compiled.weight_pieces());
        let threads = self.threads.then_some("threads");
        let features = [&["std", "strings"], threads.as_slice(), &compiled.summary().features].concat();
        let key = cache.model_key((&source, &weights, &features, ROOT, FILES))?;
        let entry = cache.entry(Shelf::Models, key, |destination| {
            let runtime = cache.runtime_here(&features, &source)?;
            let _spinner = progress::announced("Compiling the model for Python, which later sessions reuse");
            // All models take turns in one package, so that PyO3 is compiled once.
            let (folder, _turn) = cache.shared_folder("python-module")?;
            for (name, content) in FILES.into_iter().chain([("root.rs", ROOT), ("model.rs", &source)]) {
                write(&folder, name, content)?;
            }
            write_pieces(&folder, WEIGHTS_FILE, &weights)?;
            let mut cargo = runtime.cargo("rustc");
            cargo.arg("--manifest-path").arg(folder.join("Cargo.toml")).arg("--target-dir").arg(folder.join("target"));
            cargo.args(["--quiet", "--locked", "--profile=sofie", "--"]).args(runtime.link_flags()?);
            // The interpreter that loads the module has Python's symbols, which only Apple's linker must be told.
            if cfg!(target_vendor = "apple") {
                cargo.args(["-Clink-arg=-undefined", "-Clink-arg=dynamic_lookup"]);
            }
            output_of(cargo.env("PYO3_BUILD_EXTENSION_MODULE", "1")).context("cannot compile the Python module")?;
            let built = folder
                .join("target")
                .join(runtime.target())
                .join("sofie")
                .join(format!("{DLL_PREFIX}_native{DLL_SUFFIX}"));
            fs::copy(built, destination.join(MODULE))?;
            Ok(())
        })?;
        Ok(io::stdout().write_all(entry.folder().join(MODULE).as_os_str().as_encoded_bytes())?)
    }
}
