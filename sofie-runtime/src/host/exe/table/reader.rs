//! Finds out from its first rows how a table is written, and then reads its rows one by one.

use std::collections::VecDeque;
use std::io::{Cursor, Read};
use std::prelude::rust_2024::*;
use std::{eprintln, format, str};

use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::counted;
use super::numbers::{self, Decimal, is_missing, is_number};
use crate::Port;
use crate::exe::Result;
use crate::exe::arguments::Arguments;
use crate::exe::scalar::Scalar;

/// The bytes and the rows from which the form of a table is judged.
const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_ROWS: usize = 200;
/// The likeliest last, since a comma may also be a decimal mark.
const DELIMITERS: [u8; 4] = *b",|;\t";

#[derive(Clone)]
pub struct Row {
    pub line: u64,
    cells: ByteRecord,
}

impl Row {
    fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| str::from_utf8(cell).unwrap_or("\u{FFFD}").trim())
    }

    /// How many cells there are up to the last that is not empty.
    fn filled(&self) -> usize {
        self.texts().enumerate().filter(|(_, cell)| !cell.is_empty()).last().map_or(0, |(at, _)| at + 1)
    }
}

pub struct Table {
    records: csv::Reader<Box<dyn Read>>,
    /// Rows that have been read to judge the table.
    sample: VecDeque<Row>,
    pub header: Option<Vec<String>>,
    pub width: usize,
    decimal: Decimal,
    pub blank_rows: usize,
    /// Whether the reader has passed the end of a record's line, which it has not before a carriage return.
    reads_line_ends: bool,
}

fn records<R: Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text)
}

/// The delimiter that cuts the most rows into one number of cells. A lone column gets the semicolon, which lets it
/// have decimal commas.
fn delimiter_of(text: &[u8]) -> u8 {
    let regular_rows = |&delimiter: &u8| {
        let lens: Vec<usize> =
            records(text, delimiter).byte_records().flatten().take(SAMPLE_ROWS).map(|row| row.len()).collect();
        let count = |len: &usize| lens.iter().filter(|other| *other == len).count();
        // Only the header of a lone column lacks the commas of its numbers.
        let is_lone =
            delimiter == b',' && lens.first() == Some(&1) && lens.iter().all(|&len| len <= 2) && !text.contains(&b'.');
        lens.iter().filter(|&&len| len > 1 && !is_lone).map(count).max().unwrap_or(0)
    };
    DELIMITERS.into_iter().max_by_key(regular_rows).filter(|delimiter| regular_rows(delimiter) > 0).unwrap_or(b';')
}

impl Table {
    pub fn open(file: impl Read + 'static, ports: &[Port], arguments: &Arguments) -> Result<Self> {
        let (mut text, mut start) =
            (DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file), Vec::new());
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut start)?;
        let (delimiter, reads_line_ends) = (delimiter_of(&start), !start.contains(&b'\r'));
        let records = records(Box::new(Cursor::new(start).chain(text)) as Box<dyn Read>, delimiter);
        let mut table = Self {
            records,
            sample: VecDeque::new(),
            header: None,
            width: 0,
            decimal: Decimal::Assumed('.'),
            blank_rows: 0,
            reads_line_ends,
        };
        while table.sample.len() < SAMPLE_ROWS
            && let Some(row) = table.read()?
        {
            table.sample.push_back(row);
        }
        table.skip_titles();
        let Some(first) = table.sample.front() else { return Err("it is empty".into()) };
        table.width = table.sample.iter().take(2).map(Row::filled).max().unwrap_or(1).max(first.cells.len());
        if arguments.header.map_or_else(|| table.has_header(ports), Ok)? {
            let mut names: Vec<String> = first.texts().map(str::to_owned).collect();
            // R writes no name for the column of row names.
            if table.sample.len() > 1 && table.sample.iter().skip(1).all(|row| row.filled() == names.len() + 1) {
                names.insert(0, String::new());
            }
            (table.width, table.header) = (names.len(), Some(names));
            table.sample.pop_front();
        }
        let cells = || table.sample.iter().flat_map(Row::texts);
        let usual =
            if delimiter == b';' && !cells().any(|cell| cell.contains('.') && is_number(cell)) { ',' } else { '.' };
        table.decimal = arguments.decimal.map_or_else(|| Decimal::of(cells(), usual), Decimal::Known);
        if table.sample.is_empty() { Err("it has a header, but no rows".into()) } else { Ok(table) }
    }

    /// Drops the lines of text above the table, such as a title or a comment.
    fn skip_titles(&mut self) {
        let width = self.sample.iter().skip(self.sample.len() / 2).map(Row::filled).max().unwrap_or(0);
        let is_title = |row: &Row| {
            let is_short = width > 1 && row.filled() == 1 || row.filled() * 2 <= width && row.cells.len() + 1 < width;
            is_short && row.texts().next().is_some_and(|cell| !is_number(cell))
        };
        while self.sample.len() > 1
            && let Some(title) = self.sample.pop_front_if(|row| is_title(row))
        {
            eprintln!("note: line {} is taken for a title, and is skipped", title.line);
        }
    }

    fn has_header(&self, ports: &[Port]) -> Result<bool> {
        let (first, rest) = (&self.sample[0], || self.sample.iter().skip(1));
        let is_input = |cell: &str| ports.iter().any(|port| port.name().to_lowercase() == cell.to_lowercase());
        let is_numeric = |column: usize| {
            let cells = || rest().filter_map(|row| row.texts().nth(column)).filter(|cell| !is_missing(cell));
            2 * cells().filter(|cell| is_number(cell)).count() >= cells().count()
        };
        let is_name = |(column, cell): (usize, &str)| !is_number(cell) && is_numeric(column);
        let names = first.texts().enumerate().filter(|&cell| is_name(cell)).count();
        let numbers = first.texts().filter(|cell| is_number(cell) && !is_missing(cell)).count();
        if first.texts().any(is_input) || names > 0 && names >= numbers {
            return Ok(true);
        }
        // pandas numbers the columns of an array, after an empty cell for its index.
        let has_index = first.texts().next() == Some("");
        let is_counted = first.texts().skip(has_index.into()).enumerate().all(|(at, cell)| cell == at.to_string());
        if is_counted
            && (has_index || numbers > 2 && rest().all(|row| row.texts().any(|cell| cell.contains(['.', ',']))))
        {
            return Ok(true);
        }
        if names > 0 || is_counted && numbers > 1 || first.texts().all(|cell| !is_number(cell)) {
            let (column, cell) = first
                .texts()
                .enumerate()
                .find(|&cell| is_name(cell))
                .unwrap_or((0, first.texts().next().unwrap_or("")));
            let place = format!("line {}, column {}", first.line, column + 1);
            return Err(format!(
                "{place}: {cell:?} may be a name or a value\n  help: say which with --header yes or --header no"
            )
            .into());
        }
        Ok(false)
    }

    /// The next row that is not blank.
    fn read(&mut self) -> Result<Option<Row>> {
        let mut cells = ByteRecord::new();
        while self.records.read_byte_record(&mut cells)? {
            if !cells.as_slice().trim_ascii().is_empty() {
                return Ok(Some(Row { line: self.line_of(&cells), cells }));
            }
            self.blank_rows += usize::from(cells.len() > 1);
        }
        Ok(None)
    }

    /// The line in which the record that has just been read starts. Its own position is before any empty lines.
    fn line_of(&self, cells: &ByteRecord) -> u64 {
        let inside = cells.as_slice().iter().filter(|&&byte| byte == b'\n').count() as u64;
        let (start, now) = (cells.position().map_or(1, csv::Position::line), self.records.position().line());
        start.max((now - inside).saturating_sub(self.reads_line_ends.into()))
    }

    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let row = if self.sample.is_empty() { self.read()? } else { self.sample.pop_front() };
        match row {
            Some(row) if row.filled() > self.width || row.cells.len() < self.named_width() => Err(format!(
                "line {} has {}, but the table has {}",
                row.line,
                counted(row.cells.len(), "cell"),
                counted(self.width, "column")
            )
            .into()),
            row => Ok(row),
        }
    }

    /// The columns that have data, and not an index or the empty cells after a last delimiter.
    pub fn data_columns(&self) -> Vec<usize> {
        let has_name = |name: &String| !name.is_empty() && !name.starts_with("Unnamed: ");
        match &self.header {
            Some(names) => (0..self.width).filter(|&column| has_name(&names[column])).collect(),
            None => (0..self.width).collect(),
        }
    }

    fn named_width(&self) -> usize {
        self.header
            .as_ref()
            .map_or(self.width, |names| names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1))
    }

    /// Whether a column has no cell in the rows that have been sampled.
    pub fn looks_empty(&self, column: usize) -> bool {
        self.sample.iter().all(|row| row.texts().nth(column).is_none_or(str::is_empty))
    }

    pub fn name(&self, column: usize) -> String {
        self.header.as_ref().map_or_else(|| (column + 1).to_string(), |names| names[column].clone())
    }

    pub fn place(&self, row: &Row, column: usize) -> String {
        let name = self.header.as_ref().map(|names| format!(" ({:?})", names[column])).unwrap_or_default();
        format!("line {}, column {}{name}", row.line, column + 1)
    }

    pub fn text<'r>(&self, row: &'r Row, column: usize) -> Result<&'r str> {
        let text = str::from_utf8(row.cells.get(column).unwrap_or_default());
        Ok(text.map_err(|_| {
            format!("{}: the text is not UTF-8\n  help: save the table as CSV UTF-8", self.place(row, column))
        })?)
    }

    pub fn number(&self, row: &Row, column: usize) -> Result<Scalar<'static>> {
        Ok(numbers::parse(self.text(row, column)?, self.decimal)
            .map_err(|error| format!("{}: {error}", self.place(row, column)))?)
    }
}
