//! `sofie verify`: compiles and runs cases in the layout of ONNX's backend tests.
//!
//! Each case is generated and run in a process of its own, so that no fault in one reaches another. Only compiling is
//! shared, because one call of rustc for many cases costs far less than one for each.

mod batch;
mod case;
mod child;
mod compare;
mod inner;
mod inputs;
mod report;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use case::{Case, Generated};
use clap::{Args, ValueHint};
use compare::Tolerance;
use rayon::prelude::*;
use report::Report;
use sofie_base::host::parse_seconds;

use crate::cache::{Cache, Effort};
use crate::model::CompileOptions;
use crate::progress;

const EXAMPLES: &str = "\
A case is a folder with model.onnx and test_data_set_K/input_I.pb. Outputs are compared with output_I.pb where it exists.

Examples:
  sofie verify onnx/backend/test/data/node/test_conv*    some cases of ONNX's own suite
  sofie verify cases --atol 1e-4 --save results          every case under a folder, keeping the outputs
  sofie verify cases/gnn --inner inner.npz               name the first node that differs from recorded values";

/// Compile and run test cases, and compare their outputs with the expected ones
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    /// Cases, or folders to search for them
    #[arg(required = true, value_name = "CASE", value_hint = ValueHint::DirPath)]
    cases: Vec<PathBuf>,
    /// Write the outputs as FOLDER/<case>/test_data_set_K/output_I.pb
    #[arg(long, value_name = "FOLDER")]
    save: Option<PathBuf>,
    #[command(flatten)]
    tolerance: Tolerance,
    /// An npz of reference values for inner tensors of one case, on its first data set
    #[arg(long, value_name = "FILE", conflicts_with = "save")]
    inner: Option<PathBuf>,
    /// The names of cases that must fail, one to a line. One that passes is then an error too
    #[arg(long, value_name = "FILE")]
    expected_failures: Option<PathBuf>,
    /// Optimise the generated code as `sofie build` does. It takes longer to compile and runs faster
    #[arg(long)]
    release: bool,
    /// Let large steps of a model use this many threads. Several counts must all give the very same outputs
    #[arg(long, value_name = "N,...", default_value = "1", value_delimiter = ',')]
    threads: Vec<NonZeroUsize>,
    /// Run each case on every instruction set that this CPU has
    #[arg(long, conflicts_with = "save")]
    every_isa: bool,
    /// Compile for another machine, and run through the emulator that CARGO_TARGET_<TRIPLE>_RUNNER names
    #[arg(long, value_name = "TRIPLE", conflicts_with = "every_isa")]
    target: Option<String>,
    /// How many cases to work on at once [default: the number of CPUs]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Give up on a case that takes this long to generate or to run
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = parse_seconds)]
    timeout: Duration,
    /// Also list the cases that pass, and the expected failures
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: CompileOptions,
}

impl Verify {
    pub fn execute(self) -> Result<ExitCode> {
        self.options.check_standalone()?;
        let cases = case::find(&self.cases)?;
        ensure!(self.inner.is_none() || cases.len() == 1, "--inner is for one case, but there are {}", cases.len());
        let mut names = BTreeSet::new();
        for case in cases.iter().filter(|_| self.save.is_some()) {
            ensure!(
                names.insert(&case.name),
                "two cases are called {:?}, so --save would mix their outputs",
                case.name
            );
        }
        let report = Report::new(self.expected_failures.as_deref(), self.verbose)?;
        let workers = rayon::ThreadPoolBuilder::new().num_threads(self.jobs.map_or(0, NonZeroUsize::get)).build()?;
        workers.install(|| self.judge_all(&cases, &report))?;
        report.finish()
    }

    fn judge_all(&self, cases: &[Case], report: &Report) -> Result<()> {
        let cache = Cache::open()?;
        let work = cache.work_folder()?;

        let bar = progress::bar("Generating", cases.len());
        let generate = |(index, case)| {
            let generated = Generated::new(case, work.path(), index, self);
            bar.inc(1);
            generated.map_err(|error| report.record(&bar, case, Err(error))).ok()
        };
        let generated: Vec<Generated> = cases.par_iter().enumerate().filter_map(generate).collect();
        drop(bar);
        if generated.is_empty() {
            return Ok(());
        }

        let features = generated.iter().flat_map(|case| &case.features).map(String::as_str);
        let runtime = cache.runtime_for(self.target.as_deref(), features)?;
        let effort = if self.release { Effort::FastCode } else { Effort::FastBuild };
        let bar = progress::bar("Compiling and running", generated.len());
        batch::split(&generated, rayon::current_num_threads()).into_iter().par_bridge().for_each(|cases| {
            batch::compile(&runtime, effort, work.path(), cases, &|generated, program| {
                report.record(&bar, generated.case, program.and_then(|program| generated.judge(program, self)));
                bar.inc(1);
            });
        });
        Ok(())
    }
}
