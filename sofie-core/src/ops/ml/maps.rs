//! Operators that turn a map into a row. A map is fed as two tensors, so a key may repeat: its last value counts.

use std::collections::HashMap;

use sofie_base::ElementType::String as Text;

use super::{elements, length, looked_up, needed};
use crate::ops::prelude::*;
use crate::ops::scatter::scatter_along;
use crate::ops::search::unique_along;
use crate::ops::strings::{parsed, printed};

/// As in ONNX Runtime, keys outside the vocabulary are ignored, and a word that it repeats fills each of its columns.
pub fn dict_vectorizer(op: &mut Lowering) -> Result<Tensor> {
    let ([keys, values], vocabulary) = (map_input(op)?, needed(op, &["string_vocabulary", "int64_vocabulary"])?);
    ensure!(keys.ty == vocabulary.ty, "the keys are {}, but the vocabulary is {}", keys.ty, vocabulary.ty);
    let width = length(&vocabulary);
    let positions = op.vector((0..=width as i64).collect());
    let columns = looked_up(op, &keys, &vocabulary, &positions)?;
    let zero = op.scalar(values.ty, 0);
    let row = scattered_row(op, &zero, width, &columns, &values)?;

    // The lookup finds the last column of a word.
    let words: Vec<i128> = elements(op, &vocabulary)?.into_iter().map(Scalar::to_i128).collect();
    let last_column: HashMap<i128, i64> = words.iter().copied().zip(0..).collect();
    if last_column.len() == width {
        return Ok(row.unsqueezed(0));
    }
    let sources = op.vector(words.iter().map(|word| last_column[word]).collect());
    op.gather(&row.unsqueezed(0), 1, &sources)
}

pub fn cast_map(op: &mut Lowering) -> Result<Tensor> {
    let [keys, values] = map_input(op)?;
    ensure!(keys.ty == I64, "the keys must be i64, but are {}", keys.ty);
    let ty = op.choice("cast_to", &[("TO_FLOAT", F32), ("TO_INT64", I64), ("TO_STRING", Text)])?;
    let is_sparse = op.choice("map_form", &[("DENSE", false), ("SPARSE", true)])?;
    let width: i64 = op.get_or("max_map", 1)?;
    let values = match (values.ty, ty) {
        (Text, Text) => values,
        (_, Text) => printed(op, &values)?,
        (Text, _) => parsed(op, &values, ty)?,
        _ => op.cast(&values, ty)?,
    };
    if !is_sparse {
        // `unique_along` finds the first position of each key, which is the last one once the entries are reversed.
        let [_, order, ..] = unique_along(op, &keys.flipped(0), 0, true)?;
        return Ok(op.gather(&values.flipped(0), 0, &order)?.unsqueezed(0));
    }
    ensure!(width > 0, "attribute \"max_map\" must be positive, but is {width}");
    let negative_part = op.map([&keys], |[key]| key.min(0))?;
    let least = op.reduce(&negative_part, Reduction::Min, &[0]).and_then(|least| op.int(&least))?;
    op.require(least.less(0).not(), "a key is {}, but must not be negative", &[&least])?;
    let columns = op.map([&keys], |[key]| key.min(width))?;
    // This text is what ONNX Runtime pads with.
    let padding = if ty == Text { op.texts(&["0.f"]).indexed(0, 0) } else { op.scalar(ty, 0) };
    Ok(scattered_row(op, &padding, width as usize, &columns, &values)?.unsqueezed(0))
}

/// The keys and the values of the first input.
fn map_input(op: &mut Lowering) -> Result<[Tensor; 2]> {
    Ok(op.item(0)?.map().map_err(|error| error.within("input 0"))?.map(Tensor::clone))
}

/// `width` elements with each value in its column, and `padding` in the others. Values for column `width` are dropped.
fn scattered_row(
    op: &mut Lowering,
    padding: &Tensor,
    width: usize,
    columns: &Tensor,
    values: &Tensor,
) -> Result<Tensor> {
    let row = scatter_along(op, &padding.broadcast(&[(width + 1).into()]), 0, columns, values, None)?;
    Ok(row.sliced(0, 0, width))
}
