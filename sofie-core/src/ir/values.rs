//! The values of a program, and the elements of those that are constant.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use bytemuck::Pod;
use bytes::Bytes;
use sofie_base::ElementType;
use sofie_base::reference::copy::copy;

use super::{Fixed, Tensor};
use crate::ir::expr::Scalar;
use crate::{Dim, fallible};

/// A view that repeats a constant to more elements than this is not treated as one, so that it is never written out.
const MOST_REPEATED: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(u32);

impl ValueId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A flat run of elements.
#[derive(Clone, Debug)]
pub struct Value {
    pub ty: ElementType,
    pub len: Dim,
    /// What the model calls it.
    pub name: Option<Arc<str>>,
    /// The elements of a constant.
    pub data: Option<Bytes>,
    /// Whether it is a number of the architecture, which training does not change.
    pub is_literal: bool,
    /// For a minimum or a maximum: the share of its derivative that the first operand gets where both are equal. Without
    /// it, two variables get half each, and a variable beside a constant gets none.
    pub share_at_ties: Option<f32>,
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    all: Vec<Value>,
    /// Whether the code must serve other values of the weights too, so that none should become part of it.
    pub replaceable_weights: bool,
}

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, id: ValueId) -> &Value {
        &self.all[id.index()]
    }
}

impl IndexMut<ValueId> for Values {
    fn index_mut(&mut self, id: ValueId) -> &mut Value {
        &mut self.all[id.index()]
    }
}

impl Values {
    pub fn ids(&self) -> impl ExactSizeIterator<Item = ValueId> + use<> {
        (0..self.all.len() as u32).map(ValueId)
    }

    /// A new value, seen whole.
    pub fn add(&mut self, ty: ElementType, shape: &[Dim], data: Option<Bytes>) -> Tensor {
        let id = ValueId(self.all.len() as u32);
        self.all.push(Value {
            ty,
            len: shape.iter().product(),
            name: None,
            data,
            is_literal: false,
            share_at_ties: None,
        });
        Tensor::dense(id, ty, shape)
    }

    /// A constant of one axis. `T` has the size of `ty`.
    pub fn add_vec<T: Pod + Send>(&mut self, ty: ElementType, elements: Vec<T>) -> Tensor {
        debug_assert_eq!(size_of::<T>(), ty.size());
        self.add(ty, &[elements.len().into()], Some(fallible::into_bytes(elements)))
    }

    /// Whether the tensor sees each element of its value once.
    pub fn is_whole(&self, x: &Tensor) -> bool {
        x.offset.is(0) && x.count() == self[x.value].len && x.memory_order().is_some()
    }

    fn constant(&self, x: &Tensor) -> Option<(&Bytes, Fixed)> {
        let (data, layout) = (self[x.value].data.as_ref()?, x.fixed()?);
        let len = data.len() / x.ty.size();
        let fits = sofie_base::Strided::<u8>::fits(len, layout.offset, &layout.strides, &layout.shape);
        (fits && layout.count() <= len.max(MOST_REPEATED)).then_some((data, layout))
    }

    /// Whether the elements and the layout are known now.
    pub fn is_constant(&self, x: &Tensor) -> bool {
        self.constant(x).is_some()
    }

    /// All the elements of a constant's value, and where the tensor's are among them. `T` has the size of an element.
    ///
    /// Like all that give elements, this also gives `None` if there is no memory for a copy that it needs.
    pub fn backing<T: Pod>(&self, x: &Tensor) -> Option<(Cow<'_, [T]>, Fixed)> {
        let (data, layout) = self.constant(x).filter(|_| size_of::<T>() == x.ty.size())?;
        Some((fallible::aligned(data).ok()?, layout))
    }

    /// A constant's elements in row-major order. `T` has the size of an element.
    pub fn elements<T: Pod>(&self, x: &Tensor) -> Option<Cow<'_, [T]>> {
        let (data, layout) = self.backing::<T>(x)?;
        Some(match data {
            Cow::Borrowed(data) if x.is_dense() => data[layout.offset..][..layout.count()].into(),
            data if x.is_dense() && layout.count() == data.len() => data,
            data => {
                let mut elements = fallible::zeros(layout.count()).ok()?;
                copy(&layout.shape, layout.over(&data), &mut elements);
                elements.into()
            }
        })
    }

    /// The elements of a constant of `f32`.
    pub fn floats(&self, x: &Tensor) -> Option<Cow<'_, [f32]>> {
        if x.ty == ElementType::F32 { self.elements(x) } else { None }
    }

    /// The bytes of a constant's elements in row-major order.
    pub fn bytes(&self, x: &Tensor) -> Option<Bytes> {
        let (data, layout) = self.constant(x)?;
        layout.in_row_major_order(data, x.ty.size()).ok()
    }

    /// The elements of a constant of numbers, booleans or string handles.
    pub fn scalars(&self, x: &Tensor) -> Option<Vec<Scalar>> {
        let bytes = self.bytes(x)?;
        let mut scalars = fallible::room_for(bytes.len() / x.ty.size()).ok()?;
        for element in bytes.chunks(x.ty.size()) {
            scalars.push(Scalar::read(x.ty, element)?);
        }
        Some(scalars)
    }

    /// Whether the elements of a constant may become part of the code. The wide integers are sizes and indices.
    pub fn may_inline(&self, x: &Tensor) -> bool {
        use ElementType::{Bool, I32, I64};
        !self.replaceable_weights || self[x.value].is_literal || matches!(x.ty, Bool | I32 | I64)
    }

    /// Whether `x` is zeros in this model and in any that is retrained from it.
    pub fn is_zero(&self, x: &Tensor) -> bool {
        let elements = self.scalars(&x.unbroadcast()).filter(|_| self.may_inline(x));
        elements.is_some_and(|all| all.iter().all(|element| element.to_f64() == 0.0))
    }

    /// [`Values::uniform`] for a use that can also read the number at run time.
    pub fn literal(&self, x: &Tensor) -> Option<Scalar> {
        self.uniform(x).filter(|_| self.may_inline(x))
    }

    /// The number that a tensor repeats, whatever its shape.
    pub fn uniform(&self, x: &Tensor) -> Option<Scalar> {
        self.scalars(&Some(x).filter(|x| x.is_uniform() && !x.is_empty())?.permuted(&[]))?.pop()
    }
}
