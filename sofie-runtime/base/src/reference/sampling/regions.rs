//! Pools boxes of a channels-last image into a fixed number of bins each.

use core::ops::Range;

use crate::Fault;
use crate::element::{Real, unravel};

/// The image is `[batch, height, width, channels]`, and the result `[boxes, bins[0], bins[1], channels]`.
#[derive(Clone, Copy, Debug)]
pub struct Regions {
    pub image: [usize; 4],
    pub bins: [usize; 2],
    /// Pixels of the image for each unit of the boxes.
    pub scale: f32,
}

/// Past this many samples along a bin, `f32` cannot tell them apart.
const MOST_SAMPLES: usize = 1 << 24;

impl Regions {
    /// The image that a box is in.
    pub fn image<'a, T>(&self, x: &'a [T], index: i64) -> Result<&'a [T], Fault> {
        let [batch, height, width, channels] = self.image;
        match usize::try_from(index).ok().filter(|&index| index < batch) {
            Some(index) => Ok(&x[index * height * width * channels..][..height * width * channels]),
            None => Err(Fault::new("a box is in image {}, but the batch has {}", &[index, batch as i64])),
        }
    }

    /// The elements of one box's result.
    #[inline]
    pub fn box_len(&self) -> usize {
        self.bins[0] * self.bins[1] * self.image[3]
    }

    /// The height and the width of box number `at` of [`roi_align`].
    pub fn sides<T: Real>(
        &self,
        boxes: &[T],
        at: usize,
        ratio: usize,
        half_pixel: bool,
    ) -> Result<[Side<T>; 2], Fault> {
        let [x1, y1, x2, y2] = boxes.as_chunks::<4>().0[at].map(|edge| edge * T::from_f64(self.scale.into()));
        let spans = [(y1, y2, self.bins[0], self.image[1]), (x1, x2, self.bins[1], self.image[2])];
        let sides = spans.map(|span| Side::new(span, ratio, half_pixel));
        if sides.iter().any(|side| side.samples > MOST_SAMPLES) {
            return Err(Fault::new("box {} has over {} samples along a bin", &[at as i64, MOST_SAMPLES as i64]));
        }
        Ok(sides)
    }
}

/// ONNX's `RoiAlign`. A box is `[x1, y1, x2, y2]`. A bin has `ratio` samples each way, or with 0 one for each pixel.
pub fn roi_align<T: Real>(
    how: &Regions,
    (ratio, half_pixel, max): (usize, bool, bool),
    x: &[T],
    boxes: &[T],
    images: &[i64],
    y: &mut [T],
) -> Result<(), Fault> {
    let [_, _, width, channels] = how.image;
    for (at, &image) in images.iter().enumerate() {
        let (x, [tall, wide]) = (how.image(x, image)?, how.sides(boxes, at, ratio, half_pixel)?);
        let samples = tall.samples.saturating_mul(wide.samples).max(1);
        for (index, y) in y[at * how.box_len()..][..how.box_len()].iter_mut().enumerate() {
            let (row, [column, channel]) = unravel(index, [wide.bins, channels]);
            let (mut sum, mut peak, mut inside) = (T::ZERO, T::LOWEST, 0);
            for (rows, by_row) in tall.near(row).filter_map(|sample| tall.taps(row, sample)) {
                for (columns, by_column) in wide.near(column).filter_map(|sample| wide.taps(column, sample)) {
                    for [i, j] in [[0, 0], [0, 1], [1, 0], [1, 1]] {
                        let corner = by_row[i] * by_column[j] * x[(rows[i] * width + columns[j]) * channels + channel];
                        (sum, peak) = (sum + corner, peak.greater(corner));
                    }
                    inside += 1;
                }
            }
            // A sample outside the image counts as 0.
            let peak = if inside < samples { peak.greater(T::ZERO) } else { peak };
            *y = if max { peak } else { sum / T::from_f64(samples as f64) };
        }
    }
    Ok(())
}

/// The height or the width of a box.
pub struct Side<T> {
    start: T,
    bin: T,
    pub bins: usize,
    /// The samples along each bin.
    pub samples: usize,
    /// That of the image.
    pub size: usize,
}

impl<T: Real> Side<T> {
    fn new((start, end, bins, size): (T, T, usize, usize), ratio: usize, half_pixel: bool) -> Self {
        let shift = T::from_f64(if half_pixel { 0.5 } else { 0.0 });
        let (start, end) = (start - shift, end - shift);
        let bin = if half_pixel { end - start } else { (end - start).greater(T::ONE) } / T::from_f64(bins as f64);
        Self { start, bin, bins, samples: if ratio > 0 { ratio } else { bin.ceil().to_f64() as usize }, size }
    }

    /// Samples of a bin that include all those in the image, so that a vast box takes no longer than the image does.
    #[inline(always)]
    pub fn near(&self, bin: usize) -> Range<usize> {
        let (start, step) =
            (self.start.to_f64() + bin as f64 * self.bin.to_f64(), self.bin.to_f64() / self.samples as f64);
        if step >= 0.5 {
            ((-3.0 - start) / step) as usize..(((self.size as f64 + 3.0 - start) / step) as usize).min(self.samples)
        } else {
            0..self.samples
        }
    }

    /// The two pixels around a sample and their weights, unless it is outside the image.
    #[inline(always)]
    pub fn taps(&self, bin: usize, sample: usize) -> Option<([usize; 2], [T; 2])> {
        let number = |count: usize| T::from_f64(count as f64);
        let within = (number(sample) + T::from_f64(0.5)) * self.bin / number(self.samples);
        let (x, last) = (self.start + number(bin) * self.bin + within, self.size.checked_sub(1)?);
        if x < -T::ONE || x > number(self.size) {
            return None;
        }
        let x = x.greater(T::ZERO).lesser(number(last));
        let below = (x.to_f64() as usize).min(last);
        Some(([below, (below + 1).min(last)], [T::ONE - (x - number(below)), x - number(below)]))
    }
}

/// ONNX's `MaxRoiPool`. A box is `[image, x1, y1, x2, y2]`, and includes its last pixel. An empty bin gives 0.
pub fn roi_max<T: Real>(how: &Regions, x: &[T], boxes: &[T], y: &mut [T]) -> Result<(), Fault> {
    let [_, height, width, channels] = how.image;
    for (y, [image, edges @ ..]) in y.chunks_exact_mut(how.box_len().max(1)).zip(boxes.as_chunks::<5>().0) {
        let x = how.image(x, image.to_f64() as i64)?;
        let [x1, y1, x2, y2] = edges.map(|edge| libm::round((edge * T::from_f64(how.scale.into())).to_f64()));
        let span = |start: f64, end: f64, bin: usize, bins: usize, size: usize| {
            let step = (end - start + 1.0).max(1.0) as f32 / bins as f32;
            let edges = [Real::floor(bin as f32 * step), Real::ceil((bin + 1) as f32 * step)];
            let [first, end] = edges.map(|edge| ((f64::from(edge) + start) as usize).min(size));
            first..end
        };
        for (bin, pixel) in y.chunks_exact_mut(channels).enumerate() {
            let rows = span(y1, y2, bin / how.bins[1], how.bins[0], height);
            let columns = span(x1, x2, bin % how.bins[1], how.bins[1], width);
            pixel.fill(if rows.is_empty() || columns.is_empty() { T::ZERO } else { T::LOWEST });
            for place in rows.flat_map(|row| columns.clone().map(move |column| (row * width + column) * channels)) {
                pixel.iter_mut().zip(&x[place..]).for_each(|(y, &x)| *y = y.greater(x));
            }
        }
    }
    Ok(())
}
