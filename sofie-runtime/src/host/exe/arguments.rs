//! The options of a built executable.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::prelude::rust_2024::*;
use std::time::Duration;

use lexopt::prelude::*;
use sofie_base::host::{parse_seconds, parse_size};

use crate::Model;

const OPTIONS: &str = "\
Runs a model that sofie compiled.

Options:
  -i, --input <[NAME=]FILE>  An npz whose keys are the inputs' names, one input as an npy, or a table. Repeatable
  -o, --output <FILE>        Write the outputs as an npz or a table, or a lone output as an npy. Otherwise they are printed
      --columns <A,B,…>      The columns of a table that go to the inputs, in order, by name or by number from 1
      --id <COLUMN>          Copy this column of a table to the output. Repeatable
      --header <yes|no>      Whether a table's first row has the names of its columns
      --decimal <.|,>        The decimal mark of a table
      --weights <FILE>       Use these weights [default: the embedded ones, or this program's name with .weights added]
      --threads <N>          Let large steps use this many threads, up to the number of cores [default: 1]
      --bench <SECONDS>      Measure the latency for this long, on random inputs if none is given
      --size <NAME=VALUE>    A size of the random inputs [default: 1]
      --json                 Print the measurement as JSON
  -h, --help                 Print this help";

#[derive(Default)]
pub struct Arguments {
    pub inputs: Vec<OsString>,
    pub output: Option<PathBuf>,
    pub weights: Option<PathBuf>,
    pub threads: usize,
    pub columns: Vec<String>,
    pub ids: Vec<String>,
    pub header: Option<bool>,
    pub decimal: Option<char>,
    pub bench: Option<Duration>,
    pub sizes: Vec<(String, usize)>,
    pub json: bool,
    /// Set by `--warnings=first` or `--warnings=all`, which only `sofie run --find-nan` passes.
    pub find_nan: bool,
    pub all_findings: bool,
    pub help: bool,
}

impl Arguments {
    pub fn parse() -> Result<Self, lexopt::Error> {
        let mut arguments = Self { threads: 1, ..Self::default() };
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Short('i') | Long("input") => arguments.inputs.push(parser.value()?),
                Short('o') | Long("output") => arguments.output = Some(parser.value()?.into()),
                Long("columns") => arguments.columns.extend(parser.value()?.string()?.split(',').map(str::to_owned)),
                Long("id") => arguments.ids.push(parser.value()?.string()?),
                Long("header") => {
                    arguments.header = Some(parser.value()?.parse_with(|text| one_of(text, ["no", "yes"]))?)
                }
                Long("decimal") => {
                    let is_comma = parser.value()?.parse_with(|text| one_of(text, [".", ","]))?;
                    arguments.decimal = Some(if is_comma { ',' } else { '.' });
                }
                Long("weights") => arguments.weights = Some(parser.value()?.into()),
                Long("threads") => arguments.threads = parser.value()?.parse::<NonZeroUsize>()?.get(),
                Long("bench") => arguments.bench = Some(parser.value()?.parse_with(parse_seconds)?),
                Long("size") => arguments.sizes.push(parser.value()?.parse_with(parse_size)?),
                Long("json") => arguments.json = true,
                Long("warnings") => (arguments.find_nan, arguments.all_findings) = (true, parser.value()? == "all"),
                Short('h') | Long("help") => arguments.help = true,
                _ => return Err(argument.unexpected()),
            }
        }
        if arguments.json && arguments.bench.is_none() {
            return Err("--json needs --bench".into());
        }
        if !arguments.sizes.is_empty() && (arguments.bench.is_none() || !arguments.inputs.is_empty()) {
            return Err("--size shapes the random inputs of --bench, so it needs --bench and no --input".into());
        }
        Ok(arguments)
    }

    /// The table that the inputs come from, if they do.
    #[cfg(feature = "tables")]
    pub fn table(&self) -> Result<Option<&std::path::Path>, &'static str> {
        use sofie_base::host::{is_table, split_input};
        let has_options =
            !self.columns.is_empty() || !self.ids.is_empty() || self.header.is_some() || self.decimal.is_some();
        match self.inputs.iter().map(|input| split_input(input).1).find(|path| is_table(path)) {
            None if has_options => {
                Err("--columns, --id, --header and --decimal are for a table, and the input is none")
            }
            Some(_) if self.inputs.len() > 1 => Err("a table must be the only --input"),
            Some(_) if self.bench.is_some() || self.find_nan => Err("--bench and --find-nan take arrays, and no table"),
            found => Ok(found),
        }
    }
}

/// Whether `text` is the second of two choices.
fn one_of(text: &str, [first, second]: [&str; 2]) -> Result<bool, String> {
    if text == first || text == second {
        Ok(text == second)
    } else {
        Err(std::format!("expected {first:?} or {second:?}"))
    }
}

pub fn write_help(out: &mut impl Write, model: &dyn Model) -> io::Result<()> {
    writeln!(out, "{OPTIONS}")?;
    for (title, ports) in [("Inputs", model.inputs()), ("Outputs", model.outputs())] {
        writeln!(out, "\n{title}:")?;
        ports.iter().try_for_each(|port| writeln!(out, "  {}: {port}", port.name().escape_debug()))?;
    }
    Ok(())
}
