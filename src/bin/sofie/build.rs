//! `sofie build`, and the executables that `run` and `bench` keep.

use std::env::consts::EXE_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use sofie_base::host::StagedFile;
use sofie_base::host::weights_beside;
use sofie_codegen::{Compiled, Embed};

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
        let target = self.target.as_deref();
        if self.libraries.is_chosen() {
            let folder = self.output.as_deref().unwrap_or(Path::new("."));
            return self.libraries.build(&self.model.embedding_generator()?, &self.model.model, target, folder);
        }
        let generator = self.model.standalone_generator()?.profile(self.profile);
        let output = match self.output {
            Some(output) => output,
            None => Cache::open()?.toolchain(target)?.executable_name(&self.model.model).into(),
        };
        let weights = weights_beside(&output);
        model::check_output(&generator, &output)?;
        // A wrong path is better found before the long work than after it.
        drop(StagedFile::create(&output).with_context(|| cannot_write(&output))?);
        let compiled = model::compile(&generator)?;
        if !compiled.embeds_weights() {
            model::check_output(&generator, &weights)?;
        }
        drop(generator);

        let cache = Cache::open()?;
        let runtime = cache.runtime_for(target, compiled.summary().features.iter().copied())?;
        let work = cache.work_folder()?;
        let program = Sources::of(&compiled).link(&runtime, work.path())?;
        let program = StagedFile::copy_of(&output, &program).with_context(|| cannot_write(&output))?;
        if !compiled.embeds_weights() {
            write(&weights, &compiled.weight_pieces())?;
        }
        model::mention_weights(&compiled, &weights);
        program.commit().with_context(|| cannot_write(&output))
    }
}

/// The files of a model's executable.
#[derive(Hash)]
struct Sources<'a> {
    main: String,
    model: String,
    /// Empty unless they are embedded.
    weights: Vec<&'a [u8]>,
}

impl<'a> Sources<'a> {
    fn of(compiled: &'a Compiled) -> Self {
        let (new, weights) = match compiled.embeds_weights() {
            true => ("Some(|| Box::new(model::Session::new()))", compiled.weight_pieces()),
            false => ("None", Vec::new()),
        };
        let load = "|weights| Ok(Box::new(model::Session::with_weights(weights)?))";
        let main =
            format!("mod model; fn main() -> std::process::ExitCode {{ sofie_runtime::exe::main({new}, {load}) }}");
        Self { main, model: compiled.source(&Embed::File(WEIGHTS_FILE)), weights }
    }

    /// Compiles the executable in `folder`, and returns its path.
    fn link(&self, runtime: &Runtime, folder: &Path) -> Result<PathBuf> {
        let _spinner = progress::spinner("Compiling the model");
        write(&folder.join("main.rs"), &[self.main.as_bytes()])?;
        write(&folder.join("model.rs"), &[self.model.as_bytes()])?;
        write(&folder.join(WEIGHTS_FILE), &self.weights)?;
        runtime.compile(&folder.join("main.rs"), Effort::FastCode)
    }
}

pub fn write(path: &Path, pieces: &[&[u8]]) -> Result<()> {
    StagedFile::with_pieces(path, pieces).and_then(StagedFile::commit).with_context(|| cannot_write(path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A model's executable from the cache, with the entry that keeps it there. It is compiled if need be, for this CPU.
/// `features` are those of the runtime that its options need.
pub fn cached(cache: &Cache, compiled: &Compiled, features: &[&str]) -> Result<(PathBuf, Entry)> {
    let (sources, name) = (Sources::of(compiled), Path::new("model").with_extension(EXE_EXTENSION));
    let features = [&["exe"], features, &compiled.summary().features].concat();
    let entry = cache.entry(Shelf::Models, cache.model_key((&sources, &features))?, |folder| {
        let (runtime, work) = (cache.runtime_here(&features, &sources.model)?, cache.work_folder()?);
        Ok(fs::rename(sources.link(&runtime, work.path())?, folder.join(&name))?)
    })?;
    Ok((entry.folder().join(name), entry))
}
