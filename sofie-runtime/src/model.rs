//! A generated model with its types erased, for tools that serve any model.

use core::fmt;

use crate::{ElementType, Error, Value};

/// What every generated `Session` implements. Inputs and outputs go by their position among the ports.
pub trait Model: Send {
    /// The inputs, in the order of the ONNX file.
    fn inputs(&self) -> &'static [Port];

    /// The outputs, in the order of the ONNX file.
    fn outputs(&self) -> &'static [Port];

    /// Runs the model on one value for each input.
    fn run_values(&mut self, inputs: &[Value<'_>]) -> Result<(), Error>;

    /// An output of the last run. `None` if there is no such output, or if that run failed.
    fn output(&self, index: usize) -> Option<Value<'_>>;

    /// Lets large steps use this many threads. More than one needs the runtime's feature `threads`.
    fn set_threads(&mut self, threads: usize) -> Result<(), Error>;

    /// The time that each step has taken so far. Empty unless the code was generated with profiling.
    fn profile(&self) -> &[StepTime] {
        &[]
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

/// The size of one axis of a [`Port`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Extent {
    /// Always this size.
    Fixed(usize),
    /// A size that is settled at run time.
    #[non_exhaustive]
    Variable {
        /// Its name, or its formula in terms of other sizes. Input axes of one name have one size.
        name: &'static str,
        #[doc(hidden)]
        slot: usize,
    },
}

impl Extent {
    #[doc(hidden)]
    pub const fn variable(name: &'static str, size: crate::engine::Size) -> Self {
        Self::Variable { name, slot: size.0 }
    }
}

/// An input or output of a model. It displays as its type, such as `f32[batch, 7]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    name: &'static str,
    element_type: ElementType,
    /// For a sequence: the number of its tensors, and of all their elements.
    pub(crate) extents: &'static [Extent],
    sequence: bool,
    /// For an optional: the size that is 1 if the value is there, and else 0.
    pub(crate) presence: Option<Extent>,
    labels: &'static [&'static str],
}

impl Port {
    #[doc(hidden)]
    pub const fn tensor(name: &'static str, element_type: ElementType, shape: &'static [Extent]) -> Self {
        Self { name, element_type, extents: shape, sequence: false, presence: None, labels: &[] }
    }

    #[doc(hidden)]
    pub const fn sequence(name: &'static str, element_type: ElementType, counts: &'static [Extent; 2]) -> Self {
        Self { name, element_type, extents: counts, sequence: true, presence: None, labels: &[] }
    }

    #[doc(hidden)]
    pub const fn optional(self, presence: Extent) -> Self {
        Self { presence: Some(presence), ..self }
    }

    #[doc(hidden)]
    pub const fn labelled(self, labels: &'static [&'static str]) -> Self {
        Self { labels, ..self }
    }

    /// The class of each column, for the probabilities that a `ZipMap` gives. Otherwise empty.
    pub const fn labels(&self) -> &'static [&'static str] {
        self.labels
    }

    /// The name in the ONNX file.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The type of the elements.
    pub const fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The axes of a tensor. Empty for a sequence, whose tensors each have their own shape.
    pub const fn shape(&self) -> &'static [Extent] {
        if self.sequence { &[] } else { self.extents }
    }

    /// Whether the value is a sequence of tensors.
    pub const fn is_sequence(&self) -> bool {
        self.sequence
    }

    /// Whether the value may be [`Value::Absent`].
    pub const fn is_optional(&self) -> bool {
        self.presence.is_some()
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Variable { name, .. } => name.escape_debug().fmt(f),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_optional() {
            f.write_str("optional ")?;
        }
        if self.sequence {
            return write!(f, "sequence of {}", self.element_type);
        }
        write!(f, "{}[", self.element_type)?;
        for (axis, extent) in self.extents.iter().enumerate() {
            write!(f, "{}{extent}", if axis == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}
