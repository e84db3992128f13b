//! Writes outputs as the columns of a table.

use std::io::{self, Write};
use std::path::Path;
use std::prelude::rust_2024::*;
use std::{format, vec};

use crate::exe::Result;
use crate::exe::scalar::{self, Scalar};
use crate::{AnyView, Port, Value};

pub struct Writer<'a> {
    records: csv::Writer<&'a mut dyn Write>,
    /// The names of the columns, once they are written.
    header: Option<Vec<String>>,
}

impl<'a> Writer<'a> {
    /// It writes commas, or tabs if the name of its file says so.
    pub fn new(out: &'a mut dyn Write, name: Option<&Path>) -> Self {
        let has_tabs = name.and_then(Path::extension).is_some_and(|extension| extension.eq_ignore_ascii_case("tsv"));
        Self {
            records: csv::WriterBuilder::new().delimiter(if has_tabs { b'\t' } else { b',' }).from_writer(out),
            header: None,
        }
    }

    /// Writes the first `count` of the `rows` of a call, each after its `ids`. `names` are those of the ids.
    pub fn write(
        &mut self,
        mut names: Vec<String>,
        ids: &dyn Fn(usize) -> Result<Vec<String>>,
        outputs: &[(&Port, Value<'_>)],
        [count, rows]: [usize; 2],
    ) -> Result<()> {
        let mut columns: Vec<(AnyView, usize)> = Vec::new();
        for (port, value) in outputs {
            let tensor = match value {
                Value::Tensor(tensor) if rows == 1 || tensor.shape().first() == Some(&rows) => tensor,
                _ => {
                    return Err(format!(
                        "output {:?} is {port}, which has no row for each of {rows} rows",
                        port.name()
                    )
                    .into());
                }
            };
            let width = tensor.shape().iter().product::<usize>() / rows.max(1);
            let own = column_names(port, width, &names);
            names.extend(own);
            columns.push((*tensor, width));
        }
        if self.header.is_none() {
            self.record(names.iter().map(|name| as_text(name)).collect())?;
        }
        if *self.header.get_or_insert_with(|| names.clone()) != names {
            return Err("the outputs have another number of columns than for the rows before".into());
        }
        for row in 0..count {
            let cells = columns
                .iter()
                .flat_map(|(tensor, width)| (0..*width).map(move |column| scalar::at(tensor, row * width + column)));
            let cells = cells.map(|cell| match cell {
                Some(Scalar::String(text)) => as_text(text),
                other => other.map(|number| number.to_string()).unwrap_or_default(),
            });
            self.record(ids(row)?.iter().map(|id| as_text(id)).chain(cells).collect())?;
        }
        Ok(())
    }

    /// A reader that has left is no error of the table's, so the cause keeps its own type.
    fn record(&mut self, cells: Vec<String>) -> Result<()> {
        self.records.write_record(cells).map_err(|error| match error.kind() {
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
            _ => error.into(),
        })
    }

    pub fn finish(mut self) -> Result<()> {
        Ok(self.records.flush()?)
    }
}

/// The names of an output's columns: its class labels, or its own name with their numbers.
fn column_names(port: &Port, width: usize, taken: &[String]) -> Vec<String> {
    let (name, labels) = (port.name(), port.labels());
    match width {
        _ if labels.len() != width && width == 1 => vec![name.to_owned()],
        _ if labels.len() != width => (0..width).map(|column| format!("{name}_{column}")).collect(),
        _ if labels.iter().any(|label| taken.iter().any(|other| other == label)) => {
            labels.iter().map(|label| format!("{name}_{label}")).collect()
        }
        _ => labels.iter().map(|&label| label.to_owned()).collect(),
    }
}

/// A spreadsheet would take some texts for formulas, unless an apostrophe comes first.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && text.trim().parse::<i128>().is_err()
        && !text.trim().parse().is_ok_and(f64::is_finite);
    if is_formula || text.starts_with(['\t', '\r']) { format!("'{text}") } else { text.to_owned() }
}
