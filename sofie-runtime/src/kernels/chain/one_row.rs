//! One row through a chain, where the time goes into fetching weights and waiting for sums.

use sofie_base::packing::gemm::PANEL;

use super::{Layer, Pass, copy_padded};
use crate::kernels::gemm::block::Panels;
use crate::kernels::gemm::tile::Sums;
use crate::simd::{Kernel, Simd};

/// Vectors in a strip: two multiply-adds a cycle, each taking four cycles, need eight independent sums.
pub(super) const VECTORS: usize = 8;

/// # Safety
/// The pass has the chain's weights, one row of input, room for one padded row in each buffer, and one row of `y`.
pub(super) unsafe fn run(pass: &Pass) {
    pass.isa.run(OneRow(pass));
}

struct OneRow<'a>(&'a Pass<'a>);

impl Kernel for OneRow<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Pass { chain, isa, weights: mut bias, mut x, buffers: [mut to, mut spare], y, .. } = *self.0;
        let mut n = 0;
        for layer in chain.layers {
            // Finding the zeros reads whole vectors, which the input of the first layer may not have.
            let sparse = layer.skips_zeros && n > 0;
            n = layer.n;
            let (panels, vectors) = (layer.panels(bias), n.div_ceil(S::LANES));
            // SAFETY: `Chain::run` has checked the input and the weights, each buffer holds the chain's widest padded
            // row, and the strips cover this layer's.
            unsafe {
                let mut done = 0;
                while done < vectors {
                    let column = done * S::LANES;
                    let strip = RowStrip {
                        layer,
                        sparse,
                        x,
                        b: panels.at(0, column),
                        bias: bias.add(column),
                        to: to.add(column),
                    };
                    match vectors - done {
                        1 => strip.run::<S, 1, 8>(s),
                        2 => strip.run::<S, 2, 4>(s),
                        3 => strip.run::<S, 3, 3>(s),
                        4 => strip.run::<S, 4, 2>(s),
                        5 => strip.run::<S, 5, 2>(s),
                        6 => strip.run::<S, 6, 2>(s),
                        7 => strip.run::<S, 7, 1>(s),
                        _ => strip.run::<S, VECTORS, 1>(s),
                    }
                    done += VECTORS;
                }
                if let Some(activation) = layer.activation {
                    activation.apply(isa, core::slice::from_raw_parts_mut(to, vectors * S::LANES));
                }
            }
            (x, to, spare, bias) = (to, spare, to, bias.wrapping_add(layer.len));
        }
        // SAFETY: `x` is the last layer's padded row.
        unsafe { copy_padded(s, x, y, n) }
    }
}

/// Some vectors of one layer's row.
pub(super) struct RowStrip<'a> {
    pub layer: &'a Layer,
    pub sparse: bool,
    pub x: *const f32,
    pub b: Panels,
    pub bias: *const f32,
    pub to: *mut f32,
}

impl RowStrip<'_> {
    /// Computes `V` vectors as `P` partial sums each, which take the steps of `k` in turn.
    ///
    /// # Safety
    /// The layer has `V` vectors from this strip's start.
    #[inline(always)]
    pub unsafe fn run<S: Simd, const V: usize, const P: usize>(&self, s: S) {
        let (k, x, Panels { first: mut b, step, panel, .. }) = (self.layer.k, [self.x], self.b);
        let mut sums = Sums::<S, 1, V>([[s.zero(); V]]);
        // SAFETY: every step is below `k`.
        unsafe {
            sums.add::<true>(s, self.bias, 0, S::LANES);
            if self.sparse && step == PANEL {
                let mut start = 0;
                while start < k {
                    let mut steps = nonzero(s, self.x.add(start), (k - start).min(u64::BITS as usize));
                    while steps != 0 {
                        let i = start + steps.trailing_zeros() as usize;
                        sums.step(s, &x, i, b.add(i * PANEL), panel);
                        steps &= steps - 1;
                    }
                    start += u64::BITS as usize;
                }
            } else {
                let mut parts = [Sums::<S, 1, V>([[s.zero(); V]]); P];
                parts[0] = sums;
                let mut i = 0;
                while k - i >= P {
                    for part in &mut parts {
                        part.step(s, &x, i, b, panel);
                        (i, b) = (i + 1, b.add(step));
                    }
                }
                for part in &mut parts[1..] {
                    if i < k {
                        part.step(s, &x, i, b, panel);
                        (i, b) = (i + 1, b.add(step));
                    }
                }
                sums = Sums::total(s, parts);
            }
            sums.clamp(s, self.layer.clamp);
            sums.write(s, self.to, 0, S::LANES);
        }
    }
}

/// A bit for each of 1 to 64 floats that is not zero.
///
/// # Safety
/// Whole vectors over `count` floats are readable at `x`.
#[inline(always)]
unsafe fn nonzero<S: Simd>(s: S, x: *const f32, count: usize) -> u64 {
    let mut zeros = 0;
    for vector in 0..64 / S::LANES {
        if vector * S::LANES >= count {
            break;
        }
        // SAFETY: the vector starts below `count`, so it is one of those that are readable.
        let values = unsafe { s.read(x.add(vector * S::LANES)) };
        zeros |= u64::from(s.mask_bits(s.eq(values, s.zero()))) << (vector * S::LANES);
    }
    !zeros & u64::MAX >> (64 - count)
}
