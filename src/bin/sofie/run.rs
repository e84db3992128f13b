//! `sofie run` and `sofie bench`: both hand their inputs to the model's executable.

use std::ffi::OsString;
use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueHint};
use sofie::onnx::values;
use sofie::{Generator, RModel};
use sofie_runtime::exe::{parse_seconds, parse_size, split_input, wire};

use crate::build;
use crate::cache::Cache;
use crate::model::{self, ModelArguments};

const RUN_EXAMPLES: &str = "\
Examples:
  sofie run model.onnx --input x.npy                          print the result
  sofie run model.onnx --input in.npz --output out.npz        the keys are the model's input and output names
  sofie run model.onnx -i ids=ids.npy -i mask=input_1.pb      one file for each input";

const BENCH_EXAMPLES: &str = "\
Examples:
  sofie bench model.onnx                        on made-up inputs, with every open size 1
  sofie bench model.onnx --size batch=64        the same code on a larger batch
  sofie bench model.onnx -i in.npz --profile    where the time goes";

/// Compile a model, unless that was done before, and run it
#[derive(Args)]
#[command(after_help = RUN_EXAMPLES)]
pub struct Run {
    #[command(flatten)]
    feed: Feed,
    /// Write the outputs as an npz, or a lone output as an npy. Otherwise they are printed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArguments,
}

/// Measure a model's latency
#[derive(Args)]
#[command(after_help = BENCH_EXAMPLES)]
pub struct Bench {
    #[command(flatten)]
    feed: Feed,
    /// A size of the inputs that are made up when none is given. Repeatable [default: 1]
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_size, conflicts_with = "input")]
    size: Vec<(String, usize)>,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    seconds: Duration,
    /// Also show the time, share and GFLOP/s of each step
    #[arg(long)]
    profile: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArguments,
}

#[derive(Args)]
struct Feed {
    /// An npz whose keys are the inputs' names, or one input as an npy or an ONNX .pb. Repeatable
    #[arg(short, long, value_name = "[NAME=]FILE", value_hint = ValueHint::FilePath)]
    input: Vec<OsString>,
    /// Let large steps use this many threads
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let generator = self.model.standalone_generator()?;
        self.output.iter().try_for_each(|output| model::check_output(&generator, output))?;
        self.feed.launch(generator, self.output.into_iter().flat_map(|output| ["--output".into(), output.into()]))
    }
}

impl Bench {
    pub fn execute(self) -> Result<ExitCode> {
        let mut arguments = vec![format!("--bench={}", self.seconds.as_secs_f64())];
        arguments.extend(self.size.iter().map(|(name, size)| format!("--size={name}={size}")));
        arguments.extend(self.json.then(|| "--json".to_owned()));
        self.feed
            .launch(self.model.standalone_generator()?.profile(self.profile), arguments.into_iter().map(OsString::from))
    }
}

impl Feed {
    fn launch(&self, generator: Generator, arguments: impl Iterator<Item = OsString>) -> Result<ExitCode> {
        let cache = Cache::open()?;
        let work = cache.work_folder()?;
        let mut files = Vec::new();
        for (index, input) in self.input.iter().enumerate() {
            let spare = work.path().join(format!("input_{index}"));
            files.extend(["--input".into(), readable_input(input, generator.model(), &spare)?]);
        }
        let compiled = model::compile(&generator)?;
        let (program, _entry) = build::cached(&cache, &compiled)?;
        if !compiled.embeds_weights() {
            let weights = work.path().join("weights");
            build::write(&weights, &compiled.weight_pieces())?;
            files.extend(["--weights".into(), weights.into()]);
        }
        drop((generator, compiled));

        let mut command = Command::new(&program);
        command.args(files).arg(format!("--threads={}", self.threads)).args(arguments);
        let status = command.status().with_context(|| format!("cannot start {}", program.display()))?;
        match status.code() {
            Some(code @ 0..=2) => Ok(ExitCode::from(code as u8)),
            _ => bail!("the compiled model stopped with {status}"),
        }
    }
}

/// The executable knows no protobuf, so a `.pb` file is rewritten at `spare`. Returns the argument to pass on.
fn readable_input(argument: &OsString, model: &RModel, spare: &Path) -> Result<OsString> {
    let (name, path) = split_input(argument);
    fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    if path.extension().is_none_or(|extension| extension != "pb") {
        return Ok(argument.clone());
    }
    let input = model.inputs().find(|input| name.is_none_or(|name| name == input.name));
    let value = values::read(path, input.and_then(|input| input.value_type.as_ref()))?;
    if name.is_none() && model.inputs().count() > 1 {
        let (path, names) = (path.display(), model.inputs().map(|input| &input.name).collect::<Vec<_>>());
        bail!("say which input {path} is, as NAME={path}; the model takes {names:?}");
    }
    fs::write(spare, wire::encode([value.borrow()])).with_context(|| format!("cannot write {}", spare.display()))?;
    let mut rewritten = OsString::from(name.map(|name| format!("{name}=")).unwrap_or_default());
    rewritten.push(spare);
    Ok(rewritten)
}
