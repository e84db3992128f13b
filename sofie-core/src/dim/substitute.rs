//! Replaces a parameter by a formula, and simplifies what that settles.

use std::collections::HashMap;

use super::{Atom, Dim, Formula};

/// One replacement. It remembers its results, so applying it to all the sizes of a program takes linear time.
pub(crate) struct Substitution(HashMap<Atom, Dim>);

impl Substitution {
    /// `from` is a parameter, or another single atom.
    pub fn new(from: &Dim, to: Dim) -> Self {
        Self(from.atoms().map(|atom| (atom.clone(), to.clone())).collect())
    }

    /// Several replacements at once, each of a parameter.
    pub fn of_all(pairs: impl IntoIterator<Item = (Dim, Dim)>) -> Self {
        Self(pairs.into_iter().flat_map(|(from, to)| Self::new(&from, to).0).collect())
    }

    pub fn apply(&mut self, dim: &Dim) -> Dim {
        dim.fold_atoms(&mut self.0, |atom, known| {
            let operands: Vec<Dim> = atom.formula().operands().iter().map(|dim| rebuilt(dim, known)).collect();
            if operands == atom.formula().operands() { atom.to_dim() } else { applied(atom.formula(), &operands) }
        });
        rebuilt(dim, &self.0)
    }
}

fn rebuilt(dim: &Dim, atoms: &HashMap<Atom, Dim>) -> Dim {
    if dim.atoms().all(|atom| atoms[atom].formula() == Some(atom.formula())) {
        return dim.clone();
    }
    let (terms, constant) = dim.terms();
    let products =
        terms.iter().map(|term| term.factors.iter().map(|atom| &atoms[atom]).product::<Dim>() * term.coefficient);
    products.sum::<Dim>() + constant
}

/// The operation of `formula` on other operands.
fn applied(formula: &Formula, operands: &[Dim]) -> Dim {
    let first = &operands[0];
    match formula {
        Formula::Quotient(_) => first.div_floor(&operands[1]),
        Formula::Min(_) => first.min(&operands[1]),
        Formula::Max(_) => first.max(&operands[1]),
        Formula::Broadcast(_) => operands.iter().fold(Dim::ONE, |common, size| common.broadcast(size)),
        Formula::Less(_) => first.less(&operands[1]),
        Formula::Select(_) => first.select(&operands[1], &operands[2]),
        Formula::Bounded { name, range, estimate, .. } => first.bounded(name, *range, *estimate),
        Formula::Param { .. } | Formula::Group(_) => first.clone(),
    }
}
