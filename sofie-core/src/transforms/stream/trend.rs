//! Straight lines between which a number of frames stays, however long the signal gets.

use std::collections::HashMap;

use crate::Dim;
use crate::dim::{Atom, Formula};

/// Rates and offsets are fractions, so this much of a difference is a rounding error.
const SLACK: f64 = 1e-6;

/// For every length `t` of the signal, a size is at least `rate · t + low`, and at most `max(rate · t + high, head)`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trend {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
    /// What it may be while the signal is short, as `max(t - 5, 0)` is 0.
    pub head: f64,
}

pub(super) fn round_down(bound: f64) -> i64 {
    (bound + SLACK).floor() as i64
}

pub(super) fn round_up(bound: f64) -> i64 {
    (bound - SLACK).ceil() as i64
}

impl Trend {
    const fn line(rate: f64, low: f64, high: f64) -> Self {
        Self { rate, low, high, head: f64::NEG_INFINITY }
    }

    pub fn has_rate_of(&self, other: &Self) -> bool {
        (self.rate - other.rate).abs() <= 1e-12 * self.rate.abs()
    }

    /// `high`, raised so that the head is below the line too.
    pub fn highest(&self) -> f64 {
        self.high.max(self.head)
    }

    fn times(self, factor: f64) -> Self {
        if factor < 0.0 {
            return Self::line(self.rate * factor, self.highest() * factor, self.low * factor);
        }
        Self { rate: self.rate * factor, low: self.low * factor, high: self.high * factor, head: self.head * factor }
    }

    fn plus(self, other: Self) -> Self {
        let (moving, rest) = if self.rate == 0.0 { (other, self) } else { (self, other) };
        let (low, high) = (moving.low + rest.low, rest.highest());
        if rest.rate == 0.0 {
            return Self { rate: moving.rate, low, high: moving.high + high, head: moving.head + high };
        }
        let rate = if moving.has_rate_of(&rest.times(-1.0)) { 0.0 } else { moving.rate + rest.rate };
        Self::line(rate, low, moving.highest() + high)
    }

    /// The trend of a size that is one of the two at any time.
    fn either(self, other: Self) -> Option<Self> {
        let (low, high, head) = (self.low.min(other.low), self.high.max(other.high), self.head.max(other.head));
        self.has_rate_of(&other).then_some(Self { rate: self.rate, low, high, head })
    }
}

/// Finds the trends of formulas of one parameter.
pub(super) struct Trends(HashMap<Atom, Option<Trend>>);

impl Trends {
    pub fn new(time: &Dim) -> Self {
        Self(time.atoms().map(|atom| (atom.clone(), Some(Trend::line(1.0, 0.0, 0.0)))).collect())
    }

    /// `None` if the size depends on another parameter, or follows no line.
    pub fn of(&mut self, size: &Dim) -> Option<Trend> {
        size.fold_atoms(&mut self.0, |atom, known| of_formula(atom.formula(), known));
        of_sum(size, &self.0)
    }
}

fn of_sum(size: &Dim, atoms: &HashMap<Atom, Option<Trend>>) -> Option<Trend> {
    let (terms, constant) = size.terms();
    let mut sum = Trend::line(0.0, constant as f64, constant as f64);
    for term in terms {
        let [atom] = &term.factors[..] else { return None };
        sum = sum.plus(atoms[atom]?.times(term.coefficient as f64));
    }
    Some(sum)
}

fn of_formula(formula: &Formula, atoms: &HashMap<Atom, Option<Trend>>) -> Option<Trend> {
    let trend = |size: &Dim| of_sum(size, atoms);
    let by_rate = |[a, b]: &[Dim; 2]| {
        let mut both = [(trend(a)?, a.least()), (trend(b)?, b.least())];
        both.sort_by(|(a, _), (b, _)| a.rate.total_cmp(&b.rate));
        (both[0].0.rate >= 0.0).then_some(both)
    };
    match formula {
        Formula::Quotient([size, divisor]) => {
            let divisor = divisor.fixed().filter(|&divisor| divisor > 0)? as f64;
            let exact = trend(size)?.times(1.0 / divisor);
            Some(Trend { low: exact.low - (divisor - 1.0) / divisor, ..exact })
        }
        Formula::Min(both) => {
            let [(slow, _), (fast, least)] = by_rate(both)?;
            if slow.has_rate_of(&fast) {
                return Some(Trend { low: slow.low.min(fast.low), ..if slow.high <= fast.high { slow } else { fast } });
            }
            // A size that is never negative stays above any line that is flatter than its own and meets 0 with it.
            let low = if least >= 0 { fast.low * slow.rate / fast.rate } else { fast.low };
            Some(Trend { low: slow.low.min(low), ..slow })
        }
        Formula::Max(both) => match by_rate(both)? {
            [(slow, _), (fast, _)] if slow.has_rate_of(&fast) => {
                Some(Trend { low: slow.low.max(fast.low), ..slow.either(fast)? })
            }
            [(slow, _), (fast, _)] if slow.rate == 0.0 => Some(Trend { head: fast.head.max(slow.highest()), ..fast }),
            [(slow, _), (fast, _)] => Some(Trend { high: fast.high.max(slow.highest()), ..fast }),
        },
        Formula::Less(both) => trend(&both[0]).and(trend(&both[1])).map(|_| Trend::line(0.0, 0.0, 1.0)),
        Formula::Select([_, yes, no]) => trend(yes)?.either(trend(no)?),
        Formula::Group([size]) => trend(size),
        Formula::Param { .. } | Formula::Broadcast(_) | Formula::Bounded { .. } => None,
    }
}
