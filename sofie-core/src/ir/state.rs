//! What a session remembers from one call to the next.

use super::{Port, Program, Tensor};
use crate::Dim;

/// An output that is fed back to an input.
#[derive(Clone, Debug, Default)]
pub struct State {
    /// The axis whose length only the state itself settles, as in a key-value cache. It is the outermost in memory.
    pub growing_axis: Option<usize>,
}

/// The facts of a program that takes a signal in blocks.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The model's name for the length of the signal.
    pub size: String,
    /// The most frames of input by which the outputs lag behind it.
    pub delay: usize,
    /// The frames of input after which every step has had as many frames as it ever keeps, and one more.
    pub warm_up: usize,
    /// If frames are left when the signal ends: the state with two `i64`, the frames so far and whether it has ended.
    /// The call that gives those frames reads no input.
    pub ending: Option<usize>,
}

/// An open size as a function of a reserved length: that length if `grows`, plus a number.
#[derive(Clone, Debug)]
pub struct ReservedSize {
    pub size: Dim,
    pub grows: bool,
    pub plus: usize,
}

impl Program {
    /// The inputs that a caller gives, and those that are states.
    pub fn split_inputs(&self) -> (&[Port], &[Port]) {
        self.inputs.split_at(self.inputs.len() - self.states.len())
    }

    /// The outputs that a caller gets, and the next values of the states.
    pub fn split_outputs(&self) -> (&[Port], &[Port]) {
        self.outputs.split_at(self.outputs.len() - self.states.len())
    }

    /// Adds a state that is `current` in a call, and `next` after it.
    pub(crate) fn add_state(&mut self, name: &str, current: Tensor, next: Tensor) {
        self.values[current.value].name = Some(name.into());
        self.inputs.push(Port::new(name, vec![current]));
        self.outputs.push(Port::new(name, vec![next.clone()]));
        self.body.results.push(next);
        self.states.push(State::default());
    }
}
