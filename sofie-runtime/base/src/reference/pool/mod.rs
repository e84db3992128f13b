//! Pooling of any element type and rank. Unless a function says otherwise, tensors lie channels-last.

mod gradient;
mod indices;

pub use gradient::spread_to_maxima;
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
                let taps =
                    last.taps(output).map(|tap| &x[place * line + last.at(output, tap) * channels..][..channels]);
                let done = if size_of::<T>() == 1 { fold_channels::<T, 64>(taps.clone(), 0, y, &combine) } else { 0 };
                let done = fold_channels::<T, 16>(taps.clone(), done, y, &combine);
                fold_channels::<T, 1>(taps, done, y, &combine);
            }
        });
    })
}

/// Combines `y` with each tap, in runs of `N` channels from `first` on. Gives the first channel that is left.
#[inline(always)]
fn fold_channels<'a, T: Copy + 'a, const N: usize>(
    taps: impl Iterator<Item = &'a [T]> + Clone,
    mut first: usize,
    y: &mut [T],
    combine: &impl Fn(T, T) -> T,
) -> usize {
    for y in y[first..].as_chunks_mut::<N>().0 {
        let mut folded = *y;
        for x in taps.clone() {
            folded.iter_mut().zip(&x[first..][..N]).for_each(|(folded, &x)| *folded = combine(*folded, x));
        }
        (*y, first) = (folded, first + N);
    }
    first
}
