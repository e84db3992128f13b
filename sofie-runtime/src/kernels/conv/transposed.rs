//! Transposed convolution, without multiplying by stuffed zeros.
//!
//! Here tap `k` of input `i` adds to the output at `i * stride + k * dilation - pad`. Outputs that are a multiple of
//! the stride apart form a phase. They all meet the same taps, so each phase is a small ordinary convolution.

use super::indirect::{Table, Target, most_pixels};
use super::memory::{Operands, spread, whole_lines};
pub use super::panels::packed_len;
use super::window::{Axis, product, unravel};
use super::{Conv, panels};
use crate::engine::{Context, Fault};
use crate::kernels::gemm::Epilogue;
use crate::kernels::gemm::block::{Finish, TILE_ROWS};
use crate::kernels::gemm::blocking::even_share;
use crate::simd::{Kernel, Simd};

/// Packs `weights`, whose shape is `[groups × channels, filters, taps]`, phase by phase.
pub fn pack(conv: &Conv, weights: &[f32], packed: &mut [f32]) -> Result<(), Fault> {
    conv.check_packing(weights, packed, packed_len(conv))?;
    let (axes, combs) = (conv.axes, conv.axes.map(Combs::new));
    let counts = combs.map(|combs| combs.count());
    let order = (0..product(counts)).flat_map(move |index| {
        let (_, first) = unravel(index, counts);
        let lens = [0, 1, 2].map(|i| combs[i].len(first[i]));
        (0..product(lens)).map(move |tooth| {
            let (_, tooth) = unravel(tooth, lens);
            // Later taps read earlier inputs, so a comb is stored backwards.
            (0..3).fold(0, |tap, i| tap * axes[i].kernel + first[i] + (lens[i] - 1 - tooth[i]) * combs[i].period)
        })
    });
    panels::pack_taps(conv, weights, [product([conv.filters, conv.taps()]), conv.taps()], order, packed);
    Ok(())
}

/// Floats of scratch memory for one thread.
pub fn scratch_len(conv: &Conv) -> usize {
    let largest = largest_phase(conv);
    let pixels = most_pixels(&largest);
    Table::len(&largest, pixels).saturating_add(product([pixels, whole_lines(conv.filters)]))
}

/// `output = epilogue(transposed convolution of input)`
pub fn run(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: &[f32],
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let weights = (packed, (!conv.pooled).then(|| packed_len(conv)));
    let Some(operands) = &conv.operands(input, weights, &epilogue, output)? else { return Ok(()) };
    let (largest, counts) = (largest_phase(conv), conv.axes.map(|axis| axis.stride.min(axis.output)));
    let cpu = cx.cpu.for_work(largest.work().saturating_mul(product(counts)));
    let height = even_share(largest.pixels(), most_pixels(&largest), TILE_ROWS);
    let tasks = largest.pixels().div_ceil(height) * product(counts);
    spread(cx, cpu, scratch_len(conv), tasks, &|scratch, task| {
        let (block, origin) = unravel(task, counts);
        let (phase, row) = phase(conv, origin);
        let pixels = block * height..phase.pixels().min((block + 1) * height);
        if pixels.is_empty() {
            return;
        }
        let stride = whole_lines(conv.filters);
        let (sums, scratch) = scratch.split_at_mut(height * stride);
        let table = Table::new(&phase, operands.input, pixels.clone(), scratch);
        for group in 0..conv.groups {
            let finish = Finish::new(&Epilogue { bias: epilogue.bias, ..Epilogue::NONE }, group * conv.filters, 0);
            let target = Target { y: sums.as_mut_ptr(), stride, columns: conv.filters, finish };
            let weights = panels::of_group(conv, operands.weights, group).at(row, 0);
            // SAFETY: the phase reads the layer's input and its own rows of the weights, and `sums` holds a block.
            unsafe { table.multiply(cpu.isa, group, weights, target) };
            let sums = &sums[..pixels.len() * stride];
            cpu.isa.run(Interleave {
                conv,
                operands: *operands,
                phase: &phase,
                origin,
                group,
                first: pixels.start,
                sums,
            });
        }
    })
}

/// The taps of one axis, sorted into combs: the taps of a comb are `period` apart and serve one phase.
#[derive(Clone, Copy)]
struct Combs {
    axis: Axis,
    period: usize,
}

impl Combs {
    fn new(axis: Axis) -> Self {
        let (mut divisor, mut rest) = (axis.stride, axis.dilation);
        while rest > 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        Self { axis, period: axis.stride.checked_div(divisor).unwrap_or(1).max(1) }
    }

    fn count(&self) -> usize {
        self.period.min(self.axis.kernel)
    }

    /// Taps in the comb that starts at tap `first`.
    fn len(&self, first: usize) -> usize {
        (self.axis.kernel - first).div_ceil(self.period)
    }

    /// The phase that starts at output `origin` as an ordinary axis, and how many taps are stored before its own.
    fn phase(&self, origin: usize) -> (Axis, usize) {
        let Axis { input, output, stride, dilation, pad, .. } = self.axis;
        let idle = Axis::new(input, (output - origin).div_ceil(stride), 0, 0);
        let distance = |tap: usize| (tap * dilation) as isize - origin as isize - pad;
        let Some(first) = (0..self.count()).find(|&tap| distance(tap) % stride as isize == 0) else { return (idle, 0) };
        let kernel = self.len(first);
        let pad = distance(first + (kernel - 1) * self.period) / stride as isize;
        let dilation = dilation / (stride / self.period);
        (Axis { kernel, pad, dilation, ..idle }, (0..first).map(|comb| self.len(comb)).sum())
    }
}

/// The phase that starts at `origin` as an ordinary layer, and the first row of its weights.
fn phase(conv: &Conv, origin: [usize; 3]) -> (Conv, usize) {
    let [(depth, z), (height, y), (width, x)] = [0, 1, 2].map(|i| Combs::new(conv.axes[i]).phase(origin[i]));
    let [_, all_y, all_x] = conv.axes.map(|axis| axis.kernel);
    let tap = z * all_y * all_x + depth.kernel * (y * all_x + height.kernel * x);
    (Conv { axes: [depth, height, width], ..*conv }, tap * conv.channels)
}

/// A layer with as many pixels and taps as any phase.
fn largest_phase(conv: &Conv) -> Conv {
    let largest =
        |axis: Axis| Axis::new(axis.input, axis.output.div_ceil(axis.stride.max(1)), Combs::new(axis).len(0), 0);
    Conv { axes: conv.axes.map(largest), ..*conv }
}

/// Finishes a block of one phase, from its pixel `first` on, and puts each pixel in its place.
struct Interleave<'a> {
    conv: &'a Conv,
    operands: Operands,
    phase: &'a Conv,
    origin: [usize; 3],
    group: usize,
    first: usize,
    sums: &'a [f32],
}

impl Kernel for Interleave<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (conv, shape) = (self.conv, self.phase.result_shape());
        let (mut x, mut line) = (shape[2], 0);
        for (pixel, sums) in (self.first..).zip(self.sums.chunks_exact(whole_lines(conv.filters))) {
            if x == shape[2] {
                let (image, at) = unravel(pixel, shape);
                let [z, y] = [0, 1].map(|i| self.origin[i] + at[i] * conv.axes[i].stride);
                (x, line) = (at[2], conv.result_pixel(image, [z, y, self.origin[2]]));
            }
            let offset = ((line + x * conv.axes[2].stride) * conv.groups + self.group) * conv.filters;
            for filter in (0..conv.filters).step_by(S::LANES) {
                let count = S::LANES.min(conv.filters - filter);
                // SAFETY: the pixel is in the output, and no other phase or block has it.
                unsafe { self.operands.emit(s, offset + filter, count, s.load(&sums[filter..])) };
            }
            x += 1;
        }
    }
}
