//! Convolution in which each channel is a group of its own. Vectors run along the channels.

pub(super) mod run;
mod square;

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::depthwise::{packed_len, suits};

use super::memory::{Operands, vector_at, wanted_tasks};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Context, Isa, Kernel, Simd};
use run::{PIXELS, PixelRun};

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
    let Some(operands) = &Operands::checked(conv, input, weights, &epilogue, output)? else { return Ok(()) };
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
    if square::suits(conv) { conv.batch * conv.axes[1].output } else { PixelRun::count(conv) }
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
        let DepthwiseLoop(conv, operands, runs) = self;
        for run in runs {
            let (run, channels) = (PixelRun::new(conv, run), conv.groups);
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
