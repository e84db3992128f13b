//! Reads a channels-last image of any rank at the points of a grid.

use super::axis::cubic;
use crate::Fault;
use crate::element::Real;

/// What lies outside the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    Zeros,
    Border,
    Reflection,
}

/// The image is `[batch, sizes…, channels]`, the grid `[batch, points, axes]` and the result `[batch, points,
/// channels]`. A point has its last axis first, and the image spans -1 to 1.
#[derive(Clone, Copy, Debug)]
pub struct Grid<'a> {
    pub sizes: &'a [usize],
    pub channels: usize,
    pub points: usize,
    pub padding: Padding,
    /// Whether -1 and 1 are the centres of the outer pixels, and not their edges.
    pub align_corners: bool,
}

impl Grid<'_> {
    /// The elements of one image.
    #[inline]
    pub fn image_len(&self) -> Result<usize, Fault> {
        if self.sizes.is_empty() || self.sizes.contains(&0) {
            return Err(Fault::new("an empty image cannot be sampled at {} points", &[self.points as i64]));
        }
        Ok(self.sizes.iter().product::<usize>() * self.channels)
    }

    /// A coordinate in pixels, near enough to the image for an `i64`.
    #[inline(always)]
    pub fn coordinate<T: Real>(&self, normalised: T, size: usize) -> T {
        let [size, half, far] = [size as f64, 0.5, 1e15].map(T::from_f64);
        let shifted = normalised + T::ONE;
        let x = if self.align_corners { shifted * half * (size - T::ONE) } else { (shifted * size - T::ONE) * half };
        x.lesser(far).greater(-far)
    }

    /// The pixels around a coordinate that are not zeros, with their weights, and how many they are.
    #[inline(always)]
    pub fn taps<T: Real, const TAPS: usize>(&self, normalised: T, size: usize) -> ([(usize, T); TAPS], usize) {
        let x = self.coordinate(normalised, size).to_f64();
        let below = x as i64 - i64::from((x as i64 as f64) > x);
        let (mut taps, mut found) = ([(0, T::ZERO); TAPS], 0);
        for tap in 0..TAPS as i64 {
            let index = below + tap + 1 - TAPS as i64 / 2;
            let distance = T::from_f64((x - index as f64).abs());
            if let Some(pixel) = self.pixel(index, size) {
                taps[found] = (pixel, if TAPS == 2 { T::ONE - distance } else { cubic(distance, T::from_f64(-0.75)) });
                found += 1;
            }
        }
        (taps, found)
    }

    /// The pixel that stands at `index`, unless that is a zero.
    #[inline(always)]
    fn pixel(&self, index: i64, size: usize) -> Option<usize> {
        let last = size as i64 - 1;
        match self.padding {
            _ if (0..=last).contains(&index) => Some(index as usize),
            Padding::Zeros => None,
            Padding::Border => Some(index.clamp(0, last) as usize),
            Padding::Reflection => {
                // Without aligned corners the mirror is past the outer pixel, which then appears twice.
                let doubled = i64::from(!self.align_corners);
                let period = (2 * (last + doubled)).max(1);
                let phase = index.rem_euclid(period);
                Some(if phase <= last { phase } else { period - doubled - phase } as usize)
            }
        }
    }
}

/// Each output is the pixel nearest to its point.
pub fn grid_nearest<T: bytemuck::Pod, G: Real>(how: &Grid, x: &[T], grid: &[G], y: &mut [T]) -> Result<(), Fault> {
    if y.is_empty() {
        return Ok(());
    }
    let (image_len, channels) = (how.image_len()?, how.channels);
    for (at, (pixel, point)) in y.chunks_exact_mut(channels).zip(grid.chunks_exact(how.sizes.len())).enumerate() {
        let place = how.sizes.iter().zip(point.iter().rev()).try_fold(0, |place, (&size, &normalised)| {
            Some(place * size + how.pixel(how.coordinate(normalised, size).round().to_f64() as i64, size)?)
        });
        match place {
            Some(place) => pixel.copy_from_slice(&x[at / how.points * image_len + place * channels..][..channels]),
            None => pixel.fill(T::zeroed()),
        }
    }
    Ok(())
}

/// Each output is interpolated from `TAPS` pixels along each axis: 2 is linear and 4 is cubic.
pub fn grid_sample<T: Real, const TAPS: usize>(how: &Grid, x: &[T], grid: &[T], y: &mut [T]) -> Result<(), Fault> {
    /// Interpolates in `x`, which starts at one channel, along the axes of `sizes`.
    fn sample<T: Real, const TAPS: usize>(how: &Grid, sizes: &[usize], point: &[T], x: &[T]) -> T {
        let Some((&size, inner)) = sizes.split_first() else { return x[0] };
        let (taps, found) = how.taps::<T, TAPS>(point[inner.len()], size);
        let stride = inner.iter().product::<usize>() * how.channels;
        let term = |&(index, weight): &(usize, T)| weight * sample::<T, TAPS>(how, inner, point, &x[index * stride..]);
        taps[..found].iter().map(term).fold(T::ZERO, T::plus)
    }

    if y.is_empty() {
        return Ok(());
    }
    let image_len = how.image_len()?;
    for (at, (pixel, point)) in y.chunks_exact_mut(how.channels).zip(grid.chunks_exact(how.sizes.len())).enumerate() {
        for (channel, y) in pixel.iter_mut().enumerate() {
            *y = sample::<T, TAPS>(how, how.sizes, point, &x[at / how.points * image_len + channel..]);
        }
    }
    Ok(())
}
