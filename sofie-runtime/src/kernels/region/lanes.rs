//! The stages that compute on vectors of `f32`.

use core::marker::PhantomData;

use super::stage::{Pass, Rows, Stage};
use crate::simd::{Interleave, Isa, Kernel, Simd};

/// How the floats of a formula lie in memory. Bytes are widened as they are read, and narrowed as they are written.
#[derive(Clone, Copy, Debug)]
pub enum Stored {
    F32,
    U8,
    I8,
}

impl Stored {
    #[inline(always)]
    const fn size(self) -> usize {
        if matches!(self, Self::F32) { 4 } else { 1 }
    }

    /// # Safety
    /// `count <= S::LANES`, and `count` elements are readable from element `at` of `row` on.
    #[inline(always)]
    unsafe fn read<S: Simd>(self, s: S, row: *const u8, at: usize, count: usize) -> S::F32 {
        // SAFETY: each arm reads `count` elements of its type.
        unsafe {
            let from = row.add(at * self.size());
            match self {
                Self::F32 if count == S::LANES => s.read(from.cast()),
                Self::F32 => s.read_part(from.cast(), count),
                Self::U8 => s.int_to_float(s.read_bytes(from, count)),
                Self::I8 => s.int_to_float(s.shift_right(s.shift_left(s.read_bytes(from, count), 24), 24)),
            }
        }
    }

    /// # Safety
    /// `count <= S::LANES`, and `count` elements are writable from element `at` of `row` on.
    #[inline(always)]
    unsafe fn write<S: Simd>(self, s: S, row: *mut u8, at: usize, count: usize, x: S::F32) {
        // SAFETY: each arm writes `count` elements of its type.
        unsafe {
            let to = row.add(at * self.size());
            match self {
                Self::F32 if count == S::LANES => s.write(to.cast(), x),
                Self::F32 => s.write_part(to.cast(), count, x),
                Self::U8 | Self::I8 => s.write_bytes(to, count, s.round_to_int(x)),
            }
        }
    }

    /// A vector whose memory is copies of the element at `from`.
    ///
    /// # Safety
    /// That element is readable.
    #[inline(always)]
    unsafe fn repeated<S: Simd>(self, s: S, from: *const u8) -> S::F32 {
        // SAFETY: each arm reads one element of its type.
        unsafe {
            match self {
                Self::F32 => s.splat(from.cast::<f32>().read()),
                Self::U8 | Self::I8 => s.with_bits(s.splat_int(i32::from_ne_bytes([from.read(); 4]))),
            }
        }
    }
}

const fn sizes<const N: usize>(types: [Stored; N]) -> [u8; N] {
    let (mut sizes, mut at) = ([0; N], 0);
    while at < N {
        sizes[at] = types[at].size() as u8;
        at += 1;
    }
    sizes
}

/// A formula of `N` vectors.
pub trait Lanes<const N: usize> {
    const OPERANDS: [Stored; N] = [Stored::F32; N];
    /// If it is a byte, the formula gives only whole numbers that the byte holds.
    const RESULT: Stored = Stored::F32;

    /// Implementations are `#[inline(always)]`.
    fn apply<S: Simd>(s: S, x: [S::F32; N]) -> S::F32;
}

impl Stage {
    /// The stage that applies `E` to the values with these numbers.
    pub const fn lanes<E: Lanes<N>, const N: usize>(operands: &'static [u8; N]) -> Self {
        let operand_sizes: &[u8; N] = const { &sizes(E::OPERANDS) };
        Self { run: run::<E, N>, operands, operand_sizes, size: E::RESULT.size(), repeats: true }
    }
}

/// # Safety
/// As for [`Stage::run`].
unsafe fn run<E: Lanes<N>, const N: usize>(isa: Isa, pass: &Pass) -> bool {
    let mut operands = [pass.result; N];
    for (position, rows) in operands.iter_mut().enumerate() {
        *rows = pass.operand(position);
    }
    isa.run(Interleave(VectorLoop::<E, N> { pass, operands: &operands, formula: PhantomData }));
    true
}

/// Has the compiler move the code of this branch out of the loop's way.
#[cold]
#[inline]
fn rarely() {}

/// The one loop that holds the formula. Only [`run`] makes one.
struct VectorLoop<'a, E, const N: usize> {
    pass: &'a Pass<'a>,
    operands: &'a [Rows; N],
    formula: PhantomData<E>,
}

impl<E: Lanes<N>, const N: usize> Kernel for VectorLoop<'_, E, N> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (Pass { result, size: [rows, width], .. }, operands) = (*self.pass, *self.operands);
        // A repeated element is read from a vector of copies, with a column that is masked to zero: no branch.
        let mut copies = [s.zero(); N];
        let copies: *mut S::F32 = copies.as_mut_ptr();
        let mut from = [core::ptr::null::<u8>(); N];
        let mut masks = [0; N];
        let mut x = [s.zero(); N];
        // SAFETY: by the contract of a stage, each row has `width` elements or one that is repeated. `copies` holds `N`
        // vectors.
        unsafe {
            for row in 0..rows {
                for i in 0..N {
                    (from[i], masks[i]) = (operands[i].row(row), usize::MAX);
                    if operands[i].is_repeated {
                        *copies.add(i) = E::OPERANDS[i].repeated(s, from[i]);
                        (from[i], masks[i]) = (copies.add(i).cast(), 0);
                    }
                }
                let to = result.row(row);
                let mut column = 0;
                while column < width {
                    let left = width - column;
                    if left >= S::LANES {
                        for i in 0..N {
                            x[i] = E::OPERANDS[i].read(s, from[i], column & masks[i], S::LANES);
                        }
                    } else {
                        rarely();
                        for i in 0..N {
                            x[i] = E::OPERANDS[i].read(s, from[i], column & masks[i], left);
                        }
                    }
                    let y = E::apply(s, x);
                    if left < S::LANES {
                        rarely();
                        E::RESULT.write(s, to, column, left, y);
                        break;
                    }
                    E::RESULT.write(s, to, column, S::LANES, y);
                    column += S::LANES;
                }
            }
        }
    }
}
