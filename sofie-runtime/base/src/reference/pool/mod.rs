//! Pooling of any element type and rank. Unless a function says otherwise, tensors lie channels-last.

mod indices;

pub use indices::{arg_max, unpool};

use super::window::slide;
use crate::Fault;
use crate::element::{Number, holds, product};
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
    // A line of results at a time leaves plain loops for the last axis.
    let (last, others) = axes.split_last().unwrap_or((&Axis::UNIT, &[]));
    last.check()?;
    let (line, width) = (product([last.input, channels]), product([last.output, channels]));
    slide(others, (x.len(), line), (y.chunks_exact_mut(width.max(1)), width), |position, results| {
        position.taps(|_, place| {
            for (output, y) in results.chunks_exact_mut(channels).enumerate() {
                for tap in last.taps(output) {
                    let x = &x[place * line + last.at(output, tap) * channels..][..channels];
                    let ((ys, y_rest), (xs, x_rest)) = (y.as_chunks_mut::<16>(), x.as_chunks::<16>());
                    ys.iter_mut().zip(xs).for_each(|(y, x)| *y = core::array::from_fn(|i| combine(y[i], x[i])));
                    y_rest.iter_mut().zip(x_rest).for_each(|(y, &x)| *y = combine(*y, x));
                }
            }
        });
    })
}
