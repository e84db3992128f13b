//! Gives every value a place, so that values whose live ranges overlap share no memory.

mod allocate;
mod live_ranges;
mod scaled;
mod storage;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::{HashMap, HashSet};

use allocate::LiveRange;
use sofie_base::packing::Place;
use sofie_core::ir::{ValueId, Values};
use sofie_core::{Dim, Error, Result};
use storage::{Home, Storage, Storages};
pub use weights::WeightsFile;

use crate::Options;
use crate::schedule::Schedule;
use crate::state::StateUpdate;

/// Where each value is.
#[derive(Debug, Default)]
pub struct Plan {
    pub places: HashMap<ValueId, Place>,
    /// The values that do not start at the start of their place.
    pub parts: HashMap<ValueId, Part>,
    /// For each step that writes over one of its operands, that operand. A copy then has nothing to do.
    pub reused: HashMap<usize, ValueId>,
    /// The parts of the arena.
    pub blocks: Vec<ArenaBlock>,
    pub arena_bytes: usize,
    pub buffers: usize,
    /// The memory of each state. Those of fixed sizes take the first `state_bytes` of the arena.
    pub states: Vec<Place>,
    pub state_bytes: usize,
    pub weights: WeightsFile,
}

/// Where a value lies inside a concatenation or a scaled arena, in elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    /// The outermost of them.
    pub whole: ValueId,
    pub offset: Dim,
}

#[derive(Debug)]
pub struct ArenaBlock {
    /// The first value that it holds.
    pub value: ValueId,
    pub offset: usize,
    pub range: LiveRange,
}

impl Plan {
    pub fn of(schedule: &Schedule, values: &mut Values, options: &Options) -> Result<Self> {
        let mut plan = Self { places: schedule.inputs.iter().copied().collect(), ..Self::default() };
        let in_states = schedule.states.iter().flat_map(|state| plan.add_state(state, values)).collect();
        let mut storages = Storages::new(schedule, values, in_states);
        for (at, step) in schedule.steps.iter().enumerate() {
            for x in step.reads() {
                if !plan.places.contains_key(&x.value) && !storages.by_value.contains_key(&x.value) {
                    let unwritten = || Error::invalid(format!("{:?} reads a tensor that nothing writes", step.origins));
                    let data = values[x.value].data.as_ref().ok_or_else(unwritten)?;
                    plan.places.insert(x.value, Place::Weights(plan.weights.add(data, options)));
                }
            }
            plan.reused.extend(storages.add_step(at, step).map(|operand| (at, operand)));
        }
        let Storages { all, by_value, .. } = storages;
        let input_lens: Vec<Dim> = schedule.inputs.iter().map(|&(input, _)| values[input].len.clone()).collect();
        let homes = plan.allocate(&all, values, &input_lens, if options.compact { 16 } else { 64 });
        for (value, storage) in by_value {
            let (place, part) = homes[storage].clone();
            plan.places.insert(value, place);
            plan.parts.extend(part.map(|part| (value, part)));
        }
        Ok(plan)
    }

    /// Gives a state its memory. The result has the home of each value that is written there.
    fn add_state(&mut self, state: &StateUpdate, values: &mut Values) -> Vec<(ValueId, Home)> {
        let (ty, start) = (state.current.ty, state.start.iter().sum::<Dim>());
        let place = match state.most_elements(values) {
            Some(elements) => {
                let offset = self.state_bytes;
                self.state_bytes += (elements * ty.size()).next_multiple_of(64);
                Place::Arena(offset)
            }
            None => {
                self.buffers += 1;
                Place::Buffer(self.buffers - 1)
            }
        };
        self.states.push(place);
        let mut part = |value: ValueId, offset: Dim| {
            let end = &offset + &values[value].len;
            (!offset.is(0)).then(|| Part { whole: values.add(ty, &[end], None).value, offset })
        };
        self.places.insert(state.current.value, place);
        self.parts.extend(part(state.current.value, start.clone()).map(|part| (state.current.value, part)));
        state
            .written
            .iter()
            .map(|(value, offset)| (*value, Home::Given(place, part(*value, &start + offset))))
            .collect()
    }

    /// Where each storage is.
    fn allocate(
        &mut self,
        storages: &[Storage],
        values: &mut Values,
        input_lens: &[Dim],
        alignment: usize,
    ) -> Vec<(Place, Option<Part>)> {
        let own = (0..storages.len()).filter(|&at| storages[at].home == Home::Own);
        let (fixed, mut growing): (Vec<usize>, Vec<usize>) = own.partition(|&at| storages[at].bytes.most().is_some());
        let range = |&at: &usize| {
            let Storage { first, last, ref bytes, .. } = storages[at];
            let bytes = bytes.most().or(bytes.estimate().try_into().ok()).unwrap_or(0);
            LiveRange { first, last, bytes: bytes.next_multiple_of(alignment) }
        };
        let mut homes = vec![(Place::Arena(0), None); storages.len()];
        let settled = input_lens.iter().flat_map(Dim::atoms).collect();
        if let Some(arena) = scaled::scaled_arena(storages, &growing, values, &settled, alignment) {
            let whole = values.add(arena.ty, &[arena.len], None).value;
            let members: HashSet<usize> = arena.members.iter().map(|&(at, _)| at).collect();
            growing.retain(|at| !members.contains(at));
            for (at, offset) in arena.members {
                homes[at] = (Place::Buffer(self.buffers), Some(Part { whole, offset }));
            }
            self.buffers += 1;
        }
        let (offsets, bytes) = allocate::arena(&fixed.iter().map(range).collect::<Vec<_>>());
        self.arena_bytes = self.state_bytes + bytes;
        let (buffers, sizes) = allocate::buffers(&growing.iter().map(range).collect::<Vec<_>>());
        for (at, offset) in fixed.iter().zip(offsets.into_iter().map(|offset| self.state_bytes + offset)) {
            homes[*at].0 = Place::Arena(offset);
            self.blocks.push(ArenaBlock { value: storages[*at].value, offset, range: range(at) });
        }
        for (&at, buffer) in growing.iter().zip(buffers) {
            homes[at].0 = Place::Buffer(self.buffers + buffer);
        }
        self.buffers += sizes.len();
        // A concatenation comes after its parts, so it has its home before they ask for it.
        for (at, storage) in storages.iter().enumerate().rev() {
            match &storage.home {
                Home::Own => {}
                Home::Given(place, part) => homes[at] = (*place, part.clone()),
                Home::Inside(whole, offset) => {
                    homes[at] = inside(homes[*whole].clone(), &storages[*whole], storage, offset, values);
                }
            }
        }
        homes
    }
}

/// The home of `part`, which is `offset` elements into `whole`, given the home of that.
fn inside(
    (place, outer): (Place, Option<Part>),
    whole: &Storage,
    part: &Storage,
    offset: &Dim,
    values: &Values,
) -> (Place, Option<Part>) {
    match (place, outer, offset.to_usize()) {
        (_, Some(outer), _) => (place, Some(Part { offset: outer.offset + offset, ..outer })),
        // The offset then becomes part of the place, so steps that differ only in it still share a function.
        (Place::Arena(start), None, Some(offset)) => {
            (Place::Arena(start + offset * values[whole.value].ty.size()), None)
        }
        _ if part.bytes == whole.bytes && offset.is(0) => (place, None),
        _ => (place, Some(Part { whole: whole.value, offset: offset.clone() })),
    }
}
