//! What classical models do with their scores.

use core::f64::consts::{PI, SQRT_2};

/// The position of the first largest score in each row.
pub fn best<T: Copy + PartialOrd>(scores: &[T], width: usize, out: &mut [i64]) {
    for (row, best) in scores.chunks_exact(width.max(1)).zip(out) {
        *best = (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }) as i64;
    }
}

/// The quantile of the standard normal distribution at each probability.
pub fn probit(probabilities: &[f64], out: &mut [f64]) {
    for (&p, quantile) in probabilities.iter().zip(out) {
        *quantile = if p > 0.5 { -lower_quantile(1.0 - p) } else { lower_quantile(p) };
    }
}

/// Newton's method on the logarithm of the distribution function. That is concave, so the steps never overshoot from
/// a start on the left.
fn lower_quantile(p: f64) -> f64 {
    if p == 0.0 {
        return f64::NEG_INFINITY;
    }
    (0..7).fold(-libm::sqrt(-2.0 * libm::log(2.0 * p)), |x, _| {
        let (below, density) = (0.5 * libm::erfc(-x / SQRT_2), libm::exp(-0.5 * x * x) / libm::sqrt(2.0 * PI));
        x - libm::log(below / p) * below / density
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn probit_gives_the_tabulated_quantiles() {
        let mut out = [0.0; 7];
        super::probit(&[0.5, 0.975, 0.3, 1e-20, 0.0, 1.0, 1.5], &mut out);
        for (got, wanted) in out.iter().zip([0.0, 1.959963984540054, -0.5244005127080409, -9.262340089798409]) {
            assert!((got - wanted).abs() < 1e-13, "{got} is not {wanted}");
        }
        assert_eq!(out[4..6], [f64::NEG_INFINITY, f64::INFINITY]);
        assert!(out[6].is_nan());
    }
}
