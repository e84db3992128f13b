//! Feeds the lines of a tensor `[outer, length, inner]` to an operation that is written once for every layout.
//!
//! With `inner == 1` a line is one row, and its lanes are combined at the end. Otherwise it is a column of vectors,
//! whose lanes are independent. Short rows are transposed into columns, so that they fill whole vectors.

use core::mem::MaybeUninit;

use crate::kernels::copy::Plane;
use crate::kernels::math::first_lanes;
use crate::kernels::walk::{Shared, volume};
use crate::simd::{Cpu, Isa, Kernel, Simd};

/// Lines that are worked on together, so that each hides the latency of the others.
const TOGETHER: usize = 4;
/// Columns in a task: a multiple of [`TOGETHER`] vectors on every instruction set.
const BAND: usize = 64;
/// Rows shorter than this are transposed, [`BAND`] at a time.
const SHORT: usize = 8;
/// Vectors that are summed before they join the total, so that a long sum keeps its precision.
pub(super) const RUN: usize = 256;

/// An operation that turns each line into one of the same length.
pub(super) trait Operation: Sync {
    /// What an element costs, in the units of [`Cpu::for_work`].
    const WORK: usize;

    /// Implementations are `#[inline(always)]`.
    ///
    /// # Safety
    /// The lines are readable at `x` and writable at `y`, which is either `x` or apart from it.
    unsafe fn apply<S: Simd, const ROWS: bool, const N: usize>(&self, s: S, lines: Lines<ROWS, N>);
}

/// `N` lines, each of `vectors` vectors. Those from `whole` on have only `part` lanes.
#[derive(Clone, Copy)]
pub(super) struct Lines<const ROWS: bool, const N: usize> {
    pub x: *const f32,
    pub y: *mut f32,
    pub length: usize,
    pub vectors: usize,
    whole: usize,
    part: usize,
    /// From one row to the next.
    stride: usize,
}

impl<const ROWS: bool, const N: usize> Lines<ROWS, N> {
    #[inline(always)]
    fn offset<S: Simd>(&self, line: usize, i: usize) -> usize {
        if ROWS { line * self.stride + i * S::LANES } else { i * self.stride + line * S::LANES }
    }

    #[inline(always)]
    fn is_whole(&self, i: usize) -> bool {
        (!ROWS && N > 1) || i < self.whole
    }

    /// Vector `i` of each line. Lanes past the end are zero.
    ///
    /// # Safety
    /// `from` is `x` or `y`, and `i` is below `vectors`.
    #[inline(always)]
    pub unsafe fn read<S: Simd>(&self, s: S, from: *const f32, i: usize) -> [S::F32; N] {
        let mut vectors = [s.zero(); N];
        for (line, vector) in vectors.iter_mut().enumerate() {
            // SAFETY: the vector lies inside the line.
            *vector = unsafe {
                let from = from.add(self.offset::<S>(line, i));
                if self.is_whole(i) { s.read(from) } else { s.read_part(from, self.part) }
            };
        }
        vectors
    }

    /// # Safety
    /// `i` is below `vectors`.
    #[inline(always)]
    pub unsafe fn write<S: Simd>(&self, s: S, i: usize, vectors: [S::F32; N]) {
        for (line, &vector) in vectors.iter().enumerate() {
            // SAFETY: the vector lies inside the line.
            unsafe {
                let to = self.y.add(self.offset::<S>(line, i));
                if self.is_whole(i) { s.write(to, vector) } else { s.write_part(to, self.part, vector) }
            }
        }
    }

    /// The first element along the axis of each line.
    ///
    /// # Safety
    /// The lines are readable, and not empty.
    #[inline(always)]
    pub unsafe fn firsts<S: Simd>(&self, s: S) -> [S::F32; N] {
        // SAFETY: the lines are readable and not empty, so each has a first element.
        unsafe {
            if !ROWS {
                return self.read(s, self.x, 0);
            }
            let mut firsts = [s.zero(); N];
            for (line, first) in firsts.iter_mut().enumerate() {
                *first = s.splat(*self.x.add(self.offset::<S>(line, 0)));
            }
            firsts
        }
    }

    /// Vector `i`, with `fill` in the lanes past the end of a row.
    #[inline(always)]
    pub fn padded<S: Simd>(&self, s: S, i: usize, vector: S::F32, fill: f32) -> S::F32 {
        if ROWS && i >= self.whole { first_lanes(s, self.part, vector, fill) } else { vector }
    }

    /// The part of `values`, which has one for each position along the axis, that goes with vector `i`.
    ///
    /// # Safety
    /// `values` has `length` elements or more, and `i` is below `vectors`.
    #[inline(always)]
    pub unsafe fn along<S: Simd>(&self, s: S, values: &[f32], i: usize) -> S::F32 {
        // SAFETY: the positions are below `length`.
        unsafe {
            match (ROWS, i < self.whole) {
                (true, true) => s.read(values.as_ptr().add(i * S::LANES)),
                (true, false) => s.read_part(values.as_ptr().add(i * S::LANES), self.part),
                (false, _) => s.splat(*values.get_unchecked(i)),
            }
        }
    }

    /// The sum along the axis, given the sum of a line's vectors.
    #[inline(always)]
    pub fn total<S: Simd>(&self, s: S, sums: S::F32) -> S::F32 {
        if ROWS { s.splat(s.sum_lanes(sums)) } else { sums }
    }

    /// The maximum along the axis, given the maximum of a line's vectors.
    #[inline(always)]
    pub fn peak<S: Simd>(&self, s: S, maxima: S::F32) -> S::F32 {
        if ROWS { s.splat(s.max_lanes(maxima)) } else { maxima }
    }
}

/// The sums along `N` lines of `term`, an expression in the vector's number, the line's number and the vector of `x`.
macro_rules! sums {
    ($s:ident, $lines:ident, |$i:ident, $line:ident, $x:ident| $term:expr $(, $after:expr)?) => {{
        let mut totals = [$s.zero(); N];
        let mut $i = 0;
        while $i < $lines.vectors {
            let (mut sums, end) = ([$s.zero(); N], $lines.vectors.min($i + super::lines::RUN));
            while $i < end {
                let vectors = $lines.read($s, $lines.x, $i);
                for $line in 0..N {
                    let $x = vectors[$line];
                    sums[$line] = $s.add(sums[$line], $lines.padded($s, $i, $term, 0.0));
                }
                $($after;)?
                $i += 1;
            }
            for line in 0..N {
                totals[line] = $s.add(totals[line], sums[line]);
            }
        }
        for total in &mut totals {
            *total = $lines.total($s, *total);
        }
        totals
    }};
}
pub(super) use sums;

/// Applies `operation` along the middle axis of `x`, or of `y` itself if there is no `x`.
///
/// # Panics
/// If a slice is too short.
#[inline(always)]
pub(super) fn apply<O: Operation>(cpu: Cpu, operation: &O, shape: [usize; 3], x: Option<&[f32]>, y: &mut [f32]) {
    let ([outer, length, inner], len) = (shape, volume(&shape));
    let y = y[..len].as_mut_ptr();
    let x = x.map_or(y, |x| x[..len].as_ptr().cast_mut());
    if len == 0 {
        return;
    }
    let cpu = cpu.for_work(len.saturating_mul(O::WORK));
    let short = inner == 1 && length < SHORT && outer >= 2 * SHORT;
    if inner == 1 && !short && cpu.threads() == 1 {
        return cpu.isa.run(RowLines { operation, x, y, size: [outer, length] });
    }
    let (x, y) = (Shared(x), Shared(y));
    let bands = inner.div_ceil(BAND);
    let units = outer * bands;
    let share = units.div_ceil(if cpu.threads() == 1 { 1 } else { 4 * cpu.threads() });
    cpu.parallel(units.div_ceil(share), &|_, task| {
        let units = task * share..units.min((task + 1) * share);
        let at = |offset: usize| (x.get().wrapping_add(offset).cast_const(), y.get().wrapping_add(offset));
        if short {
            for row in units.clone().step_by(BAND) {
                let (x, y) = at(row * length);
                // SAFETY: these rows lie inside the tensor and belong to this task.
                unsafe { transposed(cpu.isa, operation, x, y, [BAND.min(units.end - row), length]) }
            }
        } else if inner == 1 {
            let (x, y) = at(units.start * length);
            cpu.isa.run(RowLines { operation, x, y, size: [units.len(), length] });
        } else {
            for (matrix, column) in units.map(|unit| (unit / bands, unit % bands * BAND)) {
                let (x, y) = at(matrix * length * inner + column);
                cpu.isa.run(ColumnLines { operation, x, y, size: [length, BAND.min(inner - column)], stride: inner });
            }
        }
    });
}

/// [`apply`] for the shape `[1, length, 1]`, in a small part of its code.
#[inline(always)]
pub(super) fn apply_to_row<O: Operation>(isa: Isa, operation: &O, length: usize, x: Option<&[f32]>, y: &mut [f32]) {
    struct SingleLine<'a, O>(RowLines<'a, O>);

    impl<O: Operation> Kernel for SingleLine<'_, O> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, s: S) {
            self.0.by::<S, 1>(s, 0);
        }
    }

    let y = y[..length].as_mut_ptr();
    let x = x.map_or(y.cast_const(), |x| x[..length].as_ptr());
    if length > 0 {
        isa.run(SingleLine(RowLines { operation, x, y, size: [1, length] }));
    }
}

/// # Safety
/// As for [`Operation::apply`], on a dense matrix of at most [`BAND`] rows that are shorter than [`SHORT`].
unsafe fn transposed<O: Operation>(isa: Isa, operation: &O, x: *const f32, y: *mut f32, [rows, length]: [usize; 2]) {
    let mut stage = MaybeUninit::<[f32; SHORT * BAND]>::uninit();
    let stage = stage.as_mut_ptr().cast::<f32>();
    let (dense, staged) = (length as isize, BAND as isize);
    let (size, back) = ([length, rows], [rows, length]);
    // SAFETY: the stage holds the matrix, and only what is copied in is read.
    unsafe {
        Plane::<u32> { size, from: x.cast(), from_strides: [1, dense], to: stage.cast(), to_strides: [staged, 1] }
            .copy(isa);
        isa.run(ColumnLines { operation, x: stage, y: stage, size, stride: BAND });
        Plane::<u32> {
            size: back,
            from: stage.cast(),
            from_strides: [1, staged],
            to: y.cast(),
            to_strides: [dense, 1],
        }
        .copy(isa);
    }
}

/// The rows of a dense matrix that [`apply`] has checked.
struct RowLines<'a, O> {
    operation: &'a O,
    x: *const f32,
    y: *mut f32,
    size: [usize; 2],
}

impl<O: Operation> RowLines<'_, O> {
    /// Runs `N` rows at a time from `row` on, and returns the first that is left.
    #[inline(always)]
    fn by<S: Simd, const N: usize>(&self, s: S, mut row: usize) -> usize {
        let [rows, length] = self.size;
        let (vectors, whole, part) = (length.div_ceil(S::LANES), length / S::LANES, length % S::LANES);
        while rows - row >= N {
            // SAFETY: these rows lie inside the matrix.
            unsafe {
                let (x, y) = (self.x.add(row * length), self.y.add(row * length));
                self.operation.apply(s, Lines::<true, N> { x, y, length, vectors, whole, part, stride: length });
            }
            row += N;
        }
        row
    }
}

impl<O: Operation> Kernel for RowLines<'_, O> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let row = self.by::<S, TOGETHER>(s, 0);
        self.by::<S, 1>(s, row);
    }
}

/// The columns of a matrix that [`apply`] has checked.
struct ColumnLines<'a, O> {
    operation: &'a O,
    x: *const f32,
    y: *mut f32,
    size: [usize; 2],
    stride: usize,
}

impl<O: Operation> ColumnLines<'_, O> {
    #[inline(always)]
    fn lines<S: Simd, const N: usize>(&self, column: usize) -> Lines<false, N> {
        let ([length, columns], stride) = (self.size, self.stride);
        let (x, y, part) = (self.x.wrapping_add(column), self.y.wrapping_add(column), columns - column);
        Lines { x, y, length, vectors: length, whole: if part < S::LANES { 0 } else { length }, part, stride }
    }
}

impl<O: Operation> Kernel for ColumnLines<'_, O> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let mut column = 0;
        // SAFETY: the lines lie inside the matrix.
        unsafe {
            while self.size[1] - column >= TOGETHER * S::LANES {
                self.operation.apply(s, self.lines::<S, TOGETHER>(column));
                column += TOGETHER * S::LANES;
            }
            while column < self.size[1] {
                self.operation.apply(s, self.lines::<S, 1>(column));
                column += S::LANES;
            }
        }
    }
}
