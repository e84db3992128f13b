//! The outputs of a run, as the types that generated code gives them.

use sofie_base::Fault;
use sofie_base::element::element_count;
use sofie_base::tensor::Cause;

use super::Graph;
use crate::{Element, Error, Extent, Value, View};

/// A run that has ended well.
#[derive(Clone, Copy, Debug)]
pub struct Results<'a> {
    graph: &'static Graph,
    sizes: &'a [i64],
    /// Whether the outputs are the tail of a stream that has none.
    is_empty: bool,
    #[cfg(feature = "alloc")]
    pub(super) runner: Option<&'a super::Runner>,
}

/// The value of an extent, unless it has overflowed.
#[inline]
pub(super) fn size_of(extent: Extent, sizes: &[i64]) -> Option<usize> {
    match extent {
        Extent::Fixed(size) => Some(size),
        Extent::Variable { slot, .. } => usize::try_from(*sizes.get(slot)?).ok(),
        _ => None,
    }
}

impl<'a> Results<'a> {
    #[inline]
    pub(super) fn new(graph: &'static Graph, sizes: &'a [i64]) -> Self {
        Self {
            graph,
            sizes,
            is_empty: false,
            #[cfg(feature = "alloc")]
            runner: None,
        }
    }

    pub(super) fn without_frames(self) -> Self {
        Self { is_empty: true, ..self }
    }

    /// An output that the session holds.
    #[cfg(feature = "alloc")]
    #[inline]
    pub fn get<T: Output<'a>>(&self, output: usize) -> Result<T, Error> {
        self.runner.and_then(|runner| T::of(runner.value(output, 0)?)).ok_or(Error(Cause::Argument(Fault::MISPLACED)))
    }

    /// An output that was written to the start of `buffer`.
    #[inline]
    pub fn within<'b, T, const N: usize>(&self, output: usize, buffer: &'b [T]) -> Result<View<'b, T, N>, Error> {
        let view = || {
            let (mut shape, port) = ([0; N], self.graph.outputs.get(output)?);
            for (axis, (size, &extent)) in shape.iter_mut().zip(port.extents()).enumerate() {
                *size =
                    if self.is_empty && port.stream_axis() == Some(axis) { 0 } else { size_of(extent, self.sizes)? };
            }
            Some(View::row_major(buffer.get(..element_count(&shape)?)?, shape))
        };
        view().ok_or(Error(Cause::Argument(Fault::OVERFLOW)))
    }
}

/// A copy of an output, which like all outputs is dense.
#[cfg(feature = "alloc")]
pub fn owned<T: Element, const N: usize>(output: View<'_, T, N>) -> Result<crate::Tensor<T, N>, Error> {
    let elements = output.as_slice().ok_or(Error::refused(Fault::MISPLACED))?;
    let mut data = sofie_base::element::room_for(elements.len()).map_err(Error::refused)?;
    data.extend_from_slice(elements);
    crate::Tensor::new(data, output.shape())
}

/// The type of a field of a generated `Outputs`.
pub trait Output<'a>: Sized {
    fn of(value: Value<'a>) -> Option<Self>;
}

impl<'a, T: Element, const N: usize> Output<'a> for View<'a, T, N> {
    #[inline]
    fn of(value: Value<'a>) -> Option<Self> {
        if let Value::Tensor(view) = value { view.typed() } else { None }
    }
}

#[cfg(feature = "alloc")]
impl<'a> Output<'a> for &'a [crate::AnyTensor] {
    fn of(value: Value<'a>) -> Option<Self> {
        if let Value::Sequence(tensors) = value { Some(tensors) } else { None }
    }
}

impl<'a, T: Output<'a>> Output<'a> for Option<T> {
    fn of(value: Value<'a>) -> Option<Self> {
        if let Value::Absent = value { Some(None) } else { T::of(value).map(Some) }
    }
}
