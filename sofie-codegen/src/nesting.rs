//! Assembles a concatenation right where it would be copied to: in a larger one, or in an output.
//!
//! So a key-value cache, which is extended, attended to and then stacked with those of the other layers, moves once.

use std::collections::{HashMap, HashSet};

use sofie_core::Dim;
use sofie_core::ir::{Tensor, ValueId, Values};

use crate::schedule::{Action, Schedule, Step, Work};

/// The steps that touch a value.
#[derive(Default)]
struct Touches {
    writers: Vec<usize>,
    readers: Vec<usize>,
}

pub fn nest_concatenations(schedule: &mut Schedule, values: &Values) {
    let mut touches: HashMap<ValueId, Touches> = HashMap::new();
    // Between two steps of one stretch no parameter gets a value, and no branch or loop starts or ends.
    let (mut stretches, mut stretch) = (vec![None; schedule.steps.len()], 0);
    for action in &schedule.body {
        match *action {
            Action::Step(at) if !matches!(schedule.steps[at].work, Work::Bind(_)) => stretches[at] = Some(stretch),
            _ => stretch += 1,
        }
    }
    for (at, step) in schedule.steps.iter().enumerate() {
        step.reads.iter().for_each(|x| touches.entry(x.value).or_default().readers.push(at));
        step.writes.iter().for_each(|y| touches.entry(y.tensor.value).or_default().writers.push(at));
    }
    let ports: HashSet<ValueId> = schedule.ports.iter().map(|&(value, _)| value).collect();
    let (steps, mut moved) = (&mut schedule.steps, HashSet::new());
    for at in (0..steps.len()).rev() {
        let Step { work: Work::Copy, reads, writes, .. } = &steps[at] else { continue };
        let Touches { writers, readers } = &touches[&reads[0].value];
        if writers.len() < 2 {
            continue;
        }
        let (x, y, len) = (reads[0].clone(), writes[0].tensor.clone(), writes[0].len.clone());
        let is_assembled = |&writer: &usize| {
            matches!(steps[writer].work, Work::Copy) && stretches[at].is_some() && stretches[writer] == stretches[at]
        };
        // No step may read from the memory that it writes.
        let is_apart = |&reader: &usize| reader == at || steps[reader].writes.iter().all(|z| z.tensor.value != y.value);
        let is_fed = |&writer: &usize| steps[writer].reads[0].value != y.value;
        let is_same = x.ty == y.ty && values.is_whole(&x) && x.is_laid_out_like(&y) && len == values[y.value].len;
        // The plan does better with fixed sizes, as it lets the producers of the parts write there too.
        let pays = ports.contains(&y.value) || len.fixed().is_none() && !values.is_whole(&y);
        // A check of the sizes may come after the first write, which must stay in bounds without it.
        let fits = y.offset.is_at_least(0) && (&y.offset + x.count()).is_at_most(&len);
        let is_free = || writers.iter().all(is_assembled) && writers.iter().all(is_fed) && readers.iter().all(is_apart);
        if !(is_same && pays && fits && is_free() && moved.insert(x.value)) {
            continue;
        }
        for &touch in writers.iter().chain(readers).collect::<HashSet<_>>() {
            relocate(&mut steps[touch], x.value, &y, &len);
        }
        steps[at] = Step { work: Work::Nothing, reads: Vec::new(), writes: Vec::new(), origins: Vec::new() };
    }
}

/// Makes a step find `value` at `place`, in a value of `len` elements.
fn relocate(step: &mut Step, value: ValueId, place: &Tensor, len: &Dim) {
    for target in step.writes.iter_mut().filter(|target| target.tensor.value == value) {
        target.len = len.clone();
    }
    let tensors = step.reads.iter_mut().chain(step.writes.iter_mut().map(|target| &mut target.tensor));
    for x in tensors.filter(|x| x.value == value) {
        (x.value, x.offset) = (place.value, &x.offset + &place.offset);
    }
}
