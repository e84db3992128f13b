//! Runs a model on the rows of a CSV file, a batch at a time.

mod columns;
mod numbers;
mod reader;
mod writer;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::prelude::rust_2024::*;
use std::{eprintln, format};

use indicatif::{ProgressBar, ProgressStyle};
use sofie_base::host::{StagedFile, names_text};

use self::columns::Assignment;
use self::reader::{Row, Table};
use self::writer::Writer;
use super::arguments::Arguments;
use super::{Result, results};
use crate::{Model, Port, Value};

/// About so many cells are read for one call, unless the model fixes its batch.
const CELLS: usize = 1 << 16;

pub fn score(model: &mut dyn Model, path: &Path, arguments: &Arguments) -> Result<()> {
    if !model.states().is_empty() {
        return Err("the rows of a table are independent, so it cannot feed a model with a state or a stream".into());
    }
    let file = File::open(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let progress = ProgressBar::new(file.metadata()?.len());
    progress.set_style(ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?);
    let in_table = |error| format!("{}: {error}", path.display());
    let mut table = Table::open(progress.wrap_read(file), model.inputs(), arguments).map_err(in_table)?;
    let assignment = Assignment::new(&table, model.inputs(), arguments).map_err(in_table)?;
    let mut write_to = |out: &mut dyn Write, name: Option<&Path>| {
        run_batches(model, &mut table, &assignment, Writer::new(out, name)).map_err(|error| {
            match error.is::<io::Error>() {
                true => error,
                false => in_table(error).into(),
            }
        })
    };
    let result = match &arguments.output {
        None => {
            progress.set_draw_target(indicatif::ProgressDrawTarget::hidden());
            write_to(&mut io::stdout().lock(), None)
        }
        Some(output) if !names_text(output) => {
            Err("the results of a table are a table: give --output a name that ends in .csv".into())
        }
        Some(output) if fs::canonicalize(output).ok() == Some(fs::canonicalize(path)?) => {
            Err(format!("writing {} would destroy the input", output.display()).into())
        }
        Some(output) => {
            let mut staged =
                StagedFile::create(output).map_err(|error| format!("cannot write {}: {error}", output.display()))?;
            write_to(staged.file(), Some(output)).and_then(|()| Ok(staged.commit()?))
        }
    };
    progress.finish_and_clear();
    if result.is_ok() && table.blank_rows > 0 {
        eprintln!("note: rows whose cells are all empty have no result, and there are {}", table.blank_rows);
    }
    result
}

fn run_batches(model: &mut dyn Model, table: &mut Table, assignment: &Assignment, mut writer: Writer) -> Result<()> {
    let batch = assignment.fixed_rows.unwrap_or((CELLS / table.width).clamp(1, 4096));
    let mut rows: Vec<Row> = Vec::new();
    loop {
        rows.clear();
        while rows.len() < batch
            && let Some(row) = table.next_row()?
        {
            rows.push(row);
        }
        let Some(last) = rows.last().cloned() else { return writer.finish() };
        // A model of a fixed batch gets the last row over again, and those results are dropped.
        let count = rows.len();
        rows.resize(assignment.fixed_rows.unwrap_or(count), last);
        let inputs = assignment.inputs(table, &rows)?;
        let values: Vec<Value> =
            inputs.iter().map(|input| input.as_ref().map_or(Value::Absent, |x| x.view().into())).collect();
        let lines = || format!("lines {} to {}", rows[0].line, rows[count - 1].line);
        model.run_values(&values).map_err(|error| format!("{}: {error}", lines()))?;
        let ids = |row: usize| {
            assignment.ids.iter().map(|&column| table.text(&rows[row], column).map(str::to_owned)).collect()
        };
        let names = assignment.ids.iter().map(|&column| table.name(column)).collect();
        writer.write(names, &ids, &results::outputs(model).collect::<Vec<_>>(), [count, rows.len()])?;
    }
}

/// Writes outputs that have the same rows as a table.
pub fn save(outputs: &[(&Port, Value<'_>)], path: &Path) -> Result<()> {
    let rows = match outputs.first() {
        Some((_, Value::Tensor(tensor))) => tensor.shape().first().copied().unwrap_or(1),
        _ => 1,
    };
    let mut staged = StagedFile::create(path)?;
    let mut writer = Writer::new(staged.file(), Some(path));
    writer.write(Vec::new(), &|_| Ok(Vec::new()), outputs, [rows; 2])?;
    writer.finish()?;
    Ok(staged.commit()?)
}

/// A number with its noun, as in "1 cell" and "2 cells".
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
