//! `sofie run` and `sofie bench`: both hand their inputs to the model's executable.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueHint};
use sofie::onnx::values;
use sofie::{Generator, RModel, ValueType};
use sofie_base::host::npy;
use sofie_base::host::{is_table, names_table, parse_seconds, parse_size, split_input, wire};
use sofie_core::lower::map_port_names;

use crate::build;
use crate::cache::Cache;
use crate::model::{self, ModelArguments};

const RUN_EXAMPLES: &str = "\
Examples:
  sofie run model.onnx --input x.npy                          print the result
  sofie run model.onnx --input in.npz --output out.npz        the keys are the model's input and output names
  sofie run model.onnx -i ids=ids.npy -i mask=input_1.pb      one file for each input
  sofie run model.onnx -i table.csv -o scores.csv --id name   a result for each row of a table";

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
    inputs: Inputs,
    /// Write the outputs as an npz or a CSV table, or a lone output as an npy. Otherwise they are printed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Name the first node that turns finite inputs into NaN or infinity, or with =all every one
    #[arg(long, value_name = "NODES", value_parser = ["first", "all"])]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "first")]
    find_nan: Option<String>,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    model: ModelArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Tables")]
struct TableOptions {
    /// The columns that go to the inputs, in order, by name or by number from 1 [default: by name, or else all]
    #[arg(long, value_name = "A,B,…")]
    columns: Vec<String>,
    /// Copy this column to the output. Repeatable
    #[arg(long, value_name = "COLUMN")]
    id: Vec<String>,
    /// Whether the first row has the names of the columns [default: as it looks]
    #[arg(long, value_parser = ["yes", "no"])]
    header: Option<String>,
    /// The decimal mark [default: as the numbers show]
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal: Option<String>,
}

impl TableOptions {
    fn to_arguments(&self) -> Vec<OsString> {
        let all = [
            ("columns", &self.columns[..]),
            ("id", &self.id),
            ("header", self.header.as_slice()),
            ("decimal", self.decimal.as_slice()),
        ];
        all.iter()
            .flat_map(|(name, values)| values.iter().map(move |value| format!("--{name}={value}").into()))
            .collect()
    }
}

/// Measure a model's latency
#[derive(Args)]
#[command(after_help = BENCH_EXAMPLES)]
pub struct Bench {
    #[command(flatten)]
    inputs: Inputs,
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
struct Inputs {
    /// An npz whose keys are the inputs' names, one input as an npy or an ONNX .pb, or a CSV table. Repeatable
    #[arg(short, long, value_name = "[NAME=]FILE", value_hint = ValueHint::FilePath)]
    input: Vec<OsString>,
    /// Let large steps use this many threads, up to the number of cores
    #[arg(long, value_name = "N", default_value = "1")]
    threads: NonZeroUsize,
}

impl Run {
    pub fn execute(self) -> Result<ExitCode> {
        let generator = self.model.standalone_generator()?.find_nan(self.find_nan.is_some());
        self.output.iter().try_for_each(|output| model::check_output(&generator, output))?;
        let mut arguments = self.table.to_arguments();
        let has_table = !arguments.is_empty() || self.output.as_deref().is_some_and(names_table);
        arguments.extend(self.output.into_iter().flat_map(|output| ["--output".into(), output.into()]));
        arguments.extend(self.find_nan.map(|nodes| format!("--warnings={nodes}").into()));
        self.inputs.launch(generator, has_table, arguments.into_iter())
    }
}

impl Bench {
    pub fn execute(self) -> Result<ExitCode> {
        let mut arguments = vec![format!("--bench={}", self.seconds.as_secs_f64())];
        arguments.extend(self.size.iter().map(|(name, size)| format!("--size={name}={size}")));
        arguments.extend(self.json.then(|| "--json".to_owned()));
        self.inputs.launch(
            self.model.standalone_generator()?.profile(self.profile),
            false,
            arguments.into_iter().map(OsString::from),
        )
    }
}

impl Inputs {
    fn launch(
        &self,
        mut generator: Generator,
        mut has_table: bool,
        arguments: impl Iterator<Item = OsString>,
    ) -> Result<ExitCode> {
        let cache = Cache::open()?;
        let work = cache.work_folder()?;
        let mut files = Vec::new();
        for (index, input) in self.input.iter().enumerate() {
            let spare = work.path().join(format!("input_{index}"));
            let (name, path) = split_input(input);
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
            has_table |= is_table(path);
            let fed = fed_defaults(name, path, generator.model());
            let arguments = match is_protobuf(path) {
                true => from_protobuf(name.or(fed.first().map(String::as_str)), path, generator.model(), &spare)?,
                false => vec![input.clone()],
            };
            files.extend(arguments.into_iter().flat_map(|argument| ["--input".into(), argument]));
            generator = fed.into_iter().fold(generator, Generator::feed);
        }
        let compiled = model::compile(&generator)?;
        let features = Vec::from_iter(
            (self.threads.get() > 1).then_some("threads").into_iter().chain(has_table.then_some("tables")),
        );
        let (program, _entry) = build::cached(&cache, &compiled, &features)?;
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

fn is_protobuf(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pb")
}

/// The inputs with a default that one `--input` feeds. A file that cannot be read feeds none, and is refused later.
fn fed_defaults(name: Option<&str>, path: &Path, model: &RModel) -> Vec<String> {
    let with_defaults: Vec<&String> = model.inputs_with_defaults().map(|input| &input.name).collect();
    let mut names = match name {
        Some(name) => vec![name.to_owned()],
        // A pipe can be read only once, and that is left to the executable.
        None if with_defaults.is_empty() || !path.is_file() => Vec::new(),
        None if is_protobuf(path) => Vec::from_iter(values::tensor_name(path)),
        None => {
            let arrays = File::open(path).and_then(|file| npy::read_archive(BufReader::new(file)));
            arrays.into_iter().flatten().map(|(name, _)| name).collect()
        }
    };
    names.retain(|name| with_defaults.contains(&name));
    names
}

/// The executable knows no protobuf, so a `.pb` file is rewritten beside `spare`. Returns the arguments to pass on.
fn from_protobuf(name: Option<&str>, path: &Path, model: &RModel, spare: &Path) -> Result<Vec<OsString>> {
    let required: Vec<&str> = model.inputs().map(|input| input.name.as_str()).collect();
    let name = match (name, &required[..]) {
        (Some(name), _) | (None, &[name]) => name,
        _ => bail!("say which input {0} is, as NAME={0}; the model takes {required:?}", path.display()),
    };
    let declared = model.inputs().find(|input| input.name == name).and_then(|input| input.value_type.as_ref());
    let ports = match declared {
        Some(ValueType::Map(..)) => map_port_names(name).into(),
        _ => vec![name.to_owned()],
    };
    let mut arguments = Vec::new();
    for (port, value) in ports.iter().zip(values::read_input(path, declared)?) {
        let file = spare.with_extension(arguments.len().to_string());
        fs::write(&file, wire::encode([value.borrow()])).with_context(|| format!("cannot write {}", file.display()))?;
        arguments.push(OsString::from_iter([format!("{port}=").into(), file.into_os_string()]));
    }
    Ok(arguments)
}
