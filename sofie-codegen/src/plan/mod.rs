//! Gives every value a place, so that values whose lives overlap share no memory.

mod allocate;
mod lives;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::{HashMap, HashSet};

use allocate::Life;
use sofie_base::packing::Place;
use sofie_core::ir::{Tensor, ValueId, Values};
use sofie_core::{Dim, Error, Result};
pub use weights::WeightsFile;

use crate::Options;
use crate::schedule::{Schedule, Step, Work};

/// Where each value is.
#[derive(Debug, Default)]
pub struct Plan {
    pub places: HashMap<ValueId, Place>,
    /// For each step that writes over one of its operands, the position of that.
    pub reused: HashMap<usize, usize>,
    /// The parts of the arena.
    pub blocks: Vec<ArenaBlock>,
    pub arena_bytes: usize,
    pub buffers: usize,
    pub weights: WeightsFile,
}

#[derive(Debug)]
pub struct ArenaBlock {
    /// The first value that it holds.
    pub value: ValueId,
    pub offset: usize,
    pub life: Life,
}

/// The memory of values that take each other's place.
#[derive(Debug)]
struct Storage {
    value: ValueId,
    bytes: Dim,
    first: usize,
    last: usize,
    home: Home,
    /// Whether it must not be an output: its length changes, or others are parts of it.
    stays_inside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Home {
    Own,
    Output(Place),
    /// From this byte on in a later storage, which is that of a concatenation.
    Part(usize, usize),
}

impl Plan {
    pub fn of(schedule: &Schedule, values: &Values, options: &Options) -> Result<Self> {
        let mut plan = Self { places: schedule.ports.iter().copied().collect(), ..Self::default() };
        let is_output = |step: &&Step| step.writes.iter().any(|y| plan.places.contains_key(&y.tensor.value));
        let results = schedule.steps.iter().filter(is_output).map(|step| step.reads[0].value).collect();
        let last_use = lives::last_uses(schedule);
        let (storages, storage_of, copies) = Default::default();
        let mut planner = Planner { values, last_use, results, storages, storage_of, copies };
        for (at, step) in schedule.steps.iter().enumerate() {
            for x in &step.reads {
                if !plan.places.contains_key(&x.value) && !planner.storage_of.contains_key(&x.value) {
                    let unwritten = || Error::invalid(format!("{:?} reads a tensor that nothing writes", step.origins));
                    let data = values[x.value].data.as_ref().ok_or_else(unwritten)?;
                    plan.places.insert(x.value, Place::Weights(plan.weights.add(data, options)));
                }
            }
            plan.reused.extend(planner.step(at, step, &plan.places).map(|read| (at, read)));
        }
        let places = plan.allocate(&mut planner.storages, if options.compact { 16 } else { 64 });
        plan.places.extend(planner.storage_of.into_iter().map(|(value, storage)| (value, places[storage])));
        Ok(plan)
    }

    /// The place of each storage.
    fn allocate(&mut self, storages: &mut [Storage], alignment: usize) -> Vec<Place> {
        for at in 0..storages.len() {
            if let Home::Part(whole, _) = storages[at].home {
                storages[whole].first = storages[whole].first.min(storages[at].first);
            }
        }
        let own = (0..storages.len()).filter(|&at| storages[at].home == Home::Own);
        let (fixed, growing): (Vec<usize>, Vec<usize>) = own.partition(|&at| storages[at].bytes.fixed().is_some());
        let life = |&at: &usize| {
            let Storage { first, last, ref bytes, .. } = storages[at];
            Life { first, last, bytes: usize::try_from(bytes.estimate()).unwrap_or(0).next_multiple_of(alignment) }
        };
        let mut places = vec![Place::Arena(0); storages.len()];
        let (offsets, buffers);
        (offsets, self.arena_bytes) = allocate::arena(&fixed.iter().map(life).collect::<Vec<_>>());
        (buffers, self.buffers) = allocate::buffers(&growing.iter().map(life).collect::<Vec<_>>());
        for (at, offset) in fixed.iter().zip(offsets) {
            places[*at] = Place::Arena(offset);
            self.blocks.push(ArenaBlock { value: storages[*at].value, offset, life: life(at) });
        }
        growing.iter().zip(buffers).for_each(|(&at, buffer)| places[at] = Place::Buffer(buffer));
        for (at, storage) in storages.iter().enumerate().rev() {
            places[at] = match storage.home {
                Home::Own => places[at],
                Home::Output(place) => place,
                Home::Part(whole, start) => match places[whole] {
                    Place::Arena(offset) => Place::Arena(offset + start),
                    _ => unreachable!("only storage in the arena has parts"),
                },
            };
        }
        places
    }
}

struct Planner<'a> {
    values: &'a Values,
    /// In the half steps of [`lives::last_uses`].
    last_use: HashMap<ValueId, usize>,
    /// The values that are copied to outputs.
    results: HashSet<ValueId>,
    storages: Vec<Storage>,
    storage_of: HashMap<ValueId, usize>,
    /// The source and the target of each copy so far.
    copies: HashSet<[ValueId; 2]>,
}

impl Planner<'_> {
    /// Finds storage for what a step writes. Gives the operand whose storage it takes over.
    fn step(&mut self, at: usize, step: &Step, ports: &HashMap<ValueId, Place>) -> Option<usize> {
        let y = &step.writes.first()?.tensor;
        let is_spent = |read: &usize| {
            let x = &step.reads[*read];
            self.last_use[&x.value] == 2 * at
                && self.storage_of.contains_key(&x.value)
                && step.reads.iter().filter(|other| other.value == x.value).count() == 1
                && self.values.is_whole(x)
                && x.ty == y.ty
                && (x.is_laid_out_like(y) || x.is_dense() && y.is_dense() && x.count() == y.count())
        };
        let spent = match &step.work {
            Work::Copy | Work::Map(_) => (0..step.reads.len()).find(is_spent),
            Work::Call(call) => call.reuses().into_iter().map(|(read, _)| read).find(is_spent),
            _ => None,
        };
        let source = spent.map(|read| self.storage_of[&step.reads[read].value]);
        if let Some(&place) = ports.get(&y.value) {
            let storage = &mut self.storages[source?];
            let fills_it = self.values.is_whole(y);
            return spent.filter(|_| fills_it && !storage.stays_inside).inspect(|_| storage.home = Home::Output(place));
        }
        let is_new = !self.storage_of.contains_key(&y.value);
        let takes_over = source.filter(|_| is_new && self.values.is_whole(y));
        self.storage_of.extend(takes_over.map(|storage| (y.value, storage)));
        for target in &step.writes {
            let (value, storages) = (target.tensor.value, &mut self.storages);
            let last = self.last_use[&value] / 2;
            let storage = *self.storage_of.entry(value).or_insert_with(|| {
                let bytes = &self.values[value].len * target.tensor.ty.size();
                storages.push(Storage { value, bytes, first: at, last, home: Home::Own, stays_inside: false });
                storages.len() - 1
            });
            storages[storage].last = storages[storage].last.max(last);
            storages[storage].stays_inside |= target.len != self.values[value].len;
        }
        // A part that is joined twice stays outside, as no step may read from the storage that it writes.
        let is_only_copy = matches!(step.work, Work::Copy) && self.copies.insert([step.reads[0].value, y.value]);
        spent.filter(|_| takes_over.is_some() || is_only_copy && source.is_some_and(|part| self.embed(part, y)))
    }

    /// Puts a storage where it would be copied to in a concatenation, so that its producer writes straight there.
    fn embed(&mut self, part: usize, y: &Tensor) -> bool {
        let whole = self.storage_of[&y.value];
        let is_fixed = [part, whole].iter().all(|&storage| self.storages[storage].bytes.fixed().is_some());
        let is_inner =
            self.storages[whole].value == y.value && !self.values.is_whole(y) && !self.results.contains(&y.value);
        let Some(offset) = y.offset.to_usize().filter(|_| is_fixed && is_inner && part < whole) else { return false };
        self.storages[part].home = Home::Part(whole, offset * y.ty.size());
        self.storages[whole].stays_inside = true;
        true
    }
}
