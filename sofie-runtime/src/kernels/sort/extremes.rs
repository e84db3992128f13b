//! Where the largest or the smallest float along an axis is.

use sofie_base::reference::reduction as plain;

use super::{Columns, RUN, transposed};
use crate::simd::{Cpu, Isa, Kernel, Simd};

/// From this length on, a row is searched with vectors of its own.
const LONG: usize = 64;

/// [`plain::arg_extreme`]
pub fn arg_extreme(
    cpu: Cpu,
    largest: bool,
    last: bool,
    shape @ [_, length, inner]: [usize; 3],
    x: &[f32],
    y: &mut [i64],
) {
    if length == 0 || length > i32::MAX as usize {
        return plain::arg_extreme(largest, last, shape, x, y);
    }
    cpu.for_work(x.len().saturating_mul(4)).for_each_chunk(y, inner, &mut [(); 0], &|first, y, _| {
        let x = &x[first * length * inner..][..y.len() * length];
        let sign = if largest { 1.0 } else { -1.0 };
        if !cpu.isa.run(Search { isa: cpu.isa, sign, last, length, inner, x, y }) {
            plain::arg_extreme(largest, last, shape, x, y);
        }
    });
}

/// It looks for the largest of the elements times `sign`, and says whether it has succeeded.
struct Search<'a> {
    isa: Isa,
    sign: f32,
    last: bool,
    length: usize,
    inner: usize,
    x: &'a [f32],
    y: &'a mut [i64],
}

/// For each lane: the largest element so far and its index.
struct Best<S: Simd> {
    values: S::F32,
    indices: S::F32,
    has_nan: S::Mask,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    fn new(s: S) -> Self {
        Self { values: s.splat(f32::NEG_INFINITY), indices: s.zero(), has_nan: s.lt(s.zero(), s.zero()) }
    }

    #[inline(always)]
    fn meet(&mut self, s: S, x: S::F32, index: usize, last: bool) {
        let wins = if last { s.le(self.values, x) } else { s.lt(self.values, x) };
        self.indices = s.select(wins, s.with_bits(s.splat_int(index as i32)), self.indices);
        self.values = s.max(x, self.values);
        self.has_nan = s.mask_or(self.has_nan, s.mask_not(s.eq(x, x)));
    }

    /// Writes the indices, and says whether they are right.
    #[inline(always)]
    fn finish(self, s: S, y: &mut [i64]) -> bool {
        for (y, index) in y.iter_mut().zip(s.to_array(self.indices)) {
            *y = index.to_bits().into();
        }
        !s.any(self.has_nan)
    }
}

impl Kernel for Search<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> bool {
        let Self { isa, sign, last, length, inner, x, y } = self;
        let mut is_right = true;
        if inner > 1 {
            for (matrix, y) in x.chunks_exact(length * inner).zip(y.chunks_exact_mut(inner)) {
                for (column, y) in (0..).step_by(S::LANES).zip(y.chunks_mut(S::LANES)) {
                    let mut best = Best::new(s);
                    for (index, row) in matrix.chunks_exact(inner).enumerate() {
                        best.meet(s, s.mul(s.load(&row[column..]), s.splat(sign)), index, last);
                    }
                    is_right &= best.finish(s, y);
                }
            }
        } else if length < LONG {
            const { assert!(LONG <= RUN) };
            let mut room = Columns::uninit();
            for (rows, y) in x.chunks(length * S::LANES).zip(y.chunks_mut(S::LANES)) {
                let mut best = Best::new(s);
                for (index, column) in
                    transposed::<S>(isa, rows, length, 0, &mut room).chunks_exact(S::LANES).enumerate()
                {
                    best.meet(s, s.mul(s.load(column), s.splat(sign)), index, last);
                }
                is_right &= best.finish(s, y);
            }
        } else {
            for (row, y) in x.chunks_exact(length).zip(y) {
                let Some(index) = in_long_row(s, row, sign, last) else { return false };
                *y = index as i64;
            }
        }
        is_right
    }
}

/// Each lane finds its own best, and then the lanes are compared. The last vector steps back to be whole.
#[inline(always)]
fn in_long_row<S: Simd>(s: S, row: &[f32], sign: f32, last: bool) -> Option<usize> {
    let (mut best, end) = (Best::new(s), row.len() - S::LANES);
    for (start, vector) in (0..).step_by(S::LANES).zip(row.chunks_exact(S::LANES)) {
        best.meet(s, s.mul(s.load(vector), s.splat(sign)), start, last);
    }
    best.meet(s, s.mul(s.load(&row[end..]), s.splat(sign)), end, last);
    let (starts, mut winners) =
        (s.to_array(best.indices), s.mask_bits(s.eq(best.values, s.splat(s.max_lanes(best.values)))));
    let mut found = if last { 0 } else { usize::MAX };
    while winners != 0 {
        let lane = winners.trailing_zeros() as usize;
        let index = starts[lane].to_bits() as usize + lane;
        found = if last { found.max(index) } else { found.min(index) };
        winners &= winners - 1;
    }
    (!s.any(best.has_nan)).then_some(found)
}
