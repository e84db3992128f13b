//! Softmax and its logarithm.

use super::lines;
use crate::element::Real;

/// The softmax along the middle axis of `x`, which is dense.
///
/// # Panics
/// If a slice is too short for the shape.
pub fn softmax<T: Real>(shape: [usize; 3], x: &[T], y: &mut [T]) {
    for_each_element(shape, x, y, |shifted, total| Real::exp(shifted) / total);
}

/// The logarithm of [`softmax`], which stays exact where that underflows.
pub fn log_softmax<T: Real>(shape: [usize; 3], x: &[T], y: &mut [T]) {
    for_each_element(shape, x, y, |shifted, total| shifted - Real::ln(total));
}

/// Writes `result(x - peak, Σ e^(x - peak))`, where `peak` is the maximum of the element's line.
fn for_each_element<T: Real>(shape: [usize; 3], x: &[T], y: &mut [T], result: fn(f64, f64) -> f64) {
    for line in lines(shape) {
        let peak = line.clone().map(|at| x[at].to_f64()).fold(f64::NEG_INFINITY, f64::max);
        let total = line.clone().map(|at| Real::exp(x[at].to_f64() - peak)).sum();
        for at in line {
            y[at] = T::from_f64(result(x[at].to_f64() - peak, total));
        }
    }
}
