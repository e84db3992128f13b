//! A strided view of a value, and the views that can be had from it for nothing.
//!
//! These methods trust their arguments: an operator checks axes and sizes before it calls them.

use std::fmt;

use sofie_base::ElementType;

use super::ValueId;
use crate::Dim;

/// Element `[i, j, …]` is element `offset + i * strides[0] + j * strides[1] + …` of `value`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub value: ValueId,
    pub ty: ElementType,
    pub shape: Vec<Dim>,
    pub strides: Vec<Dim>,
    pub offset: Dim,
}

impl Tensor {
    /// The start of `value` in row-major order.
    pub fn dense(value: ValueId, ty: ElementType, shape: &[Dim]) -> Self {
        let mut strides = vec![Dim::ONE; shape.len()];
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = &strides[axis] * &shape[axis];
        }
        Self { value, ty, shape: shape.to_vec(), strides, offset: Dim::ZERO }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn count(&self) -> Dim {
        self.shape.iter().product()
    }

    /// The elements before `axis`, its size, and the elements after it.
    pub fn around(&self, axis: usize) -> [Dim; 3] {
        [self.shape[..axis].iter().product(), self.shape[axis].clone(), self.shape[axis + 1..].iter().product()]
    }

    /// Axis `i` of the result is axis `order[i]`. Axes that `order` leaves out stay at index 0.
    #[must_use]
    pub fn permuted(&self, order: &[usize]) -> Self {
        let pick = |dims: &[Dim]| order.iter().map(|&axis| dims[axis].clone()).collect();
        Self { shape: pick(&self.shape), strides: pick(&self.strides), offset: self.offset.clone(), ..*self }
    }

    #[must_use]
    pub fn swapped(&self, a: usize, b: usize) -> Self {
        let mut view = self.clone();
        view.shape.swap(a, b);
        view.strides.swap(a, b);
        view
    }

    /// The last two axes swapped.
    #[must_use]
    pub fn transposed(&self) -> Self {
        self.swapped(self.rank() - 2, self.rank() - 1)
    }

    /// Axis `from` at position `to`, and the others in their order.
    #[must_use]
    pub fn moved(&self, from: usize, to: usize) -> Self {
        let mut order: Vec<usize> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.permuted(&order)
    }

    /// `count` elements of `axis`, from `start` on and `step` apart.
    #[must_use]
    pub fn stepped(&self, axis: usize, start: impl Into<Dim>, count: impl Into<Dim>, step: impl Into<Dim>) -> Self {
        let (mut view, count) = (self.clone(), count.into());
        view.offset = &self.offset + &self.strides[axis] * start;
        // A step that is never taken may be as large as it likes.
        view.strides[axis] = &self.strides[axis] * if count.is_at_most(1) { Dim::ONE } else { step.into() };
        view.shape[axis] = count;
        view
    }

    /// `count` elements of `axis`, from `start` on.
    #[must_use]
    pub fn sliced(&self, axis: usize, start: impl Into<Dim>, count: impl Into<Dim>) -> Self {
        self.stepped(axis, start, count, 1)
    }

    #[must_use]
    pub fn flipped(&self, axis: usize) -> Self {
        self.stepped(axis, &self.shape[axis] - 1, &self.shape[axis], -1)
    }

    /// The part at `index` of `axis`, without that axis.
    #[must_use]
    pub fn indexed(&self, axis: usize, index: impl Into<Dim>) -> Self {
        let mut view = self.sliced(axis, index, 1);
        view.shape.remove(axis);
        view.strides.remove(axis);
        view
    }

    /// A new axis at `axis`, along which everything is repeated `count` times.
    #[must_use]
    pub fn repeated(&self, axis: usize, count: impl Into<Dim>) -> Self {
        let mut view = self.clone();
        view.shape.insert(axis, count.into());
        view.strides.insert(axis, Dim::ZERO);
        view
    }

    #[must_use]
    pub fn unsqueezed(&self, axis: usize) -> Self {
        self.repeated(axis, 1)
    }

    /// A tensor of at most one axis, laid along `axis` of `rank` axes so that it broadcasts over the others.
    #[must_use]
    pub fn along(&self, axis: usize, rank: usize) -> Self {
        (0..rank).filter(|&other| other != axis || self.rank() == 0).fold(self.clone(), |view, at| view.unsqueezed(at))
    }

    /// `axis` split into `sizes`, whose product is its size.
    #[must_use]
    pub fn unflattened(&self, axis: usize, sizes: &[Dim]) -> Self {
        let mut view = self.clone();
        let strides = Self::dense(self.value, self.ty, sizes).strides;
        view.shape.splice(axis..=axis, sizes.iter().cloned());
        view.strides.splice(axis..=axis, strides.iter().map(|stride| stride * &self.strides[axis]));
        view
    }

    /// Broadcast to `shape`. Each size is that of `shape` or 1, which may be settled only at run time.
    #[must_use]
    pub fn broadcast(&self, shape: &[Dim]) -> Self {
        let mut view = (self.rank()..shape.len()).fold(self.clone(), |view, _| view.unsqueezed(0));
        for ((size, stride), wanted) in view.shape.iter_mut().zip(&mut view.strides).zip(shape) {
            if size != wanted {
                *stride = size.equals(1).select(0, &*stride);
                *size = wanted.clone();
            }
        }
        view
    }

    /// Without the repetition that broadcasting adds: an axis of stride 0 gets size 1.
    #[must_use]
    pub fn unbroadcast(&self) -> Self {
        let shape = self.shape.iter().zip(&self.strides).map(|(size, step)| if step.is(0) { &Dim::ONE } else { size });
        Self { shape: shape.cloned().collect(), ..self.clone() }
    }

    /// The same bytes as elements of another type of the same size.
    #[must_use]
    pub fn reinterpreted(&self, ty: ElementType) -> Self {
        Self { ty, ..self.clone() }
    }
}

/// Displays as its type, such as `f32[batch, 7]`.
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty, self.shape)
    }
}
