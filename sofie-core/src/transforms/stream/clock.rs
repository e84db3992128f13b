//! Counts the frames of each tensor: how many earlier calls have made, and how many this one makes.
//!
//! All counts are formulas of the signal's length, and one counter in the state gives that length at the start of a call.

use std::collections::HashMap;

use super::refusal;
use super::trend::{Trend, Trends, round_down, round_up};
use crate::dim::{Substitution, gcd};
use crate::{Dim, Result};

/// A formula is simplified as for a signal with a length in this range.
const LONG: [i64; 2] = [1 << 24, 1 << 29];
/// What cost models take a block of open length to be.
const USUAL_BLOCK: f64 = 64.0;

/// The frames of a tensor, as formulas of the frames of input so far.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Clock {
    /// Those that no later input can change.
    pub settled: Dim,
    /// All that it has if the signal ends there.
    pub total: Dim,
}

impl Clock {
    pub fn times(&self, factor: i64) -> Self {
        Self { settled: &self.settled * factor, total: &self.total * factor }
    }
}

/// The length of the signal, at each moment that matters.
pub(super) struct Time {
    /// The parameter in which the model's sizes and the clocks are written.
    pub length: Dim,
    /// 1 in the call that gives the tail, and else 0.
    pub is_last: Dim,
    /// See [`Stream::warm_up`](crate::ir::Stream::warm_up).
    pub warm_up: usize,
    block: Option<usize>,
    at_zero: Substitution,
    at_start: Substitution,
    at_end: Substitution,
    to_long: Substitution,
    from_long: Substitution,
    trends: Trends,
    counts: HashMap<Dim, Dim>,
}

impl Time {
    /// `position` counts the frames of earlier calls, and `frames` those of this one. `block` is their fixed number.
    pub fn new(length: Dim, [position, frames, is_last]: [Dim; 3], block: Option<usize>) -> Self {
        let long = length.bounded("long", LONG, LONG[0]);
        Self {
            at_zero: Substitution::new(&length, Dim::ZERO),
            at_end: Substitution::new(&length, &position + frames),
            at_start: Substitution::new(&length, position),
            from_long: Substitution::new(&long, length.clone()),
            to_long: Substitution::new(&length, long),
            trends: Trends::new(&length),
            counts: HashMap::new(),
            warm_up: 1,
            length,
            is_last,
            block,
        }
    }

    pub fn affects(&mut self, size: &Dim) -> bool {
        self.at_zero.apply(size) != *size
    }

    /// The part of `size` that grows with the signal.
    pub fn growth(&mut self, size: &Dim) -> Dim {
        size - self.at_zero.apply(size)
    }

    /// `size` without the clamps and the broadcasts that only a very short signal needs.
    pub fn simplified(&mut self, size: &Dim) -> Dim {
        let long = self.to_long.apply(size);
        self.from_long.apply(&long)
    }

    /// `size` for the frames before this call.
    pub fn at_start(&mut self, size: &Dim) -> Dim {
        self.at_start.apply(size)
    }

    /// `size` for the frames up to the end of this call.
    pub fn at_end(&mut self, size: &Dim) -> Dim {
        self.at_end.apply(size)
    }

    pub fn trend(&mut self, size: &Dim) -> Result<Trend> {
        self.trends.of(size).ok_or_else(|| refusal(format!("its size {size} is not in proportion to {}", self.length)))
    }

    /// The clock of a tensor of `total` frames, of which the frames so far suffice for `available`.
    pub fn clock(&mut self, available: &Dim, total: &Dim) -> Result<Clock> {
        let total = total.max(0);
        let (own, whole) = (self.trend(available)?, self.trend(&total)?);
        if !(whole.rate > 0.0 && whole.has_rate_of(&own)) {
            return Err(refusal(format!("its size {total} does not keep pace with the frames that it reads")));
        }
        let mut settled = self.lesser(&available.max(0), &total)?;
        // Frames of padding are settled before any input. They wait for the first, so that one call makes them.
        if !self.at_zero.apply(&settled).is(0) {
            settled = settled.min(&self.length * round_up(own.highest() + own.rate));
        }
        Ok(Clock { settled, total })
    }

    /// The clock of the frames that both have.
    pub fn join(&mut self, a: &Clock, b: &Clock) -> Result<Clock> {
        Ok(Clock { settled: self.lesser(&a.settled, &b.settled)?, total: self.lesser(&a.total, &b.total)? })
    }

    fn lesser(&mut self, a: &Dim, b: &Dim) -> Result<Dim> {
        Ok(if self.lead(a, b)? == 0 {
            a.clone()
        } else if self.lead(b, a)? == 0 {
            b.clone()
        } else {
            a.min(b)
        })
    }

    /// The most by which `ahead` ever exceeds `behind`, or 0.
    pub fn lead(&mut self, ahead: &Dim, behind: &Dim) -> Result<usize> {
        if let Some(gap) = (ahead - behind).fixed().or(ahead.is_at_most(behind).then_some(0)) {
            return Ok(gap.max(0) as usize);
        }
        let (first, second) = (self.trend(ahead)?, self.trend(behind)?);
        if !first.has_rate_of(&second) {
            return Err(refusal("its operands have different rates of frames"));
        }
        let early = first.head - second.low.max(behind.least() as f64);
        Ok(round_down((first.high - second.low).max(early).max(0.0)) as usize)
    }

    /// The frames that exist at the end of this call.
    pub fn made(&mut self, clock: &Clock) -> Result<Dim> {
        Ok(self.at_start(&clock.settled) + self.count(clock)?)
    }

    /// The frames that this call makes.
    pub fn count(&mut self, clock: &Clock) -> Result<Dim> {
        self.keep(clock, 0)?;
        let tail = self.at_end(&(&clock.total - &clock.settled)) * &self.is_last;
        let count = self.at_end(&clock.settled) - self.at_start(&clock.settled) + tail;
        let (terms, constant) = count.terms();
        // Clocks that are multiples of each other get counts that are so too.
        let unit = terms.iter().fold(constant, |unit, term| gcd(unit, term.coefficient)).max(1);
        let units = count.div_floor(unit);
        if units.fixed().is_some() || units == self.length {
            return Ok(count);
        }
        let (own, whole) = (self.trend(&clock.settled)?, self.trend(&clock.total)?);
        let most = self.block.map_or(Dim::LARGEST, |block| {
            let in_block = (own.rate * block as f64 + own.high - own.low).max(own.head);
            let in_tail = if self.is_last.is(0) { 0.0 } else { (whole.high - own.low).max(whole.head) };
            round_down(in_block.max(in_tail)) / unit
        });
        let usual = round_up(own.rate * self.block.map_or(USUAL_BLOCK, |block| block as f64) / unit as f64);
        let name = format!("frames#{}", self.counts.len() + 1);
        Ok(&*self.counts.entry(units).or_insert_with_key(|units| units.bounded(&name, [0, most], usual)) * unit)
    }

    /// Notes that `kept` frames of this clock are kept between calls.
    pub fn keep(&mut self, clock: &Clock, kept: usize) -> Result<()> {
        let (own, whole) = (self.trend(&clock.settled)?, self.trend(&clock.total)?);
        let frames = kept as f64 + 1.0 + whole.highest() - own.low - own.low.min(0.0);
        self.warm_up = self.warm_up.max(round_up(frames / own.rate) as usize);
        Ok(())
    }

    /// The most frames of input by which the settled frames lag behind, once the signal is under way.
    pub fn delay(&mut self, clock: &Clock) -> Result<usize> {
        let settled = self.simplified(&clock.settled);
        let Trend { rate, low, .. } = self.trend(&settled)?;
        Ok(round_up(-low / rate).max(0) as usize)
    }
}
