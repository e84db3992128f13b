//! A model's outputs, as a file or as text.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::prelude::rust_2024::*;
use std::{eprintln, format, vec};

use sofie_base::host::StagedFile;

use super::Result;
use super::scalar::{self, Scalar};
use crate::{AnyView, ElementType, Model, Port, Value, npy};

/// The outputs of a run that succeeded.
pub fn outputs(model: &dyn Model) -> impl Iterator<Item = (&'static Port, Value<'_>)> {
    model.outputs().iter().enumerate().map(|(index, port)| (port, model.output(index).unwrap_or(Value::Absent)))
}

/// The tensors of a value under their names: `NAME`, or `NAME.0`, `NAME.1` and so on for a sequence.
pub fn tensors<'a>(port: &Port, value: Value<'a>) -> Vec<(String, AnyView<'a>)> {
    match value {
        Value::Tensor(tensor) => vec![(port.name().to_owned(), tensor)],
        Value::Sequence(all) => {
            all.iter().enumerate().map(|(i, t)| (format!("{}.{i}", port.name()), t.view())).collect()
        }
        _ => Vec::new(),
    }
}

/// Writes an npy if the path ends so, and else an npz. Types that NumPy lacks are widened, which changes no value.
pub fn save(outputs: &[(&Port, Value<'_>)], path: &Path) -> Result<()> {
    let mut seen = BTreeSet::new();
    let distinct = outputs.iter().copied().filter(|(port, _)| seen.insert(port.name()));
    let arrays: Vec<_> = distinct.flat_map(|(port, value)| tensors(port, value)).collect();
    let widen = |(name, tensor): &(String, AnyView<'_>)| {
        let own = tensor.element_type();
        let wide = match own {
            _ if npy::has_dtype(own) => return Ok(None),
            ElementType::I4 | ElementType::I2 => ElementType::I8,
            ElementType::U4 | ElementType::U2 => ElementType::U8,
            _ => ElementType::F32,
        };
        eprintln!("note: output {name:?} is written as {wide}, since NumPy has no {own}");
        scalar::collect(scalar::all(*tensor), wide, tensor.shape()).map(Some)
    };
    let widened = arrays.iter().map(widen).collect::<Result<Vec<_>>>()?;
    let views = arrays.iter().zip(&widened);
    let views: Vec<_> =
        views.map(|((name, view), wide)| (name.as_str(), wide.as_ref().map_or(*view, |t| t.view()))).collect();

    let mut staged = StagedFile::create(path)?;
    let mut writer = BufWriter::new(staged.file());
    match views.as_slice() {
        _ if path.extension().is_none_or(|extension| extension != "npy") => npy::write_archive(&mut writer, views)?,
        [(_, lone)] => npy::write(&mut writer, *lone)?,
        _ => return Err(format!("an npy file holds one array, but there are {}; name an npz", views.len()).into()),
    }
    writer.into_inner().map_err(io::IntoInnerError::into_error)?;
    staged.commit()?;
    if path.extension().is_none_or(|extension| extension != "npy" && extension != "npz") {
        eprintln!("note: {} is written as an npz archive; without --output the outputs are printed", path.display());
    }
    Ok(())
}

/// Prints each output's type and the first and last of its elements.
pub fn print(out: &mut impl Write, outputs: &[(&Port, Value<'_>)]) -> io::Result<()> {
    for &(port, value) in outputs {
        let tensors = tensors(port, value);
        if tensors.is_empty() {
            let state = if matches!(value, Value::Absent) { "absent" } else { "an empty sequence" };
            writeln!(out, "{}: {state}", port.name().escape_debug())?;
        }
        for index in abridged(tensors.len()) {
            let Some((name, tensor)) = index.map(|index| &tensors[index]) else {
                writeln!(out, "…")?;
                continue;
            };
            writeln!(out, "{}: {}{:?}", name.escape_debug(), tensor.element_type(), tensor.shape())?;
            if let labels @ [_, ..] = port.labels() {
                let label = |at: Option<usize>| at.map_or("…".to_owned(), |at| labels[at].escape_debug().to_string());
                writeln!(
                    out,
                    "  columns: {}",
                    abridged(labels.len()).into_iter().map(label).collect::<Vec<_>>().join(", ")
                )?;
            }
            print_rows(out, tensor)?;
        }
    }
    Ok(())
}

/// The indices to show out of `len`, with `None` for those left out.
fn abridged(len: usize) -> Vec<Option<usize>> {
    const EDGE: usize = 4;
    match len {
        ..=12 => (0..len).map(Some).collect(),
        _ => (0..EDGE).map(Some).chain([None]).chain((len - EDGE..len).map(Some)).collect(),
    }
}

fn print_rows(out: &mut impl Write, tensor: &AnyView<'_>) -> io::Result<()> {
    let (&columns, leading) = tensor.shape().split_last().unwrap_or((&1, &[]));
    let rows = if columns == 0 { 0 } else { leading.iter().product() };
    // Where every float is tiny, four decimals would show nothing but zeros.
    let tiny = scalar::all(*tensor).all(|element| matches!(element, Scalar::Float(value) if value.abs() < 1e-2));
    let text = |row: Option<usize>, column: Option<usize>| match row
        .zip(column)
        .and_then(|(r, c)| scalar::at(tensor, r * columns + c))
    {
        None => "…".to_owned(),
        Some(Scalar::Float(value)) if value != 0.0 && (tiny || value.abs() >= 1e6) => format!("{value:.3e}"),
        Some(Scalar::Float(value)) => format!("{value:.4}"),
        Some(other) => other.to_string(),
    };
    let line = |row| abridged(columns).into_iter().map(|column| text(row, column)).collect::<Vec<_>>();
    let lines: Vec<_> = abridged(rows).into_iter().map(line).collect();
    let width = lines.iter().flatten().map(|cell| cell.chars().count()).max().unwrap_or(0).min(24);
    for line in lines {
        line.iter().try_for_each(|cell| write!(out, "  {cell:>width$}"))?;
        writeln!(out)?;
    }
    Ok(())
}
