//! Batched matmuls of `f64` and of `i32`, whose bits travel in the vectors of `f32`.

use core::mem::MaybeUninit;
use core::ops::Range;

use bytemuck::Pod;
use sofie_base::element::Number;
use sofie_base::packing::gemm::TILE_ROWS;
use sofie_base::{Fault, Strided};

use super::batched::{count, matrix};
use super::blocking::share_out;
use super::tile::Sums;
use crate::kernels::copy::Plane;
use crate::kernels::walk::{Shared, last_two};
use crate::simd::{Aligned, Cpu, Isa, Kernel, MOST_LANES, Simd};

/// The lanes in a row of a packed strip of B, and its rows. It lies on the stack, and stays in the first-level cache.
const STRIP_LANES: usize = 4 * MOST_LANES;
const STRIP_DEPTH: usize = 64;
/// The most rows that share a packed strip. Their part of A stays in the second-level cache.
const HEIGHT: usize = 32 * TILE_ROWS;

/// `y = a × b` at each index of `batch`. `a` is `[batch…, m, k]`, `b` is `[batch…, k, n]`, and `y` is row-major.
pub fn matmul_f64(
    cpu: Cpu,
    batch: &[usize],
    sizes: [usize; 3],
    a: Strided<f64>,
    b: Strided<f64>,
    y: &mut [f64],
) -> Result<(), Fault> {
    matmul(cpu, batch, sizes, a, b, y)
}

/// The same with sums that wrap around.
pub fn matmul_i32(
    cpu: Cpu,
    batch: &[usize],
    sizes: [usize; 3],
    a: Strided<i32>,
    b: Strided<i32>,
    y: &mut [i32],
) -> Result<(), Fault> {
    matmul(cpu, batch, sizes, a, b, y)
}

/// A number that takes one lane or two. Its zero has no bit set.
trait Factor: Number + Pod {
    const LANES: usize = size_of::<Self>() / size_of::<f32>();

    /// # Safety
    /// A number is readable at `from`.
    unsafe fn splat<S: Simd>(s: S, from: *const Self) -> S::F32;
    fn mul_add<S: Simd>(s: S, a: S::F32, b: S::F32, c: S::F32) -> S::F32;
}

impl Factor for f64 {
    #[inline(always)]
    unsafe fn splat<S: Simd>(s: S, from: *const f64) -> S::F32 {
        // SAFETY: the number is as long as two floats.
        unsafe { s.read_pair(from.cast()) }
    }

    #[inline(always)]
    fn mul_add<S: Simd>(s: S, a: S::F32, b: S::F32, c: S::F32) -> S::F32 {
        s.mul_add_f64(a, b, c)
    }
}

impl Factor for i32 {
    #[inline(always)]
    unsafe fn splat<S: Simd>(s: S, from: *const i32) -> S::F32 {
        // SAFETY: the number is readable, by this function's contract.
        s.with_bits(s.splat_int(unsafe { from.read() }))
    }

    #[inline(always)]
    fn mul_add<S: Simd>(s: S, a: S::F32, b: S::F32, c: S::F32) -> S::F32 {
        s.with_bits(s.int_add(s.int_mul(s.bits(a), s.bits(b)), s.bits(c)))
    }
}

fn matmul<T: Factor>(
    cpu: Cpu,
    batch: &[usize],
    sizes @ [m, k, n]: [usize; 3],
    a: Strided<T>,
    b: Strided<T>,
    y: &mut [T],
) -> Result<(), Fault> {
    let Some(count) = count(batch, sizes, &a, &b, y.len())? else { return Ok(()) };
    if k == 0 {
        y[..count * m * n].fill(T::ZERO);
        return Ok(());
    }
    let (a_strides, b_strides, y) = (last_two(a.strides, 0), last_two(b.strides, 0), Shared(y.as_mut_ptr()));
    let is_dots = a_strides[1] == 1 && b_strides[0] == 1 && k >= 8 && (n == 1 || m <= 2);
    for index in 0..count {
        share_out(cpu, [m, k.saturating_mul(2), n], &|_, rows, columns| {
            let (a, b, y) = (matrix(batch, &a, index), matrix(batch, &b, index), y.get().wrapping_add(index * m * n));
            let part = Part { isa: cpu.isa, k, n, a, a_strides, b, b_strides, y, rows, columns };
            if is_dots { cpu.isa.run(DotLoop(part)) } else { cpu.isa.run(part) }
        });
    }
    Ok(())
}

/// Rows and columns, which no other thread has, of a matmul whose operands have been checked. `k` is not 0.
struct Part<T> {
    isa: Isa,
    k: usize,
    n: usize,
    a: *const T,
    a_strides: [isize; 2],
    b: *const T,
    b_strides: [isize; 2],
    y: *mut T,
    rows: Range<usize>,
    columns: Range<usize>,
}

#[inline(always)]
fn element<T>(first: *const T, [down, across]: [isize; 2], [row, column]: [usize; 2]) -> *const T {
    first.wrapping_offset((row as isize).wrapping_mul(down)).wrapping_offset((column as isize).wrapping_mul(across))
}

impl<T: Factor> Kernel for Part<T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (per_vector, vectors) = (S::LANES / T::LANES, if S::REGISTERS >= 32 { 4 } else { 2 });
        let mut packed = MaybeUninit::<Aligned<[f32; STRIP_DEPTH * STRIP_LANES]>>::uninit();
        for row in self.rows.clone().step_by(HEIGHT) {
            let (rows, mut column) = (row..self.rows.end.min(row + HEIGHT), self.columns.start);
            while column < self.columns.end {
                let left = self.columns.end - column;
                let width = if left >= vectors * per_vector { vectors * per_vector } else { left.min(per_vector) };
                for start in (0..self.k).step_by(STRIP_DEPTH) {
                    let steps = start..self.k.min(start + STRIP_DEPTH);
                    let (mut b, mut stride) = (element(self.b, self.b_strides, [start, column]), self.b_strides[0]);
                    if self.b_strides[1] != 1 && width > 1 || rows.len() > 2 * TILE_ROWS {
                        stride = (STRIP_LANES / T::LANES) as isize;
                        let (size, to) = ([steps.len(), width], packed.as_mut_ptr().cast::<T>());
                        // SAFETY: the plane lies inside B, and the strip has room for it.
                        unsafe {
                            Plane { size, from: b, from_strides: self.b_strides, to, to_strides: [stride, 1] }
                                .copy(self.isa)
                        };
                        b = to;
                    }
                    let strip = Strip { part: &self, rows: rows.clone(), column, width, steps, b, stride };
                    if width <= per_vector {
                        strip.run::<S, 1>(s);
                    } else if const { S::REGISTERS >= 32 } {
                        strip.run::<S, 4>(s);
                    } else {
                        strip.run::<S, 2>(s);
                    }
                }
                column += width;
            }
        }
    }
}

/// Some steps of `k` for some columns, whose part of B has adjacent columns and rows that are `stride` apart.
struct Strip<'a, T> {
    part: &'a Part<T>,
    rows: Range<usize>,
    column: usize,
    width: usize,
    steps: Range<usize>,
    b: *const T,
    stride: isize,
}

#[allow(clippy::needless_range_loop)]
impl<T: Factor> Strip<'_, T> {
    /// The strip is `V` whole vectors wide, or a part of one.
    #[inline(always)]
    fn run<S: Simd, const V: usize>(&self, s: S) {
        let row = self.tiles::<S, TILE_ROWS, V>(s, self.rows.start);
        let row = self.tiles::<S, 2, V>(s, row);
        self.tiles::<S, 1, V>(s, row);
    }

    /// Computes `R` rows at a time from `row` on, and gives the first that is left.
    #[inline(always)]
    fn tiles<S: Simd, const R: usize, const V: usize>(&self, s: S, mut row: usize) -> usize {
        let (part, last) = (self.part, if V == 1 { self.width * T::LANES } else { S::LANES });
        while self.rows.end - row >= R {
            let mut sums = Sums::<S, R, V>([[s.zero(); V]; R]);
            let (mut a, mut b) = (element(part.a, part.a_strides, [row, self.steps.start]), self.b);
            // SAFETY: the tile lies inside the part, and its steps inside both operands.
            unsafe {
                let (y, y_stride) = (part.y.add(row * part.n + self.column).cast::<f32>(), part.n * T::LANES);
                if self.steps.start > 0 {
                    sums.add::<true>(s, y, y_stride, last);
                }
                for _ in self.steps.clone() {
                    let mut weights = Sums::<S, 1, V>([[s.zero(); V]]);
                    weights.add::<true>(s, b.cast(), 0, last);
                    for r in 0..R {
                        let x = T::splat(s, element(a, part.a_strides, [r, 0]));
                        for v in 0..V {
                            sums.0[r][v] = T::mul_add(s, x, weights.0[0][v], sums.0[r][v]);
                        }
                    }
                    (a, b) = (a.wrapping_offset(part.a_strides[1]), b.wrapping_offset(self.stride));
                }
                sums.write(s, y, y_stride, last);
            }
            row += R;
        }
        row
    }
}

/// A part in which each row of A and each column of B is adjacent elements.
struct DotLoop<T>(Part<T>);

impl<T: Factor> Kernel for DotLoop<T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (part, len) = (&self.0, self.0.k * T::LANES);
        for column in part.columns.clone() {
            for row in part.rows.clone() {
                let a = element(part.a, part.a_strides, [row, 0]).cast::<f32>();
                let b = element(part.b, part.b_strides, [0, column]).cast::<f32>();
                // Two sums take turns, so that neither waits for itself.
                let (mut sums, mut at) = ([s.zero(); 2], 0);
                // SAFETY: the row and the column lie inside the part, and every read ends at or before `len`.
                unsafe {
                    while len - at >= S::LANES {
                        sums = [sums[1], T::mul_add(s, s.read(a.add(at)), s.read(b.add(at)), sums[0])];
                        at += S::LANES;
                    }
                    if at < len {
                        sums[0] =
                            T::mul_add(s, s.read_part(a.add(at), len - at), s.read_part(b.add(at), len - at), sums[0]);
                    }
                    let lanes = Aligned(s.to_array(T::mul_add(s, sums[0], T::splat(s, &T::ONE), sums[1])));
                    let lanes: &[T] = bytemuck::cast_slice(&lanes.0[..S::LANES]);
                    part.y.add(row * part.n + column).write(lanes.iter().copied().fold(T::ZERO, T::plus));
                }
            }
        }
    }
}
