//! Seeded shapes, layouts and values for the tests of kernels that read through strides.

use std::vec::Vec;

use sofie_base::Strided;

use crate::simd::{Cpu, Isa};

/// Every instruction set, on one thread and on three.
pub fn cpus() -> impl Iterator<Item = Cpu> {
    let threads: &[usize] = if cfg!(feature = "threads") { &[1, 3] } else { &[1] };
    Isa::available().flat_map(|isa| threads.iter().map(move |&threads| Cpu::new(isa, threads)))
}

/// Makes this thread take the ways of a CPU that lacks AMX, or allows it again.
pub fn hide_amx(_hidden: bool) {
    #[cfg(target_arch = "x86_64")]
    crate::simd::amx::WITHOUT_AMX.set(_hidden);
}

/// Where the elements of a shape lie in a buffer of `len` elements, which has none to spare at either end.
#[derive(Debug)]
pub struct Layout {
    pub len: usize,
    pub offset: usize,
    pub strides: Vec<isize>,
}

impl Layout {
    /// The position of the element that is `index`th in row-major order.
    pub fn position(&self, shape: &[usize], mut index: usize) -> usize {
        let mut position = self.offset as isize;
        for (size, stride) in shape.iter().zip(&self.strides).rev() {
            position += (index % size) as isize * stride;
            index /= size;
        }
        position as usize
    }

    pub fn over<'a, T>(&'a self, data: &'a [T]) -> Strided<'a, T> {
        Strided::new(data, self.offset, &self.strides)
    }
}

/// A linear congruential generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    /// Values between -1 and 1.
    pub fn floats(&mut self, len: usize) -> Vec<f32> {
        (0..len).map(|_| self.below(2001) as f32 / 1000.0 - 1.0).collect()
    }

    /// Up to four ragged axes, now and then an empty one.
    pub fn shape(&mut self) -> Vec<usize> {
        const SIZES: [usize; 18] = [0, 1, 1, 2, 2, 3, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70, 300];
        loop {
            let shape: Vec<usize> = (0..self.below(5)).map(|_| SIZES[self.below(SIZES.len())]).collect();
            if shape.iter().product::<usize>() < 6000 {
                return shape;
            }
        }
    }

    /// A layout whose axes may be permuted, reversed, spaced out and, with `broadcast`, repeated.
    pub fn layout(&mut self, shape: &[usize], broadcast: bool) -> Layout {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if !order.is_empty() && self.below(2) == 0 {
            order.swap(0, self.below(shape.len()));
        }
        let mut layout = Layout { len: 1, offset: 0, strides: std::vec![0; shape.len()] };
        for axis in order {
            let factor = [-1, 2, isize::from(!broadcast), 1, 1, 1, 1][self.below(7)];
            layout.strides[axis] = factor * layout.len as isize;
            let reach = layout.strides[axis].unsigned_abs() * shape[axis].saturating_sub(1);
            layout.len += reach;
            layout.offset += if factor < 0 { reach } else { 0 };
        }
        layout
    }
}

/// Checks `run` on every CPU against `expected`, within `tolerance` times the larger of 1 and the value, and checks
/// that threads change no bit of it.
pub fn assert_alike(expected: &[f64], tolerance: f64, case: &dyn core::fmt::Debug, run: &dyn Fn(Cpu) -> Vec<f32>) {
    let mut alone = Vec::new();
    for cpu in cpus() {
        let got = run(cpu);
        if cpu.threads() > 1 {
            assert!(got.iter().zip(&alone).all(|(a, b)| a.to_bits() == f32::to_bits(*b)), "{cpu:?}, {case:?}");
            continue;
        }
        assert_eq!(got.len(), expected.len());
        for (i, (got, &expected)) in got.iter().map(|&got| f64::from(got)).zip(expected).enumerate() {
            let near = expected.is_finite() && (got - expected).abs() <= tolerance * expected.abs().max(1.0);
            let alike = near || got == expected || (got.is_nan() && expected.is_nan());
            assert!(alike, "{cpu:?}, {case:?}: element {i} is {got}, not {expected}");
        }
        alone = got;
    }
}
