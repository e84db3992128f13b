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
