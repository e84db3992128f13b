//! A depthwise convolution with the pointwise ones on either side, a few lines at a time, so that the wide tensors stay in cache.

use core::ops::Range;

use sofie_base::element::{holds, product};
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::separable::{band_height, band_lens, scratch_len, suits};
use sofie_base::packing::gemm::even_share;
use sofie_base::reference::window::Axis;
use sofie_base::{Fault, packing};

use super::depthwise;
use super::memory::{Operands, spread};
use crate::kernels::gemm::block::Finish;
use crate::kernels::gemm::blocking::Gemm;
use crate::kernels::gemm::{self, Epilogue, Packed};
use crate::simd::{Context, Isa};

/// The weights of one of the three layers. Only the last may have a residual.
#[derive(Clone, Copy, Debug)]
pub struct Stage<'a> {
    /// The channels on the side of a pointwise layer that is not the depthwise layer's.
    pub outer: usize,
    pub packed: Packed<'a>,
    pub epilogue: Epilogue<'a>,
}

impl<'a> Stage<'a> {
    #[inline]
    pub fn new(outer: usize, packed: impl Into<Packed<'a>>, epilogue: Epilogue<'a>) -> Self {
        Self { outer, packed: packed.into(), epilogue }
    }

    /// Proves that this stage multiplies `k` channels into `n`, with `len` elements of residual at most.
    fn check(&self, [k, n]: [usize; 2], len: usize) -> Result<(), Fault> {
        let fits = self.packed.holds(packing::gemm::packed_len(k, n), [k, n]) && self.epilogue.fits(n, len);
        if fits { Ok(()) } else { Err(gemm::misfit([len, k, n])) }
    }

    /// Computes `rows` of the GEMM whose whole operand and result start at `from` and `to`.
    ///
    /// # Safety
    /// The stage has been checked for these sizes, and these rows are readable and writable.
    unsafe fn multiply(&self, isa: Isa, [k, n]: [usize; 2], rows: Range<usize>, from: *const f32, to: *mut f32) {
        let (sizes, b) = ([rows.end, k, n], self.packed.matrix(0, [k, n]));
        let layer = Gemm { sizes, first: from, stride: k as isize, b, epilogue: self.epilogue, y: to, y_stride: n };
        // SAFETY: `Stage::check` has seen the weights and the epilogue for `k` and `n`, and only `rows` of the operand
        // and of the result are touched.
        unsafe { layer.part(isa, rows, 0..n) };
    }
}

/// The layer that gives these lines of one image's result, and the lines of the input that are all of its own.
pub(super) fn band(conv: &Conv, lines: Range<usize>) -> (Conv, Range<usize>) {
    let [_, height, width] = conv.axes;
    let (start, inside) = (height.start(lines.start), |at: isize| at.clamp(0, height.input as isize) as usize);
    let needed = inside(start)..inside(start + height.span(lines.len()) as isize);
    let height = Axis { input: needed.len(), output: lines.len(), pad: needed.start as isize - start, ..height };
    (Conv { batch: 1, axes: [Axis::UNIT, height, width], ..*conv }, needed)
}

/// `output = project(depthwise(expand(input)))`, where `conv` is the shape of the depthwise layer. Either of the
/// others may be absent.
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    expand: Option<Stage>,
    (packed, epilogue): (&[f32], Epilogue),
    project: Option<Stage>,
    output: &mut [f32],
) -> Result<(), Fault> {
    let ([_, height, width], inner) = (conv.axes, conv.groups);
    let outer = expand.map_or(inner, |expand| expand.outer);
    let filters = project.map_or(inner, |project| project.outer);
    conv.axes.iter().try_for_each(Axis::check)?;
    if !suits(conv) || epilogue.residual.is_some() || !epilogue.fits(inner, 0) {
        return Err(conv.unsuited());
    }
    let len = product([conv.pixels(), filters]);
    holds(input.len(), product([conv.batch, height.input, width.input, outer]))?;
    holds(packed.len(), packing::conv::depthwise::packed_len(conv))?;
    holds(output.len(), len)?;
    expand.map_or(Ok(()), |expand| expand.check([outer, inner], usize::MAX))?;
    project.map_or(Ok(()), |project| project.check([inner, filters], len))?;
    if len == 0 {
        return Ok(());
    }

    let cpu = cx.cpu.for_work(product([conv.pixels(), inner, outer.max(filters).saturating_add(conv.taps())]));
    // Each part expands the lines that it shares with the one above again, so there are no more parts than threads.
    let share = height.output.div_ceil(cpu.threads().div_ceil(conv.batch));
    let (parts, lines) = (height.output.div_ceil(share), even_share(share, band_height(conv), 1));
    let finish = Finish::new(&epilogue, 0, 0);
    let all = &Operands { input: input.as_ptr(), weights: packed.as_ptr(), output: output.as_mut_ptr(), finish };
    spread(cx, cpu, scratch_len(conv), conv.batch * parts, &|scratch, task| {
        let (image, first) = (task / parts, task % parts * share);
        let (before, after) = scratch.split_at_mut(band_lens(conv, lines)[0]);
        let (end, line_len, mut held) = (height.output.min(first + share), width.input * inner, 0..0_usize);
        for y in (first..end).step_by(lines) {
            let count = lines.min(end - y);
            let (band, needed) = band(conv, y..y + count);
            let line_at = |line: usize| all.input.wrapping_add((image * height.input + line) * width.input * outer);
            let mut source = line_at(needed.start);
            if let Some(expand) = expand {
                let kept = held.end.saturating_sub(needed.start);
                before.copy_within((held.len() - kept) * line_len..held.len() * line_len, 0);
                let rows = kept * width.input..needed.len() * width.input;
                // SAFETY: these lines are in the input, and `before` holds a band.
                unsafe { expand.multiply(cpu.isa, [outer, inner], rows, source, before.as_mut_ptr()) };
                (source, held) = (before.as_ptr(), needed.clone());
            }
            let pixel = (image * height.output + y) * width.output;
            let target = if project.is_some() { after.as_mut_ptr() } else { all.output.wrapping_add(pixel * inner) };
            let operands = Operands { input: source, output: target, ..*all };
            // SAFETY: `source` and `target` hold the band's input and output, and its pixels are this task's. The GEMM
            // reads only the band's rows of an operand that would start `pixel` rows earlier.
            unsafe {
                depthwise::part(cpu.isa, &band, &operands, 0..depthwise::runs(&band));
                let (rows, from) =
                    (pixel..pixel + count * width.output, after.as_ptr().wrapping_sub(pixel.wrapping_mul(inner)));
                if let Some(project) = project {
                    project.multiply(cpu.isa, [inner, filters], rows, from, all.output);
                }
            }
        }
    })
}
