//! One node of a graph, and its attributes.

use std::collections::BTreeMap;

use super::{Graph, InitializedTensor, ValueType};

/// One node of a graph.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Operator {
    /// The node's name, which may be empty.
    pub name: String,
    /// The operator's domain. The default domain is `""`.
    pub domain: String,
    /// The operator, such as `Conv`.
    pub op_type: String,
    /// Tells local functions of one domain and name apart.
    pub overload: String,
    /// The names of the inputs. An empty name leaves an optional input out.
    pub inputs: Vec<String>,
    /// The names of the outputs. An empty name leaves an optional output out.
    pub outputs: Vec<String>,
    /// The attributes by name.
    pub attributes: BTreeMap<String, Attribute>,
}

impl Operator {
    /// An unnamed node of the default domain.
    pub fn new<'a>(
        op_type: &str,
        inputs: impl IntoIterator<Item = &'a str>,
        outputs: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        Self {
            op_type: op_type.to_owned(),
            inputs: inputs.into_iter().map(str::to_owned).collect(),
            outputs: outputs.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    /// The node with this name.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The node in this domain.
    #[must_use]
    pub fn in_domain(self, domain: impl Into<String>) -> Self {
        Self { domain: domain.into(), ..self }
    }

    /// The node with one more attribute.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Attribute>) -> Self {
        self.attributes.insert(name.into(), value.into());
        self
    }
}

/// The value of an attribute.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attribute {
    /// An integer, which also serves as a flag.
    Int(i64),
    /// A float.
    Float(f32),
    /// A text.
    String(String),
    /// A tensor.
    Tensor(InitializedTensor),
    /// A subgraph.
    Graph(Graph),
    /// A type.
    Type(ValueType),
    /// A list of integers.
    Ints(Vec<i64>),
    /// A list of floats.
    Floats(Vec<f32>),
    /// A list of texts.
    Strings(Vec<String>),
    /// Inside a function: the value of the function's attribute of this name, and ONNX's number for its type.
    Reference(String, i32),
}

macro_rules! conversions {
    ($($type:ty => $variant:ident,)*) => {$(
        impl From<$type> for Attribute {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    i64 => Int,
    f32 => Float,
    &str => String,
    String => String,
    InitializedTensor => Tensor,
    Graph => Graph,
    ValueType => Type,
    Vec<i64> => Ints,
    Vec<f32> => Floats,
    Vec<String> => Strings,
}
