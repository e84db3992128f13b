//! `RoiAlign`, a vector of channels at a time.

use sofie_base::Fault;
use sofie_base::reference::sampling::{Regions, Side};

use super::Sample;
use crate::simd::{Cpu, Kernel, Simd};

/// [`roi_align`](sofie_base::reference::sampling::roi_align), with the boxes shared among threads.
pub fn roi_align<T: Sample>(
    cpu: Cpu,
    how: &Regions,
    (ratio, half_pixel, max): (usize, bool, bool),
    x: &[T],
    boxes: &[T],
    images: &[i64],
    y: &mut [T],
) -> Result<(), Fault> {
    let sides = |at: usize| how.sides(boxes, at, ratio, half_pixel);
    for (at, &image) in images.iter().enumerate() {
        how.image(x, image)?;
        sides(at)?;
    }
    let cpu = cpu.for_work(y.len().saturating_mul(64));
    cpu.for_each_chunk(y, how.box_len(), &mut [(); 0], &|first, y, _| {
        for (at, y) in (first..).zip(y.chunks_exact_mut(how.box_len())) {
            if let (Ok(x), Ok(sides)) = (how.image(x, images[at]), sides(at)) {
                cpu.isa.run(Bins { x, sides, channels: how.image[3], max, y });
            }
        }
    });
    Ok(())
}

struct Bins<'a, T> {
    x: &'a [T],
    sides: [Side<T>; 2],
    channels: usize,
    max: bool,
    y: &'a mut [T],
}

impl<T: Sample> Kernel for Bins<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { x, sides: [tall, wide], channels, max, y } = self;
        let samples = tall.samples.saturating_mul(wide.samples).max(1);
        let share = if max { T::ONE } else { T::from_f64(1.0 / samples as f64) };
        for (bin, pixel) in y.chunks_exact_mut(channels).enumerate() {
            let (bin, mut seen) = ([bin / wide.bins, bin % wide.bins], 0);
            pixel.fill(if max { T::LOWEST } else { T::ZERO });
            for row in tall.near(bin[0]) {
                let Some((rows, by_row)) = tall.taps(bin[0], row) else { continue };
                for column in wide.near(bin[1]) {
                    let Some((columns, by_column)) = wide.taps(bin[1], column) else { continue };
                    let places = [0, 1, 2, 3].map(|i| (rows[i / 2] * wide.size + columns[i % 2]) * channels);
                    let weights = [0, 1, 2, 3].map(|i| by_row[i / 2] * by_column[i % 2] * share);
                    if max {
                        // ONNX takes the largest weighted corner, not the largest sample.
                        for (place, weight) in places.into_iter().zip(weights) {
                            pixel.iter_mut().zip(&x[place..]).for_each(|(y, &x)| *y = y.greater(weight * x));
                        }
                    } else {
                        T::blend::<S, true>(s, pixel, x, &places, &weights);
                    }
                    seen += 1;
                }
            }
            if max && seen < samples {
                pixel.iter_mut().for_each(|y| *y = y.greater(T::ZERO));
            }
        }
    }
}
