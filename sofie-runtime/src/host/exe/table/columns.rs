//! Which columns of a table go to which input.

use std::prelude::rust_2024::*;
use std::{format, vec};

use super::counted;
use super::reader::{Row, Table};
use crate::exe::Result;
use crate::exe::arguments::Arguments;
use crate::exe::scalar;
use crate::{AnyTensor, ElementType, Extent, Port};

pub struct Assignment {
    /// Each input with its columns. An optional one may have none.
    inputs: Vec<(&'static Port, Vec<usize>)>,
    /// The columns to copy to the output.
    pub ids: Vec<usize>,
    /// The rows of a call, if the model fixes them.
    pub fixed_rows: Option<usize>,
}

/// Whether the first axis of an input counts rows. One of a single fixed axis, or of none, is one row.
fn has_rows(port: &Port) -> bool {
    !matches!(port.shape(), [] | [Extent::Fixed(_)])
}

/// The sizes of one row of an input, if they are fixed.
fn row_shape(port: &Port) -> Option<Vec<usize>> {
    let fixed = |extent: &Extent| if let Extent::Fixed(size) = *extent { Some(size) } else { None };
    port.shape().iter().skip(has_rows(port).into()).map(fixed).collect()
}

fn width_of(port: &Port) -> Option<usize> {
    row_shape(port).map(|shape| shape.iter().product())
}

/// The column of this name, whatever its case.
fn named(table: &Table, name: &str) -> Result<Option<usize>> {
    let names = table.header.as_deref().unwrap_or_default();
    let matching =
        |is_same: &dyn Fn(&String) -> bool| Vec::from_iter((0..names.len()).filter(|&column| is_same(&names[column])));
    let exact = matching(&|own| own == name.trim());
    match if exact.is_empty() { matching(&|own| own.to_lowercase() == name.trim().to_lowercase()) } else { exact }[..] {
        [] => Ok(None),
        [column] => Ok(Some(column)),
        [a, b, ..] => Err(format!(
            "columns {} and {} are both called {name:?}\n  help: pick one by its number, with --columns",
            a + 1,
            b + 1
        )
        .into()),
    }
}

/// The column that an option names, or gives the number of.
fn chosen(table: &Table, name: &str) -> Result<usize> {
    let numbered =
        name.trim().parse::<usize>().ok().filter(|number| (1..=table.width).contains(number)).map(|number| number - 1);
    Ok(named(table, name)?
        .or(numbered)
        .ok_or_else(|| format!("there is no column {name:?}: {}", listed(table, &Vec::from_iter(0..table.width))))?)
}

fn listed(table: &Table, columns: &[usize]) -> String {
    const MOST_NAMES: usize = 20;
    let names = Vec::from_iter(columns.iter().take(MOST_NAMES).map(|&column| table.name(column)));
    match (&table.header, columns.len().saturating_sub(MOST_NAMES)) {
        (None, _) => format!("the table has {}, and no header", counted(columns.len(), "column")),
        (_, 0) => format!("the table has the {} {names:?}", counted(columns.len(), "column")),
        (_, more) => format!("the table has the columns {names:?} and {more} more"),
    }
}

impl Assignment {
    pub fn new(table: &Table, ports: &'static [Port], arguments: &Arguments) -> Result<Self> {
        let ids: Vec<usize> = arguments.ids.iter().map(|name| chosen(table, name)).collect::<Result<_>>()?;
        let required = Vec::from_iter(ports.iter().filter(|port| !port.is_optional()));
        let is_matrix = |port: &Port| required.len() == 1 && (width_of(port).is_some() || port.shape().len() == 2);
        if let Some(port) =
            required.iter().find(|port| port.is_sequence() || width_of(port).is_none() && !is_matrix(port))
        {
            return Err(format!(
                "input {:?} is {port}, which is no fixed number of columns\n  help: fix its sizes with --dim",
                port.name()
            )
            .into());
        }
        let by_name = |port: &'static Port| {
            Ok((port, Vec::from_iter(named(table, port.name())?.filter(|_| width_of(port) == Some(1)))))
        };
        let mut inputs = match arguments.columns.is_empty() {
            true => ports.iter().map(by_name).collect::<Result<Vec<_>>>()?,
            false => ports.iter().map(|port| (port, Vec::new())).collect(),
        };
        if let Some((port, _)) = inputs.iter().find(|(port, columns)| columns.is_empty() && !port.is_optional()) {
            if arguments.columns.is_empty() && table.header.is_some() && required.len() > 1 {
                let (name, all) = (port.name(), listed(table, &table.data_columns()));
                return Err(format!(
                    "no column is called {name:?}: {all}\n  help: --columns gives the inputs their columns in order"
                )
                .into());
            }
            let mut left = Self::in_order(table, &required, &ids, arguments)?;
            for (port, columns) in inputs.iter_mut().filter(|(port, _)| !port.is_optional()) {
                *columns = left.drain(..width_of(port).unwrap_or(left.len())).collect();
            }
        }
        let fixed_rows = required.iter().find_map(|port| match port.shape() {
            _ if !has_rows(port) => Some(1),
            [Extent::Fixed(rows), ..] => Some((*rows).max(1)),
            _ => None,
        });
        Ok(Self { inputs, ids, fixed_rows })
    }

    /// The columns that go to `ports` one after the other.
    fn in_order(table: &Table, ports: &[&Port], ids: &[usize], arguments: &Arguments) -> Result<Vec<usize>> {
        let needed = ports.iter().map(|port| width_of(port)).sum::<Option<usize>>();
        let mut columns: Vec<usize> =
            arguments.columns.iter().map(|name| chosen(table, name)).collect::<Result<_>>()?;
        if columns.is_empty() {
            columns = table.data_columns().into_iter().filter(|column| !ids.contains(column)).collect();
            while table.header.is_none()
                && Some(columns.len()) > needed
                && columns.pop_if(|last| table.looks_empty(*last)).is_some()
            {}
        }
        match needed {
            Some(needed) if needed != columns.len() => {
                let found = if arguments.columns.is_empty() {
                    listed(table, &columns)
                } else {
                    format!("--columns has {}", columns.len())
                };
                Err(format!(
                    "the model takes {}, but {found}\n  help: pick them with --columns, or set one aside with --id",
                    counted(needed, "column")
                )
                .into())
            }
            _ => Ok(columns),
        }
    }

    /// The tensor of each input that has columns.
    pub fn inputs(&self, table: &Table, rows: &[Row]) -> Result<Vec<Option<AnyTensor>>> {
        let tensor = |(port, columns): &(&Port, Vec<usize>)| {
            (!columns.is_empty()).then(|| tensor(table, rows, port, columns)).transpose()
        };
        self.inputs.iter().map(tensor).collect()
    }
}

fn tensor(table: &Table, rows: &[Row], port: &Port, columns: &[usize]) -> Result<AnyTensor> {
    let mut shape = row_shape(port).unwrap_or_else(|| vec![columns.len()]);
    shape.splice(0..0, has_rows(port).then_some(rows.len()));
    let (ty, cells) =
        (port.element_type(), || rows.iter().flat_map(|row| columns.iter().map(move |&column| (row, column))));
    if ty == ElementType::String {
        let texts: Vec<String> = cells()
            .map(|(row, column)| table.text(row, column).map(|text| text.trim().to_owned()))
            .collect::<Result<_>>()?;
        return Ok(AnyTensor::new(&texts, &shape)?);
    }
    let numbers: Vec<_> = cells().map(|(row, column)| table.number(row, column)).collect::<Result<_>>()?;
    scalar::collect(numbers.iter().copied(), ty, &shape).map_err(|error| {
        let misfit =
            cells().zip(&numbers).find(|&(_, &number)| scalar::collect([number].into_iter(), ty, &[]).is_err());
        misfit.map_or(error, |((row, column), _)| {
            let (place, cell) = (table.place(row, column), table.text(row, column).unwrap_or_default());
            format!("{place}: {cell:?} does not fit input {:?}, which is of {ty}", port.name()).into()
        })
    })
}
