//! The tables and buffers of a transform of one length.
//!
//! A length with a large prime factor goes by Bluestein's identity `jk = (j² + k² - (k - j)²) / 2`, which makes the
//! transform a convolution with a chirp. That is done by transforms whose length is a power of two.

use core::f64::consts::TAU;
use core::mem::swap;

use bytemuck::Pod;

use super::passes::{Points, is_smooth, pass, times};
use crate::element::Real;

pub(super) struct FourierPlan<'a, T, const L: usize> {
    length: usize,
    data: &'a mut [Points<T, L>],
    spare: &'a mut [Points<T, L>],
    /// The roots of unity of the buffers' length.
    roots: &'a [[T; 2]],
    /// Empty for a smooth length, as is `spectrum`, the transform of its conjugate.
    chirp: &'a [[T; 2]],
    spectrum: &'a [[T; 2]],
}

/// `e^(-2πi · step / steps)`, exact at the quarter turns.
fn root<T: Real>(step: u128, steps: u128) -> [T; 2] {
    let (quarter, rest) = (4 * step / steps, 4 * step % steps);
    let (sin, cos) = libm::sincos(TAU / 4.0 * rest as f64 / steps as f64);
    [[cos, -sin], [-sin, -cos], [-cos, sin], [sin, cos]][quarter as usize % 4].map(T::from_f64)
}

/// The points in a buffer, in the chirp and in its spectrum. `usize::MAX` stands for an overflow.
fn table_lens(length: usize) -> [usize; 3] {
    if is_smooth(length) {
        return [length, 0, 0];
    }
    let padded = length.checked_mul(2).and_then(usize::checked_next_power_of_two).unwrap_or(usize::MAX);
    [padded, length, padded]
}

/// The elements of scratch memory that a plan for this many signals at once takes.
pub(super) fn scratch(length: usize, lanes: usize) -> usize {
    let [size, chirps, spectra] = table_lens(length);
    size.saturating_mul(2 * lanes + 1).saturating_add(chirps).saturating_add(spectra).saturating_mul(2)
}

impl<'a, T: Real + Pod, const L: usize> FourierPlan<'a, T, L> {
    pub fn new(length: usize, memory: &'a mut [T]) -> Self {
        let [size, chirps, _] = table_lens(length);
        let scratch = memory[..scratch(length, L)].as_chunks_mut::<2>().0;
        let (buffers, tables) = scratch.split_at_mut(size * 2 * L);
        let (data, spare) = bytemuck::cast_slice_mut(buffers).split_at_mut(size);
        let (roots, tables) = tables.split_at_mut(size);
        let (chirp, spectrum) = tables.split_at_mut(chirps);
        roots.iter_mut().zip(0..).for_each(|(slot, step)| *slot = root(step, size as u128));
        let period = 2 * length as u128;
        chirp.iter_mut().zip(0u128..).for_each(|(slot, step)| *slot = root(step * step % period, period));
        let mut plan = Self { length, data, spare, roots, chirp, spectrum: &[] };
        if chirps > 0 {
            plan.data.fill([[T::ZERO; L]; 2]);
            for (at, &[re, im]) in plan.chirp.iter().enumerate() {
                plan.data[at] = [[re; L], [-im; L]];
                plan.data[(size - at) % size] = plan.data[at];
            }
            plan.transform_buffer();
            let scale = T::from_f64(1.0 / size as f64);
            spectrum.iter_mut().zip(&*plan.data).for_each(|(slot, point)| *slot = point.map(|part| part[0] * scale));
        }
        Self { spectrum, ..plan }
    }

    /// Where the signals go.
    pub fn points(&mut self) -> &mut [Points<T, L>] {
        &mut self.data[..self.length]
    }

    /// Transforms [`FourierPlan::points`], and gives the result.
    pub fn run(&mut self) -> &mut [Points<T, L>] {
        if self.chirp.is_empty() {
            self.transform_buffer();
            return self.points();
        }
        let conjugate = |[re, im]: Points<T, L>| [re, im.map(|im| -im)];
        self.data[self.length..].fill([[T::ZERO; L]; 2]);
        self.data.iter_mut().zip(self.chirp).for_each(|(point, &by)| *point = times(*point, by));
        self.transform_buffer();
        self.data.iter_mut().zip(self.spectrum).for_each(|(point, &by)| *point = conjugate(times(*point, by)));
        self.transform_buffer();
        self.data.iter_mut().zip(self.chirp).for_each(|(point, &by)| *point = times(conjugate(*point), by));
        self.points()
    }

    fn transform_buffer(&mut self) {
        let mut stride = 1;
        while stride < self.data.len() {
            stride *= pass(self.data, self.spare, self.roots, stride);
            swap(&mut self.data, &mut self.spare);
        }
    }
}
