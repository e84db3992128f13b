//! Sums and products in canonical form.

use std::hash::{Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::sync::Arc;

use super::atom::{Atom, Facts, Formula, identity};
use super::{Dim, Repr};

/// Past this many terms or factors, an operand is grouped instead of being multiplied out.
const MOST_PARTS: usize = 24;

/// A number times sorted factors.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    pub coefficient: i64,
    pub factors: Vec<Atom>,
}

/// Terms with distinct factors, the highest degree first, and a constant.
#[derive(Debug)]
pub(super) struct Polynomial {
    pub terms: Vec<Term>,
    pub constant: i64,
    pub facts: Facts,
    identity: u128,
}

impl PartialEq for Polynomial {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Polynomial {}

impl Hash for Polynomial {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity.hash(state);
    }
}

impl Dim {
    pub(super) fn of_terms(terms: Vec<Term>, constant: i64) -> Dim {
        Self::normalised(terms, constant).unwrap_or(Dim(Repr::Overflow))
    }

    fn normalised(mut given: Vec<Term>, mut constant: i64) -> Option<Dim> {
        given.sort_by(|a, b| b.factors.len().cmp(&a.factors.len()).then_with(|| a.factors.cmp(&b.factors)));
        let mut terms: Vec<Term> = Vec::with_capacity(given.len());
        for term in given {
            match terms.last_mut() {
                _ if term.factors.is_empty() => constant = constant.checked_add(term.coefficient)?,
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.checked_add(term.coefficient)?;
                }
                _ => terms.push(term),
            }
        }
        terms.retain(|term| term.coefficient != 0);
        if terms.is_empty() {
            return Some(constant.into());
        }
        let of_term =
            |term: &Term| term.factors.iter().map(Atom::facts).fold(Facts::of_number(term.coefficient), Facts::times);
        let facts = terms.iter().map(of_term).fold(Facts::of_number(constant), Facts::plus).within_64_bits();
        let identity = identity(&(&terms, constant));
        Some(Dim(Repr::Symbolic(Arc::new(Polynomial { terms, constant, facts, identity }))))
    }

    /// The terms, with the constant as the last of them unless it is 0.
    pub(super) fn all_terms(&self) -> Vec<Term> {
        let (terms, coefficient) = self.terms();
        terms.iter().cloned().chain((coefficient != 0).then(|| Term { coefficient, factors: Vec::new() })).collect()
    }

    fn degree(&self) -> usize {
        self.terms().0.first().map_or(0, |term| term.factors.len())
    }

    fn grouped(&self) -> Dim {
        if self.degree() == 0 || self.formula().is_some() {
            self.clone()
        } else {
            Atom::dim(Formula::Group([self.clone()]))
        }
    }

    fn plus(&self, other: &Dim) -> Option<Dim> {
        match (&self.0, &other.0) {
            (Repr::Overflow, _) | (_, Repr::Overflow) => None,
            (Repr::Fixed(a), Repr::Fixed(b)) => a.checked_add(*b).map(Dim::from),
            (_, Repr::Fixed(0)) => Some(self.clone()),
            (Repr::Fixed(0), _) => Some(other.clone()),
            _ => {
                let sum = Self::normalised([self.all_terms(), other.all_terms()].concat(), 0)?;
                Some(if sum.terms().0.len() > MOST_PARTS { sum.grouped() } else { sum })
            }
        }
    }

    fn times(&self, other: &Dim) -> Option<Dim> {
        match (&self.0, &other.0) {
            (Repr::Overflow, _) | (_, Repr::Overflow) => return None,
            (Repr::Fixed(a), Repr::Fixed(b)) => return a.checked_mul(*b).map(Dim::from),
            (_, Repr::Fixed(1)) => return Some(self.clone()),
            (Repr::Fixed(1), _) => return Some(other.clone()),
            _ => {}
        }
        let (mut left, mut right) = (self.all_terms(), other.all_terms());
        let too_many = left.len().min(right.len()) > 1 && left.len() * right.len() > MOST_PARTS;
        if too_many || self.degree() + other.degree() > MOST_PARTS {
            (left, right) = (self.grouped().all_terms(), other.grouped().all_terms());
        }
        let product = |a: &Term, b: &Term| {
            let mut factors = [&a.factors[..], &b.factors[..]].concat();
            factors.sort();
            Some(Term { coefficient: a.coefficient.checked_mul(b.coefficient)?, factors })
        };
        let terms = left.iter().flat_map(|a| right.iter().map(move |b| product(a, b))).collect::<Option<_>>()?;
        Self::normalised(terms, 0)
    }

    fn minus(&self, other: &Dim) -> Option<Dim> {
        match (self.fixed(), other.fixed()) {
            (Some(a), Some(b)) => a.checked_sub(b).map(Dim::from),
            _ => self.plus(&other.times(&Dim::from(-1))?),
        }
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $checked:ident;)*) => {$(
        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                self.$checked(&other.into()).unwrap_or(Dim(Repr::Overflow))
            }
        }

        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                (&self).$method(other)
            }
        }
    )*};
}

operators! {
    Add add plus;
    Sub sub minus;
    Mul mul times;
}

impl Neg for &Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        self * -1
    }
}

impl Neg for Dim {
    type Output = Dim;

    fn neg(self) -> Dim {
        -&self
    }
}

impl<T: Into<Dim>> std::iter::Sum<T> for Dim {
    fn sum<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ZERO, Add::add)
    }
}

impl<T: Into<Dim>> std::iter::Product<T> for Dim {
    fn product<I: Iterator<Item = T>>(dims: I) -> Dim {
        dims.fold(Dim::ONE, Mul::mul)
    }
}
