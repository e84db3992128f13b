//! Samples an image at the points of a grid, a vector of channels at a time.

use sofie_base::Fault;
use sofie_base::reference::sampling::Grid;

use super::Sample;
use crate::simd::words::{take, total, words};
use crate::simd::{Context, Kernel, Simd};

/// Each output is interpolated from `TAPS` pixels along each axis: 2 is linear and 4 is cubic.
pub fn grid_sample<T: Sample, const TAPS: usize>(
    cx: &mut Context,
    how: &Grid,
    x: &[T],
    grid: &[T],
    y: &mut [T],
) -> Result<(), Fault> {
    if y.is_empty() {
        return Ok(());
    }
    let (image_len, corners) = (how.image_len()?, TAPS.saturating_pow(how.sizes.len() as u32));
    let cpu = cx.cpu.for_work((y.len() + 16 * grid.len()).saturating_mul(corners).saturating_mul(4));
    let own = total([words::<usize>(corners), words::<T>(corners)]);
    cpu.for_each_chunk(
        y,
        how.channels,
        cx.scratch::<u64>(own.saturating_mul(cpu.threads()))?,
        &|first, y, mut scratch| {
            let (places, weights) = (take(&mut scratch, corners), take(&mut scratch, corners));
            cpu.isa.run(Points::<T, TAPS> { how, x, image_len, grid, first, y, places, weights });
        },
    );
    Ok(())
}

struct Points<'a, T, const TAPS: usize> {
    how: &'a Grid<'a>,
    x: &'a [T],
    image_len: usize,
    grid: &'a [T],
    first: usize,
    y: &'a mut [T],
    places: &'a mut [usize],
    weights: &'a mut [T],
}

impl<T: Sample, const TAPS: usize> Kernel for Points<'_, T, TAPS> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { how, x, image_len, grid, first, y, places, weights } = self;
        let points = grid[first * how.sizes.len()..].chunks_exact(how.sizes.len());
        let (mut image, mut left) = (first / how.points, how.points - first % how.points);
        for (pixel, point) in y.chunks_exact_mut(how.channels).zip(points) {
            // Each axis multiplies the corners so far by its own taps.
            let (mut count, mut stride) = (1, how.channels);
            (places[0], weights[0]) = (image * image_len, T::ONE);
            for (&size, &normalised) in how.sizes.iter().rev().zip(point) {
                let (taps, found) = how.taps::<T, TAPS>(normalised, size);
                for (tap, &(index, weight)) in taps[..found].iter().enumerate().rev() {
                    for corner in 0..count {
                        places[tap * count + corner] = places[corner] + index * stride;
                        weights[tap * count + corner] = weights[corner] * weight;
                    }
                }
                (count, stride) = (count * found, stride * size);
            }
            T::blend::<S, false>(s, pixel, x, &places[..count], &weights[..count]);
            (image, left) = if left == 1 { (image + 1, how.points) } else { (image, left - 1) };
        }
    }
}
