//! The types of the values that meet after a branch or at the top of a loop, and the variables that hold them.

use sofie_base::ElementType::{self, I64};

use super::{Item, PartialShape, Ragged, Sequence};
use crate::ir::builder::{Builder, Epoch};
use crate::ir::{TABLE_WIDTH, Tensor};
use crate::{Dim, Error, Result};

/// What is known of an [`Item`] when generating: its kind, its element type, its rank, and some of its sizes.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum ItemType {
    /// The shape always has a rank.
    Tensor(ElementType, PartialShape),
    Sequence(ElementType, PartialShape),
    Optional(Box<ItemType>),
    /// An optional that is known to be empty, so that what it would hold does not count.
    Absent(Box<ItemType>),
    /// Holds the type of the padded tensor.
    DynamicRank(Box<ItemType>),
}

/// Items as the IR has them: their tensors, and the sizes that their types leave unknown.
#[derive(Debug, Default)]
pub(super) struct Flattened {
    pub tensors: Vec<Tensor>,
    pub sizes: Vec<Dim>,
}

impl ItemType {
    pub fn of(item: &Item) -> Result<Self> {
        Ok(match item {
            Item::Tensor(x) => Self::Tensor(x.ty, PartialShape::of(x)),
            Item::Sequence(sequence) => Self::Sequence(sequence.ty(), sequence.element_shape()),
            Item::Optional(presence, inner) if presence.is(0) => Self::Absent(Self::of(inner)?.into()),
            Item::Optional(_, inner) => Self::Optional(Self::of(inner)?.into()),
            Item::DynamicRank(_, x) => Self::DynamicRank(Self::Tensor(x.ty, PartialShape::of(x)).into()),
            Item::Map { .. } => return Err(Error::unsupported("a branch or a loop cannot give a map")),
        })
    }

    /// The most precise type that covers both, unless they differ in kind, element type or rank.
    pub fn join(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Absent(_), Self::Absent(_)) => self.clone(),
            (Self::Absent(_), ty) | (ty, Self::Absent(_)) => Self::Optional(ty.content().clone().into()),
            (Self::Optional(inner), ty) | (ty, Self::Optional(inner)) => {
                Self::Optional(inner.join(ty.content())?.into())
            }
            (Self::Tensor(ty, a), Self::Tensor(other, b)) if ty == other => match a.join(b) {
                PartialShape::Unranked => return None,
                shape => Self::Tensor(*ty, shape),
            },
            (Self::Sequence(ty, a), Self::Sequence(other, b)) if ty == other => Self::Sequence(*ty, a.join(b)),
            (Self::DynamicRank(a), Self::DynamicRank(b)) => Self::DynamicRank(a.join(b)?.into()),
            _ => return None,
        })
    }

    fn content(&self) -> &Self {
        if let Self::Optional(inner) | Self::Absent(inner) = self { inner } else { self }
    }

    /// Makes unknown the sizes that have a meaning only inside the block that was opened at `epoch`.
    pub fn forget_sizes_since(&mut self, b: &Builder, epoch: Epoch) {
        match self {
            Self::Tensor(_, PartialShape::Ranked(sizes)) | Self::Sequence(_, PartialShape::Ranked(sizes)) => {
                for size in sizes {
                    size.take_if(|size| !b.predates(size, epoch));
                }
            }
            Self::Optional(inner) | Self::Absent(inner) | Self::DynamicRank(inner) => {
                inner.forget_sizes_since(b, epoch);
            }
            Self::Tensor(..) | Self::Sequence(..) => {}
        }
    }

    /// An item of this type whose tensors and unknown sizes are all new.
    pub fn new_variable(&self, b: &mut Builder) -> Result<Item> {
        Ok(match self {
            Self::Tensor(ty, shape) => {
                let known_or_new = |size: &Option<Dim>| size.clone().unwrap_or_else(|| b.new_param("size", false));
                let shape: Vec<Dim> = shape.sizes().iter().map(known_or_new).collect();
                b.fresh(*ty, &shape)?.into()
            }
            Self::Sequence(ty, shape) => {
                let [total, count] = ["elements", "length"].map(|hint| b.new_param(hint, false));
                let (data, table) = (b.fresh(*ty, &[total])?, b.fresh(I64, &[count, TABLE_WIDTH.into()])?);
                Sequence::Ragged(Ragged { data, table, element_shape: shape.clone() }).into()
            }
            Self::Optional(inner) => Item::Optional(b.new_param("present", false), inner.new_variable(b)?.into()),
            Self::Absent(inner) => Item::Optional(Dim::ZERO, inner.placeholder(b).into()),
            Self::DynamicRank(inner) => {
                Item::DynamicRank(b.new_param("rank", false), inner.new_variable(b)?.tensor()?.clone())
            }
        })
    }

    /// What an empty optional holds.
    fn placeholder(&self, b: &mut Builder) -> Item {
        match self {
            Self::Tensor(ty, shape) => {
                let shape: Vec<Dim> = shape.sizes().iter().map(|size| size.clone().unwrap_or(Dim::ZERO)).collect();
                b.filled(*ty, &shape, 0).into()
            }
            Self::Sequence(ty, _) => Sequence::empty(*ty).into(),
            Self::Optional(inner) | Self::Absent(inner) | Self::DynamicRank(inner) => inner.placeholder(b),
        }
    }
}

impl Flattened {
    /// Flattens items of these types. The results for any items of the same types correspond one to one.
    pub fn of(b: &mut Builder, types: &[ItemType], items: &[Item]) -> Result<Self> {
        let mut flattened = Self::default();
        types.iter().zip(items).try_for_each(|(ty, item)| flattened.add(b, ty, item))?;
        Ok(flattened)
    }

    fn add(&mut self, b: &mut Builder, ty: &ItemType, item: &Item) -> Result<()> {
        match ty {
            ItemType::Tensor(_, shape) => {
                let x = item.tensor()?;
                let unknown = x.shape.iter().zip(shape.sizes()).filter(|(_, known)| known.is_none());
                self.sizes.extend(unknown.map(|(size, _)| size.clone()));
                self.tensors.push(x.clone());
            }
            ItemType::Sequence(..) => {
                let Ragged { data, table, .. } = b.ragged(item.sequence()?)?;
                self.sizes.extend([data.count(), table.shape[0].clone()]);
                self.tensors.extend([data, table]);
            }
            ItemType::Optional(inner) => {
                let (presence, content) = item.optional();
                let content = if presence.is(0) { inner.placeholder(b) } else { content.clone() };
                self.sizes.push(presence);
                self.add(b, inner, &content)?;
            }
            ItemType::DynamicRank(inner) => {
                let (rank, padded) = item.dynamic_rank()?;
                self.sizes.push(rank);
                self.add(b, inner, &padded.clone().into())?;
            }
            ItemType::Absent(_) => {}
        }
        Ok(())
    }

    /// What a block yields to give the sizes of these variables the values that `new` has.
    pub fn yields(&self, new: &Self) -> Vec<(Dim, Dim)> {
        self.sizes.iter().cloned().zip(new.sizes.iter().cloned()).collect()
    }
}
