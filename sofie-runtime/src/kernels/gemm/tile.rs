//! The register tiles of a [`GemmBlock`]. Nothing here is sound unless the block is as [`GemmBlock::run`] demands.

use core::marker::PhantomData;

use sofie_base::packing::gemm::{PANEL, STRIP, TILE_ROWS};

use super::block::{Finish, GemmBlock, LeftOperand};
use crate::simd::{Kernel, Simd};

/// Steps of `k` in one iteration of the inner loop, which has one prefetch for each panel.
const UNROLL: usize = 4;

/// Prefetches the cache line at `address`, which may be any address.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    // SAFETY: a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Hides where `pointer` came from. The compiler then keeps each row's start in a register, where it would otherwise
/// derive one from another in every step.
#[inline(always)]
pub(crate) fn opaque<T>(pointer: *const T) -> *const T {
    #[allow(unused_mut)]
    let mut address = pointer.expose_provenance();
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: there is no instruction.
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) address, options(pure, nomem, nostack, preserves_flags));
    }
    core::ptr::with_exposed_provenance(address)
}

/// How the tiles multiply A by one row of panels. Its methods are `#[inline(always)]`.
pub(crate) trait Multiplier {
    /// Whether the tiles need the instructions for `bf16`.
    const NEEDS_BF16: bool = false;

    /// Adds the product of the row of panels at `b`, which is row `i`, and what it meets in each row of `a`.
    ///
    /// # Safety
    /// These are readable.
    unsafe fn step<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    );

    /// [`UNROLL`] steps, on rows of panels that follow each other.
    ///
    /// # Safety
    /// As for each step.
    #[inline(always)]
    unsafe fn steps<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    ) {
        for u in 0..UNROLL {
            // SAFETY: this function has the contract of each step.
            unsafe { Self::step(s, sums, a, i + u, b.wrapping_add(u * PANEL), panel) };
        }
    }
}

/// Both operands are `f32`.
pub(crate) struct Floats;

impl Multiplier for Floats {
    #[inline(always)]
    unsafe fn step<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    ) {
        // SAFETY: both have the same contract.
        unsafe { sums.step(s, a, i, b, panel) }
    }

    #[inline(always)]
    unsafe fn steps<S: Simd, const R: usize, const V: usize>(
        s: S,
        sums: &mut Sums<S, R, V>,
        a: &[*const f32; R],
        i: usize,
        b: *const f32,
        panel: usize,
    ) {
        // SAFETY: both have the same contract.
        unsafe { sums.steps(s, a, i, b, panel) }
    }
}

/// Cuts a block into strips of columns, and each strip into runs of equal tiles.
pub(crate) struct BlockLoop<'a, M>(&'a GemmBlock, PhantomData<M>);

impl<'a, M> BlockLoop<'a, M> {
    #[inline(always)]
    pub fn new(block: &'a GemmBlock) -> Self {
        Self(block, PhantomData)
    }
}

impl<M: Multiplier> Kernel for BlockLoop<'_, M> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let block = self.0;
        // Six rows by 2 of 16 registers, or by 4 of 32, leave room for a row of B and an element of A.
        let full = S::REGISTERS / 8 * S::LANES;
        // The rows of a small or a narrow result are in a cache, or so close together that the CPU fetches them itself.
        let streams =
            block.y_stride > STRIP && block.rows > 4 * TILE_ROWS && block.taps.wrapping_mul(block.depth) >= 2 * PANEL;
        let (ahead, multiplier) = (block.next.cast(), PhantomData::<M>);
        let mut run = TileStack { block, row: 0, tiles: 1, column: 0, columns: 0, ahead, pace: 0, streams, multiplier };

        // Few rows need more columns, to have enough independent sums to hide the latency of a multiply-add.
        if block.rows == 1 {
            // Each panel is a stream from memory, and more of them keep more lines in flight.
            run.columns = 12 * S::LANES;
            while const { S::LANES == PANEL } && block.columns - run.column >= run.columns {
                run.with_shape::<S, 1, 12>(s);
                run.column += run.columns;
            }
            run.columns = 8 * S::LANES;
            while block.columns - run.column >= run.columns {
                run.with_shape::<S, 1, 8>(s);
                run.column += run.columns;
            }
        } else if S::REGISTERS < 32 && block.rows == 2 {
            run.columns = 4 * S::LANES;
            while block.columns - run.column >= run.columns {
                run.with_shape::<S, 2, 4>(s);
                run.column += run.columns;
            }
        }

        // A last tile of one to three rows would wait for its own sums, so it shares the rows of the one before.
        let (mut whole, mut rest) = (block.rows / TILE_ROWS, [block.rows % TILE_ROWS, 0]);
        if whole > 0 && (1..=3).contains(&rest[0]) {
            whole -= 1;
            rest = [(TILE_ROWS + rest[0]).div_ceil(2), (TILE_ROWS + rest[0]) / 2];
        }
        // The tiles of one strip fetch the next strip between them, at an even pace.
        let line = block.b.step.min(PANEL) * size_of::<f32>();
        run.pace = (line * UNROLL).div_ceil(block.rows.div_ceil(TILE_ROWS).max(1)).min(line);
        let fetched = run.pace.wrapping_mul(block.taps.wrapping_mul(block.depth / UNROLL));

        while run.column < block.columns {
            run.columns = full.min(block.columns - run.column);
            run.ahead = match run.column + full {
                next if next < block.columns => block.b.at(0, next).first.cast(),
                _ if block.next.is_null() => block.b.first.cast(),
                _ => block.next.cast(),
            };
            run.row = 0;
            for (rows, tiles) in [(TILE_ROWS, whole), (rest[0], 1), (rest[1], 1)] {
                if rows > 0 && tiles > 0 {
                    run.tiles = tiles;
                    run.with_rows(s, rows);
                    run.row += rows * tiles;
                    run.ahead = run.ahead.wrapping_add(fetched.wrapping_mul(tiles));
                }
            }
            run.column += run.columns;
        }
    }
}

/// Tiles of one shape, one below the other.
struct TileStack<'a, M> {
    block: &'a GemmBlock,
    row: usize,
    tiles: usize,
    column: usize,
    columns: usize,
    /// What to prefetch, and how many bytes further on in each iteration of the inner loop.
    ahead: *const u8,
    pace: usize,
    /// Whether to prefetch the result and the residual too.
    streams: bool,
    multiplier: PhantomData<M>,
}

impl<M: Multiplier> TileStack<'_, M> {
    #[inline(always)]
    fn with_rows<S: Simd>(&self, s: S, rows: usize) {
        match rows {
            1 => self.with_vectors::<S, 1>(s),
            2 => self.with_vectors::<S, 2>(s),
            3 => self.with_vectors::<S, 3>(s),
            4 => self.with_vectors::<S, 4>(s),
            5 => self.with_vectors::<S, 5>(s),
            _ => self.with_vectors::<S, 6>(s),
        }
    }

    #[inline(always)]
    fn with_vectors<S: Simd, const R: usize>(&self, s: S) {
        let vectors = self.columns.div_ceil(S::LANES);
        if const { S::REGISTERS >= 32 } && vectors == 4 {
            self.with_shape::<S, R, 4>(s)
        } else if const { S::REGISTERS >= 32 } && vectors == 3 {
            self.with_shape::<S, R, 3>(s)
        } else if vectors == 2 {
            self.with_shape::<S, R, 2>(s)
        } else {
            self.with_shape::<S, R, 1>(s)
        }
    }

    #[inline(always)]
    fn with_shape<S: Simd, const R: usize, const V: usize>(&self, s: S) {
        if const { !M::NEEDS_BF16 } {
            s.call(GemmTiles::<M, R, V>(self));
        } else if const { S::MAY_HAVE_BF16 } {
            // SAFETY: by the contract of `GemmBlock::run_as`, the CPU has what `M` needs.
            unsafe { s.call_bf16(GemmTiles::<M, R, V>(self)) };
        }
    }
}

/// A run of tiles of `R` rows and `V` vectors, of which only the last may be partly outside the block.
struct GemmTiles<'a, M, const R: usize, const V: usize>(&'a TileStack<'a, M>);

impl<M: Multiplier, const R: usize, const V: usize> Kernel for GemmTiles<'_, M, R, V> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        let (run, block) = (self.0, self.0.block);
        let (step, panel, depth) = (block.b.step, block.b.panel, block.depth);
        let (strip, last) = (block.b.at(0, run.column).first, run.columns - (V - 1) * S::LANES);
        let (mut ahead, pace) = (run.ahead, run.pace);
        // Only with a constant step do the addresses of several steps fit in the registers.
        let unrolled = if step == PANEL { depth - depth % UNROLL } else { 0 };
        for tile in 0..run.tiles {
            let row = run.row + tile * R;
            let offset = row * block.y_stride + run.column;
            let mut sums = Sums::<S, R, V>([[s.zero(); V]; R]);
            // SAFETY: `BlockLoop` makes only tiles inside the block, whose elements the contract of `GemmBlock::run`
            // makes valid.
            unsafe {
                if block.accumulate {
                    sums.add::<true>(s, block.y.add(offset), block.y_stride, last);
                }
                // The lines of the next tile's result are prefetched a row at a time, between the first steps of this
                // one.
                let (mut b, mut asked) = (strip, if run.streams { 0 } else { R });
                for tap in 0..block.taps {
                    let a = starts::<f32, R>(block.a, row, tap);
                    let mut i = 0;
                    while i < unrolled {
                        let mut end = unrolled;
                        if asked < R {
                            block.prefetch_row(offset + (R + asked) * block.y_stride, (V * S::LANES).div_ceil(PANEL));
                            (end, asked) = (end.min(i + UNROLL * (1 + depth / 48)), asked + 1);
                        }
                        while i < end {
                            for p in 0..(V * S::LANES).div_ceil(PANEL) {
                                if R > 2 {
                                    prefetch(ahead.cast::<f32>().wrapping_add(p * panel));
                                }
                            }
                            ahead = ahead.wrapping_add(pace);
                            M::steps(s, &mut sums, &a, i, b, panel);
                            (i, b) = (i + UNROLL, b.wrapping_add(UNROLL * PANEL));
                        }
                    }
                    while i < depth {
                        M::step(s, &mut sums, &a, i, b, panel);
                        (i, b) = (i + 1, b.wrapping_add(step));
                    }
                }
                sums.finish(s, &block.finish, [run.column, offset], block.y_stride, last);
                sums.write(s, block.y.add(offset), block.y_stride, last);
            }
        }
    }
}

/// Where one tap of `R` rows starts.
///
/// # Safety
/// The tables of `a` have these rows and this tap.
#[inline(always)]
pub(crate) unsafe fn starts<T, const R: usize>(a: LeftOperand<T>, row: usize, tap: usize) -> [*const T; R] {
    let mut starts = [core::ptr::null(); R];
    for (r, start) in starts.iter_mut().enumerate() {
        // SAFETY: rows `row..row + R` and `tap` have entries in the tables, and no element of A is read.
        *start = unsafe {
            match a {
                LeftOperand::Strided { first, stride } => {
                    first.wrapping_offset(((row + r) as isize).wrapping_mul(stride))
                }
                LeftOperand::Table { pointers, stride, offset } => {
                    (*pointers.add((row + r) * stride + tap)).wrapping_add(offset)
                }
                LeftOperand::Shifted { first, stride, shifts, apart } => {
                    first.wrapping_add((row + r) * stride + *shifts.add(tap * apart) as usize)
                }
            }
        };
    }
    starts
}

/// The accumulators of a tile. Wherever a method takes `last`, that many lanes of each row's last vector count.
#[derive(Clone, Copy)]
pub(crate) struct Sums<S: Simd, const R: usize, const V: usize>(pub [[S::F32; V]; R]);

#[allow(clippy::needless_range_loop)]
impl<S: Simd, const R: usize, const V: usize> Sums<S, R, V> {
    /// Adds the product of element `i` of each row of `a` and the row of panels at `b`.
    ///
    /// # Safety
    /// These are readable.
    #[inline(always)]
    pub unsafe fn step(&mut self, s: S, a: &[*const f32; R], i: usize, b: *const f32, panel: usize) {
        let mut weights = [s.zero(); V];
        for v in 0..V {
            // SAFETY: the row of panels at `b` has `V` whole vectors, since panels are padded.
            weights[v] = unsafe { s.read(b.add(v * S::LANES / PANEL * panel + v * S::LANES % PANEL)) };
        }
        for r in 0..R {
            // SAFETY: each row of `a` has element `i`.
            let x = s.splat(unsafe { *a[r].add(i) });
            for v in 0..V {
                self.0[r][v] = s.mul_add(x, weights[v], self.0[r][v]);
            }
        }
    }

    /// [`UNROLL`] steps, on rows of panels that follow each other.
    ///
    /// # Safety
    /// As for each step.
    #[inline(always)]
    unsafe fn steps(&mut self, s: S, a: &[*const f32; R], i: usize, b: *const f32, panel: usize) {
        if const { !S::MULTIPLIES_BY_LANE || S::LANES != UNROLL } {
            for u in 0..UNROLL {
                // SAFETY: this function has the contract of each step.
                unsafe { self.step(s, a, i + u, b.wrapping_add(u * PANEL), panel) };
            }
            return;
        }
        // SAFETY: one vector holds the elements of a row for all the steps, each of which has its row of panels.
        unsafe {
            let rows = a.map(|row| s.read(row.add(i)));
            // Written out, because the compiler would keep a loop, and the lanes must be constants.
            self.step_by_lane(s, &rows, 0, b, panel);
            self.step_by_lane(s, &rows, 1, b, panel);
            self.step_by_lane(s, &rows, 2, b, panel);
            self.step_by_lane(s, &rows, 3, b, panel);
        }
    }

    /// Adds the product of a lane of each of `rows` and that row of the panels at `b`.
    ///
    /// # Safety
    /// That row is readable.
    #[inline(always)]
    unsafe fn step_by_lane(&mut self, s: S, rows: &[S::F32; R], lane: usize, b: *const f32, panel: usize) {
        for v in 0..V {
            // SAFETY: each row of panels has `V` whole vectors, since panels are padded.
            let weights = unsafe { s.read(b.add(lane * PANEL + v * S::LANES / PANEL * panel + v * S::LANES % PANEL)) };
            for r in 0..R {
                self.0[r][v] = s.mul_add(s.splat_lane(rows[r], lane), weights, self.0[r][v]);
            }
        }
    }

    /// Adds the product of each of `R` adjacent floats at `a` and `V` adjacent vectors at `b`.
    ///
    /// # Safety
    /// These are readable.
    #[inline(always)]
    pub unsafe fn outer(&mut self, s: S, a: *const f32, b: *const f32) {
        for r in 0..R {
            for v in 0..V {
                // SAFETY: `r` is below `R` and `v` below `V`, which are the floats at `a` and the vectors at `b`.
                self.0[r][v] = unsafe { s.mul_add(s.splat(*a.add(r)), s.read(b.add(v * S::LANES)), self.0[r][v]) };
            }
        }
    }

    /// The sum of up to eight partial sums, pair by pair.
    #[inline(always)]
    pub fn total<const P: usize>(s: S, mut parts: [Self; P]) -> Self {
        for distance in [4, 2, 1] {
            for p in 0..distance.min(P.saturating_sub(distance)) {
                for r in 0..R {
                    for v in 0..V {
                        parts[p].0[r][v] = s.add(parts[p].0[r][v], parts[p + distance].0[r][v]);
                    }
                }
            }
        }
        parts[0]
    }

    /// Adds the tile at `from`, or with `REPLACE` loads it.
    ///
    /// # Safety
    /// The tile is readable.
    #[inline(always)]
    pub unsafe fn add<const REPLACE: bool>(&mut self, s: S, from: *const f32, stride: usize, last: usize) {
        for r in 0..R {
            for v in 0..V {
                // SAFETY: the vector is in the tile at `from`, and only `last` lanes of a row's last vector are read.
                let x = unsafe {
                    let from = from.add(r * stride + v * S::LANES);
                    if v + 1 < V || last == S::LANES { s.read(from) } else { s.read_part(from, last) }
                };
                self.0[r][v] = if REPLACE { x } else { s.add(self.0[r][v], x) };
            }
        }
    }

    /// Applies `finish` to the tile that starts in `column`, at element `offset` of the block.
    ///
    /// # Safety
    /// The tile's part of the bias and of the residual is readable.
    #[inline(always)]
    pub unsafe fn finish(&mut self, s: S, finish: &Finish, [column, offset]: [usize; 2], stride: usize, last: usize) {
        // SAFETY: an operand that is not null has the tile's columns, and the residual has its rows `stride` apart.
        unsafe {
            if !finish.bias.is_null() {
                self.add::<false>(s, finish.bias.add(column), 0, last);
            }
            if !finish.residual.is_null() {
                self.add::<false>(s, finish.residual.add(offset), stride, last);
            }
        }
        if let Some(bounds) = finish.clamp {
            self.clamp(s, bounds);
        }
    }

    #[inline(always)]
    pub fn clamp(&mut self, s: S, [low, high]: [f32; 2]) {
        let (low, high) = (s.splat(low), s.splat(high));
        for r in 0..R {
            for v in 0..V {
                self.0[r][v] = s.clamp(self.0[r][v], low, high);
            }
        }
    }

    /// # Safety
    /// The tile at `to` is writable.
    #[inline(always)]
    pub unsafe fn write(&self, s: S, to: *mut f32, stride: usize, last: usize) {
        for r in 0..R {
            for v in 0..V {
                // SAFETY: the vector is in the tile at `to`, and only `last` lanes of a row's last vector are written.
                unsafe {
                    let (to, x) = (to.add(r * stride + v * S::LANES), self.0[r][v]);
                    if v + 1 < V || last == S::LANES { s.write(to, x) } else { s.write_part(to, last, x) }
                }
            }
        }
    }
}
