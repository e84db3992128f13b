//! Gives parameters and formulas their slots, and writes the arithmetic on them.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use sofie_core::dim::Formula;
use sofie_core::{Dim, Error, Result};

use super::arguments::{Arguments, MOST_NAMED_SLOTS};
use super::names::Namer;

/// The slots of a model's sizes, and the names of all its constants.
#[derive(Debug)]
pub struct Sizes {
    pub namer: Namer,
    pub slots: IndexMap<Dim, String>,
    /// The formulas whose slots are up to date at this point of the source.
    derived: IndexSet<Dim>,
}

impl Sizes {
    pub fn new(namer: Namer) -> Self {
        Self { namer, slots: IndexMap::new(), derived: IndexSet::new() }
    }

    /// The name of the slot for `dim`.
    pub fn slot(&mut self, dim: &Dim) -> String {
        self.slots
            .entry(dim.clone())
            .or_insert_with(|| self.namer.constant(dim.param_name().unwrap_or(""), "size"))
            .clone()
    }

    /// An expression of the type `Int` in `forward`.
    pub fn int(&mut self, dim: &Dim) -> Result<String> {
        polynomial(dim, |atom| format!("m.int({})", self.slot(atom)))
    }

    /// An `Int` in a step's function, in a form that a method can be called on.
    pub fn in_step(&mut self, dim: &Dim, arguments: &mut Arguments) -> Result<String> {
        let read = |atom: &Dim| {
            let is_named = self.slots.get_index_of(atom).unwrap_or(self.slots.len()) < MOST_NAMED_SLOTS;
            format!("f.int({})", if is_named { self.slot(atom) } else { self.slot(&arguments.pass(atom)) })
        };
        polynomial(dim, read).map(receiver)
    }

    /// Adds the statements that bring the slots in `dim` up to date, each after those that it reads.
    pub fn derive(&mut self, dim: &Dim, statements: &mut Vec<String>) -> Result<()> {
        let atoms = |dim: &Dim| {
            dim.terms().0.iter().flat_map(|term| &term.factors).map(|atom| atom.to_dim()).collect::<Vec<_>>()
        };
        let (mut pending, mut opened) = (atoms(dim), HashSet::new());
        while let Some(atom) = pending.pop() {
            let Some(formula) = atom.formula().filter(|_| atom.param_name().is_none() && !self.derived.contains(&atom))
            else {
                continue;
            };
            if opened.insert(atom.clone()) {
                pending.push(atom.clone());
                pending.extend(formula.operands().iter().flat_map(atoms));
            } else {
                let value = self.formula(formula)?;
                statements.push(format!("m.set({}, {value});", self.slot(&atom)));
                self.derived.insert(atom);
            }
        }
        Ok(())
    }

    fn formula(&mut self, formula: &Formula) -> Result<String> {
        let mut operands = formula.operands().to_vec();
        let method = match formula {
            Formula::Quotient(_) => "div_floor",
            Formula::Min(_) => "min",
            Formula::Max(_) => "max",
            Formula::Broadcast(_) => "broadcast",
            Formula::Less(_) => "less",
            Formula::Select(_) => "select",
            Formula::Param { .. } | Formula::Group(_) => return self.int(&operands[0]),
        };
        let first = receiver(self.int(&operands.remove(0))?);
        let argument = |dim: &Dim| dim.fixed().map_or_else(|| self.int(dim), |number| Ok(number.to_string()));
        let separator = if method == "broadcast" { ").broadcast(" } else { ", " };
        Ok(format!("{first}.{method}({})", operands.iter().map(argument).collect::<Result<Vec<_>>>()?.join(separator)))
    }

    /// Marks the start of a block, for [`Sizes::leave`].
    pub fn enter(&self) -> usize {
        self.derived.len()
    }

    /// Forgets what a block has derived, for it may not have run, or its parameters may have changed since.
    pub fn leave(&mut self, mark: usize) {
        self.derived.truncate(mark);
    }
}

/// `dim` as a sum of products of what `read` gives for its atoms.
fn polynomial(dim: &Dim, mut read: impl FnMut(&Dim) -> String) -> Result<String> {
    if dim.has_overflowed() {
        return Err(Error::limit("a size is too large: it overflows 64 bits"));
    }
    let (terms, constant) = dim.terms();
    let mut sum = Vec::new();
    for term in terms {
        let slots = term.factors.iter().map(|atom| read(&atom.to_dim()));
        let coefficient = (term.coefficient != 1).then(|| term.coefficient.to_string());
        sum.push(slots.chain(coefficient).collect::<Vec<_>>().join(" * "));
    }
    Ok(match constant {
        _ if terms.is_empty() => format!("Int::from({constant})"),
        0 => sum.join(" + "),
        _ => format!("{} + {constant}", sum.join(" + ")),
    })
}

fn receiver(int: String) -> String {
    if int.contains(' ') { format!("({int})") } else { int }
}
