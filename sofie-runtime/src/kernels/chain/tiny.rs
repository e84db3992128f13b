//! One row through a chain that is a constant of its type, so that every loop has a known length, and nothing is called
//! or decided between the layers. Generated code compiles this once for each such chain.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use sofie_base::packing::chain::{TINY_LAYERS, TINY_WIDTH};
use sofie_base::{Fault, Strided};

use super::one_row::{RowStrip, VECTORS};
use super::{Chain, Layer, copy_padded};
use crate::kernels::math::{decay, first_lanes};
use crate::kernels::reduction;
use crate::simd::{Aligned, Context, Isa, Kernel, Simd};

/// A chain that [is tiny](sofie_base::packing::chain::ChainShape::is_tiny).
pub trait Tiny {
    const CHAIN: Chain<'static>;
    /// Whether the result is the softmax of the last layer's row.
    const SOFTMAX: bool = false;
}

/// Runs the chain: a single row in a kernel that is compiled for it, and any other number through [`Chain::run`].
#[inline(always)]
pub fn run<T: Tiny>(
    cx: &mut Context,
    rows: usize,
    x: Strided<f32>,
    weights: &[f32],
    y: &mut [f32],
) -> Result<(), Fault> {
    const { assert!(T::CHAIN.shape.is_tiny() && TINY_LAYERS == 8) };
    if rows != 1 {
        T::CHAIN.run(cx, rows, x, weights, y)?;
        if T::SOFTMAX {
            reduction::softmax(cx.cpu, [rows, T::CHAIN.sizes(rows)[2], 1], None, y);
        }
        return Ok(());
    }
    let x = T::CHAIN.checked_row(x, weights, y)?.as_ptr();
    let (isa, weights, y) = (cx.cpu.isa, weights.as_ptr(), y.as_mut_ptr());
    isa.run(TinyPass::<T> { isa, x, weights, y, chain: PhantomData });
    Ok(())
}

/// A row on its way, with operands that [`run`] has checked. `x` and `weights` are those of the next layer.
struct TinyPass<T> {
    isa: Isa,
    x: *const f32,
    weights: *const f32,
    y: *mut f32,
    chain: PhantomData<T>,
}

impl<T: Tiny> Kernel for TinyPass<T> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, s: S) {
        let mut buffers = MaybeUninit::<Aligned<[[f32; TINY_WIDTH]; 2]>>::uninit();
        let (first, n) = (buffers.as_mut_ptr().cast::<f32>(), T::CHAIN.sizes(1)[2]);
        // SAFETY: each buffer holds a padded row, and `run` has checked the operands.
        unsafe {
            macro_rules! layers {
                ($($index:literal)*) => {$(
                    if const { $index < T::CHAIN.layers.len() } {
                        self.layer::<S, $index>(s, first.add($index % 2 * TINY_WIDTH));
                    }
                )*};
            }
            layers!(0 1 2 3 4 5 6 7);
            if T::SOFTMAX { softmax(s, self.x, self.y, n) } else { copy_padded(s, self.x, self.y, n) }
        }
    }
}

/// The layer at `index`, or else the last.
const fn layer_of<T: Tiny>(index: usize) -> Layer {
    let layers = T::CHAIN.layers;
    layers[if index < layers.len() { index } else { layers.len() - 1 }]
}

impl<T: Tiny> TinyPass<T> {
    /// # Safety
    /// The layers before have run, and a padded row is writable at `to`, apart from the last one's.
    #[inline(always)]
    unsafe fn layer<S: Simd, const INDEX: usize>(&mut self, s: S, to: *mut f32) {
        let (layer, bias) = (&const { layer_of::<T>(INDEX) }, self.weights);
        let (vectors, panels) = (layer.n.div_ceil(S::LANES), layer.panels(bias));
        let strip = |vector: usize| {
            let column = vector * S::LANES;
            let (bias, to) = (bias.wrapping_add(column), to.wrapping_add(column));
            RowStrip { layer, sparse: false, x: self.x, b: panels.at(0, column), bias, to }
        };
        // SAFETY: the strips cover the padded row.
        unsafe {
            if const { layer_of::<T>(INDEX).n.div_ceil(S::LANES) >= VECTORS } {
                for whole in 0..vectors / VECTORS {
                    strip(whole * VECTORS).run::<S, VECTORS, 1>(s);
                }
            }
            let rest = strip(vectors - vectors % VECTORS);
            match const { layer_of::<T>(INDEX).n.div_ceil(S::LANES) % VECTORS } {
                1 => rest.run::<S, 1, 4>(s),
                2 => rest.run::<S, 2, 4>(s),
                3 => rest.run::<S, 3, 2>(s),
                4 => rest.run::<S, 4, 2>(s),
                5 => rest.run::<S, 5, 2>(s),
                6 => rest.run::<S, 6, 1>(s),
                7 => rest.run::<S, 7, 1>(s),
                _ => {}
            }
            if let Some(activation) = layer.activation {
                activation.apply(self.isa, core::slice::from_raw_parts_mut(to, vectors * S::LANES));
            }
        }
        (self.x, self.weights) = (to, bias.wrapping_add(layer.len));
    }
}

/// Unlike [`reduction::softmax`], this knows its length when it is compiled, so the row stays in registers.
///
/// # Safety
/// As for [`copy_padded`], with `len` from 1 to [`TINY_WIDTH`].
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn softmax<S: Simd>(s: S, from: *const f32, to: *mut f32, len: usize) {
    let (vectors, mut row) = (len.div_ceil(S::LANES), [s.zero(); TINY_WIDTH / 4]);
    let (mut peak, mut sum) = (s.splat(f32::NEG_INFINITY), s.zero());
    for i in 0..vectors {
        // SAFETY: vector `i` starts below `len`, so it is one of those that are readable.
        row[i] = first_lanes(s, len - i * S::LANES, unsafe { s.read(from.add(i * S::LANES)) }, f32::NEG_INFINITY);
        peak = s.max(row[i], peak);
    }
    peak = s.splat(s.max_lanes(peak));
    for i in 0..vectors {
        row[i] = decay(s, s.sub(row[i], peak));
        sum = s.add(sum, row[i]);
    }
    let factor = s.splat(1.0 / s.sum_lanes(sum));
    for i in 0..vectors {
        // SAFETY: only floats below `len` are written, and that many are writable at `to`.
        unsafe { s.write_part(to.add(i * S::LANES), S::LANES.min(len - i * S::LANES), s.mul(row[i], factor)) };
    }
}
