//! A chain of small dense layers in one call: each block of rows goes through every layer while it is in the cache.
//!
//! The layers are a table, so a model pays no compile time for them. Between layers, rows are padded to whole vectors,
//! so no tile has a partial one.

mod columns;
mod one_row;
mod row_block;
#[cfg(test)]
mod tests;

use core::marker::PhantomData;
use core::ops::Range;

pub use columns::Columns;

use super::gemm::block::Panels;
use super::gemm::{PANEL, misfit, pack, packed_len};
use super::walk::Shared;
use super::{Lanes, Strided};
use crate::engine::{Context, Fault};
use crate::simd::{Isa, Kernel, Simd};

/// `activation(clamp(x × weights + bias))`.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    k: usize,
    n: usize,
    /// Floats of bias and weights.
    len: usize,
    clamp: [f32; 2],
    activation: Option<fn(Isa, &mut [f32])>,
    skips_zeros: bool,
}

impl Layer {
    /// A layer of `k` inputs and `n` outputs.
    ///
    /// # Panics
    /// If either is 0 or above 16,384.
    pub const fn new(k: usize, n: usize) -> Self {
        assert!(
            k > 0 && n > 0 && k <= 1 << 14 && n <= 1 << 14,
            "a layer of a chain has 1 to 16,384 inputs and outputs"
        );
        let len = n.next_multiple_of(PANEL) + packed_len(k, n).next_multiple_of(PANEL);
        Self { k, n, len, clamp: [f32::NEG_INFINITY, f32::INFINITY], activation: None, skips_zeros: false }
    }

    pub const fn clamp(self, low: f32, high: f32) -> Self {
        Self { clamp: [low, high], ..self }
    }

    pub const fn relu(self) -> Self {
        self.clamp(0.0, f32::INFINITY)
    }

    /// Applies `E` after the clamp.
    pub const fn then<E: Lanes<1>>(self) -> Self {
        Self { activation: Some(activate::<E>), ..self }
    }

    /// Lets a single row leave out the weights of inputs that are zero, which is exact if the weights are finite.
    /// After a ReLU that is about half of them, which pays when they come from beyond the first-level cache.
    pub const fn skipping_zeros(self) -> Self {
        Self { skips_zeros: true, ..self }
    }

    /// Floats that this layer takes of the chain's weights, where each layer follows the one before.
    pub const fn packed_len(&self) -> usize {
        self.len
    }

    /// Writes the `n` values of `bias` and the `k × n` `weights` to `out`, which is zeroed and [`Self::packed_len`] long.
    pub fn pack(&self, weights: Strided<f32>, bias: &[f32], out: &mut [f32]) {
        out[..self.n].copy_from_slice(bias);
        pack(self.k, self.n, weights, &mut out[self.n.next_multiple_of(PANEL)..][..packed_len(self.k, self.n)]);
    }

    /// The weights of the layer whose bias is at `bias`.
    #[inline(always)]
    fn panels(&self, bias: *const f32) -> Panels {
        Panels::packed(bias.wrapping_add(self.n.next_multiple_of(PANEL)), self.k, self.n)
    }
}

/// Applies `E` to every element, in place.
pub fn activate<E: Lanes<1>>(isa: Isa, values: &mut [f32]) {
    struct Activate<'a, E>(&'a mut [f32], PhantomData<E>);

    impl<E: Lanes<1>> Kernel for Activate<'_, E> {
        type Output = ();

        #[inline(always)]
        fn run<S: Simd>(self, s: S) {
            for vector in self.0.chunks_mut(S::LANES) {
                s.store(vector, E::apply(s, [s.load(vector)]));
            }
        }
    }

    isa.run(Activate::<E>(values, PhantomData));
}

/// Layers that follow each other, checked once, at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Chain<'a> {
    layers: &'a [Layer],
    /// Floats of all the layers.
    len: usize,
    /// The longest padded row.
    width: usize,
    /// Rows in a block.
    height: usize,
}

impl<'a> Chain<'a> {
    /// # Panics
    /// If there is no layer, or one does not take what the one before gives.
    pub const fn new(layers: &'a [Layer]) -> Self {
        let (mut len, mut width, mut i) = (0usize, layers[0].k, 0);
        while i < layers.len() {
            assert!(i == 0 || layers[i].k == layers[i - 1].n, "a layer does not take what the one before gives");
            len = len.saturating_add(layers[i].len);
            width = if layers[i].n > width { layers[i].n } else { width };
            i += 1;
        }
        // A layer's input and output, and a strip of its weights, share the first-level cache.
        let height = if width <= 64 { 48 } else { 24 };
        Self { layers, len, width: width.next_multiple_of(PANEL), height }
    }

    /// Floats of scratch memory that each thread takes for an input of `rows` rows.
    #[inline]
    pub fn scratch(&self, rows: usize) -> usize {
        2 * rows.min(self.height) * self.width
    }

    #[inline]
    fn sizes(&self, rows: usize) -> [usize; 3] {
        [rows, self.layers[0].k, self.layers[self.layers.len() - 1].n]
    }

    /// Sends each row of `x` through the layers.
    #[inline]
    pub fn run(
        &self,
        cx: &mut Context,
        rows: usize,
        x: Strided<f32>,
        weights: &[f32],
        y: &mut [f32],
    ) -> Result<(), Fault> {
        let [_, k, n] = self.sizes(rows);
        if rows != 1 {
            return self.run_joined(cx, rows, &[Columns::new(k, x)], weights, y);
        }
        let row = x.data.get(x.offset..).filter(|row| row.len() >= k && (k == 1 || matches!(x.strides, [_, 1])));
        let Some(row) = row.filter(|_| weights.len() >= self.len && y.len() >= n) else {
            return self.run_joined(cx, rows, &[Columns::new(k, x)], weights, y);
        };
        let isa = cx.cpu.isa;
        let buffers = cx.scratch::<f32>(2 * self.width)?.as_mut_ptr();
        let buffers = [buffers, buffers.wrapping_add(self.width)];
        let pass = Pass {
            chain: self,
            isa,
            weights: weights.as_ptr(),
            x: row.as_ptr(),
            x_stride: 0,
            buffers,
            y: y.as_mut_ptr(),
        };
        // SAFETY: the operands are checked above.
        unsafe { one_row::run(&pass) };
        Ok(())
    }

    /// Sends rows through the layers that are made of `parts` side by side. Only one block of them exists at a time.
    pub fn run_joined(
        &self,
        cx: &mut Context,
        rows: usize,
        parts: &[Columns],
        weights: &[f32],
        y: &mut [f32],
    ) -> Result<(), Fault> {
        let sizes @ [_, k, n] = self.sizes(rows);
        let joined = parts.iter().fold(0usize, |width, part| width.saturating_add(part.width()));
        if joined != k || weights.len() < self.len || y.len() < rows.saturating_mul(n) {
            return Err(misfit(sizes));
        }
        parts.iter().try_for_each(|part| part.check(sizes))?;
        let (cpu, room) = (cx.cpu.for_work(rows.saturating_mul(self.len)), self.scratch(rows));
        let scratch = Shared(cx.scratch::<f32>(room.saturating_mul(cpu.threads()))?.as_mut_ptr());
        let y = Shared(y.as_mut_ptr());
        cpu.parallel(rows.div_ceil(self.height), &|worker, block| {
            let rows = block * self.height..rows.min((block + 1) * self.height);
            // SAFETY: the operands are checked above, each worker has its own room, and each block its own rows of `y`.
            unsafe {
                let (first, y) = (scratch.get().add(worker * room), y.get().add(rows.start * n));
                self.block(cpu.isa, rows, parts, weights, [first, first.add(room / 2)], y);
            }
        });
        Ok(())
    }

    /// # Safety
    /// `parts` have these `rows`, each buffer holds as many padded rows, and `y` as many rows of the result.
    unsafe fn block(
        &self,
        isa: Isa,
        rows: Range<usize>,
        parts: &[Columns],
        weights: &[f32],
        buffers: [*mut f32; 2],
        y: *mut f32,
    ) {
        let [count, _, n] = self.sizes(rows.len());
        // SAFETY: the caller vouches for the memory. The first layer writes the first buffer, so the second is free.
        unsafe {
            let in_place = if let [only] = parts { only.in_place(rows.start) } else { None };
            let (x, x_stride) = in_place.unwrap_or_else(|| {
                columns::join(isa, parts, rows, buffers[1], self.width);
                (buffers[1].cast_const(), self.width as isize)
            });
            let pass = Pass { chain: self, isa, weights: weights.as_ptr(), x, x_stride, buffers, y };
            let whole = count - count % row_block::UNIT;
            if whole > 0 {
                row_block::run(&pass, whole);
            }
            // The passes so far have written only the first `row` rows of each buffer.
            for row in whole..count {
                let (x, buffers) =
                    (x.offset(row as isize * x_stride), buffers.map(|buffer| buffer.add(row * self.width)));
                one_row::run(&Pass { x, buffers, y: y.add(row * n), ..pass });
            }
        }
    }
}

/// Some rows on their way through a chain. The layers write the two buffers in turn, and the last one's goes to `y`.
#[derive(Clone, Copy)]
struct Pass<'a> {
    chain: &'a Chain<'a>,
    isa: Isa,
    weights: *const f32,
    x: *const f32,
    x_stride: isize,
    buffers: [*mut f32; 2],
    y: *mut f32,
}

/// # Safety
/// Whole vectors over `len` floats are readable at `from`, and `len` floats are writable at `to`.
#[inline(always)]
unsafe fn copy_padded<S: Simd>(s: S, from: *const f32, to: *mut f32, len: usize) {
    let mut i = 0;
    while i < len {
        // SAFETY: the caller vouches for the memory.
        unsafe { s.write_part(to.add(i), S::LANES.min(len - i), s.read(from.add(i))) };
        i += S::LANES;
    }
}
