//! Pooling of few channels, with vectors along the width. A tensor that lies channels-first is planes of one channel.
//!
//! The lines of a window are first combined into one, and then the taps along that.

use sofie_base::element::unravel;
use sofie_base::packing::cache::LINE;

use super::{Pool, combine, counted};
use crate::kernels::gemm::tile::prefetch;
use crate::simd::{Kernel, MOST_LANES, Simd};

/// A pixel fits the narrowest vector.
const MOST_CHANNELS: usize = 4;
/// Floats of combined lines that are held at a time.
const ROOM: usize = 4096;
/// Vectors of a line, or lines, that are combined side by side.
const TOGETHER: usize = 4;

pub(super) fn suits(pool: &Pool) -> bool {
    let width = pool.axes[2];
    pool.channels <= MOST_CHANNELS && width.span(2) <= ROOM / MOST_CHANNELS && width.output > 1
}

/// Whole lines of the result, from line `first` on.
pub(super) struct OutputLines<'a, const AVERAGE: bool> {
    pub pool: &'a Pool,
    /// On each axis, the places that count towards a mean.
    pub bounds: [[isize; 2]; 3],
    pub input: &'a [f32],
    pub first: usize,
    pub output: &'a mut [f32],
}

impl<const AVERAGE: bool> OutputLines<'_, AVERAGE> {
    const IDENTITY: f32 = if AVERAGE { 0.0 } else { f32::NEG_INFINITY };

    /// Combines the input lines under the output at `[z, y]` into `to`, from their float `start` on.
    #[inline(always)]
    fn combine_lines<S: Simd>(&self, s: S, (image, [z, y]): (usize, [usize; 2]), start: usize, to: &mut [f32]) {
        let ([depth, height, width], channels) = (self.pool.axes, self.pool.channels);
        let (slices, lines, line_len) = (depth.taps(z), height.taps(y), width.input * channels);
        if slices.is_empty() || lines.is_empty() || to.is_empty() {
            return to.fill(Self::IDENTITY);
        }
        let corner =
            ((image * depth.input + depth.at(z, slices.start)) * height.input + height.at(y, lines.start)) * line_len;
        let steps = [depth.dilation.wrapping_mul(height.input * line_len), height.dilation.wrapping_mul(line_len)];
        for (at, to) in (corner + start..).step_by(TOGETHER * S::LANES).zip(to.chunks_mut(TOGETHER * S::LANES)) {
            let mut totals = self.vectors_at(s, at);
            for slice in 0..slices.len() {
                for line in usize::from(slice == 0)..lines.len() {
                    let vectors = self.vectors_at(s, at + slice * steps[0] + line * steps[1]);
                    for (total, x) in totals.iter_mut().zip(vectors) {
                        *total = combine::<S, AVERAGE>(s, *total, x);
                    }
                }
            }
            let is_whole = to.len() == TOGETHER * S::LANES;
            for (vector, total) in totals.into_iter().enumerate() {
                if is_whole || vector * S::LANES < to.len() {
                    s.store(&mut to[vector * S::LANES..], total);
                }
            }
        }
    }

    /// The inputs from `at` on, which may pass the end of their line. Past the end of all the input they are 0.
    #[inline(always)]
    fn vectors_at<S: Simd>(&self, s: S, at: usize) -> [S::F32; TOGETHER] {
        let (from, mut vectors) = (&self.input[at..], [s.zero(); TOGETHER]);
        if let Some(from) = from.get(..TOGETHER * S::LANES) {
            for line in (0..from.len()).step_by(LINE) {
                prefetch(from.as_ptr().wrapping_add(line + ROOM));
            }
            for (vector, x) in vectors.iter_mut().enumerate() {
                *x = s.load(&from[vector * S::LANES..]);
            }
        } else {
            for (vector, x) in vectors.iter_mut().enumerate() {
                *x = s.load(&from[from.len().min(vector * S::LANES)..]);
            }
        }
        vectors
    }

    /// Combines the taps along the width, for `V` vectors at the start of `N` lines that are `pitch` floats apart.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn combine_taps<S: Simd, const V: usize, const N: usize>(
        &self,
        s: S,
        held: &[f32],
        pitch: usize,
    ) -> [[S::F32; V]; N] {
        let (taps, apart) = (self.pool.axes[2].kernel, self.pool.axes[2].dilation * self.pool.channels);
        assert!(taps > 0 && (N - 1) * pitch + (taps - 1) * apart + V * S::LANES <= held.len());
        let mut totals = [[s.zero(); V]; N];
        // SAFETY: no read passes the last tap of the last line, which has just been checked.
        unsafe {
            for line in 0..N {
                for v in 0..V {
                    totals[line][v] = s.read(held.as_ptr().add(line * pitch + v * S::LANES));
                }
            }
            for tap in 1..taps {
                for line in 0..N {
                    for v in 0..V {
                        let x = s.read(held.as_ptr().add(line * pitch + tap * apart + v * S::LANES));
                        totals[line][v] = combine::<S, AVERAGE>(s, totals[line][v], x);
                    }
                }
            }
        }
        totals
    }

    /// A vector of windows from the start of each of `N` lines. With a stride, `order` picks them out of two vectors.
    #[inline(always)]
    fn windows<S: Simd, const N: usize>(
        &self,
        s: S,
        held: &[f32],
        pitch: usize,
        order: &[u32; MOST_LANES],
    ) -> [S::F32; N] {
        if self.pool.axes[2].stride == 1 {
            return self.combine_taps::<S, 1, N>(s, held, pitch).map(|[total]| total);
        }
        let mut totals = [s.zero(); N];
        for (total, pair) in totals.iter_mut().zip(self.combine_taps::<S, 2, N>(s, held, pitch)) {
            *total = s.shuffle(pair, order);
        }
        totals
    }
}

impl<const AVERAGE: bool> Kernel for OutputLines<'_, AVERAGE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (Pool { axes: [depth, height, width], channels, .. }, bounds) = (*self.pool, self.bounds);
        let (line_len, step) = (width.output * channels, width.stride * channels);
        // The windows of the pixels in a vector of results start within two vectors, and `order` picks them out.
        let pixels = (S::LANES / channels).min((2 * S::LANES - channels) / step + 1);
        let order: [u32; MOST_LANES] = core::array::from_fn(|lane| (lane / channels * step + lane % channels) as u32);
        let segment = ((ROOM / channels - width.span(1)) / width.stride + 1).min(width.output);
        let (lines, held_len) = (self.output.len() / line_len, width.span(segment) * channels);
        let band = ROOM / held_len;
        let mut held = [0.0; ROOM + 2 * MOST_LANES];
        for x in (0..width.output).step_by(segment) {
            let (count, start) = (segment.min(width.output - x), width.start(x));
            let inside = |at: isize| (at - start).clamp(0, width.span(count) as isize) as usize * channels;
            let (real, skipped) = (inside(0)..inside(width.input as isize), start.max(0) as usize * channels);
            // What is outside `real` is padding, and stays as it is for all the lines.
            held[..band.min(lines) * held_len].fill(Self::IDENTITY);
            for first in (0..lines).step_by(band) {
                let (mut image, [mut z, mut y]) = unravel(self.first + first, [depth.output, height.output]);
                let band = band.min(lines - first);
                for line in 0..band {
                    self.combine_lines(s, (image, [z, y]), skipped, &mut held[line * held_len..][real.clone()]);
                    (z, y) = if y + 1 == height.output { (z + 1, 0) } else { (z, y + 1) };
                    (image, z) = if z == depth.output { (image + 1, 0) } else { (image, z) };
                }
                for pixel in (0..count).step_by(pixels) {
                    let (lanes, mut counts) = (pixels.min(count - pixel) * channels, [1.0; MOST_LANES]);
                    if AVERAGE {
                        for (at, counts) in (x + pixel..).zip(counts[..lanes].chunks_exact_mut(channels)) {
                            counts.fill(counted(&width, bounds[2], at));
                        }
                    }
                    let (_, [mut z, mut y]) = unravel(self.first + first, [depth.output, height.output]);
                    let mut line = 0;
                    while line < band {
                        let from = &held[line * held_len + pixel * step..];
                        let (totals, done) = if band - line >= TOGETHER {
                            (self.windows::<S, TOGETHER>(s, from, held_len, &order), TOGETHER)
                        } else {
                            ([self.windows::<S, 1>(s, from, held_len, &order)[0]; TOGETHER], 1)
                        };
                        for mut results in totals.into_iter().take(done) {
                            if AVERAGE {
                                let area = counted(&depth, bounds[0], z) * counted(&height, bounds[1], y);
                                results = s.div(results, s.mul(s.splat(area), s.load(&counts)));
                                (z, y) = if y + 1 == height.output { (z + 1, 0) } else { (z, y + 1) };
                                z = if z == depth.output { 0 } else { z };
                            }
                            let at = (first + line) * line_len + (x + pixel) * channels;
                            s.store(&mut self.output[at..][..lanes], results);
                            line += 1;
                        }
                    }
                }
            }
        }
    }
}
