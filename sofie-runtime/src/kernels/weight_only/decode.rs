//! Widens the lines of some panels in registers, and stores them or multiplies a row by them.

use core::ops::Range;

use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::weight_only::{Format, Kind};

use crate::kernels::gemm::block::Finish;
use crate::kernels::gemm::tile::Sums;
use crate::simd::low_precision::{self, Floats, LowPrecision, LowPrecisionKernel};
use crate::simd::{Isa, Simd};

/// Vectors that are decoded side by side.
const VECTORS: usize = 4;

/// Some lines of weights, not counting headers, of the `columns` columns whose first panel is at `first`.
pub(super) struct WeightStrip {
    pub format: Format,
    pub first: *const i32,
    /// Words in a panel.
    pub panel: usize,
    pub columns: usize,
    pub lines: Range<usize>,
    pub sink: Sink,
}

/// What becomes of the widened weights.
#[derive(Clone, Copy)]
pub(super) enum Sink {
    /// They are stored as panels of floats that are `panel` apart.
    Panels { first: *mut f32, panel: usize },
    /// `y = finish(x × weights)`
    Row { x: *const f32, finish: Finish, y: *mut f32 },
}

impl WeightStrip {
    /// # Safety
    /// The panels have these lines. The sink has all their steps, and if it is panels, whole ones.
    pub unsafe fn run(&self, isa: Isa) {
        low_precision::run(isa, Decode(self));
    }
}

/// Only [`WeightStrip::run`] makes one.
struct Decode<'a>(&'a WeightStrip);

impl LowPrecisionKernel for Decode<'_> {
    #[inline(always)]
    fn run<N: LowPrecision>(self, n: N) {
        match self.0.format.kind() {
            Kind::F16 => self.columns::<N, 16>(n),
            Kind::Bytes => self.columns::<N, 8>(n),
            Kind::Nibbles => self.columns::<N, 4>(n),
        }
    }
}

#[allow(clippy::needless_range_loop)]
impl Decode<'_> {
    #[inline(always)]
    fn columns<N: LowPrecision, const BITS: usize>(&self, n: N) {
        let (strip, lanes, mut column) = (self.0, N::Simd::LANES, 0);
        while column < strip.columns {
            // SAFETY: each vector starts inside the strip, whose panels and sink the contract of `WeightStrip::run`
            // makes valid.
            unsafe {
                if strip.columns - column > (VECTORS - 1) * lanes {
                    self.vectors::<N, BITS, VECTORS>(n, column);
                    column += VECTORS * lanes;
                } else {
                    self.vectors::<N, BITS, 1>(n, column);
                    column += lanes;
                }
            }
        }
    }

    /// # Safety
    /// `V` vectors from `column` on start inside the strip.
    #[inline(always)]
    unsafe fn vectors<N: LowPrecision, const BITS: usize, const V: usize>(&self, n: N, column: usize) {
        let WeightStrip { format, first, panel, columns, ref lines, sink } = *self.0;
        let [block, header] = format.block_lines();
        let (s, lanes, steps) = (n.simd(), N::Simd::LANES, 32 / BITS);
        let mut sums = Sums::<N::Simd, 1, V>([[s.zero(); V]]);
        let (mut parameters, mut line) = ([[s.zero(); 2]; V], lines.start);
        // Each vector's panel, and its first lane in that.
        let mut places = [(0, 0); V];
        for v in 0..V {
            places[v] = ((column + v * lanes) / PANEL, (column + v * lanes) % PANEL);
        }
        // SAFETY: `line` stays in the strip's lines, which each panel has with their headers, and the sink has all
        // their steps. A row's last vector is cut to `columns`.
        unsafe {
            while line < lines.end {
                let (index, passed) = (line / block, line % block);
                let (start, end) = ((line - passed + index * header) * PANEL, lines.end.min(line - passed + block));
                for v in 0..if BITS < 16 { V } else { 0 } {
                    let at = first.add(places[v].0 * panel + start + places[v].1).cast::<f32>();
                    let (scale, middle) = (s.read(at), s.splat(-((1 << (BITS - 1)) as f32)));
                    parameters[v] = [scale, if header > 1 { s.read(at.add(PANEL)) } else { s.mul(scale, middle) }];
                }
                let mut at = first.add(start + (header + passed) * PANEL);
                while line < end {
                    match sink {
                        Sink::Panels { first: to, panel: apart } => {
                            let to = to.add((line - lines.start) * steps * PANEL);
                            for v in 0..V {
                                let (from, lane) = (at.add(places[v].0 * panel), places[v].1);
                                for step in 0..steps {
                                    let weights = decode::<N, BITS>(n, from, lane, step, parameters[v]);
                                    s.write(to.add(places[v].0 * apart + step * PANEL + lane), weights);
                                }
                            }
                        }
                        Sink::Row { x, .. } => {
                            for step in 0..steps {
                                let x = s.splat(*x.add(line * steps + step));
                                for v in 0..V {
                                    let (from, lane) = (at.add(places[v].0 * panel), places[v].1);
                                    let weights = decode::<N, BITS>(n, from, lane, step, parameters[v]);
                                    sums.0[0][v] = s.mul_add(x, weights, sums.0[0][v]);
                                }
                            }
                        }
                    }
                    (line, at) = (line + 1, at.add(PANEL));
                }
            }
            if let Sink::Row { finish, y, .. } = sink {
                let last = lanes.min(columns - column - (V - 1) * lanes);
                sums.finish(s, &finish, [column, column], 0, last);
                sums.write(s, y.add(column), 0, last);
            }
        }
    }
}

/// One step of the vector that starts in `lane` of the line at `line`.
///
/// # Safety
/// The line is readable.
#[inline(always)]
unsafe fn decode<N: LowPrecision, const BITS: usize>(
    n: N,
    line: *const i32,
    lane: usize,
    step: usize,
    [scale, offset]: [Floats<N>; 2],
) -> Floats<N> {
    let s = n.simd();
    if BITS == 16 {
        // SAFETY: the line is two rows of the panel.
        return unsafe { n.read_halves(line.cast::<u16>().add(step * PANEL + lane)) };
    }
    // SAFETY: a line is `PANEL` words, and the vector from `lane` on ends within it.
    let words = s.bits(unsafe { s.read(line.add(lane).cast()) });
    let quantized = s.int_and(s.shift_right(words, (step * BITS) as i32), s.splat_int((1 << BITS) - 1));
    s.mul_add(s.int_to_float(quantized), scale, offset)
}
