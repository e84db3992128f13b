//! Floor division, exact wherever the algebra allows.

use sofie_base::element::Int;

use super::atom::{Atom, Formula};
use super::{Dim, Repr, Term};

impl Dim {
    /// The quotient rounded down. Where the divisor is 0 the result is unspecified.
    pub fn div_floor(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        match (self.fixed(), divisor.fixed()) {
            _ if self.has_overflowed() || divisor.has_overflowed() => Dim(Repr::Overflow),
            (Some(a), Some(b)) => Int::from(a).div_floor(b).long().ok().map_or(Dim(Repr::Overflow), Dim::from),
            (_, Some(0)) => Dim::ZERO,
            (_, Some(..0)) => (-self).div_floor(-divisor),
            (_, Some(number)) => self.div_number(number),
            _ => self.div_exact(&divisor).unwrap_or_else(|| self.div_symbolic(divisor)),
        }
    }

    /// Takes the whole multiples of `divisor` out of the quotient, and merges a quotient of a quotient.
    fn div_number(&self, divisor: i64) -> Dim {
        let (terms, constant) = self.terms();
        let (whole, rest): (Vec<_>, Vec<_>) = terms.iter().cloned().partition(|term| term.coefficient % divisor == 0);
        let shrunk = |terms: Vec<Term>, by: i64| -> Vec<Term> {
            terms.into_iter().map(|term| Term { coefficient: term.coefficient / by, ..term }).collect()
        };
        let whole = Dim::of_terms(shrunk(whole, divisor), constant.div_euclid(divisor));
        if rest.is_empty() {
            return whole;
        }
        let common = rest.iter().fold(divisor, |common, term| gcd(common, term.coefficient % divisor));
        let (remainder, divisor) = (constant.rem_euclid(divisor) / common, divisor / common);
        let rest = Dim::of_terms(shrunk(rest, common), 0);
        let merged = match rest.formula() {
            Some(Formula::Quotient([inner, by])) if by.fixed().is_some() => {
                Some([inner + by * remainder, by * divisor])
            }
            _ => None,
        };
        let merged = merged.filter(|operands| !operands.iter().any(Dim::has_overflowed));
        whole + Atom::dim(Formula::Quotient(merged.unwrap_or_else(|| [rest + remainder, divisor.into()])))
    }

    /// Cancels the symbolic part of a divisor such as `batch * 64`, even if the number does not divide.
    fn div_symbolic(&self, divisor: Dim) -> Dim {
        if let ([term], 0) = divisor.terms()
            && let Some(part) = self.div_exact(&Dim::of_terms(vec![Term { coefficient: 1, ..term.clone() }], 0))
        {
            return part.div_floor(term.coefficient);
        }
        Atom::dim(Formula::Quotient([self.clone(), divisor]))
    }

    /// The quotient, if long division leaves nothing over.
    #[doc(hidden)]
    pub fn div_exact(&self, divisor: &Dim) -> Option<Dim> {
        const MOST_STEPS: usize = 32;
        let lead = divisor.all_terms().into_iter().next()?;
        let (mut quotient, mut rest) = (Dim::ZERO, self.clone());
        for _ in 0..MOST_STEPS {
            let Some(Term { coefficient, mut factors }) = rest.all_terms().into_iter().next() else {
                return (!rest.has_overflowed()).then_some(quotient);
            };
            for factor in &lead.factors {
                factors.remove(factors.iter().position(|candidate| candidate == factor)?);
            }
            if coefficient.checked_rem(lead.coefficient)? != 0 {
                return None;
            }
            let part = Dim::of_terms(vec![Term { coefficient: coefficient / lead.coefficient, factors }], 0);
            rest = rest - &part * divisor;
            quotient = quotient + part;
        }
        None
    }
}

#[doc(hidden)]
impl Dim {
    /// The quotient rounded up.
    pub fn div_ceil(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        if divisor.is_at_least(1) { (self + &divisor - 1).div_floor(divisor) } else { -(-self).div_floor(divisor) }
    }

    /// The remainder of [`Dim::div_floor`], which has the sign of the divisor.
    pub fn modulo(&self, divisor: impl Into<Dim>) -> Dim {
        let divisor = divisor.into();
        self - self.div_floor(&divisor) * divisor
    }
}

pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}
