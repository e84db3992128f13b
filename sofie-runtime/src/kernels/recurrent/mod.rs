//! Recurrent cells on vectors, with packed weights.

#[cfg(test)]
mod tests;

use sofie_base::Fault;
use sofie_base::packing::gemm::packed_len;
use sofie_base::reference::recurrent::{
    Activation, Arithmetic, CellLoop, GradientLoop, GradientOperands, Operands, Recurrence, recurrent_scratch,
};

use super::gemm::Epilogue;
use super::gemm::block::Panels;
use super::gemm::blocking::{Gemm, share_out};
use super::gemm::tile::Sums;
use super::math;
use super::walk::Shared;
use crate::simd::{Context, Cpu, Kernel, MOST_LANES, Simd};

/// Writes `[all steps, last hidden state, last cell state]`. The weights are packed by `gemm::pack`.
pub fn recurrent(
    cx: &mut Context,
    how: &Recurrence,
    operands: &Operands<f32>,
    results: [&mut [f32]; 3],
) -> Result<(), Fault> {
    operands.check(how.cell, &results, packed_len)?;
    let cpu = cx.cpu;
    let scratch = cx.scratch(recurrent_scratch(operands.sizes[1], operands.sizes[2]))?;
    cpu.isa.run(RecurrentLoop { cpu, how, operands, results, scratch });
    Ok(())
}

/// [`recurrent`] in double precision, with row-major weights.
pub fn recurrent_f64(
    cx: &mut Context,
    how: &Recurrence,
    operands: &Operands<f64>,
    results: [&mut [f64]; 3],
) -> Result<(), Fault> {
    let scratch = cx.scratch(recurrent_scratch(operands.sizes[1], operands.sizes[2]))?;
    sofie_base::reference::recurrent::recurrent(how, operands, results, scratch)
}

/// Writes the results of [`GradientLoop::all_steps`]. The weights are packed by `gemm::pack`.
pub fn gradient(cpu: Cpu, operands: &GradientOperands<f32>, results: [&mut [f32]; 4]) -> Result<(), Fault> {
    operands.check(&results, packed_len)?;
    cpu.isa.run(Backpropagation { cpu, operands: *operands, results });
    Ok(())
}

struct Backpropagation<'a, 'b> {
    cpu: Cpu,
    operands: GradientOperands<'a, f32>,
    results: [&'b mut [f32]; 4],
}

impl Kernel for Backpropagation<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        GradientLoop { arithmetic: Vectors::<S, true> { s, cpu: self.cpu }, operands: &self.operands }
            .all_steps(self.results);
    }
}

struct RecurrentLoop<'a, 'b> {
    cpu: Cpu,
    how: &'a Recurrence,
    operands: &'a Operands<'a, f32>,
    results: [&'b mut [f32]; 3],
    scratch: &'a mut [f32],
}

impl Kernel for RecurrentLoop<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let RecurrentLoop { cpu, how, operands, results, scratch } = self;
        // Copies, which the compiler knows that no store changes.
        let (how, operands) = (&{ *how }, &{ *operands });
        if how.activations == how.cell.activations() && how.clip.is_none() {
            CellLoop { arithmetic: Vectors::<S, true> { s, cpu }, how, operands }.all_steps(results, scratch);
        } else {
            CellLoop { arithmetic: Vectors::<S, false> { s, cpu }, how, operands }.all_steps(results, scratch);
        }
    }
}

/// With `USUAL`, the activations are the default ones and nothing is clipped.
#[derive(Clone, Copy)]
struct Vectors<S, const USUAL: bool> {
    s: S,
    cpu: Cpu,
}

/// Defines methods of [`Arithmetic`] that [`Simd`] has under the same name.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            self.s.$name($($argument),*)
        }
    )*};
}

impl<S: Simd, const USUAL: bool> Arithmetic for Vectors<S, USUAL> {
    type Element = f32;
    type Vector = S::F32;
    const LANES: usize = S::LANES;

    forward! {
        load(from: &[f32]) -> S::F32;
        store(to: &mut [f32], x: S::F32) -> ();
        add(a: S::F32, b: S::F32) -> S::F32;
        sub(a: S::F32, b: S::F32) -> S::F32;
        mul(a: S::F32, b: S::F32) -> S::F32;
        mul_add(a: S::F32, b: S::F32, c: S::F32) -> S::F32;
    }

    #[inline(always)]
    fn one(self) -> S::F32 {
        self.s.splat(1.0)
    }

    #[inline(always)]
    fn activate(self, usual: Activation, activation: Activation, clip: Option<f32>, x: S::F32) -> S::F32 {
        match usual {
            Activation::Sigmoid if USUAL => math::sigmoid(self.s, x),
            Activation::Tanh if USUAL => math::tanh(self.s, x),
            _ => {
                let mut lanes = [0.0; MOST_LANES];
                self.s.store(&mut lanes, x);
                self.s.call(Activate { activation, clip, lanes: &mut lanes });
                self.s.load(&lanes)
            }
        }
    }

    #[inline(always)]
    fn matmul(self, step: usize, sizes @ [m, k, n]: [usize; 3], a: &[f32], weights: &[f32], y: &mut [f32]) {
        let (a, y) = (&a[..m * k], &mut y[..m * n]);
        let b = Panels::packed(weights[..packed_len(k, n)].as_ptr(), k, n);
        if m == 1 {
            let (cpu, backwards) = (self.cpu.for_work(k * n), step % 2 == 1);
            if cpu.threads() == 1 {
                return self.s.call(Gemv { a, b, y, backwards });
            }
            return Gemv { a, b, y, backwards }.run_on_threads(cpu);
        }
        let (first, stride, epilogue) = (a.as_ptr(), k as isize, Epilogue::NONE);
        // SAFETY: each operand has just been cut to its length.
        unsafe { Gemm { sizes, first, stride, b, epilogue, y: y.as_mut_ptr(), y_stride: n }.run(self.cpu) }
    }
}

/// Any activation, on one vector.
struct Activate<'a> {
    activation: Activation,
    clip: Option<f32>,
    lanes: &'a mut [f32; MOST_LANES],
}

impl Kernel for Activate<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (mut x, zero, one) = (s.load(self.lanes), s.zero(), s.splat(1.0));
        if let Some(bound) = self.clip {
            x = s.max(s.splat(-bound), s.min(s.splat(bound), x));
        }
        let y = match self.activation {
            Activation::Relu => s.max(zero, x),
            Activation::Tanh => math::tanh(s, x),
            Activation::Sigmoid => math::sigmoid(s, x),
            Activation::Affine(alpha, beta) => s.mul_add(x, s.splat(alpha), s.splat(beta)),
            Activation::LeakyRelu(alpha) => s.select(s.lt(x, zero), s.mul(x, s.splat(alpha)), x),
            Activation::ThresholdedRelu(alpha) => s.select(s.lt(x, s.splat(alpha)), zero, x),
            Activation::ScaledTanh(alpha, beta) => s.mul(s.splat(alpha), math::tanh(s, s.mul(x, s.splat(beta)))),
            Activation::HardSigmoid(alpha, beta) => {
                s.min(one, s.max(zero, s.mul_add(x, s.splat(alpha), s.splat(beta))))
            }
            Activation::Elu(alpha) => s.select(s.lt(x, zero), s.mul(s.sub(math::exp(s, x), one), s.splat(alpha)), x),
            Activation::Softsign => s.div(x, s.add(one, s.abs(x))),
            Activation::Softplus => s.add(s.max(zero, x), math::ln(s, s.add(one, math::exp(s, s.neg(s.abs(x)))))),
        };
        s.store(self.lanes, y);
    }
}

/// `y = a × b` for the single row `a` and packed weights `b`. It sums in another order than [`Gemm`] does, so it takes
/// every single row, whatever the number of threads.
///
/// Every other step goes through the weights backwards, and so starts with those that are still in the cache.
struct Gemv<'a> {
    a: &'a [f32],
    b: Panels,
    y: &'a mut [f32],
    backwards: bool,
}

impl Gemv<'_> {
    /// Threads take whole strips of columns, so each column is summed in the order that one thread would use.
    fn run_on_threads(self, cpu: Cpu) {
        let (a, backwards, sizes) = (self.a, self.backwards, [1, self.a.len(), self.y.len()]);
        let (Panels { step, panel, .. }, weights) = (self.b, Shared(self.b.first.cast_mut()));
        let y = Shared(self.y.as_mut_ptr());
        share_out(cpu, sizes, &|_, _, columns| {
            let b = Panels::new(weights.get(), step, panel).at(0, columns.start);
            // SAFETY: with one row, `share_out` gives each task its own range of the columns of `y`.
            let y = unsafe { core::slice::from_raw_parts_mut(y.get().add(columns.start), columns.len()) };
            cpu.isa.run(Gemv { a, b, y, backwards });
        });
    }

    #[inline(always)]
    fn strips<S: Simd, const V: usize>(mut self, s: S) {
        let (n, width) = (self.y.len(), V * S::LANES);
        let strips = n / width;
        for strip in 0..strips {
            self.strip::<S, V>(s, if self.backwards { strips - 1 - strip } else { strip } * width);
        }
        for column in (strips * width..n).step_by(2 * S::LANES) {
            if n - column > S::LANES { self.strip::<S, 2>(s, column) } else { self.strip::<S, 1>(s, column) }
        }
    }

    /// `V` vectors from `column` on, of which only the last may overhang.
    #[inline(always)]
    fn strip<S: Simd, const V: usize>(&mut self, s: S, column: usize) {
        let (zeros, b, a) = (Sums::<S, 1, V>([[s.zero(); V]]), self.b.at(0, column), [self.a.as_ptr()]);
        let last = S::LANES.min(self.y.len() - column - (V - 1) * S::LANES);
        // SAFETY: the strip lies inside the weights, whose rows can be read in whole vectors, and inside `y`.
        unsafe {
            // Four vectors are too few sums to hide the latency of a multiply-add, so even and odd steps have their
            // own.
            let (mut parts, split) = ([zeros; 2], if V < 8 { self.a.len() / 2 } else { 0 });
            for i in 0..split {
                parts[0].step(s, &a, 2 * i, b.first.add(2 * i * b.step), b.panel);
                parts[1].step(s, &a, 2 * i + 1, b.first.add((2 * i + 1) * b.step), b.panel);
            }
            for i in 2 * split..self.a.len() {
                parts[0].step(s, &a, i, b.first.add(i * b.step), b.panel);
            }
            Sums::total(s, parts).write(s, self.y.as_mut_ptr().add(column), 0, last);
        }
    }
}

impl Kernel for Gemv<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        if const { S::LANES == 16 } { self.strips::<S, 4>(s) } else { self.strips::<S, 8>(s) }
    }
}
