//! The intermediate representation: what a model computes, as typed primitives over values.
//!
//! A *value* is a flat run of elements that one node writes. A [`Tensor`] is a view of a value through sizes and
//! strides, so reshaping, transposing, slicing and broadcasting are not nodes and cost nothing.

pub mod builder;
mod dead;
mod evaluate;
pub mod expr;
pub mod fields;
mod node;
mod primitives;
mod print;
mod quantized;
#[cfg(test)]
mod samples;
mod state;
mod strides;
mod tensor;
mod types;
mod values;
#[cfg(any(test, feature = "verify-ir"))]
mod verify;

pub use evaluate::PortValue;
pub use node::{Block, Node};
pub use primitives::*;
pub use print::Printer;
pub use quantized::Quantized;
pub use sofie_base::packing::TABLE_WIDTH;
pub use sofie_base::reference::reduction::Reduction;
pub use state::{ReservedSize, State, Stream};
pub use strides::{Fixed, inverse, merge_axes};
pub use tensor::Tensor;
pub use types::{Category, Class};
pub use values::{Value, ValueId, Values};

use crate::Dim;

/// A whole model.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub values: Values,
    pub inputs: Vec<Port>,
    /// The tensors of the outputs are the results of `body`, in the same order.
    pub outputs: Vec<Port>,
    /// The model's inputs that have a default and are not fed.
    pub constant_inputs: Vec<String>,
    pub body: Block,
    /// What a session keeps between calls. These are the last inputs, and their next values are the last outputs.
    pub states: Vec<State>,
    pub stream: Option<Stream>,
    /// The sizes of a call that needs as much memory as any at the length that a caller reserves.
    pub reserved_sizes: Vec<ReservedSize>,
    /// What the samples of a calibration have shown.
    pub calibration: Option<crate::transforms::Calibration>,
    /// The constant strings. An element of a string tensor is 0 for the empty one, or else a position here plus 1.
    pub strings: indexmap::IndexSet<String>,
    /// How many parameters have been made for sizes that the model does not name.
    pub(crate) params: usize,
}

/// An input or an output.
#[derive(Clone, Debug)]
pub struct Port {
    pub name: String,
    /// One tensor, or a sequence's elements and its table. For an output, only the types and shapes count.
    pub parts: Vec<Tensor>,
    /// For an optional: 1 if the value is there, and else 0.
    pub presence: Option<Dim>,
    /// For an output whose rank is known only at run time: that rank. Its tensor is padded with leading axes of size 1.
    pub rank: Option<Dim>,
    /// The class of each column, if the model names them.
    pub labels: Vec<String>,
    /// The axis along which a stream comes in blocks.
    pub stream_axis: Option<usize>,
}

impl Port {
    pub fn new(name: &str, parts: Vec<Tensor>) -> Self {
        Self { name: name.to_owned(), parts, presence: None, rank: None, labels: Vec::new(), stream_axis: None }
    }

    pub fn is_sequence(&self) -> bool {
        self.parts.len() == 2
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.presence.is_some() { "optional " } else { "" })?;
        if self.is_sequence() { write!(f, "sequence of {}", self.parts[0].ty) } else { self.parts[0].fmt(f) }
    }
}
