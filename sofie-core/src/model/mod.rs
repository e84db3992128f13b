//! A model as its author wrote it. Nothing here knows protobuf.

mod display;
mod edit;
mod operator;
mod tensor;

use std::collections::BTreeMap;

pub use operator::{Attribute, Operator};
use sofie_base::ElementType;
pub use tensor::InitializedTensor;

use crate::Dim;

/// A whole model: its graph, the operator sets that it uses, and its local functions.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RModel {
    /// The model's name.
    pub name: String,
    /// The author's description.
    pub doc: String,
    /// The version of each operator domain. The default domain is `""`.
    pub opsets: BTreeMap<String, i64>,
    /// The main graph.
    pub graph: Graph,
    /// Operators that the model defines in terms of others.
    pub functions: Vec<Function>,
}

/// Operators with their inputs, outputs and weights: the main graph, or the body of an `If`, `Loop` or `Scan`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Graph {
    /// The inputs. One that shares its name with an initialized tensor has that tensor as its default.
    pub inputs: Vec<ValueInfo>,
    /// The outputs. Their declared shapes are not relied on.
    pub outputs: Vec<ValueInfo>,
    /// The weights.
    pub initializers: Vec<InitializedTensor>,
    /// The operators, in any order.
    pub operators: Vec<Operator>,
}

/// A named input or output.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ValueInfo {
    /// The value's name.
    pub name: String,
    /// Its declared type. Only the inputs of the main graph must have one.
    pub value_type: Option<ValueType>,
}

impl ValueInfo {
    /// A value of this name and type.
    pub fn new(name: impl Into<String>, value_type: Option<ValueType>) -> Self {
        Self { name: name.into(), value_type }
    }
}

/// The declared type of a value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ValueType {
    /// A tensor of these elements and, if its rank is declared, these sizes. A size is `None` if it has no name.
    Tensor(ElementType, Option<Vec<Option<Dim>>>),
    /// Any number of values of one type.
    Sequence(Box<ValueType>),
    /// A value that may be absent.
    Optional(Box<ValueType>),
    /// Keys of this type, each with a value.
    Map(ElementType, Box<ValueType>),
}

/// An operator that a model defines for itself.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Function {
    /// The domain by which operators call it.
    pub domain: String,
    /// The name by which operators call it.
    pub name: String,
    /// Tells functions of one domain and name apart.
    pub overload: String,
    /// The names of its inputs.
    pub inputs: Vec<String>,
    /// The names of its outputs.
    pub outputs: Vec<String>,
    /// The attributes that it takes, each with its default if it has one.
    pub attributes: BTreeMap<String, Option<Attribute>>,
    /// The version of each operator domain that its body uses.
    pub opsets: BTreeMap<String, i64>,
    /// Its body.
    pub operators: Vec<Operator>,
}
