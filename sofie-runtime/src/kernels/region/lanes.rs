//! The stages that compute on vectors of `f32`.

use core::marker::PhantomData;

use super::stage::{Pass, Rows, Stage};
use crate::simd::{Isa, Kernel, Simd};

/// A formula of `N` vectors.
pub trait Lanes<const N: usize> {
    /// Implementations are `#[inline(always)]`.
    fn apply<S: Simd>(s: S, x: [S::F32; N]) -> S::F32;
}

impl Stage {
    /// The stage that applies `E` to the values with these numbers.
    pub const fn lanes<E: Lanes<N>, const N: usize>(operands: &'static [u8; N]) -> Self {
        Self { run: run::<E, N>, operands, operand_sizes: &[4; N], size: 4, repeats: true }
    }
}

/// # Safety
/// As for [`Stage::run`].
unsafe fn run<E: Lanes<N>, const N: usize>(isa: Isa, pass: &Pass) -> bool {
    let mut operands = [pass.result; N];
    for (position, rows) in operands.iter_mut().enumerate() {
        *rows = pass.operand(position);
    }
    isa.run(VectorLoop::<E, N> { pass, operands: &operands, formula: PhantomData });
    true
}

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
        let mut from = [core::ptr::null::<f32>(); N];
        let mut masks = [0; N];
        let mut x = [s.zero(); N];
        // SAFETY: by the contract of a stage, each row has `width` floats or one that is repeated. `copies` holds `N`
        // vectors.
        unsafe {
            for row in 0..rows {
                for i in 0..N {
                    (from[i], masks[i]) = (operands[i].row(row).cast(), usize::MAX);
                    if operands[i].is_repeated {
                        *copies.add(i) = s.splat(*from[i]);
                        (from[i], masks[i]) = (copies.add(i).cast(), 0);
                    }
                }
                let to = result.row(row).cast::<f32>();
                let mut column = 0;
                while column < width {
                    let left = width - column;
                    if left >= S::LANES {
                        for i in 0..N {
                            x[i] = s.read(from[i].add(column & masks[i]));
                        }
                    } else {
                        for i in 0..N {
                            x[i] = s.read_part(from[i].add(column & masks[i]), left);
                        }
                    }
                    let y = E::apply(s, x);
                    if left < S::LANES {
                        s.write_part(to.add(column), left, y);
                        break;
                    }
                    s.write(to.add(column), y);
                    column += S::LANES;
                }
            }
        }
    }
}
