//! Sums, products and extremes of floats over any axes.
//!
//! The order of every sum follows from the shape alone, so threads change no result.

use core::slice;

use sofie_base::reference::reduction::{Groups, Reduction};

use super::lines::RUN;
use crate::kernels::copy::Plane;
use crate::kernels::math::first_lanes;
use crate::kernels::walk::Shared;
use crate::simd::{Cpu, Isa, Kernel, MOST_LANES, Simd};

/// What an element costs, in the units of [`Cpu::for_work`].
const WORK: usize = 4;
/// Independent partial results, which hide the latency of an addition.
const CHAINS: usize = 4;
/// The floats of [`CHAINS`] vectors, or a multiple of them.
const BAND: usize = 64;
/// Rows this short are transposed into columns.
const SHORT: usize = 4;
/// With fewer columns than this, that many rows are read as one, to fill whole vectors.
const FEW_COLUMNS: usize = 16;
/// A reduction to at most [`BAND`] results is cut into up to this many pieces, of at least [`PIECE`] elements.
const PIECES: usize = 16;
const PIECE: usize = 1 << 16;

/// Reduces `x`, which is dense and has `shape`, to `y`, whose shape `kept` has 1 on the reduced axes.
///
/// # Panics
/// If the shapes do not match in this way, or a slice is too short for its shape.
pub fn reduce(cpu: Cpu, op: Reduction, x: &[f32], shape: &[usize], kept: &[usize], y: &mut [f32]) {
    let groups = Groups::new(shape, kept);
    let (x, y) = (&x[..groups.input], &mut y[..groups.output]);
    if groups.input == groups.output {
        return y.copy_from_slice(x);
    }
    y.fill(op.identity());
    if groups.input == 0 {
        return;
    }
    let [rows, length, width] = groups.block;
    let (len, results) = (rows * length * width, rows * width);
    if groups.is_single() {
        return share(cpu, Matrices { op, x, length, width, stride: width, y });
    }
    groups.each_block(&mut |from, to| {
        share(cpu, Matrices { op, x: &x[from..][..len], length, width, stride: width, y: &mut y[to..][..results] });
    });
}

/// Cuts a dense block into tasks.
fn share(cpu: Cpu, block: Matrices) {
    let Matrices { op, x, length, width, .. } = block;
    let (cpu, rows) = (cpu.for_work(x.len().saturating_mul(WORK)), block.y.len() / width);
    if block.y.len() <= BAND && length * width >= 2 * PIECE {
        let piece = length.div_ceil(PIECES).max(PIECE / width);
        for (x, y) in x.chunks_exact(length * width).zip(block.y.chunks_exact_mut(width)) {
            let mut partial = [op.identity(); PIECES * BAND];
            each_part(cpu, &mut partial[..length.div_ceil(piece) * width], width, &|start, y| {
                let first = start / width * piece;
                Matrices { x: &x[first * width..], length: piece.min(length - first), y, ..block }.run(cpu.isa);
            });
            Matrices { x: &partial, length: length.div_ceil(piece), y, ..block }.run(cpu.isa);
        }
    } else if cpu.threads() == 1 {
        block.run(cpu.isa);
    } else if rows == 1 {
        each_part(cpu, block.y, width.div_ceil(cpu.threads()).next_multiple_of(BAND), &|start, y| {
            Matrices { x: &x[start..], width: y.len(), y, ..block }.run(cpu.isa);
        });
    } else {
        each_part(cpu, block.y, rows.div_ceil(4 * cpu.threads()) * width, &|start, y| {
            Matrices { x: &x[start * length..], y, ..block }.run(cpu.isa);
        });
    }
}

/// Calls `work` with the start of each part of `y`, and the part.
fn each_part(cpu: Cpu, y: &mut [f32], part: usize, work: &(dyn Fn(usize, &mut [f32]) + Sync)) {
    let (len, first) = (y.len(), Shared(y.as_mut_ptr()));
    cpu.parallel(len.div_ceil(part), &|_, task| {
        let start = task * part;
        // SAFETY: the parts are disjoint and lie inside `y`.
        work(start, unsafe { slice::from_raw_parts_mut(first.get().add(start), part.min(len - start)) });
    });
}

/// Matrices of `length` rows that lie `stride` apart. The first `width` columns of each are combined into a row of `y`.
struct Matrices<'a> {
    op: Reduction,
    x: &'a [f32],
    length: usize,
    width: usize,
    stride: usize,
    y: &'a mut [f32],
}

impl Matrices<'_> {
    fn run(self, isa: Isa) {
        let Matrices { op, x, length, width, stride, .. } = self;
        if stride == 1 && length <= SHORT {
            let mut stage = [0.0; SHORT * BAND];
            for (x, y) in x.chunks(length * BAND).zip(self.y.chunks_mut(BAND)) {
                let (from, to) = (x[..y.len() * length].as_ptr().cast(), stage.as_mut_ptr().cast());
                let (from_strides, to_strides) = ([1, length as isize], [BAND as isize, 1]);
                // SAFETY: `x` holds the rows, and the stage their transpose.
                unsafe { Plane::<u32> { size: [length, y.len()], from, from_strides, to, to_strides }.copy(isa) };
                isa.run(Matrices { op, x: &stage, length, width: y.len(), stride: BAND, y });
            }
        } else if (2..FEW_COLUMNS).contains(&stride) && length >= 4 * FEW_COLUMNS {
            let wide = FEW_COLUMNS * width;
            for (x, y) in x.chunks(length * width).zip(self.y.chunks_exact_mut(width)) {
                let mut partial = [op.identity(); FEW_COLUMNS * FEW_COLUMNS];
                isa.run(Matrices {
                    op,
                    x,
                    length: length / FEW_COLUMNS,
                    width: wide,
                    stride: wide,
                    y: &mut partial[..wide],
                });
                isa.run(Matrices { op, x: &partial, length: FEW_COLUMNS, width, stride, y: &mut *y });
                isa.run(Matrices {
                    op,
                    x: &x[length / FEW_COLUMNS * wide..],
                    length: length % FEW_COLUMNS,
                    width,
                    stride,
                    y,
                });
            }
        } else {
            isa.run(self);
        }
    }

    #[inline(always)]
    fn with<S: Simd, const OP: usize>(self, s: S) {
        let Matrices { x, length, width, stride, .. } = self;
        let fold = Fold::<S, OP>(s);
        if stride == 1 {
            for (row, y) in self.y.iter_mut().enumerate() {
                *y = Fold::<S, OP>::OP.combine(*y, fold.row(&x[row * length..][..length]));
            }
            return;
        }
        if S::LANES >= 8 && stride == width && 2 * width <= S::LANES {
            for (matrix, y) in self.y.chunks_exact_mut(width).enumerate() {
                fold.few_columns(&x[matrix * length * width..][..length * width], y);
            }
            return;
        }
        for (matrix, y) in self.y.chunks_exact_mut(width).enumerate() {
            // A wide matrix is taken a few rows at a time, so that it is read as that many streams.
            let height = if stride > 4 * BAND { 16 } else { RUN };
            for row in (0..length).step_by(height) {
                let (x, rows) = (&x[(matrix * length + row) * stride..], height.min(length - row));
                let mut column = 0;
                while width - column >= CHAINS * S::LANES {
                    fold.columns::<CHAINS>(&x[column..], rows, stride, &mut y[column..][..CHAINS * S::LANES]);
                    column += CHAINS * S::LANES;
                }
                while column < width {
                    fold.columns::<1>(&x[column..], rows, stride, &mut y[column..width.min(column + S::LANES)]);
                    column += S::LANES;
                }
            }
        }
    }
}

impl Kernel for Matrices<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        match self.op {
            Reduction::Sum => self.with::<S, 0>(s),
            Reduction::Product => self.with::<S, 1>(s),
            Reduction::Min => self.with::<S, 2>(s),
            Reduction::Max => self.with::<S, 3>(s),
        }
    }
}

/// One reduction on the vectors of one instruction set.
#[derive(Clone, Copy)]
struct Fold<S, const OP: usize>(S);

impl<S: Simd, const OP: usize> Fold<S, OP> {
    const OP: Reduction = [Reduction::Sum, Reduction::Product, Reduction::Min, Reduction::Max][OP];

    #[inline(always)]
    fn identity(self) -> S::F32 {
        self.0.splat(Self::OP.identity())
    }

    #[inline(always)]
    fn combine(self, total: S::F32, x: S::F32) -> S::F32 {
        let s = self.0;
        match Self::OP {
            Reduction::Sum => s.add(total, x),
            Reduction::Product => s.mul(total, x),
            Reduction::Min => s.select(s.eq(x, x), s.min(x, total), x),
            Reduction::Max => s.select(s.eq(x, x), s.max(x, total), x),
        }
    }

    #[inline(always)]
    fn row(self, x: &[f32]) -> f32 {
        let s = self.0;
        let (whole, rest) = x.split_at(x.len() - x.len() % (CHAINS * S::LANES));
        let mut total = self.identity();
        for run in whole.chunks(RUN * S::LANES) {
            let mut chains = [self.identity(); CHAINS];
            for x in run.chunks_exact(CHAINS * S::LANES) {
                for (i, chain) in chains.iter_mut().enumerate() {
                    *chain = self.combine(*chain, s.load(&x[i * S::LANES..]));
                }
            }
            let [a, b, c, d] = chains;
            total = self.combine(total, self.combine(self.combine(a, b), self.combine(c, d)));
        }
        for x in rest.chunks(S::LANES) {
            let vector = s.load(x);
            let whole = x.len() == S::LANES || Self::OP == Reduction::Sum;
            total =
                self.combine(total, if whole { vector } else { first_lanes(s, x.len(), vector, Self::OP.identity()) });
        }
        match Self::OP {
            Reduction::Sum => s.sum_lanes(total),
            Reduction::Product => {
                let mut lanes = [1.0; MOST_LANES];
                s.store(&mut lanes, total);
                lanes[..S::LANES].iter().product()
            }
            _ if s.any(s.mask_not(s.eq(total, total))) => f32::NAN,
            Reduction::Min => -s.max_lanes(s.neg(total)),
            Reduction::Max => s.max_lanes(total),
        }
    }

    /// Combines the rows of `x` into `y`, which is so short that a vector holds several rows.
    #[inline(always)]
    fn few_columns(self, x: &[f32], y: &mut [f32]) {
        const LANE_NUMBERS: [u32; 2 * MOST_LANES] = {
            let (mut numbers, mut at) = ([0; 2 * MOST_LANES], 0);
            while at < numbers.len() {
                numbers[at] = at as u32;
                at += 1;
            }
            numbers
        };
        let (s, width) = (self.0, y.len());
        let (step, mut total, mut rest) = (S::LANES / width * width, self.identity(), x);
        while rest.len() >= step {
            total = self.combine(total, s.load(rest));
            rest = &rest[step..];
        }
        if !rest.is_empty() {
            total = self.combine(total, first_lanes(s, rest.len(), s.load(rest), Self::OP.identity()));
        }
        let (mut result, mut start) = (total, width);
        while start < step {
            result = self.combine(
                result,
                s.shuffle([total; 2], LANE_NUMBERS[start..].first_chunk().expect("a row starts in the first vector")),
            );
            start += width;
        }
        // A masked load would wait for the store of the row before.
        for (y, lane) in y.iter_mut().zip(s.to_array(result)) {
            *y = Self::OP.combine(*y, lane);
        }
    }

    /// Combines `rows` rows into `y`, which is `N` vectors long, or a part of one.
    #[inline(always)]
    fn columns<const N: usize>(self, x: &[f32], rows: usize, stride: usize, y: &mut [f32]) {
        let s = self.0;
        let mut totals = [self.identity(); N];
        for row in 0..rows {
            let x = &x[row * stride..][..y.len()];
            for (i, total) in totals.iter_mut().enumerate() {
                *total = self.combine(*total, s.load(&x[i * S::LANES..]));
            }
        }
        for (i, &total) in totals.iter().enumerate() {
            let y = &mut y[i * S::LANES..];
            s.store(y, self.combine(s.load(y), total));
        }
    }
}
