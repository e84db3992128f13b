//! Compiles many cases into one program.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::case::Generated;
use crate::cache::{Effort, Runtime};

/// Bounds rustc's memory, and the work lost when a case does not compile.
const MOST_CASES: usize = 100;
const MOST_BYTES: u64 = 64 << 20;
/// With fewer cases than this, starting rustc and linking cost more than another worker saves.
const FEWEST_CASES: usize = 8;

/// A case within a compiled program.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub runtime: &'a Runtime,
    pub path: &'a Path,
    pub index: usize,
}

/// Cuts the cases into batches, enough of them to keep `workers` busy.
pub fn split<'a>(cases: &'a [Generated<'a>], workers: usize) -> Vec<Vec<&'a Generated<'a>>> {
    let most = cases.len().div_ceil(workers).clamp(FEWEST_CASES, MOST_CASES);
    let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for case in cases {
        bytes += case.bytes;
        match batches.last_mut() {
            Some(batch) if batch.len() < most && bytes <= MOST_BYTES => batch.push(case),
            _ => {
                batches.push(vec![case]);
                bytes = case.bytes;
            }
        }
    }
    batches
}

/// Calls `then` once for each case, with its program or with why it does not compile.
pub fn compile(
    runtime: &Runtime,
    effort: Effort,
    folder: &Path,
    cases: Vec<&Generated>,
    then: &dyn Fn(&Generated, Result<Program>),
) {
    let Some(first) = cases.first() else { return };
    let main = folder.join(format!("from_{}.rs", first.module));
    let written = fs::write(&main, main_source(&cases)).map_err(anyhow::Error::from);
    let complaint = match written.and_then(|()| runtime.compile(&main, effort)) {
        Ok(path) => {
            cases.iter().enumerate().for_each(|(index, case)| then(case, Ok(Program { runtime, path: &path, index })));
            let _ = fs::remove_file(path);
            return;
        }
        Err(error) if cases.len() == 1 => return then(first, Err(error)),
        Err(error) => format!("{error:#}"),
    };
    let mut rest = Vec::new();
    for &case in &cases {
        let file = format!("{}:", case.source.display());
        match complaint.split("\n\n").find(|diagnostic| diagnostic.contains(&file)) {
            Some(diagnostic) => {
                let diagnostic = &diagnostic[diagnostic.find("error").unwrap_or(0)..];
                then(case, Err(anyhow!("cannot compile the generated code: {diagnostic}")));
            }
            None => rest.push(case),
        }
    }
    // If rustc blames no file, as when it crashes, halving finds the cause.
    let second_half = rest.split_off(if rest.len() == cases.len() { rest.len() / 2 } else { rest.len() });
    compile(runtime, effort, folder, rest, then);
    compile(runtime, effort, folder, second_half, then);
}

fn main_source(cases: &[&Generated]) -> String {
    let modules: String = cases.iter().map(|case| format!("mod {};\n", case.module)).collect();
    let sessions: String =
        cases.iter().map(|case| format!("|| Box::new({}::Session::new()),\n", case.module)).collect();
    format!("{modules}fn main() -> std::process::ExitCode {{ sofie_runtime::exe::main_of_many(&[\n{sessions}]) }}\n")
}
