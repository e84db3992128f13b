//! Quantisation whose parameters follow from the range of the values.

use crate::element::Real;

/// The scale and the zero point that map `low..=high`, which includes 0, to the 256 values of a `u8`.
#[inline]
pub fn parameters<T: Real>(low: T, high: T) -> (T, u8) {
    let scale = if high == low { T::ONE } else { (high - low) / T::from_f64(255.0) };
    (scale, (-low / scale).round().to_f64() as u8)
}

/// Quantises `x` with the [`parameters`] for its values, and writes those to `scale` and `zero`.
///
/// NaN does not count towards the range, and becomes 0.
pub fn quantize_dynamically<T: Real>(x: &[T], y: &mut [u8], scale: &mut [T], zero: &mut [u8]) {
    let low = x.iter().fold(T::ZERO, |low, &x| if x < low { x } else { low });
    let high = x.iter().fold(T::ZERO, |high, &x| if x > high { x } else { high });
    let (step, point) = parameters(low, high);
    for (y, &x) in y.iter_mut().zip(x) {
        *y = ((x / step).round().to_f64() + f64::from(point)) as u8;
    }
    scale.fill(step);
    zero.fill(point);
}

/// Writes `x / scale` to `y`, and gives that scale. It is NaN unless all of `x` is finite.
///
/// The scale also keeps the sum of each pair of neighbours within 128, so that a CPU without VNNI can add their products
/// in 16 bits.
pub fn quantize_weights(x: &[f32], y: &mut [i8]) -> f32 {
    let (mut largest, mut poison) = (f32::MIN_POSITIVE * 128.0, 0.0);
    for pair in x.chunks(2) {
        let (first, second) = (pair[0], if pair.len() == 2 { pair[1] } else { 0.0 });
        largest = largest.max(first.abs()).max(second.abs()).max((first + second).abs());
        poison += first * 0.0 + second * 0.0;
    }
    let factor = 127.0 / largest;
    for (y, &x) in y.iter_mut().zip(x) {
        *y = (x * factor + 0.5f32.copysign(x)) as i8;
    }
    largest / 127.0 + poison
}

/// The scale and the zero point for activations from `low` to `high`, which includes 0. The scale has an inverse.
#[inline(always)]
pub fn activation_parameters(low: f32, high: f32) -> (f32, u8) {
    let scale = (high / 255.0 - low / 255.0).max(f32::MIN_POSITIVE);
    (scale, (0.5 - low / scale) as u8)
}

/// Replaces weights by the numbers that they stand for after [`quantize_weights`]. `bytes` is at least as long.
pub fn round_weights(x: &mut [f32], bytes: &mut [i8]) {
    let scale = quantize_weights(x, bytes);
    x.iter_mut().zip(bytes).for_each(|(x, byte)| *x = f32::from(*byte) * scale);
}

/// Replaces activations by the nearest numbers that their [`activation_parameters`] can express. If one is not finite,
/// all become NaN.
pub fn round_activations(x: &mut [f32]) {
    let (low, high) = x.iter().fold((0.0f32, 0.0f32), |(low, high), &x| (low.min(x), high.max(x)));
    let (scale, zero) = activation_parameters(low, high);
    let (zero, poison) = (f32::from(zero), x.iter().fold(0.0, |sum, x| sum + x * 0.0));
    x.iter_mut().for_each(|x| *x = Real::round(*x * (1.0 / scale)).clamp(-zero, 255.0 - zero) * scale + poison);
}
