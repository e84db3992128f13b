//! Layer normalisation and RMS normalisation.

use super::lines;
use crate::element::Real;

/// `d / sqrt(mean(d²) + epsilon) · scale + bias`, where `d` is `x - mean(x)` if `centred`, and else `x`.
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a, T = f32> {
    pub centred: bool,
    pub epsilon: f32,
    /// One value for each position along the axis.
    pub scale: Option<&'a [T]>,
    pub bias: Option<&'a [T]>,
}

/// Normalises along the middle axis of `x`, which is dense.
///
/// # Panics
/// If a slice is too short for the shape.
pub fn norm<T: Real>(shape: [usize; 3], norm: Norm<T>, x: &[T], y: &mut [T]) {
    let length = shape[1] as f64;
    for line in lines(shape) {
        let values = line.clone().map(|at| x[at].to_f64());
        let mean = if norm.centred { values.clone().sum::<f64>() / length } else { 0.0 };
        let variance = values.map(|x| (x - mean) * (x - mean)).sum::<f64>() / length;
        let deviation = Real::sqrt(variance + f64::from(norm.epsilon));
        for (i, at) in line.enumerate() {
            let scale = norm.scale.map_or(1.0, |scale| scale[i].to_f64());
            let bias = norm.bias.map_or(-0.0, |bias| bias[i].to_f64());
            y[at] = T::from_f64((x[at].to_f64() - mean) / deviation * scale + bias);
        }
    }
}
