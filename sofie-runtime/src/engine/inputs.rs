//! Checks a run's inputs against the model's ports, and takes the sizes from them.

use sofie_base::tensor::Cause;

use super::Graph;
use crate::{AnyView, Error, Extent, Port, Value, View};

/// A size that no input has settled yet.
pub(super) const UNSETTLED: i64 = -1;
/// Formulas are simplified on the assumption that no size is larger.
const LARGEST: u64 = 1 << 61;

/// Settles the sizes of the inputs. Says whether any input must be copied before steps can read it.
#[inline]
pub(super) fn bind(graph: &'static Graph, values: &[Value<'_>], sizes: &mut [i64]) -> Result<bool, Error> {
    if values.len() != graph.inputs.len() {
        return Err(Error(Cause::InputCount { expected: graph.inputs.len(), got: values.len() }));
    }
    let sizes = &mut sizes[..graph.input_sizes];
    // Even for no bytes, `memset` takes a noticeable share of a tiny model's time.
    if !sizes.is_empty() {
        sizes.fill(UNSETTLED);
    }
    let mut needs_staging = false;
    for (port, value) in graph.inputs.iter().zip(values) {
        match value {
            Value::Tensor(view) if !port.is_sequence() => {
                check_tensor(port, view)?;
                settle(port, view.shape(), sizes)
                    .map_err(|axis| misfit(graph, values, port, axis, view.shape()[axis]))?;
                needs_staging |= view.as_bytes().is_none();
            }
            _ => {
                bind_other(port, value, sizes)?;
                needs_staging = true;
            }
        }
        if let Some(Extent::Variable { slot, .. }) = port.presence() {
            sizes[slot] = (!matches!(value, Value::Absent)).into();
        }
    }
    // The states may yet settle what an absent input has left open.
    if needs_staging && graph.state.is_none() {
        sizes.iter_mut().for_each(|size| *size = (*size).max(0));
    }
    Ok(needs_staging)
}

/// Checks the type and the rank.
#[inline]
pub(super) fn check_tensor(port: &'static Port, view: &AnyView<'_>) -> Result<(), Error> {
    check_type(port, view)?;
    let got = view.shape().len();
    if got == port.extents().len() { Ok(()) } else { Err(Error(Cause::Rank { port, got })) }
}

#[inline]
fn check_type(port: &'static Port, view: &AnyView<'_>) -> Result<(), Error> {
    let got = view.element_type();
    if got == port.element_type() { Ok(()) } else { Err(Error(Cause::Type { port, got })) }
}

fn bind_other(port: &'static Port, value: &Value<'_>, sizes: &mut [i64]) -> Result<(), Error> {
    let got = match value {
        Value::Absent if port.is_optional() => return Ok(()),
        #[cfg(feature = "alloc")]
        Value::Sequence(tensors) if port.is_sequence() => {
            let mut total = 0usize;
            for view in tensors.iter().map(crate::AnyTensor::view) {
                check_type(port, &view)?;
                if view.shape().len() > crate::MAX_RANK || view.shape().iter().any(|&size| size as u64 > LARGEST) {
                    return Err(Error(Cause::Kind { port, got: "one with a tensor of too many or too large axes" }));
                }
                total = total.saturating_add(sofie_base::element::element_count(view.shape()).unwrap_or(0));
            }
            return settle(port, &[tensors.len(), total], sizes)
                .map_err(|_| Error(Cause::Kind { port, got: "too large" }));
        }
        #[cfg(feature = "alloc")]
        Value::Sequence(_) => "a sequence",
        Value::Tensor(_) => "a tensor",
        _ => "absent",
    };
    let _ = sizes;
    Err(Error(Cause::Kind { port, got }))
}

/// Fails with the axis that does not fit.
#[inline]
pub(super) fn settle(port: &Port, shape: &[usize], sizes: &mut [i64]) -> Result<(), usize> {
    for (axis, (extent, &size)) in port.extents().iter().zip(shape).enumerate() {
        match *extent {
            Extent::Fixed(fixed) if fixed == size => {}
            Extent::Variable { slot, .. }
                if size as u64 <= LARGEST && [UNSETTLED, size as i64].contains(&sizes[slot]) =>
            {
                sizes[slot] = size as i64;
            }
            _ => return Err(axis),
        }
    }
    Ok(())
}

#[cold]
fn misfit(graph: &'static Graph, values: &[Value<'_>], port: &'static Port, axis: usize, got: usize) -> Error {
    let extent = port.extents()[axis];
    let first = graph.inputs.iter().zip(values).find_map(|(other, value)| match value {
        Value::Tensor(view) => Some((other, *view.shape().get(other.extents().iter().position(|&e| e == extent)?)?)),
        _ => None,
    });
    Error(match (extent, first.filter(|&(_, size)| size != got)) {
        (Extent::Variable { name, .. }, Some(first)) => Cause::Disagreement { name, first, second: (port, got) },
        _ => Cause::Size { port, axis, got },
    })
}

/// `data` in the shape of `port`, of which at most one size varies.
///
/// Inlining shows the compiler that the view is dense, so the kernels for strided inputs are not linked.
#[inline(always)]
pub fn shaped<'a, T, const N: usize>(port: &'static Port, data: &'a [T]) -> Result<View<'a, T, N>, Error> {
    let fixed = |extent: &Extent| if let Extent::Fixed(size) = extent { Some(*size) } else { None };
    let rest = port.extents().iter().filter_map(fixed).fold(1, usize::saturating_mul);
    let varying = data.len().checked_div(rest).unwrap_or(0);
    let shape = core::array::from_fn(|axis| port.extents().get(axis).and_then(fixed).unwrap_or(varying));
    View::new(data, shape).map_err(|_| Error(Cause::Length { port, got: data.len() }))
}
