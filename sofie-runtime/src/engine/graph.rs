//! The description of a generated model.

#[cfg(feature = "alloc")]
use super::Place;
use super::{Machine, StateLayout, Stop};
use crate::Port;

/// All that the engine needs to know of a model.
#[derive(Debug)]
pub struct Graph {
    pub inputs: &'static [Port],
    pub outputs: &'static [Port],
    /// The inputs of the ONNX file that have a default and cannot be fed.
    pub constant_inputs: &'static [&'static str],
    /// What a session remembers between runs, if anything.
    pub state: Option<&'static StateLayout>,
    /// The ONNX nodes of each step.
    pub steps: &'static [&'static str],
    /// The constant strings, whose handles count from 1.
    pub strings: &'static [&'static str],
    /// The number of [`Size`](super::Size)s, and of those at their start that the inputs settle.
    pub sizes: usize,
    pub input_sizes: usize,
    /// The number of [`Place::Buffer`](super::Place::Buffer)s.
    pub buffers: usize,
    pub arena_bytes: usize,
    /// Set aside before the arena for [`Context::scratch`](super::Context::scratch). A multiple of 64.
    pub scratch_bytes: usize,
    /// The length of the weights file, and the hash in its header.
    pub weight_bytes: usize,
    pub layout: u64,
    /// Whether steps are timed.
    pub profiled: bool,
    pub forward: fn(&mut Machine<'_>) -> Result<(), Stop>,
}

#[cfg(feature = "alloc")]
impl Graph {
    /// The buffers of a session: the plan's, and two for each port.
    pub(super) fn all_buffers(&self) -> usize {
        self.buffers + 2 * (self.inputs.len() + self.outputs.len())
    }

    /// The position among a session's buffers of the one that holds `place`.
    #[inline]
    pub(super) fn buffer(&self, place: Place) -> usize {
        let port = |port: usize, part: usize| port.saturating_mul(2).saturating_add(self.buffers + part);
        match place {
            Place::Buffer(buffer) => buffer,
            Place::Input(input) => port(input, 0),
            Place::InputTable(input) => port(input, 1),
            Place::Output(output) => port(output, 2 * self.inputs.len()),
            Place::OutputTable(output) => port(output, 2 * self.inputs.len() + 1),
            Place::Arena(_) | Place::Weights(_) => usize::MAX,
        }
    }
}
