//! Finds the first node whose output differs from a recorded value.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sofie::RModel;
use sofie_base::element::Counted;
use sofie_base::host::npy;
use sofie_base::host::wire::OwnedValue;
use sofie_core::lower::{in_order, label};

use super::compare::Tolerance;

/// Reference values, in an order in which their nodes can run.
pub struct Inner(Vec<Reference>);

struct Reference {
    name: String,
    node: String,
    value: OwnedValue,
}

impl Inner {
    /// Arrays that are no output of a node, such as the model's inputs, are passed over.
    pub fn read(path: &Path, model: &RModel) -> Result<Self> {
        let arrays = File::open(path).and_then(|file| npy::read_archive(BufReader::new(file)));
        let arrays = arrays.with_context(|| format!("cannot read {}", path.display()))?;
        let mut arrays: HashMap<_, _> = arrays.into_iter().collect();
        let mut references = Vec::new();
        for node in in_order(&model.graph.operators)? {
            for (name, tensor) in node.outputs.iter().filter_map(|name| arrays.remove_entry(name)) {
                references.push(Reference { name, node: label(node), value: OwnedValue::Tensor(tensor) });
            }
        }
        ensure!(!references.is_empty(), "no array of {} is named after the output of a node", path.display());
        Ok(Self(references))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|reference| reference.name.as_str())
    }

    /// The number of references, if they all agree with `actual`, which has a value for each of [`Inner::names`].
    pub fn compare(&self, actual: &HashMap<&str, &OwnedValue>, tolerance: Tolerance) -> Result<usize> {
        for (agreeing, Reference { name, node, value }) in self.0.iter().enumerate() {
            let place = || {
                format!(
                    "{node} is the first to diverge, after agreement on {}: its output {name:?}",
                    Counted(agreeing, " values")
                )
            };
            tolerance.check(actual[name.as_str()], value).with_context(place)?;
        }
        Ok(self.0.len())
    }
}
