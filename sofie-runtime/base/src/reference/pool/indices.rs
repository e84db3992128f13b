//! Where the maxima of a pooling are, and putting them back there. These tensors are `[planes, places…]`.

use crate::Fault;
use crate::element::{Number, holds};
use crate::reference::window::{Axis, slide, volume};

/// The index in `x` of the first maximum of each window, or -1 if it has only padding. With `column_major`, the places
/// within a plane are counted with the first axis running fastest.
pub fn arg_max<T: Number>(axes: &[Axis], column_major: bool, x: &[T], indices: &mut [i64]) -> Result<(), Fault> {
    let (last, others) = axes.split_last().unwrap_or((&Axis::UNIT, &[]));
    last.check()?;
    let lines = (indices.chunks_exact_mut(last.output.max(1)), last.output);
    slide(others, (x.len(), last.input), lines, |position, indices| {
        indices.fill(-1);
        position.taps(|_, line| {
            for (output, index) in indices.iter_mut().enumerate() {
                for place in last.taps(output).map(|tap| line * last.input + last.at(output, tap)) {
                    let peak = usize::try_from(*index).unwrap_or(place);
                    let is_higher = (x[place] > x[peak]) | (x[place].is_nan() & !x[peak].is_nan());
                    *index = core::hint::select_unpredictable(is_higher, place, peak) as i64;
                }
            }
        });
        for index in indices.iter_mut().filter(|index| column_major && **index >= 0) {
            let digits = |(rest, index), axis: &Axis| (rest / axis.input, index * axis.input + rest % axis.input);
            *index = axes.iter().rev().fold((*index as usize, position.image), digits).1 as i64;
        }
    })
}

/// Writes each element of `x` to the place in `y` that its index names, and zeros elsewhere.
///
/// `axes` are those of the smallest pooling that gives `x`, and `sizes` are the spatial sizes of `y`. Exporters count
/// the indices in two ways: as places of `y`, or as places of that pooling's input, of which `y` is then a copy with
/// padding at the end of each axis. The second is assumed only if it puts every index in its own window and the first
/// does not.
pub fn unpool<T: bytemuck::Pod>(
    axes: &[Axis],
    sizes: &[usize],
    x: &[T],
    indices: &[i64],
    y: &mut [T],
) -> Result<(), Fault> {
    holds(sizes.len(), axes.len())?;
    let is_padded = axes.iter().zip(sizes).all(|(axis, &size)| axis.input <= size)
        && !are_in_windows(axes, indices, |axis| sizes[axis])?
        && are_in_windows(axes, indices, |axis| axes[axis].input)?;
    y.fill(T::zeroed());
    for (&x, &index) in x.iter().zip(indices) {
        let place = usize::try_from(index).ok().map(|place| if is_padded { padded(axes, sizes, place) } else { place });
        let len = y.len();
        *place.and_then(|place| y.get_mut(place)).ok_or_else(|| Fault::index(index, len))? = x;
    }
    Ok(())
}

/// Whether each index, among places of these sizes, is in the window of its position.
fn are_in_windows(axes: &[Axis], indices: &[i64], size: impl Fn(usize) -> usize) -> Result<bool, Fault> {
    let mut all = volume(axes, |axis| axis.input) > 0;
    slide(axes, (0, 0), (indices.iter(), usize::from(all)), |position, &index| {
        let mut rest = index as usize;
        for (i, axis) in axes.iter().enumerate().rev() {
            let distance = (rest % size(i)).wrapping_sub(axis.at(position.at[i], 0));
            (all, rest) = (all && distance < axis.span(1), rest / size(i));
        }
        all &= rest == position.image;
    })?;
    Ok(all)
}

/// Where a place of the axes' input is once that has been padded to `sizes`.
fn padded(axes: &[Axis], sizes: &[usize], mut rest: usize) -> usize {
    let (mut place, mut stride) = (0_usize, 1_usize);
    for (axis, &size) in axes.iter().zip(sizes).rev() {
        place = place.saturating_add(stride.saturating_mul(rest % axis.input));
        (rest, stride) = (rest / axis.input, stride.saturating_mul(size));
    }
    place.saturating_add(rest.saturating_mul(stride))
}
