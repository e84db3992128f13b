//! A chain of small dense layers in one call: each block of rows goes through every layer while it is in the cache.
//!
//! The layers are a table, so a model pays no compile time for them. Between layers, rows are padded to whole vectors,
//! so no tile has a partial one.

mod across;
mod columns;
mod one_row;
mod row_block;
#[cfg(test)]
mod tests;
pub mod tiny;

use core::ops::Range;

use sofie_base::packing::chain::{ChainShape, LayerShape, MOST_PARTS};
use sofie_base::packing::gemm::PANEL;
use sofie_base::{Fault, Strided};

use self::columns::Term;
use super::Lanes;
use super::gemm::block::Panels;
use super::gemm::misfit;
use super::walk::Shared;
use crate::kernels::region::Activation;
use crate::simd::{Context, Isa, Simd};

pub use columns::Columns;

/// `activation(clamp(x × weights + bias))`.
#[derive(Clone, Copy, Debug)]
pub struct Layer {
    k: usize,
    n: usize,
    /// Floats of bias and weights.
    len: usize,
    clamp: [f32; 2],
    activation: Option<Activation>,
    skips_zeros: bool,
}

impl Layer {
    /// A layer of `k` inputs and `n` outputs.
    ///
    /// # Panics
    /// If either is 0 or above 16,384.
    pub const fn new(k: usize, n: usize) -> Self {
        let len = LayerShape::new(k, n).packed_len();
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
        Self { activation: Some(Activation::new::<E>()), ..self }
    }

    /// Lets a single row leave out the weights of inputs that are zero, which is exact if the weights are finite.
    /// After a ReLU that is about half of them, which pays when they come from beyond the first-level cache.
    pub const fn skipping_zeros(self) -> Self {
        Self { skips_zeros: true, ..self }
    }

    /// The weights of the layer whose bias is at `bias`.
    #[inline(always)]
    fn panels(&self, bias: *const f32) -> Panels {
        Panels::packed(bias.wrapping_add(self.n.next_multiple_of(PANEL)), self.k, self.n)
    }
}

/// Layers that follow each other, checked once, at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Chain<'a> {
    layers: &'a [Layer],
    shape: ChainShape,
}

impl<'a> Chain<'a> {
    /// # Panics
    /// If there is no layer, or one does not take what the one before gives.
    pub const fn new(layers: &'a [Layer]) -> Self {
        let (mut shape, mut i) = (ChainShape::starting_with(LayerShape::new(layers[0].k, layers[0].n)), 1);
        while i < layers.len() {
            shape = shape.followed_by(LayerShape::new(layers[i].k, layers[i].n));
            i += 1;
        }
        Self { layers, shape }
    }

    #[inline]
    fn sizes(&self, rows: usize) -> [usize; 3] {
        [rows, self.layers[0].k, self.layers[self.layers.len() - 1].n]
    }

    /// Sends each row of `x` through the layers. The elements of a row are adjacent.
    ///
    /// This is inlined so that a model of one row links none of the kernels for many.
    #[inline(always)]
    pub fn run(
        &self,
        cx: &mut Context,
        rows: usize,
        x: Strided<f32>,
        weights: &[f32],
        y: &mut [f32],
    ) -> Result<(), Fault> {
        match rows {
            1 => self.run_one(cx, x, weights, y),
            _ => self.run_joined(cx, rows, &[Columns::new(self.layers[0].k, x)], weights, y),
        }
    }

    /// The only row of `x`, if it and the other operands are long enough.
    #[inline(always)]
    fn checked_row<'x>(&self, x: Strided<'x, f32>, weights: &[f32], y: &[f32]) -> Result<&'x [f32], Fault> {
        let sizes @ [_, k, n] = self.sizes(1);
        let row = x.data.get(x.offset..).filter(|row| row.len() >= k && (k == 1 || matches!(x.strides, [_, 1])));
        row.filter(|_| weights.len() >= self.shape.len && y.len() >= n).ok_or_else(|| misfit(sizes))
    }

    #[inline]
    fn run_one(&self, cx: &mut Context, x: Strided<f32>, weights: &[f32], y: &mut [f32]) -> Result<(), Fault> {
        let (row, isa) = (self.checked_row(x, weights, y)?, cx.cpu.isa);
        let buffers = cx.scratch::<f32>(2 * self.shape.width)?.as_mut_ptr();
        let buffers = [buffers, buffers.wrapping_add(self.shape.width)];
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

    /// Sends rows through the layers, where each row is the concatenation of up to [`MOST_PARTS`] `parts`.
    ///
    /// Besides [`ChainShape::scratch`], this takes [`ChainShape::shared_scratch`] for each gathered part.
    pub fn run_joined(
        &self,
        cx: &mut Context,
        rows: usize,
        parts: &[Columns],
        weights: &[f32],
        y: &mut [f32],
    ) -> Result<(), Fault> {
        let (sizes @ [_, k, n], first) = (self.sizes(rows), &self.layers[0]);
        let (mut terms, mut joined, mut shared) = ([Term::NONE; MOST_PARTS], 0usize, 0usize);
        for (term, part) in terms.iter_mut().zip(parts) {
            *term = part.term(joined, sizes)?;
            (joined, shared) =
                (joined.saturating_add(part.width()), shared.saturating_add(part.projection(first, rows)));
        }
        if joined != k || parts.len() > MOST_PARTS || weights.len() < self.shape.len || y.len() < rows.saturating_mul(n)
        {
            return Err(misfit(sizes));
        }
        let (cpu, room) = (cx.cpu.for_work(rows.saturating_mul(self.shape.len)), self.shape.scratch(rows));
        let scratch = cx.scratch::<f32>(room.saturating_mul(cpu.threads()).saturating_add(shared))?;
        let (mut free, scratch) = scratch.split_at_mut(shared);
        let mut projected = terms;
        for (term, part) in projected.iter_mut().zip(parts) {
            let Some(room @ [_, ..]) = free.split_off_mut(..part.projection(first, rows)) else { continue };
            // SAFETY: the weights are checked above, and the room is what the part asks for.
            *term = unsafe { term.projected(cpu, first, first.panels(weights.as_ptr()), room.as_mut_ptr()) };
        }
        let terms = [&terms[..parts.len()], &projected[..parts.len()]];
        let (scratch, y) = (Shared(scratch.as_mut_ptr()), Shared(y.as_mut_ptr()));
        cpu.parallel(rows.div_ceil(self.shape.height), &|worker, block| {
            let rows = block * self.shape.height..rows.min((block + 1) * self.shape.height);
            // SAFETY: the operands are checked above, each worker has its own room, and each block its own rows of `y`.
            unsafe {
                let (first, y) = (scratch.get().add(worker * room), y.get().add(rows.start * n));
                let buffers = [first, first.add(room / 2)];
                let pass =
                    Pass { chain: self, isa: cpu.isa, weights: weights.as_ptr(), x: first, x_stride: 0, buffers, y };
                self.block(pass, rows, terms);
            }
        });
        Ok(())
    }

    /// Sends `rows` of the input through the chain: transposed if that pays, then in tiles, and the rest one by one.
    ///
    /// `parts` is the input as it was given. `terms` is the same, but with some parts multiplied by their weights
    /// already.
    ///
    /// # Safety
    /// Both have these `rows`, each buffer holds as many padded rows, and `y` as many rows of the result.
    unsafe fn block(&self, mut pass: Pass, mut rows: Range<usize>, [parts, terms]: [&[Term]; 2]) {
        let n = self.sizes(0)[2];
        // SAFETY: each way gets only rows of `rows`, which the terms, the buffers and `y` all have. The first layer
        // writes the first buffer, so the second is free for a copy of the input.
        unsafe {
            if let [only] = parts
                && let Some(x_stride) = only.in_order().filter(|_| self.shape.across[0] != 0)
            {
                let done = across::run(&Pass { x: only.rows::<1>(rows.start)[0], x_stride, ..pass }, rows.len());
                (rows.start, pass.y) = (rows.start + done, pass.y.add(done * n));
            }
            let whole = rows.len() - rows.len() % row_block::UNIT;
            if whole > 0 {
                row_block::run(&pass, terms, rows.start, whole);
                (rows.start, pass.y) = (rows.start + whole, pass.y.add(whole * n));
            }
            for row in rows {
                parts.iter().for_each(|part| part.copy_row(row, pass.buffers[1]));
                one_row::run(&Pass { x: pass.buffers[1], ..pass });
                pass.y = pass.y.add(n);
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
        // SAFETY: `i` is below `len`, so the vector is one of those that are readable, and only floats below `len` are
        // written.
        unsafe { s.write_part(to.add(i), S::LANES.min(len - i), s.read(from.add(i))) };
        i += S::LANES;
    }
}
