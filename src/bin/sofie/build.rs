//! `sofie build`, and the executables that `run` and `bench` keep.

use std::env::consts::EXE_EXTENSION;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use sofie_codegen::{Compiled, Embed};
use sofie_runtime::staged::StagedFile;

use crate::cache::{Cache, Effort, Entry, Runtime, Shelf};
use crate::model::{self, ModelArguments};
use crate::progress;
use crate::targets::Library;

const EXAMPLES: &str = "\
Examples:
  sofie build model.onnx -o model
  ./model --input in.npz --output out.npz    the keys are the model's input and output names
  ./model --help                             the options, inputs and outputs
  sofie build model.onnx --c -o lib          libmodel.a, libmodel.so and model.h
  sofie build model.onnx --python -o dist    a wheel for pip to install
  sofie build model.onnx --wasm -o web       model.wasm and model.mjs";

const MAIN: &str = "\
mod model;

fn main() -> std::process::ExitCode {
    sofie_runtime::exe::main(|| Box::new(model::Session::new()))
}
";

const WEIGHTS_FILE: &str = "model.weights";

/// Compile a model into a standalone executable, or a library for C, Python or JavaScript
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Build {
    /// The executable [default: the model's name], or the folder of a library [default: the current one]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Time each step, for the executable's --bench to report
    #[arg(long, conflicts_with = "library")]
    profile: bool,
    /// Compile for another machine, such as aarch64-unknown-linux-gnu
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
    #[command(flatten)]
    model: ModelArguments,
    #[command(flatten)]
    libraries: Library,
}

impl Build {
    pub fn execute(self) -> Result<()> {
        let generator = self.model.generator()?.profile(self.profile);
        let target = self.target.as_deref();
        if self.libraries.is_chosen() {
            let folder = self.output.as_deref().unwrap_or(Path::new("."));
            return self.libraries.build(&generator, &self.model.model, target, folder);
        }
        let beside = || Path::new(self.model.model.file_name().unwrap_or_default()).with_extension(EXE_EXTENSION);
        let output = self.output.unwrap_or_else(beside);
        let cannot_write = || format!("cannot write {}", output.display());
        model::check_output(&generator, &output)?;
        // A wrong path is better found before the long work than after it.
        drop(StagedFile::create(&output).with_context(cannot_write)?);
        let compiled = model::compile(&generator)?;
        drop(generator);

        let cache = Cache::open()?;
        let runtime = cache.runtime_for(target, compiled.summary().features.iter().copied())?;
        let work = cache.work_folder()?;
        let program = link(&runtime, &source(&compiled), compiled.weights(), work.path())?;
        StagedFile::copy_of(&output, &program).and_then(StagedFile::commit).with_context(cannot_write)
    }
}

fn source(compiled: &Compiled) -> String {
    compiled.source(&Embed::File(WEIGHTS_FILE.to_owned()))
}

/// Compiles a model's executable in `folder`, and returns its path.
fn link(runtime: &Runtime, source: &str, weights: &[u8], folder: &Path) -> Result<PathBuf> {
    let _spinner = progress::spinner("Compiling the model");
    for (name, content) in [("main.rs", MAIN.as_bytes()), ("model.rs", source.as_bytes()), (WEIGHTS_FILE, weights)] {
        fs::write(folder.join(name), content).with_context(|| format!("cannot write in {}", folder.display()))?;
    }
    runtime.compile(&folder.join("main.rs"), Effort::FastCode)
}

/// A model's executable from the cache, with the entry that keeps it there. It is compiled if need be.
pub fn cached(cache: &Cache, compiled: &Compiled) -> Result<(PathBuf, Entry)> {
    let runtime = cache.runtime(compiled.summary().features.iter().copied())?;
    let (source, mut hasher) = (source(compiled), DefaultHasher::new());
    (runtime.folder(), MAIN, &source, compiled.weights()).hash(&mut hasher);
    let name = Path::new("model").with_extension(EXE_EXTENSION);
    let entry = cache.entry(Shelf::Models, hasher.finish(), |folder| {
        let work = cache.work_folder()?;
        Ok(fs::rename(link(&runtime, &source, compiled.weights(), work.path())?, folder.join(&name))?)
    })?;
    Ok((entry.folder().join(name), entry))
}
