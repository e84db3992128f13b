//! Convolution in which each channel is a group of its own. Vectors run along the channels.

pub(super) mod run;
mod square;

use core::ops::Range;

use super::Conv;
use super::memory::{FEWEST_CHANNELS, Operands, vector_at, wanted_tasks};
use super::window::product;
use crate::engine::{Context, Fault};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Isa, Kernel, Simd};
use run::{PIXELS, Run};

/// Whether this method can compute the layer.
pub fn suits(conv: &Conv) -> bool {
    conv.channels == 1 && conv.filters == 1 && conv.groups >= FEWEST_CHANNELS && !conv.pooled
}

/// Floats in the packed weights.
pub fn packed_len(conv: &Conv) -> usize {
    product([conv.taps(), conv.groups])
}

/// Turns `weights` from `[groups, taps]` to `[taps, groups]`.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    if !suits(conv) {
        return Err(conv.unsuited());
    }
    conv.check_packing(weights, packed, packed_len(conv))?;
    for (group, taps) in weights.chunks_exact(conv.taps()).take(conv.groups).enumerate() {
        for (tap, &weight) in taps.iter().enumerate() {
            packed[tap * conv.groups + group] = weight;
        }
    }
    Ok(())
}

/// Floats of scratch memory for one thread.
pub fn scratch_len(_: &Conv) -> usize {
    0
}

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
    let Some(operands) = &conv.operands(input, weights, &epilogue, output)? else { return Ok(()) };
    let (cpu, runs) = (cx.cpu.for_work(conv.work().saturating_mul(3)), runs(conv));
    let share = runs.div_ceil(wanted_tasks(cpu));
    cpu.parallel(runs.div_ceil(share), &|_, task| {
        // SAFETY: the operands fit the layer, and the tasks' runs are disjoint.
        unsafe { part(cpu.isa, conv, operands, task * share..runs.min((task + 1) * share)) }
    });
    Ok(())
}

/// How many runs of neighbours the output has. For a window of 3 × 3, a run is a whole line.
pub(super) fn runs(conv: &Conv) -> usize {
    if square::suits(conv) { conv.batch * conv.axes[1].output } else { Run::count(conv) }
}

/// Computes some runs on this thread.
///
/// # Safety
/// This method suits the layer, the operands fit it, and no other thread touches these runs of the output.
pub(super) unsafe fn part(isa: Isa, conv: &Conv, operands: &Operands, runs: Range<usize>) {
    let width = conv.axes[2];
    match (width.kernel, width.stride, width.dilation) {
        (_, 1, _) if square::suits(conv) => isa.run(square::Lines::<1>(conv, *operands, runs)),
        _ if square::suits(conv) => isa.run(square::Lines::<2>(conv, *operands, runs)),
        (3, 1, 1) => isa.run(Runs::<3, 1>(conv, *operands, runs)),
        (5, 1, 1) => isa.run(Runs::<5, 1>(conv, *operands, runs)),
        (5, 2, 1) => isa.run(Runs::<5, 2>(conv, *operands, runs)),
        (7, 1, 1) => isa.run(Runs::<7, 1>(conv, *operands, runs)),
        _ => isa.run(Runs::<0, 0>(conv, *operands, runs)),
    }
}

/// Runs of a layer whose operands have been checked. `K` and `STRIDE` are as for [`Run::add`].
struct Runs<'a, const K: usize, const STRIDE: usize>(&'a Conv, Operands, Range<usize>);

impl<const K: usize, const STRIDE: usize> Kernel for Runs<'_, K, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Runs(conv, operands, runs) = self;
        for run in runs {
            let (run, channels) = (Run::new(conv, run), conv.groups);
            for channel in (0..channels).step_by(S::LANES) {
                let (channel, lanes) = vector_at::<S>(channel, channels);
                // SAFETY: the layer has these channels, and the pixels are in this run.
                unsafe {
                    let mut sums = [operands.bias(s, channel, lanes); PIXELS];
                    run.add::<S, K, STRIDE>(
                        s,
                        [operands.input, operands.weights],
                        [channel, lanes, channels],
                        &mut sums,
                    );
                    for (pixel, sum) in sums.into_iter().enumerate() {
                        if pixel < run.len {
                            operands.emit(s, (run.pixel + pixel) * channels + channel, lanes, sum);
                        }
                    }
                }
            }
        }
    }
}
