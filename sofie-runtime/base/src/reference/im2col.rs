//! An image as the columns of its sliding blocks, and back.
//!
//! An image is a stack of planes. For each plane the columns have a row for each tap of the block, and that row has an
//! element for each position of the block.

use crate::element::Number;
use crate::reference::window::Axis;

/// Sums each element of `columns` into its place in `image`.
pub fn col2im<T: Number>(columns: &[T], axes: &[Axis], image: &mut [T]) {
    image.fill(T::ZERO);
    add_columns(columns, axes, image, T::plus);
}

pub(crate) fn add_columns<T: Copy>(columns: &[T], axes: &[Axis], image: &mut [T], add: impl Fn(T, T) -> T) {
    for_each_segment(axes, columns.len(), &mut |segment| {
        let pixels = image[segment.pixel..].iter_mut().step_by(segment.step);
        pixels.zip(&columns[segment.column..][..segment.len]).for_each(|(pixel, &part)| *pixel = add(*pixel, part));
    });
}

/// Copies to `columns` all that is not padding.
pub fn im2col<T: Clone>(image: &[T], axes: &[Axis], columns: &mut [T]) {
    for_each_segment(axes, columns.len(), &mut |segment| {
        let pixels = image[segment.pixel..].iter().step_by(segment.step);
        columns[segment.column..][..segment.len]
            .iter_mut()
            .zip(pixels)
            .for_each(|(part, pixel)| part.clone_from(pixel));
    });
}

/// Neighbours in the columns whose pixels lie `step` apart along the image's last axis.
struct Segment {
    column: usize,
    pixel: usize,
    step: usize,
    len: usize,
}

fn for_each_segment(axes: &[Axis], len: usize, visit: &mut dyn FnMut(Segment)) {
    let Some((last, others)) = axes.split_last().filter(|_| len > 0) else { return };
    let lines: usize = others.iter().map(|axis| axis.output).product();
    for line in 0..len / last.output {
        let (mut position, mut tap) = (line % lines, line / lines);
        let first = last.at(0, tap % last.kernel).cast_signed();
        let below = |bound: isize| ((bound - first).max(0) as usize).div_ceil(last.stride).min(last.output);
        let inside = below(0)..below(last.input.cast_signed());
        let (mut pixel, mut stride) = (first.cast_unsigned().wrapping_add(inside.start * last.stride), last.input);
        let mut is_inside = !inside.is_empty();
        tap /= last.kernel;
        for axis in others.iter().rev() {
            let at = axis.at(position % axis.output, tap % axis.kernel);
            is_inside &= at < axis.input;
            (pixel, stride) = (pixel.wrapping_add(at.wrapping_mul(stride)), stride * axis.input);
            (position, tap) = (position / axis.output, tap / axis.kernel);
        }
        if is_inside {
            // What is left of `tap` counts the planes.
            let column = line * last.output + inside.start;
            visit(Segment { column, pixel: tap * stride + pixel, step: last.stride, len: inside.len() });
        }
    }
}
