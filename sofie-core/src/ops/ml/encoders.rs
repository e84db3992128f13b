//! Operators that look elements up in a table.

use std::cmp::Ordering;

use sofie_base::ElementType::String as Text;

use super::{elements, length, listed, needed};
use crate::ops::prelude::*;

pub fn category_mapper(op: &mut Lowering) -> Result<Tensor> {
    let (texts, ints) = (needed(op, &["cats_strings"])?, needed(op, &["cats_int64s"])?);
    between(op, &texts, &ints)
}

pub fn label_encoder(op: &mut Lowering) -> Result<Tensor> {
    if op.opset == 1 {
        let texts = needed(op, &["classes_strings"])?;
        let ints = op.vector((0..length(&texts) as i64).collect());
        return between(op, &texts, &ints);
    }
    let keys = needed(op, &["keys_strings", "keys_int64s", "keys_floats", "keys_tensor"])?;
    let values = needed(op, &["values_strings", "values_int64s", "values_floats", "values_tensor"])?;
    translated(op, &keys, &values)
}

pub fn one_hot_encoder(op: &mut Lowering) -> Result<Tensor> {
    let (x, categories) = (op.input(0)?, needed(op, &["cats_strings", "cats_int64s"])?);
    let x = if categories.ty == I64 { op.cast(&x, I64)? } else { x };
    let (width, strict) = (length(&categories), !op.get_or("zeros", true)?);
    let numbers = op.vector((0..width as i64).chain([-1]).collect());
    let positions = looked_up(op, &x, &categories, &numbers)?;
    op.add(ir::OneHot { positions, strict }, F32, &[&x.shape[..], &[width.into()]].concat())
}

/// Translates texts to integers or integers to texts, as the input's type says.
fn between(op: &mut Lowering, texts: &Tensor, ints: &Tensor) -> Result<Tensor> {
    if op.input(0)?.ty == Text { translated(op, texts, ints) } else { translated(op, ints, texts) }
}

fn translated(op: &mut Lowering, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
    ensure!(keys.shape == values.shape, "it has {} keys, but {} values", keys.count(), values.count());
    let (text, int) = (op.get_or("default_string", "_Unused")?, op.get_or("default_int64", -1i64)?);
    let float = op.get_or("default_float", -0.0f32)?;
    let default = match listed(op, &["default_tensor"])? {
        Some(default) => default,
        None if values.ty == Text => op.texts(&[text]),
        None if values.ty.is_float() => op.numbers(values.ty, [float]),
        None => op.numbers(values.ty, [int]),
    };
    ensure!(default.ty == values.ty && length(&default) == 1, "the default is {default}, but the values are {values}");
    let table = [elements(op, values)?, elements(op, &default)?].concat();
    let (x, table) = (op.input(0)?, op.numbers(values.ty, table));
    looked_up(op, &x, keys, &table)
}

/// For each element of `x`, the value of the last key that equals it. `values` ends with one more, for all other
/// elements. Both are constants.
pub fn looked_up(op: &mut Lowering, x: &Tensor, keys: &Tensor, values: &Tensor) -> Result<Tensor> {
    ensure!(x.ty == keys.ty, "the input is {x}, but the keys are {}", keys.ty);
    ensure!(x.ty.widened() == x.ty, "keys of {} are not supported", x.ty);
    let mut table = elements(op, values)?;
    let default = table.pop();
    let mut pairs: Vec<(Scalar, Scalar)> = elements(op, keys)?.into_iter().zip(table).rev().collect();
    pairs.sort_by(|a, b| ascending(a.0, b.0));
    pairs.dedup_by(|a, b| ascending(a.0, b.0).is_eq());
    let keys = op.numbers(keys.ty, pairs.iter().map(|pair| pair.0));
    let values = op.numbers(values.ty, pairs.iter().map(|pair| pair.1).chain(default));
    op.add(ir::Lookup { x: x.clone(), keys, values: values.clone() }, values.ty, &x.shape)
}

/// The order of numbers, with the two zeros equal, and every NaN equal and last.
fn ascending(a: Scalar, b: Scalar) -> Ordering {
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => a.partial_cmp(&b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        _ => a.to_i128().cmp(&b.to_i128()),
    }
}
