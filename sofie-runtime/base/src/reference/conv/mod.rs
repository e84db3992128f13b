//! Convolution of channels-last tensors of any element type and rank.

mod deform;

pub use deform::sample_displaced;

use crate::Fault;
use crate::element::{Number, holds, product};
use crate::reference::matmul::add_dots;
use crate::reference::window::{Axis, slide, volume};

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

/// [`convolve`], compiled with this package. That is optimised where the generator is not.
pub fn convolve_f64(axes: &[Axis], sizes: [usize; 3], x: &[f64], weights: &[f64], y: &mut [f64]) -> Result<(), Fault> {
    convolve(axes, sizes, x, weights, y)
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
    for (group, (x, sums)) in x.chunks_exact(channels).zip(sums.chunks_exact_mut(filters)).enumerate() {
        add_dots(x, &weights[group * filters * channels..], sums);
    }
}
