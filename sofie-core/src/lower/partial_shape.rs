//! What is known of a shape when it must describe several tensors.

use crate::Dim;
use crate::ir::Tensor;

/// What some tensors are known to have in common: those of a sequence, or those that a variable may hold.
#[derive(Clone, Debug, PartialEq)]
pub enum PartialShape {
    /// There is no tensor to describe, as in an empty sequence.
    NoTensor,
    /// All have this rank, and each size that is given.
    Ranked(Vec<Option<Dim>>),
    /// Their ranks may differ.
    Unranked,
}

impl PartialShape {
    pub fn of(x: &Tensor) -> Self {
        Self::Ranked(x.shape.iter().cloned().map(Some).collect())
    }

    /// The most precise shape that describes the tensors of both.
    #[must_use]
    pub fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::NoTensor, shape) | (shape, Self::NoTensor) => shape.clone(),
            (Self::Ranked(a), Self::Ranked(b)) if a.len() == b.len() => {
                Self::Ranked(a.iter().zip(b).map(|(a, b)| if a == b { a.clone() } else { None }).collect())
            }
            _ => Self::Unranked,
        }
    }

    pub fn rank(&self) -> Option<usize> {
        if let Self::Ranked(sizes) = self { Some(sizes.len()) } else { None }
    }

    /// The size of each axis. Without a rank there is none.
    pub fn sizes(&self) -> &[Option<Dim>] {
        if let Self::Ranked(sizes) = self { sizes } else { &[] }
    }
}
