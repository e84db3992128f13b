//! What `sofie run --find-nan` says after a run.

use std::prelude::rust_2024::*;
use std::{eprintln, format};

use sofie_base::element::Counted;

use super::scalar::{self, Scalar};
use super::{Result, results};
use crate::{Error, Model, Port, Value};

/// Fails with the first of the model's warnings, or with `all` of them. `ran` is how the run has ended.
pub fn report(model: &dyn Model, inputs: &[Value<'_>], ran: &Result<(), Error>, all: bool) -> Result<()> {
    for fact in model.inputs().iter().zip(inputs.iter().copied()).filter_map(not_finite) {
        eprintln!("note: input {fact}");
    }
    let mut lines: Vec<String> = Vec::new();
    // A loop that is unrolled has several steps for one node.
    for warning in model.warnings().iter().map(Error::to_string) {
        if !lines.contains(&warning) {
            lines.push(warning);
        }
    }
    if lines.is_empty() {
        eprintln!("note: no node makes NaN or infinity");
        return Ok(());
    }
    let later = if all { 0 } else { lines.drain(1..).count() };
    let outputs: Vec<String> = results::outputs(model).filter_map(not_finite).collect();
    match ran {
        Err(error) => lines.push(format!("note: the run then fails: {error}")),
        Ok(()) if outputs.is_empty() => lines.push("note: the outputs are finite, so this may be harmless".into()),
        Ok(()) => lines.extend(outputs.iter().map(|fact| format!("note: output {fact}"))),
    }
    if later > 0 {
        lines.push(format!("help: --find-nan=all also lists {}", Counted(later, " later findings")));
    }
    Err(lines.join("\n  ").into())
}

/// Says so if a value has NaN, or else infinity.
fn not_finite((port, value): (&Port, Value<'_>)) -> Option<String> {
    let tensors = results::tensors(port, value);
    let has = |is_wanted: fn(f64) -> bool| {
        let mut elements = tensors.iter().flat_map(|&(_, tensor)| scalar::all(tensor));
        elements.any(|element| matches!(element, Scalar::Float(number) if is_wanted(number)))
    };
    let kind = if has(f64::is_nan) { Some("NaN") } else { has(f64::is_infinite).then_some("infinity") };
    Some(format!("{:?} has {}", port.name(), kind?))
}
