//! The `main` of the executables that `sofie build` and `sofie verify` make, written once for every [`Model`].

mod arguments;
mod bench;
mod feed;
mod find_nan;
mod profile;
mod results;
mod signal;
#[cfg(feature = "tables")]
mod table;

use std::io::{self, Write};
use std::path::Path;
use std::prelude::rust_2024::*;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, eprintln, format, fs, thread};

use arguments::Arguments;
use sofie_base::host::{Result, weights_beside};
pub use sofie_base::host::{scalar, wire};
use wire::OwnedValue;

use crate::{Error, ErrorKind, Model, Weights};

/// Makes a session of a model.
pub type Constructor = fn() -> Box<dyn Model>;
/// Makes a session of a model on these weights.
pub type Loader = fn(Weights) -> Result<Box<dyn Model>, Error>;

/// The command line of one model. It has no constructor if its weights are in a file.
pub fn main(new_session: Option<Constructor>, load: Loader) -> ExitCode {
    match Arguments::parse() {
        Ok(arguments) => exit_code(serve(new_session, load, &arguments)),
        Err(error) => {
            eprintln!("error: {error}\n  help: --help lists the options");
            ExitCode::from(2)
        }
    }
}

#[allow(unsafe_code)]
fn session_on(path: &Path, load: Loader) -> Result<Box<dyn Model>> {
    // SAFETY: sofie replaces a weights file by renaming, and the manual tells users to do the same.
    let weights = unsafe { Weights::map(path) };
    let weights = weights.map_err(|error| format!("cannot read the weights {}: {error}", path.display()))?;
    Ok(load(weights).map_err(|error| format!("{}: {error}", path.display()))?)
}

fn serve(new_session: Option<Constructor>, load: Loader, arguments: &Arguments) -> Result<()> {
    let start = Instant::now();
    let mut model = match (&arguments.weights, new_session) {
        (Some(path), _) => session_on(path, load)?,
        (None, Some(new_session)) => new_session(),
        (None, None) => session_on(&weights_beside(&env::current_exe()?), load)?,
    };
    model.set_threads(arguments.threads)?;
    let setup = start.elapsed();
    let mut stdout = io::stdout().lock();
    if arguments.help {
        return Ok(arguments::write_help(&mut stdout, &*model)?);
    }
    #[cfg(feature = "tables")]
    if let Some(path) = arguments.table()? {
        return table::score(&mut *model, path, arguments);
    }
    let owned = match arguments.bench {
        Some(_) if arguments.inputs.is_empty() => feed::random(model.inputs(), &arguments.sizes)?,
        _ => std::vec![feed::from_files(&*model, &arguments.inputs)?],
    };
    let calls: Vec<Vec<_>> = owned.iter().map(|call| call.iter().map(OwnedValue::borrow).collect()).collect();
    let inputs = &calls[0];
    let start = Instant::now();
    // With `--bench` the input is one block.
    let is_whole = signal::is_stream(&*model) && arguments.bench.is_none();
    let whole = is_whole.then(|| signal::run_whole(&mut *model, inputs)).transpose()?;
    let ran = if is_whole { Ok(()) } else { model.run_values(inputs) };
    let first_result = setup + start.elapsed();
    // A run that refuses its inputs has tested no node.
    if arguments.find_nan && !ran.as_ref().is_err_and(|error| error.kind() == ErrorKind::Input) {
        find_nan::report(&*model, inputs, &ran, arguments.all_findings)?;
    }
    ran?;

    let outputs: Vec<_> = match &whole {
        Some(whole) => model.outputs().iter().zip(whole.iter().map(OwnedValue::borrow)).collect(),
        None => results::outputs(&*model).collect(),
    };
    if let Some(path) = &arguments.output {
        let save = results::save;
        #[cfg(feature = "tables")]
        let save = if sofie_base::host::names_table(path) { table::save } else { save };
        save(&outputs, path).map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    }
    match arguments.bench {
        Some(duration) => {
            let report = bench::measure(&mut *model, &calls, duration, first_result)?;
            if arguments.json { report.write_json(&mut stdout) } else { report.write_text(&mut stdout) }?;
        }
        None if arguments.output.is_none() => results::print(&mut stdout, &outputs)?,
        None => {}
    }
    Ok(stdout.flush()?)
}

/// The command line of several models: `INDEX THREADS [INPUTS OUTPUTS REFUSAL]...`, with values in the [`wire`] format.
///
/// Each run writes its outputs or else why it is refused, and the next one takes the same session.
pub fn main_of_many(constructors: &'static [Constructor]) -> ExitCode {
    // Unoptimised code gives every temporary of an inlined kernel a stack slot of its own.
    const STACK_BYTES: usize = 256 << 20;
    match thread::Builder::new().stack_size(STACK_BYTES).spawn(|| serve_one_of(constructors)) {
        Ok(worker) => worker.join().map_or(ExitCode::from(101), exit_code),
        Err(error) => exit_code(Err(error.into())),
    }
}

fn serve_one_of(constructors: &[Constructor]) -> Result<()> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [index, threads, files @ ..] = arguments.as_slice() else { return Err("too few arguments".into()) };
    let mut model = constructors.get(index.to_string_lossy().parse::<usize>()?).ok_or("no such model")?();
    model.set_threads(threads.to_string_lossy().parse()?)?;
    for [inputs, outputs, refusal] in files.as_chunks().0 {
        let inputs = wire::decode(&fs::read(inputs)?)?;
        match model.run_values(&inputs.iter().map(OwnedValue::borrow).collect::<Vec<_>>()) {
            Ok(()) => fs::write(outputs, wire::encode(results::outputs(&*model).map(|(_, value)| value)))?,
            Err(error) => fs::write(refusal, error.to_string())?,
        }
    }
    Ok(())
}

fn exit_code(result: Result<()>) -> ExitCode {
    let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match result {
        Err(error) if !error.downcast_ref().is_some_and(reader_left) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
