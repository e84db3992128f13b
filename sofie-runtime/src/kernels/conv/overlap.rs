//! Transposed convolution as overlap-add: each pixel of the input adds a window of values to the output.
//!
//! Tap `k` of input `i` adds to the output at `i * stride + k * dilation - pad`. Each line of the output collects all
//! that falls on it, so the lines are independent.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::{holds, product, unravel};
use sofie_base::packing::conv::Conv;
use sofie_base::reference::window::Axis;

use crate::simd::{Context, Kernel, Simd};

/// Floats in the narrowest vector.
const QUAD: usize = 4;
/// Neighbouring windows that are added in separate passes over a line.
const MOST_PHASES: usize = 4;

/// Sums windows that a matmul has computed. `conv` has one group, whose channels are the `taps × filters` of a window.
pub fn col2im(cx: &mut Context, conv: &Conv, columns: &[f32], output: &mut [f32]) -> Result<(), Fault> {
    if conv.groups != 1 || conv.channels != product([conv.taps(), conv.filters]) {
        return Err(conv.unsuited());
    }
    run(cx, conv, columns, None, output)
}

/// A transposed convolution in which each channel is a group of its own. `weights` is `[taps, groups]`.
pub fn depthwise(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    weights: &[f32],
    output: &mut [f32],
) -> Result<(), Fault> {
    if conv.channels != 1 || conv.filters != 1 {
        return Err(conv.unsuited());
    }
    holds(weights.len(), product([conv.taps(), conv.groups]))?;
    run(cx, conv, input, Some(weights), output)
}

fn run(cx: &mut Context, conv: &Conv, input: &[f32], weights: Option<&[f32]>, output: &mut [f32]) -> Result<(), Fault> {
    conv.axes.iter().try_for_each(Axis::check)?;
    holds(input.len(), conv.input_len())?;
    holds(output.len(), conv.result_len())?;
    if conv.pooled {
        return Err(conv.unsuited());
    }
    let (cpu, line) =
        (cx.cpu.for_work(input.len().saturating_mul(16)), product([conv.axes[2].output, conv.filters, conv.groups]));
    cpu.for_each_chunk(&mut output[..conv.result_len()], line, &mut [(); 0], &|first, lines, _| {
        cpu.isa.run(OutputLines { conv, input, weights, first, lines });
    });
    Ok(())
}

/// The input whose `tap` falls on `output`, if there is one.
#[inline(always)]
fn source(axis: &Axis, output: usize, tap: usize) -> Option<usize> {
    let reach = usize::try_from(output as isize + axis.pad - (tap * axis.dilation) as isize).ok()?;
    (reach.is_multiple_of(axis.stride) && reach / axis.stride < axis.input).then_some(reach / axis.stride)
}

/// The inputs whose `tap` falls inside the output.
#[inline(always)]
fn sources(axis: &Axis, tap: usize) -> Range<usize> {
    let first = (tap * axis.dilation) as isize - axis.pad;
    let below = |bound: isize| (bound.saturating_sub(first).max(0) as usize).div_ceil(axis.stride).min(axis.input);
    below(0)..below(axis.output as isize)
}

struct OutputLines<'a> {
    conv: &'a Conv,
    input: &'a [f32],
    weights: Option<&'a [f32]>,
    first: usize,
    lines: &'a mut [f32],
}

impl Kernel for OutputLines<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Self { conv, input, weights, first, lines } = self;
        let ([depth, height, width], channels) = (conv.axes, conv.channels * conv.groups);
        let filters = conv.filters * conv.groups;
        for (line, sums) in (first..).zip(lines.chunks_exact_mut(width.output * filters)) {
            sums.fill(0.0);
            let (image, [z, y]) = unravel(line, [depth.output, height.output]);
            for window_line in 0..depth.kernel * height.kernel {
                let (dz, dy) = (window_line / height.kernel, window_line % height.kernel);
                let Some((z, y)) = source(&depth, z, dz).zip(source(&height, y, dy)) else { continue };
                let pixels = &input[((image * depth.input + z) * height.input + y) * width.input * channels..];
                let skipped = window_line * width.kernel * filters;
                let pixels = &pixels[..width.input * channels];
                // Without a dilation, the values of neighbouring taps are one run in the window and in the output.
                if weights.is_none() && width.dilation == 1 && width.kernel * filters >= QUAD {
                    // The windows of one phase do not overlap, so no load waits for the store of the window before.
                    let phases = width.kernel.div_ceil(width.stride).min(MOST_PHASES);
                    for x in (0..phases).flat_map(|phase| (phase..width.input).step_by(phases)) {
                        let window = &pixels[x * channels..];
                        let taps = width.taps_within(x, 0, width.output as isize);
                        if !taps.is_empty() {
                            let sums = &mut sums[width.at(x, taps.start) * filters..][..taps.len() * filters];
                            add(s, sums, &window[skipped + taps.start * filters..]);
                        }
                    }
                    continue;
                }
                for tap in 0..width.kernel {
                    let (inputs, start) = (sources(&width, tap), skipped + tap * filters);
                    if inputs.is_empty() {
                        continue;
                    }
                    let targets =
                        sums[width.at(inputs.start, tap) * filters..].chunks_mut(width.stride.saturating_mul(filters));
                    let pairs =
                        targets.zip(pixels[inputs.start * channels..inputs.end * channels].chunks_exact(channels));
                    match weights {
                        Some(weights) => {
                            for (sums, pixel) in pairs {
                                add_products(s, &mut sums[..filters], pixel, &weights[start..]);
                            }
                        }
                        None if filters == 1 => pairs.for_each(|(sums, window)| sums[0] += window[start]),
                        None => {
                            for (sums, window) in pairs {
                                add(s, &mut sums[..filters], &window[start..]);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// The last few are added in fours and singly, as a masked load would wait for the store of the window before.
#[inline(always)]
fn add<S: Simd>(s: S, sums: &mut [f32], terms: &[f32]) {
    let (mut terms, mut sums) = (terms[..sums.len()].chunks_exact(S::LANES), sums.chunks_exact_mut(S::LANES));
    for (sums, terms) in (&mut sums).zip(&mut terms) {
        s.store(sums, s.add(s.load(sums), s.load(terms)));
    }
    let ((quads, sums), (more, terms)) = (sums.into_remainder().as_chunks_mut(), terms.remainder().as_chunks::<QUAD>());
    for (quad, more) in quads.iter_mut().zip(more) {
        *quad = core::array::from_fn::<_, QUAD, _>(|at| quad[at] + more[at]);
    }
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += term;
    }
}

#[inline(always)]
fn add_products<S: Simd>(s: S, sums: &mut [f32], x: &[f32], weights: &[f32]) {
    let (x, weights) = (&x[..sums.len()], &weights[..sums.len()]);
    for ((sums, x), weights) in sums.chunks_mut(S::LANES).zip(x.chunks(S::LANES)).zip(weights.chunks(S::LANES)) {
        s.store(sums, s.mul_add(s.load(x), s.load(weights), s.load(sums)));
    }
}
