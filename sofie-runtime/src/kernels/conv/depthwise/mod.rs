//! Convolution in which each channel is a group of its own, or a group has only a few. Vectors run along the filters.

pub(super) mod int8;
pub(super) mod run;
mod square;

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::depthwise::{MOST_FILTERS, is_one_to_one, packed_len, suits};

use super::memory::{Operands, vector_at, wanted_tasks, write};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Context, Isa, Kernel, MOST_LANES, Simd};
use run::{Adjacent, PIXELS, PixelRun, Shuffled, Vectors};

/// `output = epilogue(input ⋆ weights)`
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let weights = (packed, suits(conv).then(|| packed_len(conv)));
    let linear = Epilogue { activation: None, ..epilogue };
    let Some(mut operands) = Operands::checked(conv, input, weights, &linear, output)? else { return Ok(()) };
    operands.finish.activation = epilogue.activation;
    let (cpu, runs) = (cx.cpu.for_work(conv.work().saturating_mul(3)), runs(conv));
    let share = runs.div_ceil(wanted_tasks(cpu));
    cpu.parallel(runs.div_ceil(share), &|_, task| {
        // SAFETY: the operands fit the layer, and the tasks' runs are disjoint.
        unsafe { part(cpu.isa, conv, &operands, task * share..runs.min((task + 1) * share)) }
    });
    Ok(())
}

/// How many runs of neighbours the output has. For a window of 3 × 3, a run is a whole line.
pub(super) fn runs(conv: &Conv) -> usize {
    if square::suits(conv) { conv.batch * conv.axes[1].output } else { PixelRun::count(conv) }
}

/// Computes some runs on this thread.
///
/// # Safety
/// This method suits the layer, the operands fit it, and no other thread touches these runs of the output.
pub(super) unsafe fn part(isa: Isa, conv: &Conv, operands: &Operands, runs: Range<usize>) {
    /// Floats of results that are activated together.
    const BAND: usize = 16 * 1024;
    let Some(activation) = operands.finish.activation else { return convolve(isa, conv, operands, runs) };
    let (width, filters) = (conv.axes[2].output, conv.groups * conv.filters);
    let pixels = if square::suits(conv) { width } else { PIXELS };
    let start = |run: usize| (run / width.div_ceil(pixels) * width + run % width.div_ceil(pixels) * pixels) * filters;
    let band = BAND.div_ceil(pixels * filters);
    for first in runs.clone().step_by(band) {
        let end = runs.end.min(first + band);
        convolve(isa, conv, operands, first..end);
        // SAFETY: these runs are this thread's, and their results follow each other.
        unsafe { activation.apply_to_rows(isa, operands.output.add(start(first)), [1, start(end) - start(first)], 0) };
    }
}

/// [`part`] without the activation. Only that function calls it.
fn convolve(isa: Isa, conv: &Conv, operands: &Operands, runs: Range<usize>) {
    let width = conv.axes[2];
    match (width.kernel, width.stride, width.dilation) {
        (3, 1, 1) if !is_one_to_one(conv) => isa.run(GroupedLoop::<3, 1>(conv, *operands, runs)),
        _ if !is_one_to_one(conv) => isa.run(GroupedLoop::<0, 0>(conv, *operands, runs)),
        (_, 1, _) if square::suits(conv) => isa.run(square::Lines::<1>(conv, *operands, runs)),
        _ if square::suits(conv) => isa.run(square::Lines::<2>(conv, *operands, runs)),
        (3, 1, 1) => isa.run(DepthwiseLoop::<3, 1>(conv, *operands, runs)),
        (5, 1, 1) => isa.run(DepthwiseLoop::<5, 1>(conv, *operands, runs)),
        (5, 2, 1) => isa.run(DepthwiseLoop::<5, 2>(conv, *operands, runs)),
        (7, 1, 1) => isa.run(DepthwiseLoop::<7, 1>(conv, *operands, runs)),
        _ => isa.run(DepthwiseLoop::<0, 0>(conv, *operands, runs)),
    }
}

/// Runs of a layer whose operands have been checked. `K` and `STRIDE` are as for [`PixelRun::add`].
struct DepthwiseLoop<'a, const K: usize, const STRIDE: usize>(&'a Conv, Operands, Range<usize>);

impl<const K: usize, const STRIDE: usize> Kernel for DepthwiseLoop<'_, K, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        /// Runs that pass one vector of channels before the next, so that its weights and inputs stay in the cache.
        const BAND: usize = 16;
        let DepthwiseLoop(conv, operands, runs) = self;
        let channels = conv.groups;
        for first in runs.clone().step_by(BAND) {
            let mut band = [const { None }; BAND];
            for (run, index) in band.iter_mut().zip(first..runs.end) {
                *run = Some(PixelRun::new(conv, index));
            }
            for channel in (0..channels).step_by(S::LANES) {
                let (channel, lanes) = vector_at::<S>(channel, channels);
                // SAFETY: the layer has these channels, and the runs are this thread's.
                unsafe {
                    // A masked load takes the place of a multiply-add, and a constant count needs no mask.
                    if lanes == S::LANES {
                        Self::vector(s, &operands, &band, [channel, S::LANES, channels]);
                    } else {
                        Self::vector(s, &operands, &band, [channel, lanes, channels]);
                    }
                }
            }
        }
    }
}

impl<const K: usize, const STRIDE: usize> DepthwiseLoop<'_, K, STRIDE> {
    /// Computes `lanes` of the `channels`, from `channel` on, in each of the runs.
    ///
    /// # Safety
    /// The layer has these channels, and the runs are this thread's.
    #[inline(always)]
    unsafe fn vector<S: Simd>(s: S, operands: &Operands, runs: &[Option<PixelRun>], place: [usize; 3]) {
        let [channel, lanes, channels] = place;
        let first = operands.input.wrapping_add(channel);
        let input = Vectors { first, stride: channels, channels: Adjacent(lanes) };
        let weights = Vectors { first: operands.weights.wrapping_add(channel), ..input };
        for run in runs.iter().flatten() {
            // SAFETY: the layer has these channels, and the pixels are in this run.
            unsafe {
                let mut sums = [operands.bias(s, channel, lanes); PIXELS];
                run.add::<S, K, STRIDE>(s, input, weights, &mut sums);
                emit(s, operands, run, place, sums);
            }
        }
    }
}

/// The same for groups of several filters. Each lane reads one channel of its own group at a time.
struct GroupedLoop<'a, const K: usize, const STRIDE: usize>(&'a Conv, Operands, Range<usize>);

impl<const K: usize, const STRIDE: usize> Kernel for GroupedLoop<'_, K, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let GroupedLoop(conv, operands, runs) = self;
        let filters = conv.groups * conv.filters;
        // Vectors that start at the same place in a group have their lanes in the same order.
        let mut orders = [[0; MOST_LANES]; MOST_FILTERS];
        for (place, order) in orders[..conv.filters].iter_mut().enumerate() {
            *order = core::array::from_fn(|lane| ((place + lane) / conv.filters * conv.channels) as u32);
        }
        for run in runs {
            let run = PixelRun::new(conv, run);
            for filter in (0..filters).step_by(S::LANES) {
                let (filter, lanes) = vector_at::<S>(filter, filters);
                let (group, order) = (filter / conv.filters, &orders[filter % conv.filters]);
                let channels = Shuffled { order: *order, span: order[lanes - 1] as usize + 1 };
                // SAFETY: the layer has these filters and their groups, whose span `suits` keeps within a vector.
                // The pixels are in this run.
                unsafe {
                    let mut sums = [operands.bias(s, filter, lanes); PIXELS];
                    for channel in 0..conv.channels {
                        let first = operands.input.wrapping_add(group * conv.channels + channel);
                        let input = Vectors { first, stride: conv.groups * conv.channels, channels };
                        let first = operands.weights.add(channel * conv.taps() * filters + filter);
                        let weights = Vectors { first, stride: filters, channels: Adjacent(lanes) };
                        run.add::<S, K, STRIDE>(s, input, weights, &mut sums);
                    }
                    emit(s, &operands, &run, [filter, lanes, filters], sums);
                }
            }
        }
    }
}

/// Writes `lanes` of the `filters`, from `filter` on, at each pixel of a run.
///
/// # Safety
/// The layer has these filters, and the run is this thread's.
#[inline(always)]
unsafe fn emit<S: Simd>(
    s: S,
    operands: &Operands,
    run: &PixelRun,
    [filter, lanes, filters]: [usize; 3],
    sums: [S::F32; PIXELS],
) {
    // The usual case is tested once, and not for each pixel.
    if run.len == PIXELS && operands.finish.residual.is_null() {
        let mut sums = sums;
        if let Some([low, high]) = operands.finish.clamp {
            for sum in &mut sums {
                *sum = s.clamp(*sum, s.splat(low), s.splat(high));
            }
        }
        for (pixel, sum) in sums.into_iter().enumerate() {
            // SAFETY: the pixel is in the run.
            unsafe { write(s, operands.output.add((run.pixel + pixel) * filters + filter), lanes, sum) };
        }
        return;
    }
    for (pixel, sum) in sums.into_iter().enumerate() {
        if pixel < run.len {
            // SAFETY: the pixel is in the run.
            unsafe { operands.emit(s, (run.pixel + pixel) * filters + filter, lanes, sum) };
        }
    }
}
