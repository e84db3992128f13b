//! The warnings behind `sofie run --find-nan`, which follow each of the model's nodes.
//!
//! A node is blamed if an output is further from finite than every input. So a mask of -∞ may pass through the model,
//! and the node that turns it into NaN is still found. The warnings do not end the run, as the first may be harmless.

use super::Item;
use crate::ir::builder::Builder;
use crate::ir::builder::Finiteness::{self, Finite, Infinite, Nan};
use crate::ir::{Category, Check, Tensor};
use crate::{Attribute, Dim, Operator, Result};

/// Adds the warnings for `node`, which has just made `outputs` of `inputs`.
pub(super) fn add_warnings(b: &mut Builder, node: &Operator, inputs: &[Item], outputs: &[Item]) -> Result<()> {
    // The nodes of a subgraph have warnings of their own. Operators on sequences, optionals and maps only move numbers.
    let has_subgraph = node.attributes.values().any(|attribute| matches!(attribute, Attribute::Graph(_)));
    let is_constant = matches!(node.op_type.as_str(), "Constant" | "ConstantOfShape");
    if has_subgraph || is_constant || inputs.iter().any(|input| input.tensor().is_err()) {
        return Ok(());
    }
    let inputs = floats(inputs.iter());
    let mut outputs = floats(outputs.iter().zip(&node.outputs).filter(|(_, name)| !name.is_empty()).map(|(y, _)| y));
    outputs.retain(|y| inputs.iter().all(|x| x.value != y.value));
    if outputs.is_empty() {
        return Ok(());
    }
    let (constants, computed): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|x| b.values.is_constant(x));
    let (stored, computed, after) = (greatest(b, &constants)?, greatest(b, &computed)?, greatest(b, &outputs)?);
    let is = |finiteness: &Dim, wanted: Finiteness| finiteness.equals(wanted as i64);
    let before = stored.max(&computed);
    let is_only_stored = is(&stored, Nan).and(is(&computed, Nan).not());
    for (cause, effect, message) in [
        (is(&before, Finite), Nan, "it turns finite inputs into NaN"),
        (is(&before, Finite), Infinite, "it turns finite inputs into infinity"),
        (is(&before, Infinite), Nan, "it turns infinity into NaN"),
        (is_only_stored, Nan, "it passes on a NaN from a weight or a constant"),
    ] {
        let condition = cause.and(is(&after, effect)).not();
        if !b.holds(&condition) {
            b.add_into(Check { condition, message: message.into(), facts: Vec::new(), is_warning: true }, Vec::new());
        }
    }
    Ok(())
}

fn floats<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<&'a Tensor> {
    items.filter_map(|item| item.tensor().ok()).filter(|x| x.ty.is_float()).collect()
}

fn greatest(b: &mut Builder, tensors: &[&Tensor]) -> Result<Dim> {
    tensors.iter().try_fold(Dim::ZERO, |greatest, x| Ok(greatest.max(b.finiteness(x)?)))
}
