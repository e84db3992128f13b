//! A block of rows through a chain, in register tiles that are never partial.

use super::{Layer, Pass, copy_padded};
use crate::kernels::gemm::block::Panels;
use crate::kernels::gemm::tile::{Sums, opaque};
use crate::simd::{Kernel, Simd};

/// The rows of a block are a multiple of this.
pub(super) const UNIT: usize = 4;

/// # Safety
/// The pass has the chain's weights, and `rows` rows of input, of `y`, and padded in each buffer.
pub(super) unsafe fn run(pass: &Pass, rows: usize) {
    pass.isa.run(RowBlock { pass, rows });
}

struct RowBlock<'a> {
    pass: &'a Pass<'a>,
    rows: usize,
}

impl Kernel for RowBlock<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Pass { chain, isa, weights: mut bias, mut x, mut x_stride, buffers: [mut to, mut spare], y } = *self.pass;
        let (rows, full) = (self.rows, S::REGISTERS / 8);
        for (index, layer) in chain.layers.iter().enumerate() {
            let (panels, vectors, last) =
                (layer.panels(bias), layer.n.div_ceil(S::LANES), index + 1 == chain.layers.len());
            let stride = vectors * S::LANES;
            if last && stride == layer.n {
                to = y;
            }
            let mut done = 0;
            while done < vectors {
                let column = done * S::LANES;
                let (b, bias, to) = (panels.at(0, column), bias.wrapping_add(column), to.wrapping_add(column));
                let strip = Strip { layer, x, x_stride, b, bias, to, stride };
                let width = full.min(vectors - done);
                match width {
                    4 if const { S::REGISTERS >= 32 } => strip.run::<S, 6, 4>(s, rows),
                    3 if const { S::REGISTERS >= 32 } => strip.run::<S, 8, 3>(s, rows),
                    2 => strip.run::<S, 6, 2>(s, rows),
                    _ => strip.run::<S, 8, 1>(s, rows),
                }
                done += width;
            }
            // SAFETY: the strips have written `rows` padded rows, and the caller of `run` vouches for `y`.
            unsafe {
                if let Some(activation) = layer.activation {
                    activation(isa, core::slice::from_raw_parts_mut(to, rows * stride));
                }
                if last && stride != layer.n {
                    for row in 0..rows {
                        copy_padded(s, to.add(row * stride), y.add(row * layer.n), layer.n);
                    }
                }
            }
            (x, x_stride, to, spare, bias) = (to, stride as isize, spare, to, bias.wrapping_add(layer.len));
        }
    }
}

struct Strip<'a> {
    layer: &'a Layer,
    x: *const f32,
    x_stride: isize,
    b: Panels,
    bias: *const f32,
    to: *mut f32,
    stride: usize,
}

impl Strip<'_> {
    /// Tiles of `R` rows, as long as what they leave can be cut into tiles of [`UNIT`].
    #[inline(always)]
    fn run<S: Simd, const R: usize, const V: usize>(&self, s: S, rows: usize) {
        let tall = rows - rows % if R.is_multiple_of(UNIT) { R } else { 2 * R };
        if tall > 0 {
            s.call(Tiles::<R, V> { strip: self, start: 0, end: tall });
        }
        if tall < rows {
            s.call(Tiles::<UNIT, V> { strip: self, start: tall, end: rows });
        }
    }
}

struct Tiles<'a, const R: usize, const V: usize> {
    strip: &'a Strip<'a>,
    start: usize,
    end: usize,
}

impl<const R: usize, const V: usize> Kernel for Tiles<'_, R, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Strip { layer, x, x_stride, b: Panels { first, step, panel }, bias, to, stride } = *self.strip;
        const UNROLL: usize = 4;
        let (k, mut row) = (layer.k, self.start);
        while row < self.end {
            let a: [_; R] = core::array::from_fn(|r| opaque(x.wrapping_offset((row + r) as isize * x_stride)));
            let mut sums = Sums::<S, R, V>([[s.zero(); V]; R]);
            // SAFETY: the tile lies inside the layer's padded rows.
            unsafe {
                sums.add::<true>(s, bias, 0, S::LANES);
                let (mut i, mut b) = (0, first);
                while k - i >= UNROLL {
                    for _ in 0..UNROLL {
                        sums.step(s, &a, i, b, panel);
                        (i, b) = (i + 1, b.add(step));
                    }
                }
                while i < k {
                    sums.step(s, &a, i, b, panel);
                    (i, b) = (i + 1, b.add(step));
                }
                sums.clamp(s, layer.clamp);
                sums.write(s, to.add(row * stride), stride, S::LANES);
            }
            row += R;
        }
    }
}
