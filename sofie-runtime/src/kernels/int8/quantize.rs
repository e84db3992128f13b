//! Quantises floats to 8 bits, with parameters that are given or that follow from their range.

use sofie_base::packing::int8::Byte;

use super::reach;
use crate::kernels::walk::Shared;
use crate::simd::{Cpu, Interleave, Kernel, Simd};

/// Elements in a task.
const SHARE: usize = 16 * 1024;
/// What an element costs, in the units of [`Cpu::for_work`].
const WORK: usize = 8;

/// `y = saturate(round(x / scale) + zero)`, as far as both reach. NaN gives the lowest value.
#[inline]
pub fn quantize<T: Byte>(cpu: Cpu, x: &[f32], scale: f32, zero: T, y: &mut [T]) {
    to_bytes(cpu, x, Parameters { scale, zero: zero.into(), reach: reach(zero) }, bytemuck::cast_slice_mut(y));
}

/// Quantises `x` with the parameters that span its values and 0, and writes those to `scale` and `zero`.
pub fn quantize_dynamically(cpu: Cpu, x: &[f32], y: &mut [u8], scale: &mut [f32], zero: &mut [u8]) {
    let [low, high] = cpu.isa.run(Span(x));
    let (step, point) = sofie_base::reference::quantize::parameters(low, high);
    quantize(cpu, x, step, point, y);
    scale.fill(step);
    zero.fill(point);
}

#[derive(Clone, Copy)]
struct Parameters {
    scale: f32,
    zero: i32,
    reach: [f32; 2],
}

fn to_bytes(cpu: Cpu, x: &[f32], parameters: Parameters, y: &mut [u8]) {
    let (len, y) = (x.len().min(y.len()), Shared(y.as_mut_ptr()));
    cpu.for_work(len.saturating_mul(WORK)).parallel(len.div_ceil(SHARE), &|_, task| {
        let x = &x[task * SHARE..len.min((task + 1) * SHARE)];
        // SAFETY: each task has its own part of `y`.
        let y = unsafe { core::slice::from_raw_parts_mut(y.get().add(task * SHARE), x.len()) };
        cpu.isa.run(Interleave(Quantize { x, parameters, y }));
    });
}

struct Quantize<'a> {
    x: &'a [f32],
    parameters: Parameters,
    y: &'a mut [u8],
}

impl Parameters {
    #[inline(always)]
    fn write<S: Simd>(self, s: S, x: &[f32], y: &mut [u8]) {
        let steps = s.min(s.max(s.div(s.load(x), s.splat(self.scale)), s.splat(self.reach[0])), s.splat(self.reach[1]));
        let words = s.int_add(s.round_to_int(steps), s.splat_int(self.zero));
        // SAFETY: this writes within `y`.
        unsafe { s.write_bytes(y.as_mut_ptr(), y.len().min(S::LANES), words) };
    }
}

impl Kernel for Quantize<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, s: S) {
        let (mut x, mut y) = (self.x.chunks_exact(S::LANES), self.y.chunks_exact_mut(S::LANES));
        for (x, y) in (&mut x).zip(&mut y) {
            self.parameters.write(s, x, y);
        }
        self.parameters.write(s, x.remainder(), y.into_remainder());
    }
}

/// The lowest and the highest of some floats and 0. NaN is passed over.
struct Span<'a>(&'a [f32]);

impl Kernel for Span<'_> {
    type Output = [f32; 2];

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> [f32; 2] {
        let mut bounds = [[s.zero(); 2]; 4];
        let whole = self.0.chunks_exact(bounds.len() * S::LANES);
        for (vector, bounds) in whole.remainder().chunks(S::LANES).zip(&mut bounds) {
            widen(s, bounds, s.load(vector));
        }
        for vectors in whole {
            for (i, bounds) in bounds.iter_mut().enumerate() {
                widen(s, bounds, s.load(&vectors[i * S::LANES..]));
            }
        }
        let mut all = [s.zero(); 2];
        for &bound in bounds.as_flattened() {
            widen(s, &mut all, bound);
        }
        [-s.max_lanes(s.neg(all[0])), s.max_lanes(all[1])]
    }
}

#[inline(always)]
fn widen<S: Simd>(s: S, [low, high]: &mut [S::F32; 2], x: S::F32) {
    (*low, *high) = (s.min(x, *low), s.max(x, *high));
}
