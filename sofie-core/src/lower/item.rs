//! What a name in a graph stands for: a tensor, a sequence or an optional.

use sofie_base::ElementType;

use super::List;
use crate::ir::Tensor;
use crate::{Dim, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Tensor(Tensor),
    Sequence(Sequence),
    /// The value counts only if the size is not 0.
    Optional(Dim, Box<Item>),
}

/// Tensors of one element type.
#[derive(Clone, Debug, PartialEq)]
pub enum Sequence {
    /// Its tensors are known one by one, so it costs nothing.
    Listed(ElementType, List),
    Packed(Packed),
}

/// A sequence whose length or order is settled at run time.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    /// The elements of its tensors, along one axis.
    pub data: Tensor,
    /// A row of [`TABLE_WIDTH`](crate::ir::TABLE_WIDTH) for each tensor.
    pub table: Tensor,
    pub shapes: Shapes,
}

/// What is known of the shapes of a sequence's tensors.
#[derive(Clone, Debug, PartialEq)]
pub enum Shapes {
    /// It has none.
    Empty,
    /// All have this rank, and each size that is given.
    Ranked(Vec<Option<Dim>>),
    Unranked,
}

impl Item {
    pub fn tensor(&self) -> Result<&Tensor> {
        if let Self::Tensor(tensor) = self { Ok(tensor) } else { Err(self.is_not("a tensor")) }
    }

    pub fn sequence(&self) -> Result<&Sequence> {
        if let Self::Sequence(sequence) = self { Ok(sequence) } else { Err(self.is_not("a sequence")) }
    }

    /// Whether the value is there, and what it then is. One that is no optional is always there.
    pub fn optional(&self) -> (Dim, &Item) {
        if let Self::Optional(presence, inner) = self { (presence.clone(), inner) } else { (Dim::ONE, self) }
    }

    fn is_not(&self, wanted: &str) -> Error {
        Error::invalid(format!("{wanted} is needed, but the value is {self}"))
    }
}

impl Sequence {
    pub fn empty(ty: ElementType) -> Self {
        Self::Listed(ty, List::default())
    }

    pub fn ty(&self) -> ElementType {
        match self {
            Self::Listed(ty, _) => *ty,
            Self::Packed(packed) => packed.data.ty,
        }
    }

    pub fn len(&self) -> Dim {
        match self {
            Self::Listed(_, tensors) => tensors.len().into(),
            Self::Packed(packed) => packed.table.shape[0].clone(),
        }
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::Sequence(sequence) => write!(f, "a sequence of {}", sequence.ty()),
            Self::Optional(_, inner) => write!(f, "an optional of {inner}"),
        }
    }
}

/// The outputs of an operator, in their order. Those at the end that the node does not want may be left out.
#[derive(Debug)]
pub struct Items(pub Vec<Item>);

impl From<Tensor> for Item {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Sequence> for Item {
    fn from(sequence: Sequence) -> Self {
        Self::Sequence(sequence)
    }
}

impl<T: Into<Item>> From<T> for Items {
    fn from(item: T) -> Self {
        Self(vec![item.into()])
    }
}

impl<T: Into<Item>> From<Vec<T>> for Items {
    fn from(items: Vec<T>) -> Self {
        Self(items.into_iter().map(Into::into).collect())
    }
}

impl<T: Into<Item>, const N: usize> From<[T; N]> for Items {
    fn from(items: [T; N]) -> Self {
        Vec::from(items).into()
    }
}
