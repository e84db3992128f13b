//! Finds the values that can share their memory.
//!
//! A step writes over an operand that nothing reads later. A value whose last use is a copy into a concatenation or
//! into an output is written there in the first place. So a key-value cache that is extended, attended to and then
//! stacked with those of the other layers moves once.

use std::collections::HashMap;

use sofie_base::packing::Place;
use sofie_core::Dim;
use sofie_core::ir::{Tensor, ValueId, Values};

use super::{Part, live_ranges};
use crate::schedule::{Schedule, Step, Work, Write};

/// The memory of values that take each other's place.
#[derive(Debug)]
pub struct Storage {
    /// The first of them.
    pub value: ValueId,
    pub bytes: Dim,
    /// The first and the last step that use it, or a part of it.
    pub first: usize,
    pub last: usize,
    pub home: Home,
    /// Whether its length changes, as that of a loop's variable may.
    pub is_resized: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Home {
    Own,
    /// The place of an output, or the memory of a state.
    Given(Place, Option<Part>),
    /// From this element on in a later storage.
    Inside(usize, Dim),
}

pub struct Storages<'a> {
    pub all: Vec<Storage>,
    pub by_value: HashMap<ValueId, usize>,
    values: &'a Values,
    /// The values that outlive the run.
    given: HashMap<ValueId, Home>,
    /// In the half steps of [`live_ranges::last_uses`].
    last_use: HashMap<ValueId, usize>,
    /// See [`Schedule::basic_blocks`].
    basic_blocks: Vec<usize>,
}

impl<'a> Storages<'a> {
    /// `in_states` has the values that are written in the memory of a state.
    pub fn new(schedule: &Schedule, values: &'a Values, in_states: HashMap<ValueId, Home>) -> Self {
        let mut last_use = live_ranges::last_uses(schedule);
        last_use.extend(in_states.keys().map(|&value| (value, 2 * schedule.steps.len())));
        let outputs = schedule.outputs.iter().map(|&(value, place)| (value, Home::Given(place, None)));
        Self {
            all: Vec::new(),
            by_value: HashMap::new(),
            values,
            given: outputs.chain(in_states).collect(),
            last_use,
            basic_blocks: schedule.basic_blocks(),
        }
    }

    /// Finds storage for what the step at `at` writes. Gives the operand that lies where its first output does.
    pub fn add_step(&mut self, at: usize, step: &Step) -> Option<ValueId> {
        let first = step.writes.first()?;
        let y = &first.tensor;
        let reads = step.reads();
        let is_last_use = |x: &&Tensor| {
            self.last_use[&x.value] == 2 * at
                && self.by_value.contains_key(&x.value)
                && reads.iter().filter(|other| other.value == x.value).count() == 1
                && self.values.is_whole(x)
                && x.ty == y.ty
                && (x.is_laid_out_like(y) || x.is_dense() && y.is_dense() && x.count() == y.count())
        };
        let dying = step.work.in_place().into_iter().find(is_last_use).map(|x| (x.value, self.by_value[&x.value]));
        let is_new = !self.by_value.contains_key(&y.value) && !self.given.contains_key(&y.value);
        let taken_over = dying.filter(|_| is_new && self.values.is_whole(y));
        self.by_value.extend(taken_over.map(|(_, storage)| (y.value, storage)));
        step.writes.iter().for_each(|write| self.add_write(at, write));
        if taken_over.is_some() {
            return taken_over.map(|(operand, _)| operand);
        }
        let (operand, part) = dying.filter(|_| matches!(step.work, Work::Copy(_)))?;
        self.move_inside(at, part, first).then_some(operand)
    }

    fn add_write(&mut self, at: usize, Write { tensor, len }: &Write) {
        let (value, all) = (tensor.value, &mut self.all);
        let last = self.last_use[&value] / 2;
        let storage = *self.by_value.entry(value).or_insert_with(|| {
            let bytes = &self.values[value].len * tensor.ty.size();
            let home = self.given.get(&value).cloned().unwrap_or(Home::Own);
            all.push(Storage { value, bytes, first: at, last, home, is_resized: false });
            all.len() - 1
        });
        all[storage].last = all[storage].last.max(last);
        all[storage].is_resized |= *len != self.values[value].len;
    }

    /// Puts the storage `part` where the copy at `at` would write it, if that is safe.
    fn move_inside(&mut self, at: usize, part: usize, Write { tensor: y, len }: &Write) -> bool {
        let whole = self.by_value[&y.value];
        if part >= whole || self.all[part].is_resized || self.all[whole].is_resized || self.all[whole].value != y.value
        {
            return false;
        }
        let is_safe = if self.values.is_whole(y) {
            // Any other value that is written whole, and not for the first time, is the variable of a branch or a loop.
            self.given.contains_key(&y.value)
        } else {
            // The part is now written before the copy, and perhaps before a check of its sizes. So the sizes of the
            // whole must have their values by then, and the part must fit whatever those are.
            let is_fixed = len.fixed().is_some() && y.offset.fixed().is_some();
            let has_sizes = is_fixed || self.basic_blocks[self.all[part].first] == self.basic_blocks[at];
            has_sizes && y.offset.is_at_least(0) && (&y.offset + y.count()).is_at_most(len)
        };
        if is_safe {
            self.all[whole].first = self.all[whole].first.min(self.all[part].first);
            self.all[part].home = Home::Inside(whole, y.offset.clone());
        }
        is_safe
    }
}
