//! Transposed convolution, without multiplying by stuffed zeros.
//!
//! Here tap `k` of input `i` adds to the output at `i * stride + k * dilation - pad`. Outputs that are a multiple of
//! the stride apart form a phase. They all meet the same taps, so each phase is a small ordinary convolution.

use sofie_base::Fault;
use sofie_base::element::{product, unravel};
use sofie_base::packing::cache::whole_lines;
use sofie_base::packing::conv::Conv;
use sofie_base::packing::conv::indirect::most_pixels;
use sofie_base::packing::conv::transposed::{largest_phase, packed_len, phase, scratch_len};
use sofie_base::packing::gemm::{TILE_ROWS, even_share};

use super::indirect::{Destination, Table};
use super::memory::{Operands, group_panels, spread};
use crate::kernels::gemm::block::Finish;
use crate::kernels::gemm::{Epilogue, Packed};
use crate::simd::{Context, Kernel, Simd};

/// `output = epilogue(transposed convolution of input)`
#[inline]
pub fn run<'a>(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: impl Into<Packed<'a>>,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    convolve(cx, conv, input, packed.into(), epilogue, output)
}

fn convolve(
    cx: &mut Context,
    conv: &Conv,
    input: &[f32],
    packed: Packed,
    epilogue: Epilogue,
    output: &mut [f32],
) -> Result<(), Fault> {
    let words = packed.words_for(packed_len(conv), [conv.channels, conv.filters]);
    let weights = (packed.words, words.filter(|_| !conv.pooled));
    let Some(operands) = &Operands::checked(conv, input, weights, &epilogue, output)? else { return Ok(()) };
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
            let target = Destination { y: sums.as_mut_ptr(), stride, columns: conv.filters, finish };
            let weights = group_panels(conv, packed, group).at(row, 0);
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
