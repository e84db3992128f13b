//! Resizes the two middle axes of `[images, height, width, channels]`, which serves planes and channels-last alike.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::reference::sampling::{Filter, ResizeAxis, Rounding};

use super::Sample;
use crate::simd::words::{take, total, words};
use crate::simd::{Context, Cpu, Kernel, MOST_LANES, Simd};

/// What writing one element costs, in the unit of `Cpu::for_work`.
const WORK: usize = 8;
/// A pixel of up to this many channels is interpolated in one narrow vector, without masks.
const FEW_CHANNELS: usize = 4;

/// Each output is the nearest input, or `outside` where a crop leaves the image.
pub fn nearest<T: bytemuck::Pod + Send + Sync>(
    cx: &mut Context,
    x: &[T],
    axes: [ResizeAxis; 2],
    channels: usize,
    rounding: Rounding,
    outside: T,
    y: &mut [T],
) -> Result<(), Fault> {
    let ([in_height, height], [in_width, width]) = (axes[0].sizes()?, axes[1].sizes()?);
    if y.is_empty() || axes.iter().all(ResizeAxis::is_identity) {
        y.copy_from_slice(&x[..y.len()]);
        return Ok(());
    }
    let cpu = cx.cpu.for_work(y.len().saturating_mul(WORK));
    let (rows, columns) = cx.scratch::<usize>(height + width)?.split_at_mut(height);
    let (rows_inside, inside) = (axes[0].nearest(rounding, rows), axes[1].nearest(rounding, columns));
    let (rows, columns) = (&*rows, &columns[inside.clone()]);
    let is_whole = rows_inside.len() == height && inside.len() == width;
    let is_gentle = || columns.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) <= 2);
    if size_of::<T>() == 4 && align_of::<T>() == 4 && channels == 1 && is_whole && is_gentle() {
        let (x, y) = (bytemuck::cast_slice(x), bytemuck::cast_slice_mut(y));
        shuffle_rows(cpu, x, [in_height, in_width], [rows, columns], y);
        return Ok(());
    }
    let (in_len, len) = (in_width * channels, width * channels);
    cpu.for_each_chunk(y, len, &mut [(); 0], &|first, y, _| {
        let (mut image, mut row, mut previous) = (first / height, first % height, None);
        for start in (0..y.len()).step_by(len) {
            let source = rows_inside.contains(&row).then(|| image * in_height + rows[row]);
            match source {
                None => y[start..][..len].fill(outside),
                Some(_) if source == previous => y.copy_within(start - len..start, start),
                Some(source) => {
                    let (x, y) = (&x[source * in_len..][..in_len], &mut y[start..][..len]);
                    let y = within(y, &inside, channels, outside);
                    gather_pixels(x, columns, channels, y);
                }
            }
            previous = source;
            (image, row) = if row + 1 == height { (image + 1, 0) } else { (image, row + 1) };
        }
    });
    Ok(())
}

/// [`nearest`] for planes of words. `columns` ascends by at most 2, so each vector of results lies within two of a row.
fn shuffle_rows(cpu: Cpu, x: &[f32], in_size: [usize; 2], [rows, columns]: [&[usize]; 2], y: &mut [f32]) {
    cpu.for_each_chunk(y, columns.len(), &mut [(); 0], &|first, y, _| {
        cpu.isa.run(ShuffledRows { x, in_size, rows, columns, first, y });
    });
}

/// For each lane of a vector of results, how far its source is from that of the first.
type Order = [u32; MOST_LANES];

struct ShuffledRows<'a> {
    x: &'a [f32],
    in_size: [usize; 2],
    rows: &'a [usize],
    columns: &'a [usize],
    first: usize,
    y: &'a mut [f32],
}

impl Kernel for ShuffledRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        /// Vectors of a row whose orders of lanes are worked out at a time, and then serve all the rows.
        const VECTORS: usize = 32;
        let Self { x, in_size: [in_height, in_width], rows, columns, first, y } = self;
        let mut orders = [[0; MOST_LANES]; VECTORS];
        for (column, sources) in (0..).step_by(VECTORS * S::LANES).zip(columns.chunks(VECTORS * S::LANES)) {
            let mut needs_two = false;
            for (order, sources) in orders.iter_mut().zip(sources.chunks(S::LANES)) {
                for (lane, source) in order.iter_mut().zip(sources) {
                    *lane = (source - sources[0]) as u32;
                }
                needs_two |= order[sources.len() - 1] as usize >= S::LANES;
            }
            let (mut image, mut row) = (first / rows.len(), first % rows.len());
            // The first float of the source of the row before, and what became of it.
            let mut previous: (usize, &[f32]) = (usize::MAX, &[]);
            for y in y.chunks_exact_mut(columns.len()) {
                let (start, y) = ((image * in_height + rows[row]) * in_width, &mut y[column..][..sources.len()]);
                if start == previous.0 {
                    y.copy_from_slice(previous.1);
                } else if needs_two {
                    shuffle_row::<S, 2>(s, &x[start..], sources, &orders, y);
                } else {
                    shuffle_row::<S, 1>(s, &x[start..], sources, &orders, y);
                }
                previous = (start, y);
                (image, row) = if row + 1 == rows.len() { (image + 1, 0) } else { (image, row + 1) };
            }
        }
    }
}

/// Sets `y` to the floats of `x` at `sources`. Those of each vector lie within `V` vectors, in one of the `orders`.
#[inline(always)]
fn shuffle_row<S: Simd, const V: usize>(s: S, x: &[f32], sources: &[usize], orders: &[Order], y: &mut [f32]) {
    let (mut vectors, mut sources) = (y.chunks_exact_mut(S::LANES), sources.chunks_exact(S::LANES));
    let whole = vectors.len();
    for ((y, sources), order) in (&mut vectors).zip(&mut sources).zip(orders) {
        s.store(y, shuffled::<S, V>(s, &x[sources[0]..], order));
    }
    if let Some(&source) = sources.remainder().first() {
        s.store(vectors.into_remainder(), shuffled::<S, V>(s, &x[source..], &orders[whole]));
    }
}

#[inline(always)]
fn shuffled<S: Simd, const V: usize>(s: S, x: &[f32], order: &Order) -> S::F32 {
    let first = s.load(x);
    let second = if V == 1 { first } else { s.load(x.get(S::LANES..).unwrap_or_default()) };
    s.shuffle([first, second], order)
}

fn gather_pixels<T: Copy>(x: &[T], columns: &[usize], channels: usize, y: &mut [T]) {
    if channels == 1 {
        return y.iter_mut().zip(columns).for_each(|(y, &column)| *y = x[column]);
    }
    for (pixel, &column) in y.chunks_exact_mut(channels).zip(columns) {
        pixel.copy_from_slice(&x[column * channels..][..channels]);
    }
}

/// Fills a row with `outside` but for the pixels of `inside`, which it gives.
#[inline(always)]
fn within<'a, T: Copy>(row: &'a mut [T], inside: &Range<usize>, channels: usize, outside: T) -> &'a mut [T] {
    row[..inside.start * channels].fill(outside);
    row[inside.end * channels..].fill(outside);
    &mut row[inside.start * channels..inside.end * channels]
}

/// An element of an image that is interpolated in `T`.
pub trait Source<T>: Copy + Into<T> + Sync {
    /// The elements, unless they have to be converted.
    fn as_samples(_: &[Self]) -> Option<&[T]> {
        None
    }
}

impl<T: Sample> Source<T> for T {
    fn as_samples(x: &[T]) -> Option<&[T]> {
        Some(x)
    }
}

impl Source<f32> for u8 {}
impl Source<f32> for i8 {}

/// Each output is a weighted sum of inputs, or `outside` where a crop leaves the image.
pub fn interpolate<X: Source<T>, T: Sample>(
    cx: &mut Context,
    x: &[X],
    axes: [ResizeAxis; 2],
    channels: usize,
    filter: Filter,
    outside: T,
    y: &mut [T],
) -> Result<(), Fault> {
    let ([in_height, height], [in_width, width]) = (axes[0].sizes()?, axes[1].sizes()?);
    if y.is_empty() || axes.iter().all(ResizeAxis::is_identity) {
        let x = &x[..y.len()];
        y.iter_mut().zip(x).for_each(|(y, &x)| *y = x.into());
        return Ok(());
    }
    let cpu = cx.cpu.for_work(y.len().saturating_mul(2 * WORK));
    let taps = axes.map(|axis| axis.taps(&filter));
    let lens = [height.saturating_mul(taps[0]), width.saturating_mul(taps[1])];
    let slots = taps[0].min(in_height);
    // Rows are blended on whole vectors, and few channels along the width are not. So the fewer rows get the second.
    let by_width_first = X::as_samples(x).filter(|_| channels > FEW_CHANNELS || height >= in_height);
    let ring = if by_width_first.is_some() { slots.saturating_mul(width * channels) } else { in_width * channels };
    let own = total([words::<T>(ring), words::<usize>(taps[0])]).saturating_mul(cpu.threads());
    let tables = lens.map(|len| total([words::<usize>(len), words::<T>(len)]));
    let mut scratch = cx.scratch::<u64>(total([tables[0], tables[1], own]))?;
    let [rows, columns] = [(0, 1), (1, channels)].map(|(at, stride)| {
        let (places, weights) = (take::<usize>(&mut scratch, lens[at]), take(&mut scratch, lens[at]));
        let inside = axes[at].weights(&filter, places, weights);
        places[inside.start * taps[at]..inside.end * taps[at]].iter_mut().for_each(|place| *place *= stride);
        AxisTaps { taps: taps[at], inside, places, weights }
    });
    let plan = &Resize { rows, columns, in_height, height, in_len: in_width * channels, width, channels, outside };
    cpu.for_each_chunk(y, width * channels, scratch, &|first, y, mut scratch| {
        let (ring, places) = (take(&mut scratch, ring), take(&mut scratch, taps[0]));
        match by_width_first {
            Some(x) => cpu.isa.run(ResizedRows { plan, x, first, y, ring, slots, places }),
            None => cpu.isa.run(BlendedRows { plan, x, first, y, blended: ring }),
        }
    });
    Ok(())
}

/// The inputs and weights of each output of one axis.
struct AxisTaps<'a, T> {
    taps: usize,
    inside: Range<usize>,
    places: &'a [usize],
    weights: &'a [T],
}

struct Resize<'a, T> {
    rows: AxisTaps<'a, T>,
    columns: AxisTaps<'a, T>,
    in_height: usize,
    height: usize,
    /// The elements of a row of the input.
    in_len: usize,
    width: usize,
    channels: usize,
    outside: T,
}

/// A run of output rows. Each input row is resized once, into slot `row % slots` of the ring.
struct ResizedRows<'a, T> {
    plan: &'a Resize<'a, T>,
    x: &'a [T],
    first: usize,
    y: &'a mut [T],
    ring: &'a mut [T],
    slots: usize,
    places: &'a mut [usize],
}

impl<T: Sample> Kernel for ResizedRows<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { plan, x, first, y, ring, slots, places } = self;
        let Resize { rows, columns, height, channels, .. } = plan;
        let (len, taps) = (columns.inside.len() * channels, rows.taps);
        let (mut image, mut row, mut held) = (first / height, first % height, 0..0);
        // The slot of input row `held.start`, which saves a division for each tap.
        let mut start = 0;
        for y in y.chunks_exact_mut(plan.width * channels) {
            if rows.inside.contains(&row) {
                let (sources, weights) = (&rows.places[row * taps..][..taps], &rows.weights[row * taps..][..taps]);
                let top = image * plan.in_height;
                let wanted = top + sources[0]..top + sources[taps - 1] + 1;
                let wrapped = |slot: usize| if slot < slots { slot } else { slot - slots };
                if wanted != held {
                    start = wanted.start % slots;
                    for (i, source) in wanted.clone().enumerate() {
                        if !held.contains(&source) {
                            let resized = &mut ring[wrapped(start + i) * len..][..len];
                            plan.resize_row(s, &x[source * plan.in_len..][..plan.in_len], resized);
                        }
                    }
                    held = wanted;
                }
                for (place, source) in places.iter_mut().zip(sources) {
                    *place = wrapped(start + source - sources[0]) * len;
                }
                let y = within(y, &columns.inside, *channels, plan.outside);
                match (&*places, weights) {
                    (&[a, b], &[u, v]) => T::blend::<S, false>(s, y, ring, &[a, b], &[u, v]),
                    _ => T::blend::<S, false>(s, y, ring, places, weights),
                }
            } else {
                y.fill(plan.outside);
            }
            (image, row) = if row + 1 == *height { (image + 1, 0) } else { (image, row + 1) };
        }
    }
}

/// A run of output rows. The input rows of each are blended into one, which is then resized.
struct BlendedRows<'a, X, T> {
    plan: &'a Resize<'a, T>,
    x: &'a [X],
    first: usize,
    y: &'a mut [T],
    blended: &'a mut [T],
}

impl<X: Source<T>, T: Sample> Kernel for BlendedRows<'_, X, T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { plan, x, first, y, blended } = self;
        let Resize { rows, columns, height, channels, in_len, .. } = plan;
        for (line, y) in (first..).zip(y.chunks_exact_mut(plan.width * channels)) {
            let (image, row) = (line / height, line % height);
            if !rows.inside.contains(&row) {
                y.fill(plan.outside);
                continue;
            }
            for tap in 0..rows.taps {
                let (source, weight) = (rows.places[row * rows.taps + tap], rows.weights[row * rows.taps + tap]);
                let pairs = blended.iter_mut().zip(&x[(image * plan.in_height + source) * in_len..][..*in_len]);
                if tap == 0 {
                    pairs.for_each(|(sum, &x)| *sum = weight * x.into());
                } else {
                    pairs.for_each(|(sum, &x)| *sum = *sum + weight * x.into());
                }
            }
            plan.resize_row(s, blended, within(y, &columns.inside, *channels, plan.outside));
        }
    }
}

impl<T: Sample> Resize<'_, T> {
    #[inline(always)]
    fn resize_row<S: Simd>(&self, s: S, x: &[T], y: &mut [T]) {
        // A constant count unrolls the sums.
        match self.columns.taps {
            2 => self.resize_row_by(s, 2, x, y),
            4 => self.resize_row_by(s, 4, x, y),
            taps => self.resize_row_by(s, taps, x, y),
        }
    }

    #[inline(always)]
    fn resize_row_by<S: Simd>(&self, s: S, taps: usize, x: &[T], y: &mut [T]) {
        let AxisTaps { inside, places, weights, .. } = &self.columns;
        let skipped = inside.start * taps;
        let sums = places[skipped..].chunks_exact(taps).zip(weights[skipped..].chunks_exact(taps));
        if self.channels == 1 {
            for (y, (places, weights)) in y.iter_mut().zip(sums) {
                *y = (1..taps).fold(weights[0] * x[places[0]], |sum, tap| sum + weights[tap] * x[places[tap]]);
            }
        } else if self.channels <= FEW_CHANNELS {
            for (at, (places, weights)) in (0..y.len()).step_by(self.channels).zip(sums) {
                // The next pixel overwrites the spare channels. Only the last of a row have no room for them.
                if at + FEW_CHANNELS <= y.len() && places.iter().all(|place| place + FEW_CHANNELS <= x.len()) {
                    y[at..][..FEW_CHANNELS].copy_from_slice(&blend_pixel::<T, FEW_CHANNELS>(x, places, weights));
                } else {
                    for (channel, y) in y[at..][..self.channels].iter_mut().enumerate() {
                        [*y] = blend_pixel(&x[channel..], places, weights);
                    }
                }
            }
        } else {
            for (pixel, (places, weights)) in y.chunks_exact_mut(self.channels).zip(sums) {
                T::blend::<S, false>(s, pixel, x, places, weights);
            }
        }
    }
}

/// The weighted sum of the `N` channels at each of the places.
#[inline(always)]
fn blend_pixel<T: Sample, const N: usize>(x: &[T], places: &[usize], weights: &[T]) -> [T; N] {
    let mut sums = [T::ZERO; N];
    for (&place, &weight) in places.iter().zip(weights) {
        for (sum, &x) in sums.iter_mut().zip(&x[place..][..N]) {
            *sum = *sum + weight * x;
        }
    }
    sums
}
