//! A formula of one float, which another kernel applies to each block of its results while that is in the cache.

use core::marker::PhantomData;

use super::Lanes;
use crate::simd::{Interleave, Isa, Kernel, Simd};

/// The compiled formula.
#[derive(Clone, Copy, Debug)]
pub struct Activation(fn(Isa, &Floats));

/// Rows of floats that are readable and writable, and that no other thread touches.
struct Floats {
    first: *mut f32,
    size: [usize; 2],
    stride: usize,
}

impl Activation {
    pub const fn new<E: Lanes<1>>() -> Self {
        Self(|isa, floats| isa.run(Interleave(InPlace::<E>(floats, PhantomData))))
    }

    /// Replaces each of `values` by its result.
    #[inline(always)]
    pub(crate) fn apply(self, isa: Isa, values: &mut [f32]) {
        self.0(isa, &Floats { first: values.as_mut_ptr(), size: [1, values.len()], stride: 0 });
    }

    /// The same for rows that start `stride` floats apart.
    ///
    /// # Safety
    /// The rows are readable and writable, and no other thread touches them meanwhile.
    #[inline]
    pub(crate) unsafe fn apply_to_rows(self, isa: Isa, first: *mut f32, [rows, width]: [usize; 2], stride: usize) {
        let size = if stride == width { [1, rows * width] } else { [rows, width] };
        self.0(isa, &Floats { first, size, stride });
    }
}

struct InPlace<'a, E>(&'a Floats, PhantomData<E>);

impl<E: Lanes<1>> Kernel for InPlace<'_, E> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Floats { first, size: [rows, width], stride } = *self.0;
        for row in 0..rows {
            // SAFETY: both methods of `Activation` make `Floats` only of rows that are theirs alone.
            let row = unsafe { core::slice::from_raw_parts_mut(first.add(row * stride), width) };
            for vector in row.chunks_mut(S::LANES) {
                s.store(vector, E::apply(s, [s.load(vector)]));
            }
        }
    }
}
