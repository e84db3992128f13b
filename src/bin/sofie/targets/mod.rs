//! The forms in which a model leaves Rust's world: a crate of its own, a C library, a Python wheel, WebAssembly.
//!
//! Each interface is written once against the runtime's `Model` trait. Only names and documentation are generated.

mod c;
mod interface;
pub mod module;
mod name;
pub mod package;
mod python;
mod wasm;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use sofie::Generator;
use sofie_base::host::StagedFile;
use sofie_codegen::{Compiled, Embed};

use crate::cache::Cache;
use crate::{model, progress};
use interface::Interface;
pub use name::Name;

const WEIGHTS_FILE: &str = "model.weights";

/// The options of `sofie build` that ask for a library instead of an executable.
#[derive(Args)]
#[command(next_help_heading = "Libraries")]
pub struct Library {
    /// Build a static and a shared library with a header for C and C++
    #[arg(long, group = "library")]
    c: bool,
    /// Build a Python wheel. This needs maturin
    #[arg(long, group = "library")]
    python: bool,
    /// Build a WebAssembly module with a JavaScript wrapper
    #[arg(long, group = "library", conflicts_with = "target")]
    wasm: bool,
    /// The name of the library [default: the model's name]
    #[arg(long, requires = "library")]
    name: Option<Name>,
    /// The version of the wheel [default: one that changes with the model]
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["c", "wasm"], requires = "library")]
    wheel_version: Option<python::Version>,
}

/// A model on its way to a library.
struct Job<'a> {
    compiled: &'a Compiled,
    interface: Interface<'a>,
    cache: &'a Cache,
    target: Option<&'a str>,
    /// An empty folder to build in.
    work: &'a Path,
}

impl Library {
    pub fn is_chosen(&self) -> bool {
        self.c || self.python || self.wasm
    }

    /// Builds the library of the model at `path` into `folder`, and prints the paths of its files.
    pub fn build(&self, generator: &Generator, path: &Path, target: Option<&str>, folder: &Path) -> Result<()> {
        let name = self.name.clone().unwrap_or_else(|| Name::of_file(path));
        let compiled = model::compile(generator)?;
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let cache = Cache::open()?;
        let work = cache.work_folder()?;
        let interface = Interface::new(&name, &compiled);
        let job = Job { compiled: &compiled, interface, cache: &cache, target, work: work.path() };
        let files = match (self.c, self.python) {
            (true, _) => c::build(&job),
            (_, true) => python::build(&job, self.wheel_version.as_ref()),
            _ => wasm::build(&job),
        }?;

        // Every draft is complete before the first replaces a file, so a header never outruns its library.
        let mut drafts = Vec::new();
        for file in files {
            let output = folder.join(file.file_name().unwrap_or_default());
            model::check_output(generator, &output)?;
            drafts.push((StagedFile::copy_of(&output, &file).with_context(|| cannot_write(&output))?, output));
        }
        let mut written = Vec::new();
        for (draft, output) in drafts {
            draft.commit().with_context(|| cannot_write(&output))?;
            written.push(format!("{}\n", output.display()));
        }
        Ok(std::io::Write::write_all(&mut std::io::stdout(), written.concat().as_bytes())?)
    }
}

impl Job<'_> {
    fn features(&self) -> impl Iterator<Item = &'static str> {
        self.compiled.summary().features.iter().copied()
    }

    /// Writes a crate's root and its module `model` in `folder`, and returns the root's path.
    fn write_crate(&self, folder: &Path, root: &str) -> Result<PathBuf> {
        write(folder, "model.rs", source(self.compiled))?;
        write_pieces(folder, WEIGHTS_FILE, &self.compiled.weight_pieces())?;
        write(folder, "root.rs", root)
    }

    /// Compiles the crate with this root against `runtime`, into the work folder.
    fn compile(&self, runtime: &crate::cache::Runtime, root: &str, flags: &[&str]) -> Result<()> {
        let _spinner = progress::spinner("Compiling the model");
        let mut rustc = runtime.rustc(&self.write_crate(self.work, root)?, crate::cache::Effort::FastCode)?;
        rustc.arg("--crate-name").arg(self.interface.name.as_str()).arg("--out-dir").arg(self.work).args(flags);
        crate::cache::output_of(&mut rustc).map(drop).context("cannot compile the generated code")
    }
}

fn source(compiled: &Compiled) -> String {
    compiled.source(&Embed::File(WEIGHTS_FILE))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Writes a file below `folder` unless it is right already, and returns its path.
fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
    write_pieces(folder, name, &[content.as_ref()])
}

fn write_pieces(folder: &Path, name: &str, pieces: &[&[u8]]) -> Result<PathBuf> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))
        .and_then(|()| StagedFile::if_pieces_changed(&path, pieces)?.map_or(Ok(()), StagedFile::commit))
        .with_context(|| cannot_write(&path))?;
    Ok(path)
}
