//! Weights of 4 bits times activations that are quantised to 8 bits first, in the same blocks.

use core::ops::Range;

use sofie_base::Fault;
use sofie_base::element::Number;
use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::weight_only::{Format, Kind, quantized_row_len};

use crate::kernels::gemm::block::Finish;
use crate::kernels::gemm::blocking::share_out;
use crate::kernels::gemm::tile::{Sums, prefetch};
use crate::kernels::gemm::{Epilogue, misfit};
use crate::kernels::walk::Shared;
use crate::simd::low_precision::{self, LowPrecision, LowPrecisionKernel};
use crate::simd::{Context, Kernel, Simd};

/// Steps of `k` in a line of weights.
const STEPS: usize = 8;
/// The words before each block of a quantised row: its scale, and the sum of what its values stand for.
const HEADER: usize = 2;
/// The low half of each byte of a word, which has the weights of the even steps.
const LOW_HALVES: i32 = 0x0F0F_0F0F;

/// [`gemm`](super::gemm) for a format of 4 bits, with each activation rounded to one of 255 levels that span its block.
pub fn int8_gemm(
    cx: &mut Context,
    sizes @ [m, k, n]: [usize; 3],
    a: &[f32],
    (format, packed): (Format, &[i32]),
    epilogue: Epilogue,
    y: &mut [f32],
) -> Result<(), Fault> {
    let len = m.checked_mul(n).ok_or(Fault::OVERFLOW)?;
    let fits = a.len() >= m.saturating_mul(k) && packed.len() >= format.packed_len(k, n) && y.len() >= len;
    if !(fits && epilogue.fits(n, len) && format.kind() == Kind::Nibbles) {
        return Err(misfit(sizes));
    }
    if len == 0 {
        return Ok(());
    }
    let (cpu, stride, lines) = (cx.cpu, quantized_row_len(format, k), k.div_ceil(STEPS));
    let (rows, block) = (cx.scratch::<i32>(stride.saturating_mul(m))?, format.block_lines()[0].min(lines));
    cpu.for_work(a.len().saturating_mul(16)).for_each_chunk(rows, stride, &mut [(); 0], &|first, rows, _| {
        for (row, x) in rows.chunks_exact_mut(stride).zip(a[first * k..].chunks_exact(k)) {
            cpu.isa.run(QuantizeRow { x, block, row });
        }
    });
    let (finish, y) = (Finish::new(&epilogue, 0, 0), Shared(y.as_mut_ptr()));
    let gemm = &Product { format, lines, block, n, rows, stride, packed, panel: format.lines(k) * PANEL, finish, y };
    share_out(cpu, [m, k / 2, n], &|_, rows, columns| {
        let (first, size) = (gemm.y.get().wrapping_add(rows.start * n + columns.start), [rows.len(), columns.len()]);
        low_precision::run_dots(cpu.isa, true, Part { gemm, rows, columns });
        if let Some(activation) = epilogue.activation {
            // SAFETY: these are the results that this task has just written.
            unsafe { activation.apply_to_rows(cpu.isa, first, size, n) };
        }
    });
    Ok(())
}

/// Writes a row as [`quantized_row_len`] describes it. Of the two words of a line, the first has the even steps.
struct QuantizeRow<'a> {
    x: &'a [f32],
    /// In lines.
    block: usize,
    row: &'a mut [i32],
}

impl Kernel for QuantizeRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        for (x, words) in self.x.chunks(self.block * STEPS).zip(self.row.chunks_mut(HEADER + 2 * self.block)) {
            let (mut peaks, mut poison) = (s.zero(), s.zero());
            for vector in x.chunks(S::LANES) {
                peaks = s.max(s.abs(s.load(vector)), peaks);
                // It stays 0 unless an activation is NaN or infinite, which then makes the block's scale NaN.
                poison = s.mul_add(s.load(vector), s.zero(), poison);
            }
            let scale = (s.max_lanes(peaks) / 127.0).greater(f32::MIN_POSITIVE) + s.sum_lanes(poison);
            let (header, bytes) = words.split_at_mut(HEADER);
            let (bytes, mut total): (&mut [u8], _) = (bytemuck::cast_slice_mut(bytes), s.zero());
            bytes[x.len()..].fill(0);
            for (vector, to) in x.chunks(S::LANES).zip(bytes[..x.len()].chunks_mut(S::LANES)) {
                let levels = s.round(s.mul(s.load(vector), s.splat(1.0 / scale)));
                total = s.add(total, levels);
                // SAFETY: this writes within `to`, which is no longer than a vector.
                unsafe { s.write_bytes(to.as_mut_ptr(), to.len(), s.round_to_int(levels)) };
            }
            for line in bytes.as_chunks_mut::<STEPS>().0 {
                *line = [line[0], line[2], line[4], line[6], line[1], line[3], line[5], line[7]];
            }
            header.copy_from_slice(bytemuck::cast_slice(&[scale, scale * s.sum_lanes(total)]));
        }
    }
}

/// A matmul whose operands have been checked.
struct Product<'a> {
    format: Format,
    /// The lines of weights in a column, and in one of its blocks.
    lines: usize,
    block: usize,
    n: usize,
    rows: &'a [i32],
    stride: usize,
    packed: &'a [i32],
    panel: usize,
    finish: Finish,
    y: Shared<f32>,
}

// SAFETY: the pointers of the epilogue are only read, and each task writes its own part of `y`.
unsafe impl Sync for Product<'_> {}

/// Rows and columns inside the result that no other thread has. The columns start at a whole panel.
struct Part<'a> {
    gemm: &'a Product<'a>,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl LowPrecisionKernel for Part<'_> {
    #[inline(always)]
    fn run<N: LowPrecision>(self, n: N) {
        let (lanes, mut column) = (N::Simd::LANES, self.columns.start);
        while column < self.columns.end {
            let left = self.columns.end - column;
            column += if self.rows.len() < 4 && left > 3 * lanes {
                self.strip::<N, 1, 4>(n, self.rows.start, column);
                4 * lanes
            } else if left > lanes {
                let row = self.strip::<N, 4, 2>(n, self.rows.start, column);
                self.strip::<N, 1, 2>(n, row, column);
                2 * lanes
            } else {
                self.strip::<N, 1, 1>(n, self.rows.start, column);
                lanes
            };
        }
    }
}

#[allow(clippy::needless_range_loop)]
impl Part<'_> {
    /// Computes `V` vectors from `column` on, `R` rows at a time from `row` on, and gives the first row that is left.
    #[inline(always)]
    fn strip<N: LowPrecision, const R: usize, const V: usize>(&self, n: N, mut row: usize, column: usize) -> usize {
        let (gemm, s, lanes) = (self.gemm, n.simd(), N::Simd::LANES);
        let (last, header) = (lanes.min(self.columns.end - column - (V - 1) * lanes), gemm.format.block_lines()[1]);
        let mut starts = [0; V];
        for v in 0..V {
            starts[v] = (column + v * lanes) / PANEL * gemm.panel + (column + v * lanes) % PANEL;
        }
        // A lone row waits for memory, unless it asks for the same line of the next strip.
        let panels = (V * lanes).div_ceil(PANEL);
        let fetch_next_strip = |line: *const f32| {
            for panel in 0..if R == 1 { panels } else { 0 } {
                prefetch(line.wrapping_add(starts[0] + (panels + panel) * gemm.panel));
            }
        };
        while self.rows.end - row >= R {
            let mut totals = Sums::<N::Simd, R, V>([[s.zero(); V]; R]);
            let (mut a, mut b) = (gemm.rows[row * gemm.stride..].as_ptr(), gemm.packed.as_ptr().cast::<f32>());
            // SAFETY: `int8_gemm` has checked the weights for all lines of whole panels, and has quantised each row into
            // `stride` words. The tile lies inside the part.
            unsafe {
                let (mut row_header, mut weight_header) = (a.cast::<f32>(), b);
                let (mut line, mut block_end) = (0, 0);
                // Each round sums a block, or as many of its lines as a sum can take.
                while line < gemm.lines {
                    let starts_block = line == block_end;
                    if starts_block {
                        (row_header, weight_header, block_end) =
                            (a.cast(), b, gemm.lines.min(line + gemm.block.max(1)));
                        (a, b) = (a.add(HEADER), b.add(header * PANEL));
                        fetch_next_strip(weight_header);
                    }
                    let (mut sums, lines) = ([[s.splat_int(0); V]; R], (block_end - line).min(N::MOST_NIBBLE_DOTS / 2));
                    line += lines;
                    for _ in 0..lines {
                        fetch_next_strip(b);
                        for half in 0..2 {
                            let mut weights = [n.unsigned(0); V];
                            for v in 0..V {
                                let words = s.shift_right(s.bits(s.read(b.add(starts[v]))), 4 * half as i32);
                                weights[v] = n.small_unsigned(s.int_and(words, s.splat_int(LOW_HALVES)));
                            }
                            for r in 0..R {
                                let x = n.signed(s.splat_int(i32::from_le(*a.add(r * gemm.stride + half))));
                                for v in 0..V {
                                    sums[r][v] = n.dot_nibbles(sums[r][v], weights[v], x);
                                }
                            }
                        }
                        (a, b) = (a.add(2), b.add(PANEL));
                    }
                    for v in 0..V {
                        let scales = s.read(weight_header.add(starts[v]));
                        let offsets = match header {
                            _ if !starts_block => s.zero(),
                            1 => s.mul(scales, s.splat(-8.0)),
                            _ => s.read(weight_header.add(starts[v] + PANEL)),
                        };
                        for r in 0..R {
                            let [scale, sum] = row_header.add(r * gemm.stride).cast::<[f32; 2]>().read();
                            let shifted = s.mul_add(offsets, s.splat(sum), totals.0[r][v]);
                            totals.0[r][v] = s.mul_add(
                                s.int_to_float(n.nibble_total(sums[r][v])),
                                s.mul(scales, s.splat(scale)),
                                shifted,
                            );
                        }
                    }
                }
                let offset = row * gemm.n + column;
                totals.finish(s, &gemm.finish, [column, offset], gemm.n, last);
                totals.write(s, gemm.y.get().add(offset), gemm.n, last);
            }
            row += R;
        }
        row
    }
}
