//! Operators that a user supplies: a Rust function, and a rule for the types of its outputs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use sofie_base::ElementType;

use crate::{Attribute, Dim, Operator, ops};

/// The element type and the shape of a tensor.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TensorType {
    /// The type of the elements.
    pub element_type: ElementType,
    /// The size of each axis.
    pub shape: Vec<Dim>,
}

impl TensorType {
    /// A tensor of these elements and sizes.
    pub fn new(element_type: ElementType, shape: impl IntoIterator<Item = Dim>) -> Self {
        Self { element_type, shape: shape.into_iter().collect() }
    }
}

/// A node of a custom operator, as its shape rule sees it.
#[derive(Debug)]
pub struct CustomNode<'a> {
    pub(crate) inputs: Vec<Option<TensorType>>,
    pub(crate) outputs: usize,
    pub(crate) attributes: BTreeMap<&'a str, &'a Attribute>,
}

impl CustomNode<'_> {
    /// The type of an input, or a message if the node has none at this position.
    pub fn input(&self, position: usize) -> Result<TensorType, String> {
        self.inputs.get(position).cloned().flatten().ok_or_else(|| format!("input {position} is missing"))
    }

    /// The number of inputs, up to the last that is not left out.
    pub fn input_count(&self) -> usize {
        self.inputs.len()
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        self.outputs
    }

    /// The attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.get(name).copied()
    }
}

#[doc(hidden)]
pub type ShapeRule = Arc<dyn Fn(&CustomNode) -> Result<Vec<TensorType>, String> + Send + Sync>;

#[doc(hidden)]
#[derive(Clone)]
pub struct CustomOp {
    pub domain: String,
    pub name: String,
    /// The path of the function.
    pub function: String,
    pub rule: ShapeRule,
}

impl CustomOp {
    /// The last of `supplied` that is for this node. It wins over an operator of sofie's and a function of the model's.
    pub(crate) fn find<'a>(supplied: &'a [Self], node: &Operator) -> Option<&'a Self> {
        supplied
            .iter()
            .rfind(|op| op.name == node.op_type && ops::canonical(&op.domain) == ops::canonical(&node.domain))
    }
}

impl fmt::Debug for CustomOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}={}", self.domain, self.name, self.function)
    }
}
