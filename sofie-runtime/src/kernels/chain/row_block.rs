//! A block of rows through a chain, in register tiles that are never partial.

use sofie_base::packing::gemm::PANEL;

use super::columns::Term;
use super::{Layer, Pass, copy_padded};
use crate::kernels::gemm::block::Panels;
use crate::kernels::gemm::tile::Sums;
use crate::simd::{Kernel, Simd};

/// The rows of a block are a multiple of this.
pub(super) const UNIT: usize = 4;

/// The first layer reads `terms` from row `start` on, in place of the pass's input.
///
/// # Safety
/// The pass has the chain's weights, and `rows` rows of `y`, which the terms have too. Each buffer holds `rows` padded
/// rows.
pub(super) unsafe fn run(pass: &Pass, terms: &[Term], start: usize, rows: usize) {
    pass.isa.run(RowBlock { pass, terms, start, rows });
}

struct RowBlock<'a> {
    pass: &'a Pass<'a>,
    terms: &'a [Term],
    start: usize,
    rows: usize,
}

impl Kernel for RowBlock<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let Pass { chain, isa, weights: mut bias, buffers: [mut to, mut spare], y, .. } = *self.pass;
        let (rows, full, mut previous) = (self.rows, S::REGISTERS / 8, [Term::NONE]);
        for (index, layer) in chain.layers.iter().enumerate() {
            let (terms, start) = if index == 0 { (self.terms, self.start) } else { (&previous[..], 0) };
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
                let strip = BlockStrip { layer, terms, start, column, b, bias, to, stride };
                let width = full.min(vectors - done);
                match width {
                    4 if const { S::REGISTERS >= 32 } => strip.run::<S, 6, 4>(s, rows),
                    3 if const { S::REGISTERS >= 32 } => strip.run::<S, 8, 3>(s, rows),
                    2 if const { S::REGISTERS >= 32 } => strip.run::<S, 8, 2>(s, rows),
                    2 => strip.run::<S, 6, 2>(s, rows),
                    _ => strip.run::<S, 8, 1>(s, rows),
                }
                done += width;
            }
            // SAFETY: the strips have written `rows` padded rows at `to`, and `Chain::run_joined` has checked that `y`
            // has these rows.
            unsafe {
                if let Some(activation) = layer.activation {
                    activation.apply(isa, core::slice::from_raw_parts_mut(to, rows * stride));
                }
                if last && stride != layer.n {
                    for row in 0..rows {
                        copy_padded(s, to.add(row * stride), y.add(row * layer.n), layer.n);
                    }
                }
            }
            previous = [Term::matrix(to, stride as isize, layer.n)];
            (to, spare, bias) = (spare, to, bias.wrapping_add(layer.len));
        }
    }
}

struct BlockStrip<'a> {
    layer: &'a Layer,
    terms: &'a [Term],
    /// The row of the terms that is the block's first.
    start: usize,
    column: usize,
    b: Panels,
    bias: *const f32,
    to: *mut f32,
    stride: usize,
}

impl BlockStrip<'_> {
    /// Computes tiles of `R` rows, and then the rest, which is a multiple of [`UNIT`], in tiles of that height.
    #[inline(always)]
    fn run<S: Simd, const R: usize, const V: usize>(&self, s: S, rows: usize) {
        let tall = rows - rows % if R.is_multiple_of(UNIT) { R } else { 2 * R };
        if tall > 0 {
            s.call(RowTiles::<R, V> { strip: self, start: 0, end: tall });
        }
        if tall < rows {
            s.call(RowTiles::<UNIT, V> { strip: self, start: tall, end: rows });
        }
    }
}

struct RowTiles<'a, const R: usize, const V: usize> {
    strip: &'a BlockStrip<'a>,
    start: usize,
    end: usize,
}

impl<const R: usize, const V: usize> Kernel for RowTiles<'_, R, V> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn run<S: Simd>(self, s: S) {
        const UNROLL: usize = 4;
        let BlockStrip { layer, terms, start, column, b: Panels { first, step, panel, .. }, bias, to, stride } =
            *self.strip;
        let mut row = self.start;
        while row < self.end {
            let mut sums = Sums::<S, R, V>([[s.zero(); V]; R]);
            // SAFETY: the tile lies inside the layer's padded rows, and inside those of each term.
            unsafe {
                sums.add::<true>(s, bias, 0, S::LANES);
                for term in terms {
                    let a = term.rows::<R>(start + row);
                    let Some((offset, k)) = term.steps else {
                        for r in 0..R {
                            for v in 0..V {
                                sums.0[r][v] = s.add(sums.0[r][v], s.read(a[r].add(column + v * S::LANES)));
                            }
                        }
                        continue;
                    };
                    let (mut i, mut b) = (0, first.add(offset * step));
                    // Only with a constant step do the addresses of several steps fit in the registers.
                    while step == PANEL && k - i >= UNROLL {
                        for _ in 0..UNROLL {
                            sums.step(s, &a, i, b, panel);
                            (i, b) = (i + 1, b.add(PANEL));
                        }
                    }
                    while i < k {
                        sums.step(s, &a, i, b, panel);
                        (i, b) = (i + 1, b.add(step));
                    }
                }
                sums.clamp(s, layer.clamp);
                sums.write(s, to.add(row * stride), stride, S::LANES);
            }
            row += R;
        }
    }
}
