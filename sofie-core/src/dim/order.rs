//! Comparisons: what can be proved now, and expressions that decide at run time.

use super::Dim;
use super::atom::{Atom, Formula, identity};

impl Dim {
    /// The smaller of the two.
    pub fn min(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match () {
            () if self.is_at_most(&other) => self.clone(),
            () if other.is_at_most(self) => other,
            () => Atom::dim(Formula::Min(sorted([self.clone(), other]))),
        }
    }

    /// The larger of the two.
    pub fn max(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match () {
            () if other.is_at_most(self) => self.clone(),
            () if self.is_at_most(&other) => other,
            () => Atom::dim(Formula::Max(sorted([self.clone(), other]))),
        }
    }
}

fn sorted<T: AsMut<[Dim]>>(mut dims: T) -> T {
    dims.as_mut().sort_by_cached_key(|dim| (dim.fixed(), dim.param_name().map(str::to_owned), identity(dim)));
    dims
}

#[doc(hidden)]
impl Dim {
    /// Whether this is provably at most `other`.
    pub fn is_at_most(&self, other: impl Into<Dim>) -> bool {
        self.proves_at_most(&other.into(), 2)
    }

    /// Whether this is provably at least `other`.
    pub fn is_at_least(&self, other: impl Into<Dim>) -> bool {
        other.into().is_at_most(self)
    }

    fn proves_at_most(&self, other: &Dim, depth: usize) -> bool {
        if self.has_overflowed() || other.has_overflowed() {
            return false;
        }
        if self.facts().high <= other.facts().low || self == other || (other - self).facts().low >= 0 {
            return true;
        }
        let below = |a: &Dim, b: &Dim| a.proves_at_most(b, depth - 1);
        depth > 0
            && (match self.formula() {
                Some(Formula::Min(both)) => both.iter().any(|a| below(a, other)),
                Some(Formula::Max(both)) => both.iter().all(|a| below(a, other)),
                _ => false,
            } || match other.formula() {
                Some(Formula::Min(both)) => both.iter().all(|b| below(self, b)),
                Some(Formula::Max(both)) => both.iter().any(|b| below(self, b)),
                _ => false,
            })
    }

    /// `min(max(self, low), high)`
    pub fn clamp(&self, low: impl Into<Dim>, high: impl Into<Dim>) -> Dim {
        self.max(low).min(high)
    }

    /// 1 if this is less than `other`, and else 0.
    pub fn less(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        match () {
            () if other.is_at_most(self) => Dim::ZERO,
            () if (self + 1).is_at_most(&other) => Dim::ONE,
            () => Atom::dim(Formula::Less([self.clone(), other])),
        }
    }

    /// 1 if this is at most `other`, and else 0.
    pub fn at_most(&self, other: impl Into<Dim>) -> Dim {
        other.into().less(self).not()
    }

    /// 1 if this equals `other`, and else 0.
    pub fn equals(&self, other: impl Into<Dim>) -> Dim {
        let other = other.into();
        Dim::ONE - self.less(&other) - other.less(self)
    }

    /// 1 if this is 0, and else 0.
    pub fn not(&self) -> Dim {
        self.select(0, 1)
    }

    /// 1 if neither is 0, and else 0.
    pub fn and(&self, other: impl Into<Dim>) -> Dim {
        self.select(other.into().select(1, 0), 0)
    }

    /// 0 if both are 0, and else 1.
    pub fn or(&self, other: impl Into<Dim>) -> Dim {
        self.select(1, other.into().select(1, 0))
    }

    /// `yes` unless this is 0, and else `no`.
    pub fn select(&self, yes: impl Into<Dim>, no: impl Into<Dim>) -> Dim {
        let (yes, no, facts) = (yes.into(), no.into(), self.facts());
        let is_flag = facts.low == 0 && facts.high == 1;
        match () {
            () if facts.low > 0 || facts.high < 0 || yes == no => yes,
            () if self.is(0) => no,
            () if no.is(0) && (yes == *self || is_flag && yes.is(1)) => self.clone(),
            () if is_flag && yes.is(0) && no.is(1) => Dim::ONE - self,
            () => Atom::dim(Formula::Select([self.clone(), yes, no])),
        }
    }

    /// The sizes that this is the broadcast of, or else this alone.
    pub fn broadcast_members(&self) -> &[Dim] {
        match self.formula() {
            Some(Formula::Broadcast(members)) => members,
            _ => std::slice::from_ref(self),
        }
    }

    /// The size that both stretch to, given that they are equal or that one is 1.
    pub fn broadcast(&self, other: &Dim) -> Dim {
        const MOST_MEMBERS: usize = 8;
        let members = |dim: &Dim| match dim.broadcast_members() {
            members if members.len() < MOST_MEMBERS => members.to_vec(),
            _ => vec![dim.clone()],
        };
        let never_one = |dim: &Dim| dim.equals(1).is(0);
        match () {
            () if self == other || other.is(1) => self.clone(),
            () if self.is(1) || other.fixed().is_some() => other.clone(),
            () if never_one(self) => self.clone(),
            () if never_one(other) => other.clone(),
            () => {
                let mut all = sorted([members(self), members(other)].concat());
                all.dedup();
                Atom::dim(Formula::Broadcast(all))
            }
        }
    }
}
