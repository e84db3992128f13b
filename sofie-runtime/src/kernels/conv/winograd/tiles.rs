//! The transforms of whole tiles, a vector of channels at a time.

use core::ops::Range;

use sofie_base::element::unravel;
use sofie_base::packing::conv::winograd::Scheme;
use sofie_base::reference::window::Axis;

use super::{Batch, points};
use crate::kernels::conv::memory::{read, vector_at, write};
use crate::simd::{Isa, Kernel, Simd};

/// The two transforms of one size of tile.
#[derive(Clone, Copy)]
pub(super) struct Transforms {
    /// Fills the matrices of inputs.
    pub input: fn(Isa, &Batch, &mut [f32]),
    /// Turns the matrices of products into some filters of the output.
    pub output: fn(Isa, &Batch, Range<usize>, &[f32]),
}

impl Transforms {
    /// There is a pair for every scheme that [`Scheme::new`] gives.
    pub fn find(scheme: &Scheme, pooled: bool) -> Option<Self> {
        Some(match (scheme.inputs[0] > 1, scheme.inputs[1], scheme.outputs[1], pooled) {
            (true, 4, 2, false) => Self::new::<4, 4, 2, 2, false>(),
            (true, 6, 2, false) => Self::new::<6, 6, 2, 2, false>(),
            (true, 6, 3, false) => Self::new::<6, 6, 3, 3, false>(),
            (true, 6, 4, false) => Self::new::<6, 6, 4, 4, false>(),
            (true, 6, 4, true) => Self::new::<6, 6, 4, 4, true>(),
            (false, 6, 4, false) => Self::new::<1, 6, 1, 4, false>(),
            (false, 8, 2, false) => Self::new::<1, 8, 1, 2, false>(),
            (false, 8, 4, false) => Self::new::<1, 8, 1, 4, false>(),
            _ => return None,
        })
    }

    /// From `H × W` inputs to `Y × X` outputs.
    fn new<const H: usize, const W: usize, const Y: usize, const X: usize, const POOLED: bool>() -> Self {
        Self {
            input: input::<H, W>,
            output: |isa, batch, filters, products| isa.run(Output::<H, W, Y, X, POOLED>(batch, filters, products)),
        }
    }
}

fn input<const H: usize, const W: usize>(isa: Isa, batch: &Batch, inputs: &mut [f32]) {
    isa.run(Input::<H, W>(batch, inputs));
}

/// Walks over tiles without a division for each.
struct Cursor {
    image: usize,
    /// The first output of the tile along the height and the width, and its place among the tiles that interleave.
    origin: [usize; 2],
    phase: [usize; 2],
}

impl Cursor {
    #[inline]
    fn new(batch: &Batch) -> Self {
        let (scheme, axes) = (&batch.plan.scheme, &batch.conv.axes[1..]);
        let (image, at) = unravel(batch.tiles.start, scheme.grid(batch.conv));
        let phase = [0, 1].map(|i| at[i] % axes[i].dilation);
        Self { image, origin: [0, 1].map(|i| (at[i] - phase[i]) * scheme.outputs[i] + phase[i]), phase }
    }

    #[inline(always)]
    fn advance(&mut self, batch: &Batch) {
        for i in [1, 0] {
            let Axis { output, dilation, .. } = batch.conv.axes[1 + i];
            (self.origin[i], self.phase[i]) = (self.origin[i] + 1, self.phase[i] + 1);
            if self.phase[i] == dilation {
                (self.origin[i], self.phase[i]) = (self.origin[i] + (batch.plan.scheme.outputs[i] - 1) * dilation, 0);
            }
            if self.origin[i] < output {
                return;
            }
            (self.origin[i], self.phase[i]) = (0, 0);
        }
        self.image += 1;
    }
}

/// Bit `i` says whether the `i`th of `N` places, `step` apart from `first` on, is below `end`.
#[inline(always)]
fn inside<const N: usize>(first: usize, step: usize, end: usize) -> u32 {
    let mut bits = 0;
    for i in 0..N {
        bits |= u32::from(first.wrapping_add(i * step) < end) << i;
    }
    bits
}

struct Input<'a, const H: usize, const W: usize>(&'a Batch<'a>, &'a mut [f32]);

impl<const H: usize, const W: usize> Kernel for Input<'_, H, W> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        let Input(batch, inputs) = self;
        let ([depth, height, width], channels) = (batch.conv.axes, batch.conv.channels);
        let across = width.dilation.wrapping_mul(channels);
        let down = height.dilation.wrapping_mul(width.input).wrapping_mul(channels);
        let (input, stride) = (batch.operands.input, batch.plan.inputs_stride);
        let (mut cursor, mut to) = (Cursor::new(batch), inputs.as_mut_ptr());
        for _ in batch.tiles.clone() {
            let (y, x) = (height.at(cursor.origin[0], 0), width.at(cursor.origin[1], 0));
            let (rows, columns) =
                (inside::<H>(y, height.dilation, height.input), inside::<W>(x, width.dilation, width.input));
            for slice in 0..batch.height() {
                let z = depth.at(batch.slices.start, slice);
                let columns = if z < depth.input { columns } else { 0 };
                let line = (cursor.image * depth.input).wrapping_add(z).wrapping_mul(height.input).wrapping_add(y);
                let first = input.wrapping_add(line.wrapping_mul(width.input).wrapping_add(x).wrapping_mul(channels));
                for channel in (0..channels).step_by(S::LANES) {
                    let (channel, lanes) = vector_at::<S>(channel, channels);
                    let mut half = [[s.zero(); W]; H];
                    let mut top = first.wrapping_add(channel);
                    for j in 0..W {
                        let (mut column, real) = ([s.zero(); H], if columns & 1 << j != 0 { rows } else { 0 });
                        for i in 0..H {
                            if real & 1 << i != 0 {
                                // SAFETY: the position is inside the input on all three axes.
                                column[i] = unsafe { read(s, top.wrapping_add(down.wrapping_mul(i)), lanes) };
                            }
                        }
                        column = points::input(s, column);
                        for i in 0..H {
                            half[i][j] = column[i];
                        }
                        top = top.wrapping_add(across);
                    }
                    let mut point = to.wrapping_add(channel);
                    for row in &half {
                        for value in points::input(s, *row) {
                            // SAFETY: the plan gives each point a row for each of the batch's tiles and slices.
                            unsafe { write(s, point, lanes, value) };
                            point = point.wrapping_add(stride);
                        }
                    }
                }
                to = to.wrapping_add(channels);
            }
            cursor.advance(batch);
        }
    }
}

struct Output<'a, const H: usize, const W: usize, const Y: usize, const X: usize, const POOLED: bool>(
    &'a Batch<'a>,
    Range<usize>,
    &'a [f32],
);

impl<const H: usize, const W: usize, const Y: usize, const X: usize, const POOLED: bool> Kernel
    for Output<'_, H, W, Y, X, POOLED>
{
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        let Output(batch, filters, products) = self;
        let (conv, operands, plan, shift) = (batch.conv, *batch.operands, batch.plan, u32::from(POOLED));
        let ([_, height, width], shape, stride) = (conv.axes, conv.result_shape(), plan.products_stride);
        let across = width.dilation.wrapping_mul(conv.filters);
        let down = height.dilation.wrapping_mul(shape[2]).wrapping_mul(conv.filters);
        let mut cursor = Cursor::new(batch);
        for tile in 0..batch.tiles.len() {
            let (y, x) = (cursor.origin[0] >> shift, cursor.origin[1] >> shift);
            let (rows, columns) = (inside::<Y>(y, height.dilation, shape[1]), inside::<X>(x, width.dilation, shape[2]));
            for (row, z) in (tile * batch.height()..).zip(batch.slices.clone()) {
                let first = conv.result_pixel(cursor.image, [z, y, x]) * conv.filters + filters.start;
                for filter in (0..filters.len()).step_by(S::LANES) {
                    let (filter, lanes) = vector_at::<S>(filter, filters.len());
                    let mut point = products.as_ptr().wrapping_add(row * plan.strip + filter);
                    let mut half = [[s.zero(); H]; X];
                    for i in 0..H {
                        let mut line = [s.zero(); W];
                        for value in &mut line {
                            // SAFETY: the plan gives each point a row for each of the batch's tiles and slices.
                            *value = unsafe { read(s, point, lanes) };
                            point = point.wrapping_add(stride);
                        }
                        let line = points::output::<S, W, X>(s, line);
                        for j in 0..X {
                            half[j][i] = line[j];
                        }
                    }
                    // SAFETY: the layer has these filters.
                    let bias = unsafe { operands.bias(s, filters.start + filter, lanes) };
                    for j in 0..X >> shift {
                        let mut column = points::output::<S, H, Y>(s, half[j << shift]);
                        if POOLED {
                            let next = points::output::<S, H, Y>(s, half[2 * j + 1]);
                            for i in 0..Y / 2 {
                                column[i] = s.larger(
                                    s.larger(column[2 * i], next[2 * i]),
                                    s.larger(column[2 * i + 1], next[2 * i + 1]),
                                );
                            }
                        }
                        let real = if columns & 1 << j != 0 { rows } else { 0 };
                        for i in 0..Y >> shift {
                            if real & 1 << i != 0 {
                                // SAFETY: the position is inside the output, and no other tile has it.
                                unsafe {
                                    operands.emit(
                                        s,
                                        first + i * down + j * across + filter,
                                        lanes,
                                        s.add(column[i], bias),
                                    )
                                };
                            }
                        }
                    }
                }
            }
            cursor.advance(batch);
        }
    }
}
