//! A generated model with its types erased, for tools that serve any model.

use sofie_base::tensor::Cause;

use crate::{Error, Port, Value};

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
