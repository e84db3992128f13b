//! Finds where the next value of each state goes, so that caches and histories are not copied.
//!
//! A state has a memory of its own. A concatenation that starts with the whole state is built there, and so is a write
//! into the result of that. The next value is then a part of what they leave. Any other next value is copied to a place
//! after the current one, and the engine moves it to the front.

use std::collections::HashMap;

use sofie_core::Dim;
use sofie_core::ir::{Block, Concat, Node, Special, Tensor, ValueId, Values};

use crate::cpu::kernels::Kernel;

/// A history of at most this many bytes moves to the front after every call, so that its offset is no variable.
const MOST_MOVED_BYTES: usize = 512;
/// The next value starts on a cache line.
const LINE_BYTES: usize = 64;

/// How a call changes a state. All offsets count elements of its memory.
#[derive(Debug)]
pub struct StateUpdate {
    pub current: Tensor,
    /// The parameter for where the current value starts, if that is not always 0. It stays below the value's length.
    pub start: Option<Dim>,
    /// The values that steps write in the state's memory, each with its offset from the start of the current one.
    pub written: Vec<(ValueId, Dim)>,
    /// The next value, unless the steps leave it in place: the result, and the value that it must be copied to.
    pub copy: Option<[Tensor; 2]>,
    pub next_start: Dim,
    pub next_shape: Vec<Dim>,
    /// Whether a step writes over the current value.
    pub overwrites: bool,
}

/// The nodes of a program's outermost block, by what they write, and how often each value is read.
pub struct Updates<'p> {
    producers: HashMap<ValueId, &'p Node>,
    reads: HashMap<ValueId, usize>,
}

impl<'p> Updates<'p> {
    pub fn new(body: &'p Block) -> Self {
        let producers = body.nodes.iter().filter_map(|node| Some((node.outputs.first()?.value, node))).collect();
        let mut reads = HashMap::new();
        body.visit_reads(&mut |x| *reads.entry(x.value).or_default() += 1);
        Self { producers, reads }
    }

    pub fn of(&self, values: &mut Values, position: usize, current: &Tensor, next: &Tensor) -> StateUpdate {
        let (order, next_shape) = (current.axis_order(), next.shape.clone());
        let lies_as_state = next.permuted(&order).is_dense() && !next.is_empty();
        if let Some((chain, overwrites)) = self.in_place(values, current, next.value).filter(|_| lies_as_state) {
            let is_small = (current.count() * current.ty.size()).is_at_most(MOST_MOVED_BYTES);
            let start = (!next.offset.is(0) && !is_small).then(|| Dim::param(&format!("start#{position}")));
            let next_start = start.iter().sum::<Dim>() + &next.offset;
            let written = chain.into_iter().map(|value| (value, Dim::ZERO)).collect();
            return StateUpdate {
                current: current.clone(),
                start,
                written,
                copy: None,
                next_start,
                next_shape,
                overwrites,
            };
        }
        let in_memory = values.add(next.ty, &next.permuted(&order).shape, None);
        values[in_memory.value].name = values[current.value].name.clone();
        let line = LINE_BYTES / next.ty.size();
        let next_start = current.count().div_ceil(line) * line;
        let written = vec![(in_memory.value, next_start.clone())];
        let copy = Some([next.permuted(&order), in_memory]).filter(|_| !next.is_empty());
        StateUpdate { current: current.clone(), start: None, written, copy, next_start, next_shape, overwrites: false }
    }

    /// The values from `last` back to `current`, if each can be made where the one before it lies, and whether any
    /// overwrites that.
    fn in_place(&self, values: &Values, current: &Tensor, last: ValueId) -> Option<(Vec<ValueId>, bool)> {
        let (mut chain, mut value, mut overwrites) = (Vec::new(), last, false);
        while value != current.value {
            let node = self.producers.get(&value)?;
            let (y, before) = (&node.outputs[0], earlier_value(node)?);
            let is_start = match node.get::<Concat>() {
                Some(&Concat { axis, .. }) => {
                    let head = y.sliced(axis, 0, &before.shape[axis]);
                    head.memory_order().is_some() && before.is_laid_out_like(&head)
                }
                None => before.is_laid_out_like(y),
            };
            overwrites |= node.get::<Concat>().is_none();
            // What is overwritten, now or later in the chain, must have no other reader.
            if !is_start || !values.is_whole(before) || before.ty != y.ty || overwrites && self.reads[&before.value] > 1
            {
                return None;
            }
            chain.push(value);
            value = before.value;
        }
        Some((chain, overwrites))
    }
}

/// The operand that `node` appends to or writes into.
fn earlier_value(node: &Node) -> Option<&Tensor> {
    if let Some(Kernel::Special(special)) = node.get()
        && let Special::WriteCache(write) = &**special
    {
        return Some(&write.cache);
    }
    node.get::<Concat>()?.parts.first()
}

impl StateUpdate {
    /// The elements that its memory must have, if that is known now.
    pub fn most_elements(&self, values: &Values) -> Option<usize> {
        let own = self.current.count().to_usize()?;
        let ends = self.written.iter().map(|(value, offset)| (offset + &values[*value].len).most());
        let end = ends.collect::<Option<Vec<usize>>>()?.into_iter().fold(own, usize::max);
        Some(end + if self.start.is_some() { own } else { 0 })
    }
}
