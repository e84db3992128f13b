//! The choices that shape the generated code.

use std::collections::BTreeMap;

/// How a model is compiled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Parameters that are fixed.
    pub dims: BTreeMap<String, usize>,
    /// Whether to run the passes that correctness does not need.
    pub optimize: bool,
    /// Whether convolutions may use Winograd's algorithm.
    pub winograd: bool,
    /// Whether each step is timed.
    pub profile: bool,
    /// Whether weights are stored without padding, for small memories.
    pub compact: bool,
    /// Whether the weights are left out of the code, to be given to `Session::with_weights`.
    pub external_weights: bool,
    /// The path by which generated code names the runtime.
    pub runtime: String,
}

impl Default for Options {
    fn default() -> Self {
        let runtime = "sofie_runtime".into();
        Self {
            dims: BTreeMap::new(),
            optimize: true,
            winograd: true,
            profile: false,
            compact: false,
            external_weights: false,
            runtime,
        }
    }
}
