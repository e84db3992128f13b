//! What a name in a graph stands for: a tensor, a sequence, an optional or a map.

use sofie_base::ElementType;

use super::{List, PartialShape};
use crate::ir::Tensor;
use crate::{Dim, Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Tensor(Tensor),
    Sequence(Sequence),
    /// The value counts only if the size is not 0.
    Optional(Dim, Box<Item>),
    /// Two tensors of one axis and one length.
    Map {
        keys: Tensor,
        values: Tensor,
    },
    /// A tensor whose rank is known only at run time, padded with leading axes of size 1. No node takes one: it is only
    /// ever an output of the model.
    DynamicRank(Dim, Tensor),
}

/// Tensors of one element type.
#[derive(Clone, Debug, PartialEq)]
pub enum Sequence {
    /// Its tensors are known one by one, so it costs nothing.
    Static(ElementType, List),
    Ragged(Ragged),
}

/// A sequence whose length or order is known only at run time.
#[derive(Clone, Debug, PartialEq)]
pub struct Ragged {
    /// The elements of its tensors, along one axis.
    pub data: Tensor,
    /// A row of [`TABLE_WIDTH`](crate::ir::TABLE_WIDTH) for each tensor.
    pub table: Tensor,
    pub element_shape: PartialShape,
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

    /// The keys and the values of a map.
    pub fn map(&self) -> Result<[&Tensor; 2]> {
        if let Self::Map { keys, values } = self { Ok([keys, values]) } else { Err(self.is_not("a map")) }
    }

    /// The true rank of a tensor that may be padded, and that tensor.
    pub(super) fn dynamic_rank(&self) -> Result<(Dim, &Tensor)> {
        match self {
            Self::DynamicRank(rank, padded) => Ok((rank.clone(), padded)),
            _ => self.tensor().map(|x| (x.rank().into(), x)),
        }
    }

    fn is_not(&self, wanted: &str) -> Error {
        Error::invalid(format!("{wanted} is needed, but the value is {self}"))
    }
}

impl Sequence {
    pub fn empty(ty: ElementType) -> Self {
        Self::Static(ty, List::default())
    }

    pub fn ty(&self) -> ElementType {
        match self {
            Self::Static(ty, _) => *ty,
            Self::Ragged(ragged) => ragged.data.ty,
        }
    }

    /// What the shapes of its tensors have in common.
    pub fn element_shape(&self) -> PartialShape {
        match self {
            Self::Static(_, tensors) => {
                tensors.to_vec().iter().fold(PartialShape::NoTensor, |shape, x| shape.join(&PartialShape::of(x)))
            }
            Self::Ragged(ragged) => ragged.element_shape.clone(),
        }
    }

    pub fn len(&self) -> Dim {
        match self {
            Self::Static(_, tensors) => tensors.len().into(),
            Self::Ragged(ragged) => ragged.table.shape[0].clone(),
        }
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Tensor(tensor) | Self::DynamicRank(_, tensor) => tensor.fmt(f),
            Self::Map { keys, values } => write!(f, "a map from {} to {}", keys.ty, values.ty),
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
