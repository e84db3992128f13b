//! The discrete Fourier transform, in time `n log n` for every length `n`.
//!
//! Several signals go through it side by side, one in each lane of an array, which the compiler makes a vector.

mod passes;
mod plan;

use bytemuck::Pod;

use self::passes::Points;
use self::plan::FourierPlan;
use crate::element::Real;

/// The signals that are transformed at once, where there are enough.
pub const LANES: usize = 8;

/// The input is `[outer, inputs, inner, parts]`, and the output `[outer, outputs, inner, 1 or 2]`.
#[derive(Clone, Copy, Debug)]
pub struct Transform {
    /// The input is cut or padded with zeros to this length.
    pub length: usize,
    pub inputs: usize,
    pub inner: usize,
    /// 1 for real numbers, and 2 for complex ones.
    pub parts: usize,
    pub inverse: bool,
    /// Whether the signal is real, and its spectrum stops after frequency `length / 2`.
    pub onesided: bool,
}

impl Transform {
    /// The length of the output, and the parts of each of its numbers.
    fn outputs(&self) -> (usize, usize) {
        match (self.onesided, self.inverse) {
            (true, false) => (self.length / 2 + 1, 2),
            (true, true) => (self.length, 1),
            (false, _) => (self.length, 2),
        }
    }

    /// The number of signals in an output of `len` elements, and how many of them are transformed at once.
    fn signals(&self, len: usize) -> (usize, usize) {
        let (outputs, parts) = self.outputs();
        let signals = if self.length == 0 { 0 } else { len / outputs / parts };
        (signals, if signals <= 2 { 1 } else { LANES })
    }
}

/// The elements of scratch memory that [`transform`] takes for an output of `len` elements.
pub fn transform_scratch(how: &Transform, len: usize) -> usize {
    match how.signals(len) {
        (0, _) => 0,
        (_, lanes) => plan::scratch(how.length, lanes),
    }
}

/// Transforms each signal of `x`.
pub fn transform<T: Real + Pod>(how: &Transform, x: &[T], y: &mut [T], scratch: &mut [T]) {
    match how.signals(y.len()) {
        (0, _) => {}
        (signals, LANES) => in_lanes::<T, LANES>(how, signals, x, y, scratch),
        (signals, _) => in_lanes::<T, 1>(how, signals, x, y, scratch),
    }
}

fn in_lanes<T: Real + Pod, const L: usize>(how: &Transform, signals: usize, x: &[T], y: &mut [T], scratch: &mut [T]) {
    let (&Transform { length, inputs, inner, .. }, (outputs, parts)) = (how, how.outputs());
    let mut plan = FourierPlan::<T, L>::new(length, scratch);
    // The inverse is the conjugate of the transform of the conjugate.
    let (sign, scale) = if how.inverse { (-T::ONE, T::from_f64(1.0 / length as f64)) } else { (T::ONE, T::ONE) };
    let mirrors = how.onesided && how.inverse;
    let read = inputs.min(if mirrors { length / 2 + 1 } else { length });
    for first in (0..signals).step_by(L) {
        let lanes = (first..signals).take(L).map(|signal| (signal / inner, signal % inner)).enumerate();
        let points = plan.points();
        points.fill([[T::ZERO; L]; 2]);
        for (lane, (outer, within)) in lanes.clone() {
            for (at, [re, im]) in points[..read].iter_mut().enumerate() {
                let number = &x[((outer * inputs + at) * inner + within) * how.parts..][..how.parts];
                (re[lane], im[lane]) = (number[0], number.get(1).map_or(T::ZERO, |&im| sign * im));
            }
        }
        if mirrors {
            clear_real_frequencies(points);
            for at in 1..length.div_ceil(2) {
                points[length - at] = [points[at][0], points[at][1].map(|im| -im)];
            }
        }
        let points = plan.run();
        if how.parts == 1 {
            clear_real_frequencies(points);
        }
        for (lane, (outer, within)) in lanes {
            for (at, [re, im]) in points[..outputs].iter().enumerate() {
                let number = &mut y[((outer * outputs + at) * inner + within) * parts..][..parts];
                number[parts - 1] = sign * scale * im[lane];
                number[0] = scale * re[lane];
            }
        }
    }
}

/// The spectrum of a real signal has no imaginary part at frequency 0, nor at half the length.
fn clear_real_frequencies<T: Real, const L: usize>(points: &mut [Points<T, L>]) {
    points[0][1] = [T::ZERO; L];
    if points.len().is_multiple_of(2) {
        points[points.len() / 2][1] = [T::ZERO; L];
    }
}
