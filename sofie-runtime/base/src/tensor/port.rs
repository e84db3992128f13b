//! The description of an input or output of a model.

use core::fmt;

use crate::ElementType;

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
    pub const fn variable(name: &'static str, size: crate::packing::Size) -> Self {
        Self::Variable { name, slot: size.0 }
    }
}

/// An input or output of a model. It displays as its type, such as `f32[batch, 7]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port {
    name: &'static str,
    element_type: ElementType,
    extents: &'static [Extent],
    sequence: bool,
    presence: Option<Extent>,
    dynamic_rank: Option<Extent>,
    labels: &'static [&'static str],
    stream_axis: Option<usize>,
}

impl Port {
    #[doc(hidden)]
    pub const fn tensor(name: &'static str, element_type: ElementType, shape: &'static [Extent]) -> Self {
        Self {
            name,
            element_type,
            extents: shape,
            sequence: false,
            presence: None,
            dynamic_rank: None,
            labels: &[],
            stream_axis: None,
        }
    }

    #[doc(hidden)]
    pub const fn sequence(name: &'static str, element_type: ElementType, counts: &'static [Extent; 2]) -> Self {
        Self { sequence: true, ..Self::tensor(name, element_type, counts) }
    }

    #[doc(hidden)]
    pub const fn optional(self, presence: Extent) -> Self {
        Self { presence: Some(presence), ..self }
    }

    #[doc(hidden)]
    pub const fn with_dynamic_rank(self, rank: Extent) -> Self {
        Self { dynamic_rank: Some(rank), ..self }
    }

    #[doc(hidden)]
    pub const fn labelled(self, labels: &'static [&'static str]) -> Self {
        Self { labels, ..self }
    }

    #[doc(hidden)]
    pub const fn streamed(self, axis: usize) -> Self {
        Self { stream_axis: Some(axis), ..self }
    }

    /// The axis along which the tensor comes in blocks, if it is part of a stream.
    #[inline]
    pub const fn stream_axis(&self) -> Option<usize> {
        self.stream_axis
    }

    /// The axes of a tensor. For a sequence: the number of its tensors, and of all their elements.
    #[doc(hidden)]
    #[inline]
    pub const fn extents(&self) -> &'static [Extent] {
        self.extents
    }

    /// For an optional: the size that is 1 if the value is there, and else 0.
    #[doc(hidden)]
    #[inline]
    pub const fn presence(&self) -> Option<Extent> {
        self.presence
    }

    /// For an output whose rank depends on the run: that rank. The extents before that many last ones are then 1.
    #[doc(hidden)]
    #[inline]
    pub const fn dynamic_rank(&self) -> Option<Extent> {
        self.dynamic_rank
    }

    /// The class of each column, for the probabilities that a `ZipMap` gives. Otherwise empty.
    #[inline]
    pub const fn labels(&self) -> &'static [&'static str] {
        self.labels
    }

    /// The name in the ONNX file.
    #[inline]
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The type of the elements.
    #[inline]
    pub const fn element_type(&self) -> ElementType {
        self.element_type
    }

    /// The axes of a tensor. Empty for a sequence, whose tensors each have their own shape.
    ///
    /// An output whose rank depends on the run has the axes of its highest rank here.
    #[inline]
    pub const fn shape(&self) -> &'static [Extent] {
        if self.sequence { &[] } else { self.extents }
    }

    /// Whether the value is a sequence of tensors.
    #[inline]
    pub const fn is_sequence(&self) -> bool {
        self.sequence
    }

    /// Whether the value may be `Value::Absent`.
    #[inline]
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
