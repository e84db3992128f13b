//! Depthwise convolution of bytes. A band of lines is widened to floats, which hold its sums exactly, and is narrowed
//! again before it leaves the cache.

use sofie_base::Fault;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::separable::{band_height, band_lens, scratch_len};
use sofie_base::packing::gemm::even_share;

use crate::kernels::conv::memory::{Operands, spread};
use crate::kernels::conv::separable::band;
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::Finish;
use crate::kernels::int8::Quantized;
use crate::kernels::int8::block::Target;
use crate::simd::{Context, Interleave, Kernel, Simd};

/// What becomes of the sums.
pub struct Results<'a> {
    /// One for each channel, unless the output is the sums themselves.
    pub scales: &'a [f32],
    pub epilogue: Epilogue<'a>,
    pub output: Target,
}

// SAFETY: each task writes its own lines of the output.
unsafe impl Sync for Results<'_> {}

/// # Safety
/// The layer is depthwise and has results. The operands fit it, and nothing else touches the output.
pub unsafe fn run(
    cx: &mut Context,
    conv: &Conv,
    input: Quantized,
    weights: &[f32],
    results: &Results,
) -> Result<(), Fault> {
    let ([_, height, width], channels, cpu) = (conv.axes, conv.groups, cx.cpu.for_work(conv.work().saturating_mul(4)));
    let lines = even_share(height.output, band_height(conv), 1);
    let bands = height.output.div_ceil(lines);
    spread(cx, cpu, scratch_len(conv), conv.batch * bands, &|scratch, task| {
        let (image, y) = (task / bands, task % bands * lines);
        let (band, needed) = band(conv, y..height.output.min(y + lines));
        let (floats, sums) = scratch.split_at_mut(band_lens(conv, lines)[0]);
        let bytes = &input.bytes[(image * height.input + needed.start) * width.input * channels..][..band.input_len()];
        cpu.isa.run(Widen { input: Quantized { bytes, ..input }, floats });
        let sums = &mut sums[..band.result_len()];
        let operands = Operands {
            input: floats.as_ptr(),
            weights: weights.as_ptr(),
            output: sums.as_mut_ptr(),
            finish: Finish::NONE,
        };
        // SAFETY: `floats` and `sums` hold the band's input and output.
        unsafe { super::part(cpu.isa, &band, &operands, 0..super::runs(&band)) };
        let offset = (image * height.output + y) * width.output * channels;
        cpu.isa.run(Interleave(Narrow { sums, channels, results, offset }));
        if let Some(activation) = results.epilogue.activation {
            let Target::Floats(first) = results.output.at(offset) else { panic!("only floats can be activated") };
            // SAFETY: these are the results that this task has just written.
            unsafe { activation.apply_to_rows(cpu.isa, first, [1, sums.len()], 0) };
        }
    })
}

/// Writes each byte, less the zero point, as a float.
struct Widen<'a> {
    input: Quantized<'a>,
    floats: &'a mut [f32],
}

impl Kernel for Widen<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        let Quantized { bytes, flip, zero, .. } = self.input;
        for (float, &byte) in self.floats.iter_mut().zip(bytes) {
            *float = (i32::from(byte ^ flip) - zero) as f32;
        }
    }
}

/// Finishes whole pixels of sums, and writes them from element `offset` of the output on, which are this task's.
struct Narrow<'a> {
    sums: &'a [f32],
    channels: usize,
    results: &'a Results<'a>,
    offset: usize,
}

impl Kernel for Narrow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Results { scales, epilogue, output } = *self.results;
        let [low, high] = epilogue.clamp.unwrap_or([f32::NEG_INFINITY, f32::INFINITY]);
        for channel in (0..self.channels).step_by(S::LANES) {
            let count = S::LANES.min(self.channels - channel);
            let scale = s.load(scales.get(channel..).unwrap_or_default());
            let bias = s.load(epilogue.bias.map_or(&[], |bias| &bias[channel..]));
            for at in (channel..self.sums.len()).step_by(self.channels) {
                let sums = s.load(&self.sums[at..]);
                let mut floats = s.add(s.mul(sums, scale), bias);
                if let Some(residual) = epilogue.residual {
                    floats = s.add(floats, s.load(&residual[self.offset + at..]));
                }
                floats = s.min(s.splat(high), s.max(s.splat(low), floats));
                // SAFETY: `count` channels of this pixel are in the output, and no other task has them.
                unsafe {
                    match output.at(self.offset + at) {
                        Target::Sums(to) => s.write_part(to.cast(), count, s.with_bits(s.round_to_int(sums))),
                        Target::Floats(to) => s.write_part(to, count, floats),
                        Target::Bytes { first, zero, .. } => {
                            s.write_bytes(first, count, s.int_add(s.round_to_int(floats), s.splat_int(zero)))
                        }
                    }
                }
            }
        }
    }
}
