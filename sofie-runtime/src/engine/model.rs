//! A generated model with its types erased, for tools that serve any model.

use sofie_base::tensor::Cause;

use crate::{AnyView, Error, Port, Value};

pub(super) const NO_STATE: Error = Error(Cause::Setup("the model has no state: compile it with --state or --stream"));
pub(super) const NO_STREAM: Error = Error(Cause::Setup("the model is no stream: compile it with --stream"));

/// What every generated `Session` implements. Inputs and outputs go by their position among the ports.
pub trait Model: Send {
    /// The inputs, in the order of the ONNX file, but with those that have a default last.
    fn inputs(&self) -> &'static [Port];

    /// The inputs of the ONNX file that have a default and are compiled as constants, so that they cannot be fed.
    fn constant_inputs(&self) -> &'static [&'static str] {
        &[]
    }

    /// The position of the input of this name, if there is one. Fails for one of [`Model::constant_inputs`].
    fn input_index(&self, name: &str) -> Result<Option<usize>, Error> {
        match self.constant_inputs().iter().find(|constant| **constant == name) {
            Some(name) => Err(Error(Cause::ConstantInput { name })),
            None => Ok(self.inputs().iter().position(|port| port.name() == name)),
        }
    }

    /// Fails unless the model takes this many inputs.
    #[doc(hidden)]
    #[inline]
    fn check_input_count(&self, got: usize) -> Result<(), Error> {
        let expected = self.inputs().len();
        match self.constant_inputs() {
            _ if got == expected => Ok(()),
            [constant, ..] if got > expected => Err(Error(Cause::SurplusInput { expected, got, constant })),
            _ => Err(Error(Cause::InputCount { expected, got })),
        }
    }

    /// The outputs, in the order of the ONNX file.
    fn outputs(&self) -> &'static [Port];

    /// Runs the model on one value for each input.
    fn run_values(&mut self, inputs: &[Value<'_>]) -> Result<(), Error>;

    /// An output of the last run. `None` if there is no such output, or if that run failed.
    fn output(&self, index: usize) -> Option<Value<'_>>;

    /// Lets large steps use this many threads, up to the number of cores. More than one needs the runtime's feature
    /// `threads`.
    fn set_threads(&mut self, threads: usize) -> Result<(), Error>;

    /// What the session remembers between runs. Empty unless the model is compiled with `--state` or `--stream`.
    fn states(&self) -> &'static [Port] {
        &[]
    }

    /// Forgets all earlier runs. The session keeps its memory.
    fn reset(&mut self) {}

    /// A copy of one of [`Model::states`]. Before the first run, its open sizes are 0.
    #[cfg(feature = "alloc")]
    fn state(&self, _name: &str) -> Result<crate::AnyTensor, Error> {
        Err(NO_STATE)
    }

    /// Replaces one of [`Model::states`]. The next run checks its open sizes against the inputs and the other states.
    fn set_state(&mut self, _name: &str, _value: AnyView<'_>) -> Result<(), Error> {
        Err(NO_STATE)
    }

    /// Cuts each state that grows, such as a key-value cache, back to its first `length` steps.
    fn truncate(&mut self, _length: usize) -> Result<(), Error> {
        Err(NO_STATE)
    }

    /// Sets memory aside, so that no run allocates for a cache of `length` steps, or for a stream's block of that many
    /// frames. Other open sizes count as in the last run, or as 1.
    fn reserve(&mut self, _length: usize) -> Result<(), Error> {
        Err(NO_STATE)
    }

    /// Ends a stream. [`Model::output`] then gives the frames that were still missing, and the next run starts anew.
    fn finish(&mut self) -> Result<(), Error> {
        Err(NO_STREAM)
    }

    /// Another session that has the same state, and from now on its own.
    #[cfg(feature = "alloc")]
    fn try_clone(&self) -> Result<alloc::boxed::Box<dyn Model>, Error> {
        Err(Error(Cause::Setup("this model cannot be cloned")))
    }

    /// The time that each step has taken so far. Empty unless the code was generated with profiling.
    fn profile(&self) -> &[StepTime] {
        &[]
    }

    /// What the last run has warned of, in order. Only the code of `sofie run --find-nan` warns.
    #[doc(hidden)]
    #[cfg(feature = "exe")]
    fn warnings(&self) -> alloc::vec::Vec<Error> {
        alloc::vec::Vec::new()
    }
}

/// What one step of a model has cost, over all runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StepTime {
    /// The ONNX nodes that the step stands for.
    pub name: &'static str,
    /// Its kernel and the types of what that writes, once it has run.
    pub kernel: &'static str,
    /// The time in all its calls.
    pub seconds: f64,
    /// The floating-point operations in all its calls.
    pub flops: f64,
    /// How often it has run.
    pub calls: u64,
}
