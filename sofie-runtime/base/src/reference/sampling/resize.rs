//! Resizes the two middle axes of `[images, height, width, channels]`, one output at a time.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Filter, ResizeAxis, Rounding};
use crate::Fault;
use crate::element::{Real, unravel, zeros};

/// Each output is the nearest input, or `outside` where a crop leaves the image.
pub fn nearest<T: Copy>(
    x: &[T],
    axes: [ResizeAxis; 2],
    channels: usize,
    rounding: Rounding,
    outside: T,
    y: &mut [T],
) -> Result<(), Fault> {
    let ([in_height, height], [in_width, width]) = (axes[0].sizes()?, axes[1].sizes()?);
    if y.is_empty() {
        return Ok(());
    }
    let (mut rows, mut columns) = (zeros(height)?, zeros(width)?);
    let inside = [axes[0].nearest(rounding, &mut rows), axes[1].nearest(rounding, &mut columns)];
    for (index, y) in y.iter_mut().enumerate() {
        let (image, [row, column, channel]) = unravel(index, [height, width, channels]);
        *y = if inside[0].contains(&row) && inside[1].contains(&column) {
            x[((image * in_height + rows[row]) * in_width + columns[column]) * channels + channel]
        } else {
            outside
        };
    }
    Ok(())
}

/// Each output is a weighted sum of inputs, or `outside` where a crop leaves the image.
pub fn interpolate<T: Real>(
    x: &[T],
    axes: [ResizeAxis; 2],
    channels: usize,
    filter: Filter,
    outside: T,
    y: &mut [T],
) -> Result<(), Fault> {
    let ([in_height, height], [in_width, width]) = (axes[0].sizes()?, axes[1].sizes()?);
    if y.is_empty() {
        return Ok(());
    }
    let (rows, columns) = (Taps::new(&axes[0], &filter)?, Taps::new(&axes[1], &filter)?);
    for (index, y) in y.iter_mut().enumerate() {
        let (image, [row, column, channel]) = unravel(index, [height, width, channels]);
        let pixel = |row: usize, column: usize| {
            x[((image * in_height + row) * in_width + column) * channels + channel].to_f64()
        };
        *y = if rows.inside.contains(&row) && columns.inside.contains(&column) {
            T::from_f64(rows.sum(row, |row| columns.sum(column, |column| pixel(row, column))))
        } else {
            outside
        };
    }
    Ok(())
}

/// The inputs and the weights of each output of one axis.
struct Taps {
    each: usize,
    /// The outputs that lie inside the input.
    inside: Range<usize>,
    places: Vec<usize>,
    weights: Vec<f64>,
}

impl Taps {
    fn new(axis: &ResizeAxis, filter: &Filter) -> Result<Self, Fault> {
        let each = axis.taps(filter);
        let len = each.saturating_mul(axis.sizes()?[1]);
        let (mut places, mut weights) = (zeros(len)?, zeros(len)?);
        Ok(Self { each, inside: axis.weights(filter, &mut places, &mut weights), places, weights })
    }

    /// The weighted sum of `input` for one output.
    fn sum(&self, output: usize, input: impl Fn(usize) -> f64) -> f64 {
        (output * self.each..(output + 1) * self.each).map(|tap| self.weights[tap] * input(self.places[tap])).sum()
    }
}
