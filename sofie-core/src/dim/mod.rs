//! Sizes as integer expressions over named parameters.
//!
//! A [`Dim`] is a polynomial in canonical form, whose factors are [`Atom`]s: parameters, and the operations that do not
//! multiply out. Expressions are shared and carry a 128-bit hash of their structure, which stands for their identity,
//! so comparing two takes constant time however deep they are.

mod atom;
mod display;
mod division;
mod order;
mod polynomial;
mod substitute;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use atom::Facts;
pub use atom::{Atom, Formula};
pub(crate) use division::gcd;
use polynomial::Polynomial;
pub use polynomial::Term;
pub(crate) use substitute::Substitution;

/// The size of an axis: a number, a named parameter, or arithmetic on those.
///
/// ```
/// # use sofie_core::Dim;
/// let (batch, seq) = (Dim::param("batch"), Dim::param("seq"));
/// assert_eq!((&batch * &seq * 64).div_floor(64), seq * batch);
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim(Repr);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Repr {
    Fixed(i64),
    Symbolic(Arc<Polynomial>),
    /// The result of arithmetic that left 64 bits. It spreads to all that is computed from it.
    Overflow,
}

impl Dim {
    /// A size that is given at run time. It is never negative.
    pub fn param(name: &str) -> Self {
        Atom::dim(Formula::Param { name: name.into(), signed: false })
    }

    /// The number, if the size is fixed.
    pub fn fixed(&self) -> Option<i64> {
        match self.0 {
            Repr::Fixed(value) => Some(value),
            _ => None,
        }
    }

    /// The name, if the size is a parameter and nothing more.
    pub fn param_name(&self) -> Option<&str> {
        match self.formula()? {
            Formula::Param { name, .. } => Some(name),
            _ => None,
        }
    }
}

#[doc(hidden)]
impl Dim {
    pub const ZERO: Dim = Dim(Repr::Fixed(0));
    pub const ONE: Dim = Dim(Repr::Fixed(1));
    /// No axis is longer.
    pub const LARGEST: i64 = 1 << 61;

    /// An integer of either sign that is read from a tensor at run time.
    pub fn signed_param(name: &str) -> Self {
        Atom::dim(Formula::Param { name: name.into(), signed: true })
    }

    /// The same size under a name, for one that is known to lie in `range` and is usually about `estimate`.
    pub(crate) fn bounded(&self, name: &str, range: [i64; 2], estimate: i64) -> Self {
        Atom::dim(Formula::Bounded { size: [self.clone()], name: name.into(), range, estimate })
    }

    /// A number that the size is never below.
    pub(crate) fn least(&self) -> i64 {
        self.facts().low as i64
    }

    /// The size if it is fixed, or the most that it can be if it counts the frames of a stream with a fixed block.
    pub fn most(&self) -> Option<usize> {
        const MOST_RESERVED: i128 = 1 << 31;
        let counts_frames = || self.has_part(|part| matches!(part.formula(), Some(Formula::Bounded { .. })));
        let high = Some(self.facts().high).filter(|&high| high < MOST_RESERVED && counts_frames());
        self.to_usize().or(high.and_then(|high| high.try_into().ok()))
    }

    /// The number, if it is fixed and not negative.
    pub fn to_usize(&self) -> Option<usize> {
        self.fixed()?.try_into().ok()
    }

    pub fn is(&self, value: i64) -> bool {
        self.fixed() == Some(value)
    }

    pub fn has_overflowed(&self) -> bool {
        self.0 == Repr::Overflow
    }

    /// The value when every parameter has a middling size. For cost models and heuristics, never for correctness.
    pub fn estimate(&self) -> i64 {
        self.facts().estimate
    }

    /// Whether the value depends on a signed parameter.
    pub fn depends_on_data(&self) -> bool {
        self.facts().from_data
    }

    /// Whether `test` holds for a parameter or another factor, at any depth.
    pub(crate) fn has_part(&self, test: impl Fn(&Dim) -> bool) -> bool {
        let (mut pending, mut seen) = (vec![self.clone()], std::collections::HashSet::new());
        while let Some(dim) = pending.pop() {
            for atom in dim.atoms().filter(|atom| seen.insert(atom.to_dim())) {
                if test(&atom.to_dim()) {
                    return true;
                }
                pending.extend(atom.formula().operands().iter().cloned());
            }
        }
        false
    }

    /// The terms besides the constant, and the constant.
    pub fn terms(&self) -> (&[Term], i64) {
        match &self.0 {
            Repr::Fixed(value) => (&[], *value),
            Repr::Symbolic(polynomial) => (&polynomial.terms, polynomial.constant),
            Repr::Overflow => (&[], 0),
        }
    }

    /// The factors of all the terms.
    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms().0.iter().flat_map(|term| &term.factors)
    }

    /// Enters each atom that `known` lacks, at any depth, with what `compute` makes of it once its operands are there.
    ///
    /// It works from a list, because a deep graph nests formulas deeper than the stack goes.
    pub(crate) fn fold_atoms<T>(&self, known: &mut HashMap<Atom, T>, compute: impl Fn(&Atom, &HashMap<Atom, T>) -> T) {
        let mut pending: Vec<&Atom> = self.atoms().collect();
        while let Some(&atom) = pending.last() {
            let waiting = pending.len();
            if !known.contains_key(atom) {
                let inner = atom.formula().operands().iter().flat_map(Dim::atoms);
                pending.extend(inner.filter(|&inner| !known.contains_key(inner)));
                if pending.len() > waiting {
                    continue;
                }
                known.insert(atom.clone(), compute(atom, known));
            }
            pending.pop();
        }
    }

    /// The formula, if this is one atom and nothing more.
    pub fn formula(&self) -> Option<&Formula> {
        match self.terms() {
            ([Term { coefficient: 1, factors }], 0) if factors.len() == 1 => Some(factors[0].formula()),
            _ => None,
        }
    }

    fn facts(&self) -> Facts {
        match &self.0 {
            Repr::Fixed(value) => Facts::of_number(*value),
            Repr::Symbolic(polynomial) => polynomial.facts,
            Repr::Overflow => Facts::UNKNOWN,
        }
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Self(Repr::Fixed(value))
    }
}

impl From<i32> for Dim {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<usize> for Dim {
    fn from(value: usize) -> Self {
        Self(value.try_into().map_or(Repr::Overflow, Repr::Fixed))
    }
}

impl From<&str> for Dim {
    fn from(name: &str) -> Self {
        Self::param(name)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}
