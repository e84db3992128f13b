//! Lets steps that differ only in a few sizes share a function.
//!
//! A wide `Concat`, a `Split` or an unrolled loop has hundreds of steps that differ in where their part starts, and a
//! deep model may have a new formula for its length in each layer. With those in slots that `forward` sets before each
//! step, rustc compiles one function for them all.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use sofie_core::Dim;
use sofie_core::ir::ValueId;

use crate::plan::Plan;
use crate::schedule::{Schedule, Step};

/// Up to this many parts of a value have their offsets in the code, where they cost no time.
const MOST_PARTS: usize = 16;
/// The same for the slots that the code reads by their own names.
pub const MOST_NAMED_SLOTS: usize = 64;

const NAME: &str = "#argument ";

/// The sizes that one step passes to its function.
#[derive(Default)]
pub struct Arguments(IndexSet<Dim>);

impl Arguments {
    /// The parameter as which the function sees `size`.
    pub fn pass(&mut self, size: &Dim) -> Dim {
        if size.param_name().is_some_and(|name| name.starts_with(NAME)) {
            return size.clone();
        }
        parameter(self.0.insert_full(size.clone()).0)
    }

    /// Each parameter, with its value in this step.
    pub fn into_pairs(self) -> impl Iterator<Item = (Dim, Dim)> {
        (0..).map(parameter).zip(self.0)
    }
}

fn parameter(position: usize) -> Dim {
    Dim::param(&format!("{NAME}{position}"))
}

/// The values that have too many parts for their offsets to be in the code.
pub fn divided_values(schedule: &Schedule, plan: &Plan) -> HashSet<ValueId> {
    let mut offsets: HashMap<ValueId, HashSet<&Dim>> = HashMap::new();
    for x in schedule.steps.iter().flat_map(Step::tensors) {
        offsets.entry(x.value).or_default().insert(&x.offset);
    }
    for part in plan.parts.values() {
        offsets.entry(part.whole).or_default().insert(&part.offset);
    }
    offsets.into_iter().filter(|(_, all)| all.len() > MOST_PARTS).map(|(value, _)| value).collect()
}
