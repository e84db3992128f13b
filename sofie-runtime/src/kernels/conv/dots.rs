//! Convolution of many channels into very few filters. Vectors run along the channels, and are summed at the end.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::dots::{packed_len, suits};

use super::depthwise::run::{Adjacent, PIXELS, PixelRun, Vectors};
use super::memory::{Operands, wanted_tasks};
use crate::kernels::gemm::Epilogue;
use crate::simd::{Context, Kernel, Simd};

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
    let (cpu, runs, width) = (cx.cpu.for_work(conv.work().saturating_mul(2)), PixelRun::count(conv), conv.axes[2]);
    let share = runs.div_ceil(wanted_tasks(cpu));
    cpu.parallel(runs.div_ceil(share), &|_, task| {
        let runs = task * share..runs.min((task + 1) * share);
        match (width.kernel, width.stride, width.dilation) {
            (3, 1, 1) => cpu.isa.run(DotsLoop::<3, 1>(conv, *operands, runs)),
            _ => cpu.isa.run(DotsLoop::<0, 0>(conv, *operands, runs)),
        }
    });
    Ok(())
}

/// Runs of a layer whose operands have been checked. `K` and `STRIDE` are as for [`PixelRun::add`].
struct DotsLoop<'a, const K: usize, const STRIDE: usize>(&'a Conv, Operands, Range<usize>);

impl<const K: usize, const STRIDE: usize> Kernel for DotsLoop<'_, K, STRIDE> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let DotsLoop(conv, operands, runs) = self;
        for run in runs {
            let run = PixelRun::new(conv, run);
            for filter in 0..conv.filters {
                let (mut sums, weights) = ([s.zero(); PIXELS], operands.weights.wrapping_add(filter * conv.terms()));
                for channel in (0..conv.channels).step_by(S::LANES) {
                    let channels = Adjacent(S::LANES.min(conv.channels - channel));
                    let input =
                        Vectors { first: operands.input.wrapping_add(channel), stride: conv.channels, channels };
                    let weights = Vectors { first: weights.wrapping_add(channel), ..input };
                    // SAFETY: the layer has these channels, and each filter has weights for them.
                    unsafe { run.add::<S, K, STRIDE>(s, input, weights, &mut sums) };
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    if pixel < run.len {
                        // SAFETY: the layer has this filter, and the pixel is in this run.
                        unsafe {
                            operands.emit_one(filter, (run.pixel + pixel) * conv.filters + filter, s.sum_lanes(sum))
                        };
                    }
                }
            }
        }
    }
}
