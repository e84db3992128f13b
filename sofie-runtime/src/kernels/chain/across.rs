//! A block of rows through a chain with a row in each lane, so that a layer's width needs no padding.
//!
//! The block is transposed on its way in and out. In between, a buffer holds the vectors of one column after another.

use super::{Layer, Pass};
use crate::kernels::copy::Plane;
use crate::kernels::gemm::block::Panels;
use crate::kernels::gemm::tile::Sums;
use crate::simd::{Kernel, Simd};

/// Sends as many of `rows` through the chain as fill whole vectors, or none if transposing does not pay. Gives their
/// number.
///
/// # Safety
/// The pass has the chain's weights, and `rows` rows of input and of `y`. Each buffer holds `rows` padded rows.
pub(super) unsafe fn run(pass: &Pass, rows: usize) -> usize {
    pass.isa.run(Across { pass, rows })
}

struct Across<'a> {
    pass: &'a Pass<'a>,
    rows: usize,
}

impl Kernel for Across<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> usize {
        let (mut row, [pairs, lone]) = (0, self.pass.chain.shape.across.map(|lanes| lanes & S::LANES != 0));
        let lone = lone || s.has_loads_to_spare();
        while pairs && self.rows - row >= if lone { S::LANES } else { 2 * S::LANES } {
            // SAFETY: the loop's condition leaves a whole block of rows, which the contract of `run` covers.
            row += unsafe {
                if self.rows - row >= 2 * S::LANES { self.block::<S, 2>(s, row) } else { self.block::<S, 1>(s, row) }
            };
        }
        row
    }
}

impl Across<'_> {
    /// Computes `V` vectors of rows from `row` on, and returns how many rows those are.
    #[inline(always)]
    unsafe fn block<S: Simd, const V: usize>(&self, s: S, row: usize) -> usize {
        let Pass { chain, isa, weights: mut bias, x, x_stride, buffers: [mut to, mut from], y } = *self.pass;
        let [rows, k, n] = chain.sizes(V * S::LANES);
        let transpose = |size, from: *const f32, apart: isize, to: *mut f32, stride: usize| {
            let (from, to, to_strides) = (from.cast(), to.cast(), [stride as isize, 1]);
            // SAFETY: each call below names a whole block on either side.
            unsafe { Plane::<u32> { size, from, from_strides: [1, apart], to, to_strides }.copy(isa) }
        };
        transpose([k, rows], x.wrapping_offset(row as isize * x_stride), x_stride, from, rows);
        for layer in chain.layers {
            s.call(ColumnTiles::<V> { layer, panels: layer.panels(bias), bias, from, to });
            if let Some(activation) = layer.activation {
                // SAFETY: the tiles have written these.
                activation.apply(isa, unsafe { core::slice::from_raw_parts_mut(to, layer.n * rows) });
            }
            (from, to, bias) = (to, from, bias.wrapping_add(layer.len));
        }
        transpose([rows, n], from, rows as isize, y.wrapping_add(row * n), n);
        rows
    }
}

/// One layer, on `V` vectors of rows.
struct ColumnTiles<'a, const V: usize> {
    layer: &'a Layer,
    panels: Panels,
    bias: *const f32,
    from: *const f32,
    to: *mut f32,
}

impl<const V: usize> Kernel for ColumnTiles<'_, V> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let mut column = 0;
        while column < self.layer.n {
            // Tiles get narrower by halves, so none reaches into a second panel.
            // SAFETY: the tile lies inside the layer.
            column += unsafe {
                match self.layer.n - column {
                    16.. if const { V * 32 <= S::REGISTERS } => self.tile::<S, 16, 1>(s, column),
                    8.. if const { V * 16 <= S::REGISTERS } => self.tile::<S, 8, 1>(s, column),
                    4.. if V == 1 => self.tile::<S, 4, 2>(s, column),
                    4.. => self.tile::<S, 4, 1>(s, column),
                    2.. if V == 1 => self.tile::<S, 2, 4>(s, column),
                    2.. => self.tile::<S, 2, 2>(s, column),
                    _ => self.tile::<S, 1, 4>(s, column),
                }
            };
        }
    }
}

#[allow(clippy::needless_range_loop)]
impl<const V: usize> ColumnTiles<'_, V> {
    /// Computes `C` columns as `P` partial sums each, which take the steps of `k` in turn, and returns `C`.
    ///
    /// # Safety
    /// The columns lie inside the layer and inside one panel.
    #[inline(always)]
    unsafe fn tile<S: Simd, const C: usize, const P: usize>(&self, s: S, column: usize) -> usize {
        let (k, rows, step) = (self.layer.k, V * S::LANES, self.panels.step);
        let (mut x, mut weights) = (self.from, self.panels.at(0, column).first);
        let mut parts = [Sums::<S, C, V>([[s.zero(); V]; C]); P];
        // SAFETY: every step is below `k`.
        unsafe {
            for c in 0..C {
                parts[0].0[c] = [s.splat(*self.bias.add(column + c)); V];
            }
            for _ in 0..k / P {
                for p in 0..P {
                    parts[p].outer(s, weights, x);
                    (x, weights) = (x.add(rows), weights.add(step));
                }
            }
            for _ in 0..k % P {
                parts[0].outer(s, weights, x);
                (x, weights) = (x.add(rows), weights.add(step));
            }
            let mut sums = Sums::total(s, parts);
            sums.clamp(s, self.layer.clamp);
            sums.write(s, self.to.add(column * rows), rows, S::LANES);
        }
        C
    }
}
