//! What the values that meet after a branch, or at the top of a loop, have in common, and the variables that hold them.

use sofie_base::ElementType::{self, I64};

use super::{Item, Packed, Sequence, Shapes};
use crate::ir::builder::{Builder, Epoch};
use crate::ir::{TABLE_WIDTH, Tensor};
use crate::{Dim, Result};

/// The kind, type and rank of a value, and those of its sizes that do not change.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Form {
    Tensor(ElementType, Vec<Option<Dim>>),
    Sequence(ElementType, Shapes),
    Optional(Box<Form>),
    /// An optional that is known to be empty, so that what it would hold does not count.
    Absent(Box<Form>),
}

/// A value taken apart: its tensors, and the sizes that its form leaves open.
#[derive(Debug, Default)]
pub(super) struct Parts {
    pub tensors: Vec<Tensor>,
    pub sizes: Vec<Dim>,
}

impl Form {
    pub fn of(item: &Item) -> Self {
        match item {
            Item::Tensor(x) => Self::Tensor(x.ty, x.shape.iter().cloned().map(Some).collect()),
            Item::Sequence(sequence) => Self::Sequence(sequence.ty(), sequence.shapes()),
            Item::Optional(presence, inner) if presence.is(0) => Self::Absent(Self::of(inner).into()),
            Item::Optional(_, inner) => Self::Optional(Self::of(inner).into()),
        }
    }

    /// The form of both, unless they differ in kind, type or rank.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Absent(_), Self::Absent(_)) => self.clone(),
            (Self::Absent(_), form) | (form, Self::Absent(_)) => Self::Optional(form.content().clone().into()),
            (Self::Optional(inner), form) | (form, Self::Optional(inner)) => {
                Self::Optional(inner.joined(form.content())?.into())
            }
            (Self::Tensor(ty, a), Self::Tensor(other, b)) if ty == other && a.len() == b.len() => {
                Self::Tensor(*ty, Shapes::common_sizes(a, b))
            }
            (Self::Sequence(ty, a), Self::Sequence(other, b)) if ty == other => Self::Sequence(*ty, a.joined(b)),
            _ => return None,
        })
    }

    fn content(&self) -> &Self {
        if let Self::Optional(inner) | Self::Absent(inner) = self { inner } else { self }
    }

    /// Leaves open the sizes that have no meaning outside the block that was opened at `epoch`.
    pub fn seen_from(mut self, b: &Builder, epoch: Epoch) -> Self {
        match &mut self {
            Self::Tensor(_, sizes) | Self::Sequence(_, Shapes::Ranked(sizes)) => {
                sizes.iter_mut().for_each(|size| _ = size.take_if(|size| !b.predates(size, epoch)));
            }
            Self::Optional(inner) | Self::Absent(inner) => **inner = inner.clone().seen_from(b, epoch),
            Self::Sequence(..) => {}
        }
        self
    }

    /// A value of this form whose tensors and open sizes are all new.
    pub fn variable(&self, b: &mut Builder) -> Result<Item> {
        Ok(match self {
            Self::Tensor(ty, sizes) => {
                let open = |size: &Option<Dim>| size.clone().unwrap_or_else(|| b.new_param("size", false));
                let shape: Vec<Dim> = sizes.iter().map(open).collect();
                b.fresh(*ty, &shape)?.into()
            }
            Self::Sequence(ty, shapes) => {
                let [total, count] = ["elements", "length"].map(|hint| b.new_param(hint, false));
                let (data, table) = (b.fresh(*ty, &[total])?, b.fresh(I64, &[count, TABLE_WIDTH.into()])?);
                Sequence::Packed(Packed { data, table, shapes: shapes.clone() }).into()
            }
            Self::Optional(inner) => Item::Optional(b.new_param("present", false), inner.variable(b)?.into()),
            Self::Absent(inner) => Item::Optional(Dim::ZERO, inner.placeholder(b).into()),
        })
    }

    /// What an empty optional holds.
    pub fn placeholder(&self, b: &mut Builder) -> Item {
        match self {
            Self::Tensor(ty, sizes) => {
                let shape: Vec<Dim> = sizes.iter().map(|size| size.clone().unwrap_or(Dim::ZERO)).collect();
                b.filled(*ty, &shape, 0).into()
            }
            Self::Sequence(ty, _) => Sequence::empty(*ty).into(),
            Self::Optional(inner) | Self::Absent(inner) => inner.placeholder(b),
        }
    }
}

impl Parts {
    /// The parts of values that have these forms. Those of a variable and of its new value correspond one to one.
    pub fn of(b: &mut Builder, forms: &[Form], items: &[Item]) -> Result<Self> {
        let mut parts = Self::default();
        forms.iter().zip(items).try_for_each(|(form, item)| parts.add(b, form, item))?;
        Ok(parts)
    }

    fn add(&mut self, b: &mut Builder, form: &Form, item: &Item) -> Result<()> {
        match form {
            Form::Tensor(_, sizes) => {
                let x = item.tensor()?;
                self.sizes.extend(
                    x.shape.iter().zip(sizes).filter(|(_, known)| known.is_none()).map(|(size, _)| size.clone()),
                );
                self.tensors.push(x.clone());
            }
            Form::Sequence(..) => {
                let Packed { data, table, .. } = b.packed(item.sequence()?)?;
                self.sizes.extend([data.count(), table.shape[0].clone()]);
                self.tensors.extend([data, table]);
            }
            Form::Optional(inner) => {
                let (presence, content) = item.optional();
                let content = if presence.is(0) { inner.placeholder(b) } else { content.clone() };
                self.sizes.push(presence);
                self.add(b, inner, &content)?;
            }
            Form::Absent(_) => {}
        }
        Ok(())
    }

    /// What a block yields to give these open sizes the values that `new` has.
    pub fn yields(&self, new: &Self) -> Vec<(Dim, Dim)> {
        self.sizes.iter().cloned().zip(new.sizes.iter().cloned()).collect()
    }
}
