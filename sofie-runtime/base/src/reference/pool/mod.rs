//! Pooling of any element type and rank. Unless a function says otherwise, tensors lie channels-last.

mod indices;

pub use indices::{arg_max, unpool};

use super::window::slide;
use crate::Fault;
use crate::element::{Number, holds};
use crate::reference::window::Axis;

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
