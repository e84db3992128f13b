//! Sliding windows of any element type and rank. Unless a function says otherwise, tensors lie channels-last.

mod deform;
mod peaks;

pub use deform::sample_displaced;
pub use peaks::{arg_max, unpool};

use super::scalar::Number;
use crate::MAX_RANK;
use crate::engine::Fault;
use crate::kernels::Axis;
use crate::kernels::conv::window::{holds, product};

/// One position of a window.
struct Position<'a> {
    axes: &'a [Axis],
    /// The image of the batch, or the plane of a tensor that does not lie channels-last.
    image: usize,
    at: [usize; MAX_RANK],
}

impl Position<'_> {
    /// Calls `visit(tap, place)` for each tap that is not in the padding. Places are counted over the whole batch.
    fn taps(&self, mut visit: impl FnMut(usize, usize)) {
        fn descend(axes: &[Axis], at: &[usize], tap: usize, place: usize, visit: &mut impl FnMut(usize, usize)) {
            let Some((axis, rest)) = axes.split_first() else { return visit(tap, place) };
            for k in axis.taps(at[0]) {
                let tap = tap.wrapping_mul(axis.kernel).wrapping_add(k);
                descend(rest, &at[1..], tap, place * axis.input + axis.at(at[0], k), visit);
            }
        }
        descend(self.axes, &self.at, 0, self.image, &mut visit);
    }
}

/// The product of one size of each axis.
fn volume(axes: &[Axis], size: fn(&Axis) -> usize) -> usize {
    axes.iter().map(size).fold(1, usize::saturating_mul)
}

/// Calls `visit` with each position in turn and its `width` elements of `data`, which has whole images. Before that it
/// proves that `places` elements, `depth` to a place, lie under the windows.
fn slide<T>(
    axes: &[Axis],
    (places, depth): (usize, usize),
    (data, width): (impl ExactSizeIterator<Item = T>, usize),
    mut visit: impl FnMut(&Position, T),
) -> Result<(), Fault> {
    holds(MAX_RANK, axes.len())?;
    axes.iter().try_for_each(Axis::check)?;
    let positions = volume(axes, |axis| axis.output);
    if positions == 0 || width == 0 {
        return Ok(());
    }
    holds(places, product([data.len().div_ceil(positions), volume(axes, |axis| axis.input), depth]))?;
    let mut position = Position { axes, image: 0, at: [0; MAX_RANK] };
    for item in data {
        visit(&position, item);
        let carried = position.at.iter_mut().zip(axes).rev().all(|(at, axis)| {
            *at = if *at + 1 == axis.output { 0 } else { *at + 1 };
            *at == 0
        });
        position.image += usize::from(carried);
    }
    Ok(())
}

/// A convolution whose weights are `[taps, groups, filters, channels]`.
pub fn convolve<T: Number>(
    axes: &[Axis],
    [groups, filters, channels]: [usize; 3],
    x: &[T],
    weights: &[T],
    y: &mut [T],
) -> Result<(), Fault> {
    let (depth, width) = (product([groups, channels]), product([groups, filters]));
    holds(weights.len(), product([volume(axes, |axis| axis.kernel), width, channels]))?;
    y.fill(T::ZERO);
    slide(axes, (x.len(), depth), (y.chunks_exact_mut(width.max(1)), width.min(depth)), |position, sums| {
        position
            .taps(|tap, place| weigh(groups, &x[place * depth..][..depth], &weights[tap * width * channels..], sums));
    })
}

/// A transposed convolution with weights as for [`convolve`]. Each of `axes` leads from `y` to `x`.
pub fn convolve_transposed<T: Number>(
    axes: &[Axis],
    [groups, filters, channels]: [usize; 3],
    x: &[T],
    weights: &[T],
    y: &mut [T],
) -> Result<(), Fault> {
    let (depth, width) = (product([groups, channels]), product([groups, filters]));
    holds(weights.len(), product([volume(axes, |axis| axis.kernel), width, channels]))?;
    y.fill(T::ZERO);
    slide(axes, (y.len(), width), (x.chunks_exact(depth.max(1)), width.min(depth)), |position, x| {
        position
            .taps(|tap, place| weigh(groups, x, &weights[tap * width * channels..], &mut y[place * width..][..width]));
    })
}

/// Adds what one tap makes of the channels of one place, of which there are some, to the sums of its filters.
fn weigh<T: Number>(groups: usize, x: &[T], weights: &[T], sums: &mut [T]) {
    let (channels, filters) = (x.len() / groups, sums.len() / groups);
    let mut rows = weights.chunks_exact(channels);
    for (x, sums) in x.chunks_exact(channels).zip(sums.chunks_exact_mut(filters)) {
        for (sum, row) in sums.iter_mut().zip(&mut rows) {
            *sum = row.iter().zip(x).fold(*sum, |sum, (weight, x)| sum.plus(weight.times(*x)));
        }
    }
}

/// The largest input in each window.
pub fn max<T: Number>(axes: &[Axis], channels: usize, x: &[T], y: &mut [T]) -> Result<(), Fault> {
    fold(axes, channels, x, y, T::LOWEST, T::greater)
}

/// The sum of each window.
pub fn sum<T: Number>(axes: &[Axis], channels: usize, x: &[T], y: &mut [T]) -> Result<(), Fault> {
    fold(axes, channels, x, y, T::ZERO, T::plus)
}

/// The mean of each window. With `counted`, which is the padding after each axis, the padding counts as zeros.
pub fn mean<T: Number>(
    axes: &[Axis],
    channels: usize,
    counted: Option<&[isize]>,
    x: &[T],
    y: &mut [T],
) -> Result<(), Fault> {
    counted.map_or(Ok(()), |after| holds(after.len(), axes.len()))?;
    sum(axes, channels, x, y)?;
    slide(axes, (0, 0), (y.chunks_exact_mut(channels.max(1)), channels), |position, sums| {
        let counts = axes.iter().zip(position.at).enumerate().map(|(i, (axis, at))| {
            let [low, high] = axis.counted(counted.map(|after| after[i]));
            axis.taps_within(at, low, high).len().max(1) as f64
        });
        let count: f64 = counts.product();
        sums.iter_mut().for_each(|sum| *sum = T::from_f64(sum.to_f64() / count));
    })
}

fn fold<T: Copy>(
    axes: &[Axis],
    channels: usize,
    x: &[T],
    y: &mut [T],
    start: T,
    combine: impl Fn(T, T) -> T,
) -> Result<(), Fault> {
    y.fill(start);
    slide(axes, (x.len(), channels), (y.chunks_exact_mut(channels.max(1)), channels), |position, y| {
        position.taps(|_, place| y.iter_mut().zip(&x[place * channels..]).for_each(|(y, &x)| *y = combine(*y, x)));
    })
}
