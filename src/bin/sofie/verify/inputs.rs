//! Which of the files `input_I.pb` of a data set feeds which input.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use sofie::onnx::values;
use sofie::{RModel, ValueInfo, ValueType};
use sofie_base::host::wire::OwnedValue;

/// The inputs of a compiled case, in the order of its interface.
pub struct Inputs {
    required: Vec<ValueInfo>,
    /// The inputs with a default that are fed. A data set may leave them out.
    optional: Vec<String>,
    /// How many inputs the options have added after all of those.
    added: usize,
    /// One of the inputs with a default that are not fed, if there are any.
    constant: Option<String>,
}

impl Inputs {
    /// The inputs with a default are those that `feeds` names, and those that a file of a data set is named after.
    pub fn of(model: &RModel, feeds: &[String], data_sets: impl Iterator<Item = PathBuf>) -> Self {
        let with_defaults: Vec<String> = model.inputs_with_defaults().map(|input| input.name.clone()).collect();
        let named: HashMap<String, usize> = data_sets.flat_map(|folder| named_files(&folder, &with_defaults)).collect();
        let (optional, constants): (_, Vec<_>) =
            with_defaults.into_iter().partition(|name| feeds.contains(name) || named.contains_key(name));
        Self { required: model.inputs().cloned().collect(), optional, added: 0, constant: constants.into_iter().next() }
    }

    /// Leaves out the states, and counts what is new, given the names of the compiled model's inputs.
    pub fn fit(&mut self, ports: &[String]) {
        let names: HashSet<&String> = ports.iter().collect();
        let is_map = |input: &ValueInfo| matches!(input.value_type, Some(ValueType::Map(..)));
        self.required.retain(|input| names.contains(&input.name) || is_map(input));
        self.optional.retain(|name| names.contains(name));
        let maps = self.required.iter().filter(|input| is_map(input)).count();
        self.added = ports.len() - self.required.len() - maps - self.optional.len();
    }

    pub fn optional(&self) -> &[String] {
        &self.optional
    }

    /// A value for each port. A file that is named after an optional input feeds that, and the others go by number.
    pub fn read(&self, data_set: &Path) -> Result<Vec<OwnedValue>> {
        let named = named_files(data_set, &self.optional);
        let is_free = |number: &usize| !named.values().any(|taken| taken == number);
        let mut all = Vec::new();
        for (input, number) in self.required.iter().zip((0..).filter(is_free)) {
            all.extend(values::read_input(&file(data_set, number), input.value_type.as_ref())?);
        }
        let first_spare = (0..).filter(is_free).nth(self.required.len()).unwrap_or_default();
        for (name, position) in self.optional.iter().zip(self.required.len()..) {
            let by_number = Some(position).filter(|number| *number >= first_spare && is_free(number));
            all.push(match named.get(name).copied().or(by_number).map(|number| file(data_set, number)) {
                Some(path) if path.exists() => values::read(&path, None)?,
                _ => OwnedValue::Absent,
            });
        }
        let past_all = first_spare.max(self.required.len() + self.optional.len());
        let mut later = (past_all..).filter(is_free);
        for number in later.by_ref().take(self.added) {
            all.push(values::read(&file(data_set, number), None)?);
        }
        let unread = file(data_set, later.next().unwrap_or_default());
        if let Some(constant) = self.constant.as_ref().filter(|_| unread.exists()) {
            let help = format!("if it is for an input with a default, such as {constant:?}, name that with --feed");
            bail!("{} feeds no input\n  help: {help}", unread.display());
        }
        Ok(all)
    }
}

fn file(data_set: &Path, number: usize) -> PathBuf {
    data_set.join(format!("input_{number}.pb"))
}

/// The number of each file whose tensor has one of these names.
fn named_files(data_set: &Path, names: &[String]) -> HashMap<String, usize> {
    if names.is_empty() {
        return HashMap::new();
    }
    let named = |entry: std::fs::DirEntry| {
        let number = entry.file_name().to_str()?.strip_prefix("input_")?.strip_suffix(".pb")?.parse().ok()?;
        Some((values::tensor_name(&entry.path()).filter(|name| names.contains(name))?, number))
    };
    data_set.read_dir().into_iter().flatten().flatten().filter_map(named).collect()
}
