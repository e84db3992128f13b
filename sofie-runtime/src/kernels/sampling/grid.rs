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
            let start = image * image_len;
            (image, left) = if left == 1 { (image + 1, how.points) } else { (image, left - 1) };
            if TAPS == 2
                && let Some((places, weights)) = square_inside(how, point, start)
            {
                match pixel {
                    [only] => *only = (0..4).fold(T::ZERO, |sum, corner| sum + weights[corner] * x[places[corner]]),
                    _ => T::blend::<S, false>(s, pixel, x, &places, &weights),
                }
                continue;
            }
            // Each axis multiplies the corners so far by its own taps.
            let (mut count, mut stride) = (1, how.channels);
            (places[0], weights[0]) = (start, T::ONE);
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
        }
    }
}

/// The places and the weights of the four pixels around a point, if the image has two axes and holds them all. The
/// image's first element is at `start`.
#[inline(always)]
fn square_inside<T: Sample>(how: &Grid, point: &[T], start: usize) -> Option<([usize; 4], [T; 4])> {
    let (&[height, width], &[across, down]) = (how.sizes, point) else { return None };
    let [x, y] = [how.coordinate(across, width), how.coordinate(down, height)];
    let [column, row] = [x.to_f64() as i64, y.to_f64() as i64];
    if !((x >= T::ZERO) & (y >= T::ZERO) & (column < width as i64 - 1) & (row < height as i64 - 1)) {
        return None;
    }
    let [right, lower] = [x - T::from_f64(column as f64), y - T::from_f64(row as f64)];
    let [left, upper] = [T::ONE - right, T::ONE - lower];
    let (first, line) = (start + (row as usize * width + column as usize) * how.channels, width * how.channels);
    let places = [first, first + how.channels, first + line, first + line + how.channels];
    Some((places, [left * upper, right * upper, left * lower, right * lower]))
}
