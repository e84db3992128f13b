//! The choices that shape the generated code.

use std::collections::{BTreeMap, BTreeSet};

use sofie_core::lower::Settings;
use sofie_core::transforms::{Derivative, Samples};
use sofie_core::{CustomOp, Dim, Error, Precision, Result};

/// A program's code and constants must lie within 2 GiB of each other, and rustc holds several copies of them.
const MOST_EMBEDDED: usize = 1 << 30;

/// How a model is compiled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Parameters that are fixed.
    pub dims: BTreeMap<String, usize>,
    /// Shapes that replace those which inputs declare.
    pub shapes: BTreeMap<String, Vec<Dim>>,
    /// The inputs with a default that may be fed.
    pub feeds: BTreeSet<String>,
    /// Patterns for the inputs that a session feeds itself, and for the outputs that it feeds them.
    pub states: Vec<(String, String)>,
    /// The size along which calls take blocks.
    pub stream: Option<String>,
    /// The derivatives to add, in this order.
    pub derivatives: Vec<Derivative>,
    /// How far the factors of products may be rounded.
    pub precision: Precision,
    /// The inputs on which int8 is calibrated.
    pub samples: Vec<Samples>,
    /// Whether to run the passes that correctness does not need.
    pub optimize: bool,
    /// Whether convolutions may use Winograd's algorithm.
    pub winograd: bool,
    /// Whether each step is timed.
    pub profile: bool,
    /// Whether a run warns of each node that makes NaN or infinity. Only an executable can take such warnings.
    pub find_nan: bool,
    /// Whether weights are stored without padding, for small memories.
    pub compact: bool,
    /// Where the weights go.
    pub weights: Storage,
    /// The operators that the user supplies.
    pub custom_ops: Vec<CustomOp>,
    /// Rust that becomes the generated module's private module `custom`.
    pub custom_source: Option<String>,
    /// The path by which generated code names the runtime.
    pub runtime: String,
    /// Whether the IR is verified after lowering and after every pass.
    #[cfg(feature = "verify-ir")]
    pub verify_ir: bool,
}

/// Where a model's weights are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// In the program.
    Embedded,
    /// In a file for `Session::with_weights`, which that of a retrained model can replace.
    File,
    /// In the program, unless they are too large for that.
    BySize,
}

impl Options {
    /// Those that lowering depends on.
    pub(crate) fn lowering(&self) -> Settings {
        // The transform of a stream needs the formulas of its size, also if the blocks are fixed.
        let dims = self.dims.iter().filter(|(name, _)| self.stream.as_ref() != Some(name));
        Settings {
            dims: dims.map(|(name, &size)| (name.clone(), size)).collect(),
            states: Vec::new(),
            shapes: self.shapes.clone(),
            feeds: self.feeds.clone(),
            custom_ops: self.custom_ops.clone(),
            replaceable_weights: self.weights == Storage::File,
            find_nan: self.find_nan,
        }
    }

    /// Whether weights of this length become part of the program.
    pub(crate) fn embeds(&self, bytes: usize) -> Result<bool> {
        match self.weights {
            Storage::Embedded if bytes > MOST_EMBEDDED => Err(Error::limit(format!(
                "the weights are too large to embed: they take {bytes} bytes, and the limit is {MOST_EMBEDDED}"
            ))
            .with_help("keep them in a file, with --weights file or Generator::external_weights")),
            storage => Ok(storage != Storage::File && bytes <= MOST_EMBEDDED),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        let runtime = "sofie_runtime".into();
        Self {
            dims: BTreeMap::new(),
            shapes: BTreeMap::new(),
            feeds: BTreeSet::new(),
            states: Vec::new(),
            stream: None,
            derivatives: Vec::new(),
            precision: Precision::Full,
            samples: Vec::new(),
            optimize: true,
            winograd: true,
            profile: false,
            find_nan: false,
            compact: false,
            weights: Storage::Embedded,
            custom_ops: Vec::new(),
            custom_source: None,
            runtime,
            #[cfg(feature = "verify-ir")]
            verify_ir: false,
        }
    }
}
