//! The register tiles of an [`Int8Block`]. Nothing here is sound unless the block is as [`Int8Block::run`] demands.

use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::int8::GROUP;

use super::block::{Int8Block, ResidualAt, Target};
use crate::kernels::gemm::tile::{Sums, opaque, prefetch, starts};
use crate::simd::Simd;
use crate::simd::low_precision::{LowPrecision, LowPrecisionKernel, Words};

/// Words in one iteration of the inner loop, which has one prefetch for each panel.
const UNROLL: usize = 2;
/// The same where the dot products take their words from the lanes of a vector.
const BY_LANE: usize = 4;

/// Cuts a block into strips of columns, and each strip into runs of equal tiles.
pub(super) struct Int8BlockLoop<'a>(pub &'a Int8Block);

impl LowPrecisionKernel for Int8BlockLoop<'_> {
    #[inline(always)]
    fn run<N: LowPrecision>(self, n: N) {
        let (block, lanes) = (self.0, N::Simd::LANES);
        let mut column = 0;
        while column < block.columns {
            let left = block.columns - column;
            // For a row or two each panel is a stream from memory, and more of them keep more lines in flight.
            let wide = |vectors| Int8Strip { block, row: 0, tiles: 1, column, columns: vectors * lanes, pace: 0 };
            column += if const { N::ROOMY && N::Simd::LANES == PANEL } && block.rows == 1 && left >= 12 * lanes {
                n.call(Int8Tiles::<1, 12>(&wide(12)));
                12 * lanes
            } else if const { N::ROOMY && N::Simd::LANES == PANEL } && block.rows == 2 && left >= 8 * lanes {
                n.call(Int8Tiles::<2, 8>(&wide(8)));
                8 * lanes
            } else if const { N::Simd::REGISTERS >= 32 } && left > 3 * lanes {
                strip::<N, 4>(n, block, column)
            } else if left > lanes {
                strip::<N, 2>(n, block, column)
            } else {
                strip::<N, 1>(n, block, column)
            };
        }
    }
}

/// Computes `V` vectors of every row, and returns how many columns those are.
#[inline(always)]
fn strip<N: LowPrecision, const V: usize>(n: N, block: &Int8Block, column: usize) -> usize {
    let columns = (V * N::Simd::LANES).min(block.columns - column);
    let tall = if const { N::ROOMY && V > 1 } { 6 } else { 4 };
    // The tall tiles of one strip fetch the next strip between them, at an even pace.
    let (tiles, line) = (block.rows / tall, PANEL * size_of::<i32>());
    let mut run =
        Int8Strip { block, row: 0, tiles, column, columns, pace: (line * UNROLL).div_ceil(tiles.max(UNROLL)) };
    if const { N::ROOMY && V > 1 } {
        run.advance::<N, 6, V>(n);
    }
    run.advance::<N, 4, V>(n);
    run.advance::<N, 2, V>(n);
    run.advance::<N, 1, V>(n);
    columns
}

/// Tiles of one shape, one below the other.
struct Int8Strip<'a> {
    block: &'a Int8Block,
    row: usize,
    tiles: usize,
    column: usize,
    columns: usize,
    /// Bytes by which the prefetches move on in each iteration of the inner loop.
    pace: usize,
}

impl Int8Strip<'_> {
    /// Computes as many tiles of `R` rows as are left.
    #[inline(always)]
    fn advance<N: LowPrecision, const R: usize, const V: usize>(&mut self, n: N) {
        self.tiles = (self.block.rows - self.row) / R;
        if self.tiles > 0 {
            n.call(Int8Tiles::<R, V>(self));
            self.row += self.tiles * R;
        }
    }
}

/// A run of tiles of `R` rows and `V` vectors, of which only the last may be partly outside the block.
struct Int8Tiles<'a, const R: usize, const V: usize>(&'a Int8Strip<'a>);

impl<const R: usize, const V: usize> LowPrecisionKernel for Int8Tiles<'_, R, V> {
    #[inline(always)]
    fn run<N: LowPrecision>(self, n: N) {
        let (run, block, s, lanes) = (self.0, self.0.block, n.simd(), N::Simd::LANES);
        let (panel, bytes, last) = (block.b.panel, block.depth * GROUP, run.columns - (V - 1) * lanes);
        let strip = block.b.first.wrapping_add(run.column / PANEL * panel + run.column % PANEL);
        let panels = (V * lanes).div_ceil(PANEL);
        let mut ahead = strip.wrapping_add(panels * panel);
        // Two steps with factors of several vectors do not fit in 16 registers.
        let unroll = if const { N::Simd::REGISTERS < 32 && size_of::<N::Factor>() > size_of::<Words<N>>() } {
            1
        } else {
            UNROLL
        };
        // SAFETY: the strip has a row of panels for each word of each tap.
        let shifts = unsafe { Totals::<N, 1, V>::of_zeros(n, strip, block.taps * block.depth, panel) };
        for tile in 0..run.tiles {
            let row = run.row + tile * R;
            let mut sums = Totals::<N, R, V>([[s.splat_int(0); V]; R]);
            // SAFETY: `strip` makes only tiles inside the block, whose elements the contract of `Int8Block::run` makes
            // valid.
            unsafe {
                sums.start(n, block, [row, run.column], shifts);
                let mut b = strip;
                for tap in 0..block.taps {
                    let (a, mut i) = (starts::<u8, R>(block.a, row, tap).map(opaque), 0);
                    while const { N::DOTS_BY_LANE } && i + BY_LANE * GROUP <= bytes {
                        sums.steps_by_lane(n, &a, i, b, panel);
                        (i, b) = (i + BY_LANE * GROUP, b.wrapping_add(BY_LANE * PANEL));
                    }
                    while const { R > 2 && !N::DOTS_BY_LANE } && i + unroll * GROUP <= bytes {
                        for p in 0..panels {
                            prefetch(ahead.wrapping_add(p * panel));
                        }
                        ahead = ahead.wrapping_byte_add(run.pace * unroll / UNROLL);
                        for _ in 0..unroll {
                            sums.step(n, &a, i, b, panel);
                            (i, b) = (i + GROUP, b.wrapping_add(PANEL));
                        }
                    }
                    while i < bytes {
                        sums.step(n, &a, i, b, panel);
                        (i, b) = (i + GROUP, b.wrapping_add(PANEL));
                    }
                }
                sums.write(n, block, [row, run.column], last);
            }
        }
    }
}

/// The accumulators of a tile.
pub(super) struct Totals<N: LowPrecision, const R: usize, const V: usize>(pub [[Words<N>; V]; R]);

/// # Safety
/// A vector of words is readable at `from`.
#[inline(always)]
unsafe fn read_words<S: Simd>(s: S, from: *const i32) -> S::I32 {
    // SAFETY: a vector of words has the size and the alignment of one of floats.
    s.bits(unsafe { s.read(from.cast()) })
}

/// # Safety
/// The residual has the tile, in which `last` lanes of each row's last vector count.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_residual<S: Simd, const R: usize, const V: usize>(
    s: S,
    sums: &mut Sums<S, R, V>,
    residual: ResidualAt,
    stride: usize,
    last: usize,
) {
    for r in 0..R {
        for v in 0..V {
            let (from, count) = (residual.at(r * stride + v * S::LANES).first, if v + 1 < V { S::LANES } else { last });
            // SAFETY: these are `count` elements of the tile, in the residual's own type.
            let x = unsafe {
                if residual.has_floats {
                    s.read_part(from.cast(), count)
                } else {
                    s.int_to_float(s.read_bytes(from, count))
                }
            };
            sums.0[r][v] = s.mul_add(x, s.splat(residual.factor), sums.0[r][v]);
        }
    }
}

/// Each method is safe to call only for a tile inside the block.
#[allow(clippy::needless_range_loop)]
impl<N: LowPrecision, const R: usize, const V: usize> Totals<N, R, V> {
    /// What the dot products give for unsigned zeros and `depth` rows of panels: 0, unless they shift their bytes.
    #[inline(always)]
    unsafe fn of_zeros(n: N, strip: *const i32, depth: usize, panel: usize) -> [Words<N>; V] {
        let mut sums = Self([[n.simd().splat_int(0); V]; R]);
        if N::SHIFTS {
            for word in 0..depth {
                // SAFETY: the zeros are one word, and the strip has this row.
                unsafe { sums.step(n, &[[0; GROUP].as_ptr(); R], 0, strip.add(word * PANEL), panel) };
            }
        }
        sums.0[0]
    }

    /// Starts from the corrections for the zero points, and for the `shifts` that [`Totals::of_zeros`] gives.
    #[inline(always)]
    pub unsafe fn start(&mut self, n: N, block: &Int8Block, [row, column]: [usize; 2], shifts: [Words<N>; V]) {
        let (s, b) = (n.simd(), &block.b);
        // SAFETY: the totals and the zero points are padded to whole panels.
        unsafe {
            for v in 0..V {
                let totals = read_words(s, b.totals.add(column + v * N::Simd::LANES));
                let start = s.int_sub(s.int_mul(totals, s.splat_int(block.zero.wrapping_neg())), shifts[v]);
                for r in 0..R {
                    self.0[r][v] = start;
                }
            }
            if !b.zeros.is_null() {
                for v in 0..V {
                    let zeros = read_words(s, b.zeros.add(column + v * N::Simd::LANES));
                    for r in 0..R {
                        self.0[r][v] =
                            s.int_sub(self.0[r][v], s.int_mul(zeros, s.splat_int(*block.row_sums.add(row + r))));
                    }
                }
            }
        }
    }

    /// Adds the products of the word at byte `i` of each row of `a` and the row of panels at `b`.
    #[inline(always)]
    unsafe fn step(&mut self, n: N, a: &[*const u8; R], i: usize, b: *const i32, panel: usize) {
        let (s, lanes) = (n.simd(), N::Simd::LANES);
        // SAFETY: `i` is a word's offset below the block's depth in each row of `a`, and the row of panels at `b` has
        // `V` whole vectors, since panels are padded.
        unsafe {
            let mut weights = [n.signed(read_words(s, b)); V];
            for v in 1..V {
                weights[v] = n.signed(read_words(s, b.add(v * lanes / PANEL * panel + v * lanes % PANEL)));
            }
            for r in 0..R {
                let x = n.unsigned(i32::from_le(a[r].add(i).cast::<i32>().read_unaligned()));
                for v in 0..V {
                    self.0[r][v] = n.dot(self.0[r][v], x, weights[v]);
                }
            }
        }
    }

    /// [`BY_LANE`] steps, with one load for each row of `a`.
    #[inline(always)]
    unsafe fn steps_by_lane(&mut self, n: N, a: &[*const u8; R], i: usize, b: *const i32, panel: usize) {
        const { assert!(!N::DOTS_BY_LANE || N::Simd::LANES == BY_LANE) };
        // SAFETY: each row of `a` has a vector of words from `i` on, and `b` a row of panels for each of them.
        unsafe {
            let rows = a.map(|row| row.add(i).cast::<Words<N>>().read_unaligned());
            // Written out, because the compiler would keep a loop, and the lanes must be constants.
            self.step_by_lane(n, &rows, 0, b, panel);
            self.step_by_lane(n, &rows, 1, b, panel);
            self.step_by_lane(n, &rows, 2, b, panel);
            self.step_by_lane(n, &rows, 3, b, panel);
        }
    }

    /// Adds the products of a lane of each of `rows` and that row of the panels at `b`.
    #[inline(always)]
    unsafe fn step_by_lane(&mut self, n: N, rows: &[Words<N>; R], lane: usize, b: *const i32, panel: usize) {
        let (s, lanes) = (n.simd(), N::Simd::LANES);
        for v in 0..V {
            // SAFETY: each row of panels has `V` whole vectors, since panels are padded.
            let words = unsafe { read_words(s, b.add(lane * PANEL + v * lanes / PANEL * panel + v * lanes % PANEL)) };
            for r in 0..R {
                self.0[r][v] = n.dot_lane(self.0[r][v], rows[r], lane, n.signed(words));
            }
        }
    }

    /// Converts and stores the tile that starts in `row` and `column`.
    #[inline(always)]
    pub unsafe fn write(&self, n: N, block: &Int8Block, [row, column]: [usize; 2], last: usize) {
        let (s, lanes, stride) = (n.simd(), N::Simd::LANES, block.y_stride);
        let offset = row * stride + column;
        let mut floats = Sums::<N::Simd, R, V>([[s.zero(); V]; R]);
        // SAFETY: `last` lanes of each row's last vector are inside the block.
        unsafe {
            if let Target::Sums(_) = block.y {
                for r in 0..R {
                    for v in 0..V {
                        floats.0[r][v] = s.with_bits(self.0[r][v]);
                    }
                }
            } else {
                let mut scales = Sums::<N::Simd, 1, V>([[s.zero(); V]]);
                scales.add::<true>(s, block.scales.add(column), 0, last);
                for v in 0..V {
                    let scale = s.mul(s.splat(block.scale), scales.0[0][v]);
                    for r in 0..R {
                        floats.0[r][v] = s.mul(s.int_to_float(self.0[r][v]), scale);
                    }
                }
                if !block.row_scales.is_null() {
                    for r in 0..R {
                        let scale = s.splat(*block.row_scales.add(row + r));
                        for v in 0..V {
                            floats.0[r][v] = s.mul(floats.0[r][v], scale);
                        }
                    }
                }
                match block.y.at(offset) {
                    Target::Floats(y) if block.accumulate => floats.add::<false>(s, y, stride, last),
                    Target::Bytes { residual: Some(residual), .. } => {
                        add_residual(s, &mut floats, residual, stride, last)
                    }
                    _ => {}
                }
                floats.finish(s, &block.finish, [column, offset], stride, last);
            }
            let y = match block.y.at(offset) {
                Target::Sums(y) => y.cast(),
                Target::Floats(y) => y,
                Target::Bytes { first, zero, .. } if V == 4 && last == lanes => {
                    for r in 0..R {
                        let mut words = [s.splat_int(0); 4];
                        for v in 0..V {
                            words[v] = s.round_to_int(floats.0[r][v]);
                        }
                        s.write_four_as_bytes(first.add(r * stride), words, zero);
                    }
                    return;
                }
                Target::Bytes { first, zero, .. } if V == 2 && last == lanes => {
                    for r in 0..R {
                        let mut words = [s.splat_int(zero); 2];
                        for v in 0..V {
                            words[v] = s.int_add(s.round_to_int(floats.0[r][v]), words[v]);
                        }
                        s.write_two_as_bytes(first.add(r * stride), words);
                    }
                    return;
                }
                Target::Bytes { first, zero, .. } => {
                    for r in 0..R {
                        for v in 0..V {
                            let words = s.int_add(s.round_to_int(floats.0[r][v]), s.splat_int(zero));
                            s.write_bytes(
                                first.add(r * stride + v * lanes),
                                if v + 1 < V { lanes } else { last },
                                words,
                            );
                        }
                    }
                    return;
                }
            };
            floats.write(s, y, stride, last);
        }
    }
}
