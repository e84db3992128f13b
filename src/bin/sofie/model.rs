//! The arguments that name a model and say how to compile it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};
use sofie::Generator;
use sofie_codegen::Compiled;
use sofie_runtime::exe::parse_size;

use crate::progress;

#[derive(Args)]
pub struct ModelArguments {
    /// The ONNX file
    #[arg(value_hint = ValueHint::FilePath)]
    pub model: PathBuf,
    /// Add this inner tensor to the outputs. Repeatable
    #[arg(long, value_name = "NAME")]
    keep: Vec<String>,
    /// Cut the model at this tensor, which replaces its outputs. Repeatable
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    #[command(flatten)]
    options: CompileOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Compiling")]
pub struct CompileOptions {
    /// Fix a size that the model leaves open. Repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_size)]
    dim: Vec<(String, usize)>,
    /// Skip every pass that correctness does not need
    #[arg(long)]
    no_optimize: bool,
    /// Never use Winograd's convolution, which is faster but rounds differently
    #[arg(long)]
    no_winograd: bool,
    /// Store weights without padding, which saves memory on a small device and may cost speed
    #[arg(long)]
    compact: bool,
}

impl ModelArguments {
    pub fn generator(&self) -> Result<Generator> {
        let options = &self.options;
        let mut generator = Generator::from_path(&self.model)?;
        if !self.only.is_empty() {
            generator.model_mut().cut_at(self.only.iter().chain(&self.keep).map(String::as_str))?;
        } else if !self.keep.is_empty() {
            generator.model_mut().keep(self.keep.iter().map(String::as_str))?;
        }
        let generator =
            generator.optimize(!options.no_optimize).winograd(!options.no_winograd).compact(options.compact);
        Ok(options.dim.iter().fold(generator, |generator, (name, size)| generator.dim(name, *size)))
    }
}

impl CompileOptions {
    /// These options as they would be typed.
    pub fn to_arguments(&self) -> Vec<String> {
        let flags =
            [(self.no_optimize, "--no-optimize"), (self.no_winograd, "--no-winograd"), (self.compact, "--compact")];
        let flags = flags.into_iter().filter(|(set, _)| *set).map(|(_, flag)| flag.to_owned());
        self.dim.iter().map(|(name, size)| format!("--dim={name}={size}")).chain(flags).collect()
    }
}

pub fn compile(generator: &Generator) -> Result<Compiled> {
    let _spinner = progress::spinner("Generating code");
    Ok(generator.compile()?)
}

/// Refuses an output that would replace the model or its external data.
pub fn check_output(generator: &Generator, output: &Path) -> Result<()> {
    let Ok(target) = fs::canonicalize(output) else { return Ok(()) };
    let is_source = generator.files().iter().any(|file| fs::canonicalize(file).is_ok_and(|file| file == target));
    ensure!(!is_source, "writing {} would destroy the model\n  help: choose another name", output.display());
    Ok(())
}
