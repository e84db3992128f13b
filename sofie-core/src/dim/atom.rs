//! The factors of a polynomial, and what is known about their values.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::polynomial::Term;
use super::{Dim, Repr};

/// An expression that does not multiply out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    Param {
        name: Arc<str>,
        signed: bool,
    },
    /// The quotient rounded down.
    Quotient([Dim; 2]),
    Min([Dim; 2]),
    Max([Dim; 2]),
    /// The size that all of these stretch to: any that is not 1, or else 1.
    Broadcast(Vec<Dim>),
    /// 1 if the first is less than the second, and else 0.
    Less([Dim; 2]),
    /// The second unless the first is 0, and else the third.
    Select([Dim; 3]),
    /// A sum that is kept whole, because multiplying it out would give too many terms.
    Group([Dim; 1]),
    /// A size with a range that the algebra cannot prove. It is shown by its name, and a run checks the range.
    Bounded {
        size: [Dim; 1],
        name: Arc<str>,
        range: [i64; 2],
        estimate: i64,
    },
}

impl Formula {
    pub fn operands(&self) -> &[Dim] {
        match self {
            Self::Param { .. } => &[],
            Self::Quotient(dims) | Self::Min(dims) | Self::Max(dims) | Self::Less(dims) => dims,
            Self::Broadcast(dims) => dims,
            Self::Select(dims) => dims,
            Self::Group(dims) | Self::Bounded { size: dims, .. } => dims,
        }
    }

    fn facts(&self) -> Facts {
        let all: Vec<Facts> = self.operands().iter().map(Dim::facts).collect();
        let from_data = all.iter().any(|facts| facts.from_data);
        let either = |a: Facts, b: Facts, estimate| (a.low.min(b.low), a.high.max(b.high), estimate);
        let (low, high, estimate) = match (self, all.as_slice()) {
            (Self::Param { signed: true, .. }, _) => return Facts::UNKNOWN,
            (&Self::Bounded { range: [low, high], estimate, .. }, _) => {
                return Facts { low: low.into(), high: high.into(), estimate, from_data: false };
            }
            (Self::Param { .. }, _) => (0, Facts::LARGEST_SIZE, 64),
            (Self::Quotient(_), [a, b]) => {
                let estimate = a.estimate.checked_div(b.estimate).unwrap_or(0);
                if b.low == b.high && b.low > 0 {
                    (a.low.div_euclid(b.low), a.high.div_euclid(b.low), estimate)
                } else if a.low >= 0 && b.low >= 0 {
                    (0, a.high, estimate)
                } else {
                    (-a.high.max(-a.low), a.high.max(-a.low), estimate)
                }
            }
            (Self::Min(_), [a, b]) => (a.low.min(b.low), a.high.min(b.high), a.estimate.min(b.estimate)),
            (Self::Max(_), [a, b]) => (a.low.max(b.low), a.high.max(b.high), a.estimate.max(b.estimate)),
            (Self::Less(_), [a, b]) => (0, 1, i64::from(a.estimate < b.estimate)),
            (Self::Select(_), [test, a, b]) => either(*a, *b, if test.estimate == 0 { b.estimate } else { a.estimate }),
            _ => all.iter().fold((i128::MAX, i128::MIN, i64::MIN), |(low, high, estimate), facts| {
                (low.min(facts.low), high.max(facts.high), estimate.max(facts.estimate))
            }),
        };
        Facts { low, high, estimate, from_data }
    }
}

/// Bounds on a value, and a guess at it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub low: i128,
    pub high: i128,
    pub estimate: i64,
    pub from_data: bool,
}

impl Facts {
    const LARGEST_SIZE: i128 = Dim::LARGEST as i128;
    pub const UNKNOWN: Facts = Facts { low: i64::MIN as i128, high: i64::MAX as i128, estimate: 4, from_data: true };

    pub fn of_number(value: i64) -> Self {
        Self { low: value.into(), high: value.into(), estimate: value, from_data: false }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            low: self.low.saturating_add(other.low),
            high: self.high.saturating_add(other.high),
            estimate: self.estimate.saturating_add(other.estimate),
            from_data: self.from_data | other.from_data,
        }
    }

    pub fn times(self, other: Self) -> Self {
        let corners = [self.low, self.high].map(|a| [other.low, other.high].map(|b| a.saturating_mul(b)));
        let [[a, b], [c, d]] = corners;
        Self {
            low: a.min(b).min(c).min(d),
            high: a.max(b).max(c).max(d),
            estimate: self.estimate.saturating_mul(other.estimate),
            from_data: self.from_data | other.from_data,
        }
        .within_64_bits()
    }

    /// Generated code refuses a value that leaves 64 bits, so none does.
    pub fn within_64_bits(self) -> Self {
        let limited = |bound: i128| bound.clamp(Self::UNKNOWN.low, Self::UNKNOWN.high);
        Self { low: limited(self.low), high: limited(self.high), ..self }
    }
}

/// A hash that is wide enough to stand for identity.
pub(super) fn identity(value: &impl Hash) -> u128 {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, value).hash(&mut hasher);
        u128::from(hasher.finish())
    };
    half(0) << 64 | half(1)
}

/// A shared [`Formula`].
#[derive(Clone, Debug)]
pub struct Atom(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    formula: Formula,
    identity: u128,
    facts: Facts,
}

impl Atom {
    pub(super) fn dim(formula: Formula) -> Dim {
        if formula.operands().iter().any(Dim::has_overflowed) {
            return Dim(Repr::Overflow);
        }
        match formula.facts() {
            facts if facts.low == facts.high => Dim::from(facts.low as i64),
            facts => Self(Arc::new(Shared { identity: identity(&formula), facts, formula })).to_dim(),
        }
    }

    pub fn formula(&self) -> &Formula {
        &self.0.formula
    }

    pub fn to_dim(&self) -> Dim {
        Dim::of_terms(vec![Term { coefficient: 1, factors: vec![self.clone()] }], 0)
    }

    pub(super) fn facts(&self) -> Facts {
        self.0.facts
    }
}

impl Shared {
    fn take_operands(&mut self) -> Vec<Dim> {
        std::mem::replace(&mut self.formula, Formula::Broadcast(Vec::new())).operands().to_vec()
    }
}

/// Frees operands from a list, because a deep graph nests them deeper than the stack goes.
impl Drop for Shared {
    fn drop(&mut self) {
        let mut pending = self.take_operands();
        while let Some(dim) = pending.pop() {
            let Repr::Symbolic(shared) = dim.0 else { continue };
            let atoms = Arc::into_inner(shared).into_iter().flat_map(|sum| sum.terms).flat_map(|term| term.factors);
            for mut atom in atoms.filter_map(|atom| Arc::into_inner(atom.0)) {
                pending.append(&mut atom.take_operands());
            }
        }
    }
}

impl PartialEq for Atom {
    fn eq(&self, other: &Self) -> bool {
        self.0.identity == other.0.identity
    }
}

impl Eq for Atom {}

impl Hash for Atom {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.identity.hash(state);
    }
}

/// Parameters come first and by name, so that formulas read the same whatever their hashes are.
impl Ord for Atom {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        fn key(atom: &Atom) -> (bool, &str, u128) {
            match atom.formula() {
                Formula::Param { name, .. } => (false, name, atom.0.identity),
                _ => (true, "", atom.0.identity),
            }
        }
        key(self).cmp(&key(other))
    }
}

impl PartialOrd for Atom {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}
