//! The arguments that name a model and say how to compile it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};
use sofie::{Dim, Generator, Precision};
use sofie_base::host::parse_size;
use sofie_codegen::{Compiled, Storage};

use crate::custom::CustomOperator;
use crate::derivatives::Derivatives;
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
    /// Where the weights are kept [default: embedded, unless they are over 1 GiB]
    #[arg(long, value_name = "PLACE")]
    weights: Option<Weights>,
    #[command(flatten)]
    options: CompileOptions,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Weights {
    /// In the program
    Embedded,
    /// In a file that is loaded at run time, and that a retrained model's can replace
    File,
}

#[derive(Args)]
#[command(next_help_heading = "Compiling")]
pub struct CompileOptions {
    /// Fix a size that the model leaves open. Repeatable
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_size)]
    dim: Vec<(String, usize)>,
    /// Declare or replace an input's shape, as in x=batch,4. Nothing after = is a scalar. Repeatable
    #[arg(long, value_name = "NAME=SIZES", value_parser = parse_shape)]
    shape: Vec<(String, Vec<Dim>)>,
    /// Make an input that has a default an optional input, where it would be a constant. Repeatable
    #[arg(long, value_name = "NAME")]
    pub feed: Vec<String>,
    /// Have the session feed an output back to an input. A * on each side pairs many. Repeatable
    #[arg(long, value_name = "INPUT=OUTPUT", value_parser = parse_state)]
    state: Vec<(String, String)>,
    /// Have each call take the next block along this size, and give the frames that are settled
    #[arg(long, value_name = "SIZE")]
    stream: Option<String>,
    #[command(flatten)]
    derivatives: Derivatives,
    /// Let the large matmuls and convolutions run at this precision. Inputs and outputs keep their types
    #[arg(long, value_name = "TYPE", value_parser = ["f32", "bf16", "int8"])]
    precision: Option<String>,
    /// Take fixed scales for int8 from these sample inputs, an npz whose keys are the inputs' names. Repeatable
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    calibrate: Vec<PathBuf>,
    /// Skip every pass that correctness does not need
    #[arg(long)]
    no_optimize: bool,
    /// Never use Winograd's convolution, which is faster but rounds differently
    #[arg(long)]
    no_winograd: bool,
    /// Store weights without padding, which saves memory on a small device and may cost speed
    #[arg(long)]
    compact: bool,
    /// Supply an operator by a Rust function, as in 'com.acme.Top=top -> f32[x0[0], k]'. Repeatable
    ///
    /// After `->` come the outputs: x0 for one like input 0, or an element type with sizes made of numbers, integer
    /// attributes, the inputs' axes and + - * /. Without it, every output is like input 0.
    #[arg(long, value_name = "OPERATOR=FUNCTION")]
    custom_op: Vec<CustomOperator>,
    /// The Rust file that has those functions. Without it, FUNCTION is a path such as crate::operators::top
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "custom_op")]
    custom_source: Option<PathBuf>,
}

impl ModelArguments {
    /// A generator for a library or a crate, whose callers have no way to pass a weights file.
    pub fn embedding_generator(&self) -> Result<Generator> {
        ensure!(self.weights != Some(Weights::File), "--weights file is for Rust source and executables only");
        Ok(self.standalone_generator()?.storage(Storage::Embedded))
    }

    /// A generator for code that sofie compiles itself.
    pub fn standalone_generator(&self) -> Result<Generator> {
        self.options.check_standalone()?;
        self.generator()
    }

    pub fn generator(&self) -> Result<Generator> {
        let options = &self.options;
        let mut generator = Generator::from_path(&self.model)?.storage(match self.weights {
            Some(Weights::Embedded) => Storage::Embedded,
            Some(Weights::File) => Storage::File,
            None => Storage::BySize,
        });
        if !self.only.is_empty() {
            generator.model_mut().cut_at(self.only.iter().chain(&self.keep).map(String::as_str))?;
        } else if !self.keep.is_empty() {
            generator.model_mut().keep(self.keep.iter().map(String::as_str))?;
        }
        if let Some(path) = &options.custom_source {
            let rust = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            generator = generator.custom_source(rust, path);
        }
        for op in options.custom_op.iter().cloned() {
            let module = if options.custom_source.is_some() { "self::custom::" } else { "" };
            let (domain, name, function) = (op.domain.clone(), op.name.clone(), format!("{module}{}", op.function));
            generator = generator.custom_op(domain, name, function, move |node| op.output_types(node));
        }
        generator = options.dim.iter().fold(generator, |generator, (name, size)| generator.dim(name, *size));
        generator =
            options.shape.iter().fold(generator, |generator, (name, shape)| generator.shape(name, shape.clone()));
        generator = generator.verify_ir(env::var_os("SOFIE_VERIFY_IR").is_some_and(|value| !value.is_empty()));
        generator = options.feed.iter().fold(generator, Generator::feed);
        generator = options.state.iter().fold(generator, |generator, (input, output)| generator.state(input, output));
        generator = options.stream.iter().fold(generator, Generator::stream);
        generator = options.derivatives.add_to(generator);
        generator = options.calibrate.iter().fold(generator, Generator::calibrate);
        generator = generator.precision(match options.precision.as_deref() {
            Some("bf16") => Precision::Bf16,
            Some("int8") => Precision::Int8,
            _ => Precision::Full,
        });
        Ok(generator.optimize(!options.no_optimize).winograd(!options.no_winograd).compact(options.compact))
    }
}

impl CompileOptions {
    /// Refuses functions that only a crate of the user's could have.
    pub fn check_standalone(&self) -> Result<()> {
        ensure!(
            self.custom_op.is_empty() || self.custom_source.is_some(),
            "the functions of the custom operators are missing\n  help: name their Rust file with --custom-source"
        );
        Ok(())
    }

    /// These options as they would be typed.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let flags =
            [(self.no_optimize, "--no-optimize"), (self.no_winograd, "--no-winograd"), (self.compact, "--compact")];
        let flags = flags.into_iter().filter(|(set, _)| *set).map(|(_, flag)| flag.to_owned());
        let dims = self.dim.iter().map(|(name, size)| format!("--dim={name}={size}"));
        let shapes = self.shape.iter().map(|(name, shape)| {
            let sizes: Vec<String> = shape.iter().map(Dim::to_string).collect();
            format!("--shape={name}={}", sizes.join(","))
        });
        let feeds = self.feed.iter().map(|name| format!("--feed={name}"));
        let states = self.state.iter().map(|(input, output)| format!("--state={input}={output}"));
        let transforms = states.chain(self.stream.iter().map(|size| format!("--stream={size}")));
        let transforms = transforms.chain(self.precision.iter().map(|name| format!("--precision={name}")));
        let samples = self.calibrate.iter().flat_map(|path| ["--calibrate".into(), path.into()]);
        let operators = self.custom_op.iter().map(|op| format!("--custom-op={}", op.text));
        let source = self.custom_source.iter().flat_map(|path| ["--custom-source".into(), path.into()]);
        dims.chain(shapes)
            .chain(feeds)
            .chain(transforms)
            .chain(self.derivatives.to_arguments())
            .chain(flags)
            .chain(operators)
            .map(OsString::from)
            .chain(source)
            .chain(samples)
            .collect()
    }
}

/// Parses `NAME=SIZE,SIZE,…`, where a size is a number, a name, or `?` or -1 for an open size without a name.
fn parse_shape(text: &str) -> Result<(String, Vec<Dim>), String> {
    let (name, sizes) = text.rsplit_once('=').ok_or("expected NAME=SIZES, such as x=batch,4")?;
    let size = |text: &str| match text.parse::<i64>() {
        Ok(number @ 0..) => Ok(number.into()),
        Ok(-1) => Ok(Dim::param("?")),
        _ if text.starts_with(|c: char| c.is_alphabetic() || c == '_') || text == "?" => Ok(Dim::param(text)),
        _ => Err(format!("{text:?} is neither a size nor a name")),
    };
    let shape = if sizes.is_empty() { Ok(Vec::new()) } else { sizes.split(',').map(str::trim).map(size).collect() };
    Ok((name.to_owned(), shape?))
}

fn parse_state(text: &str) -> Result<(String, String), &'static str> {
    let (input, output) = text.split_once('=').ok_or("expected INPUT=OUTPUT, such as 'past.*=present.*'")?;
    Ok((input.to_owned(), output.to_owned()))
}

pub fn compile(generator: &Generator) -> Result<Compiled> {
    let spinner = progress::spinner("Generating code");
    let compiled = generator.compile()?;
    drop(spinner);
    if let Some(calibration) = &compiled.summary().calibration {
        for (name, error) in &calibration.errors {
            eprintln!("note: on the samples, {name:?} has a relative error of {error:.4} against f32");
        }
        for (name, share) in &calibration.changes {
            eprintln!("note: on the samples, {:.2}% of {name:?} differ from f32", 100.0 * share);
        }
        for node in &calibration.kept {
            eprintln!("note: {} stays in f32, since int8 hurts most there", node.replace(char::is_control, " "));
        }
    }
    Ok(compiled)
}

/// Says where the weights have gone, if the code does not have them.
pub fn mention_weights(compiled: &Compiled, path: &Path) {
    if !compiled.embeds_weights() {
        eprintln!("note: the weights are not embedded, so {} is needed at run time", path.display());
    }
}

/// Refuses an output that would replace the model or its external data.
pub fn check_output(generator: &Generator, output: &Path) -> Result<()> {
    let Ok(target) = fs::canonicalize(output) else { return Ok(()) };
    let is_source = generator.files().any(|file| fs::canonicalize(file).is_ok_and(|file| file == target));
    ensure!(!is_source, "writing {} would destroy the model\n  help: choose another name", output.display());
    Ok(())
}
