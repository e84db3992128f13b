//! The compiled runtime, and the programs that are linked against it.
//!
//! Cargo compiles the runtime once. A model is then one call of rustc, which needs no lock and leaves nothing behind.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use sofie_base::host::StagedFile;

use super::package::{Needs, Package};
use super::toolchain::{Toolchain, WASM, output_of};
use super::{Cache, Entry, Shelf};
use crate::progress;

/// The whole runtime has these, with the features that they imply, so that nearly all models share one compiled runtime.
const USUAL_FEATURES: &[&str] =
    &["alloc", "exe", "ffi", "half", "mmap", "npy", "profile", "std", "strings", "tables", "threads"];
/// The same for WebAssembly, which has neither files nor threads.
const WASM_FEATURES: &[&str] = &["alloc", "ffi", "std", "strings"];

/// What to spend rustc's time on.
#[derive(Clone, Copy)]
pub enum Effort {
    FastCode,
    /// The runtime's kernels are optimised all the same.
    FastBuild,
}

pub struct Runtime {
    toolchain: Toolchain,
    libraries: Entry,
}

impl Cache {
    /// The tools for the machine that `target` names, or else for this one.
    pub fn toolchain(&self, target: Option<&str>) -> Result<Toolchain> {
        Toolchain::find(&self.root.join("cargo"), target)
    }

    /// The runtime with these features and all kernels, for the machine that `target` names, or else for this one.
    pub fn runtime_for<'a>(
        &self,
        target: Option<&str>,
        features: impl IntoIterator<Item = &'a str>,
    ) -> Result<Runtime> {
        let usual = if target == Some(WASM) { WASM_FEATURES } else { USUAL_FEATURES };
        let toolchain = self.toolchain(target)?;
        let libraries = self.compiled(&toolchain, &Package::new(features.into_iter().chain(usual.iter().copied())))?;
        Ok(Runtime { toolchain, libraries })
    }

    /// A runtime that serves the generated `source` on this CPU. Unless the whole one is at hand, it has only what this
    /// model and earlier ones need.
    pub fn runtime_here(&self, features: &[&str], source: &str) -> Result<Runtime> {
        let toolchain = self.toolchain(None)?;
        let whole = Package::new(features.iter().chain(USUAL_FEATURES).copied());
        if let Some(libraries) = self.existing(Shelf::Runtimes, whole.key(&toolchain)) {
            return Ok(Runtime { toolchain, libraries });
        }
        let record = self.root.join("needs");
        let mut needs: Needs = fs::read_to_string(&record).unwrap_or_default().lines().collect();
        needs.add(features, source);
        let libraries = self.compiled(&toolchain, &needs.package())?;
        StagedFile::if_changed(&record, needs.to_string().as_bytes())?.map_or(Ok(()), StagedFile::commit)?;
        Ok(Runtime { toolchain, libraries })
    }

    /// The libraries of `package`. They are compiled unless its sources, features and compiler were seen before.
    fn compiled(&self, toolchain: &Toolchain, package: &Package) -> Result<Entry> {
        self.entry(Shelf::Runtimes, package.key(toolchain), |destination| {
            let _spinner = progress::announced("Compiling the runtime, which later builds reuse");
            let (folder, _turn) = self.shared_folder("cargo")?;
            package.write(&folder).map_err(|error| self.unwritable(&error))?;
            for library in build(toolchain, package).context("cannot compile the runtime")? {
                let copy = destination.join(library.file_name().unwrap_or_default());
                fs::copy(&library, copy).map_err(|error| self.unwritable(&error))?;
            }
            Ok(())
        })
    }
}

/// Runs cargo, and returns the files of the runtime and of all that it depends on.
fn build(toolchain: &Toolchain, package: &Package) -> Result<Vec<PathBuf>> {
    // Cargo would ask the registry about the lockfile even when it has every package.
    let has_packages = output_of(toolchain.cargo("fetch").arg("--offline")).is_ok();
    let mut cargo = toolchain.cargo("build");
    cargo.args(["--quiet", "--profile=sofie", "--target-dir=target", "--message-format=json-render-diagnostics"]);
    cargo.env("SOFIE_COMPILE_ONLY_ISA", package.isa.unwrap_or_default());
    let messages = output_of(cargo.args(has_packages.then_some("--offline")))?;

    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let is_library =
        |message: &Value| message["reason"] == "compiler-artifact" && message["target"]["kind"][0] != "custom-build";
    let files = messages.filter(is_library).flat_map(|message| message["filenames"].as_array().cloned()).flatten();
    Ok(files.filter_map(|file| file.as_str().map(PathBuf::from)).collect())
}

impl Runtime {
    /// The folder of the libraries, whose name changes whenever they do.
    pub fn folder(&self) -> &Path {
        self.libraries.folder()
    }

    pub fn target(&self) -> &str {
        &self.toolchain.target
    }

    /// Cargo with the settings that the runtime was compiled with.
    pub fn cargo(&self, subcommand: &str) -> Command {
        self.toolchain.cargo(subcommand)
    }

    /// The command that starts a compiled program. As with cargo, a runner may come first.
    pub fn command_for(&self, program: &Path) -> Command {
        let mut words = self.toolchain.runner.iter().map(Path::new).chain([program]);
        let mut command = Command::new(words.next().unwrap_or(program));
        command.args(words);
        command
    }

    /// The flags with which rustc finds the crate `sofie_runtime`.
    pub fn link_flags(&self) -> Result<[OsString; 2]> {
        let libraries = self.folder();
        let library = fs::read_dir(libraries)?.flatten().map(|entry| entry.path()).find(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.starts_with("libsofie_runtime-") && name.ends_with(".rlib")
        });
        let damaged = || format!("the compiled runtime is damaged\n  help: remove {}", libraries.display());
        let joined = |key: &str, path: &Path| OsString::from_iter([key.as_ref(), path.as_os_str()]);
        Ok([joined("--extern=sofie_runtime=", &library.with_context(damaged)?), joined("-Ldependency=", libraries)])
    }

    /// A rustc command for the crate whose root is `root`.
    pub fn rustc(&self, root: &Path, effort: Effort) -> Result<Command> {
        let mut rustc = self.toolchain.rustc();
        rustc.arg(root).args(["--edition=2024", "--cap-lints=allow"]).args(self.link_flags()?);
        // With one unit nothing is lost to `lto=off`, which saves rustc from copying the weights as bitcode.
        rustc.args(["-Ccodegen-units=1", "-Clto=off", "-Cembed-bitcode=no", "-Cstrip=debuginfo"]);
        rustc.args(match effort {
            Effort::FastCode => ["-Copt-level=3", "-Cdebug-assertions=off"],
            Effort::FastBuild => ["-Copt-level=0", "-Cdebug-assertions=off"],
        });
        Ok(rustc)
    }

    /// Compiles the program whose root is `main` into an executable beside it, and returns that one's path.
    pub fn compile(&self, main: &Path, effort: Effort) -> Result<PathBuf> {
        let program = main.with_file_name(self.toolchain.executable_name(main));
        let mut rustc = self.rustc(main, effort)?;
        rustc.arg("-o").arg(&program).args(["--crate-name=model", "-Cpanic=abort"]);
        output_of(&mut rustc).context("cannot compile the generated code")?;
        Ok(program)
    }
}
