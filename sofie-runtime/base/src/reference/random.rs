//! Random numbers. Each function is a pure function of its seed, on every machine.

use core::f64::consts::TAU;

use crate::Fault;

/// The SplitMix64 generator of Steele, Lea and Flood.
struct Stream(u64);

impl Stream {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;

    /// The seed is scrambled, so that the streams of similar seeds do not overlap.
    fn new(seed: u64) -> Self {
        Self(Self(seed).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(Self::STEP);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A multiple of `2^-digits` in `[0, 1)`.
    fn unit(&mut self, digits: u32) -> f64 {
        (self.bits() >> (64 - digits)) as f64 / (1u64 << digits) as f64
    }
}

/// A float that can be drawn.
pub trait Drawn: Copy {
    const DIGITS: u32;

    fn nearest(x: f64) -> Self;
}

impl Drawn for f32 {
    const DIGITS: u32 = Self::MANTISSA_DIGITS;

    fn nearest(x: f64) -> Self {
        x as f32
    }
}

impl Drawn for f64 {
    const DIGITS: u32 = Self::MANTISSA_DIGITS;

    fn nearest(x: f64) -> Self {
        x
    }
}

/// Uniform in `[0, 1)`.
pub fn uniform<T: Drawn>(seed: u64, out: &mut [T]) {
    let mut stream = Stream::new(seed);
    out.fill_with(|| T::nearest(stream.unit(T::DIGITS)));
}

/// Standard normal, by the Box-Muller transform.
pub fn normal<T: Drawn>(seed: u64, out: &mut [T]) {
    let mut stream = Stream::new(seed);
    for pair in out.chunks_mut(2) {
        let radius = libm::sqrt(-2.0 * libm::log(1.0 - stream.unit(f64::MANTISSA_DIGITS)));
        let (sin, cos) = libm::sincos(TAU * stream.unit(f64::MANTISSA_DIGITS));
        pair.iter_mut().zip([cos, sin]).for_each(|(x, direction)| *x = T::nearest(radius * direction));
    }
}

/// Draws `samples` classes for each row of `logits`. `sums` is scratch memory of one number for each class.
pub fn multinomial(seed: u64, logits: &[f64], sums: &mut [f64], samples: usize, out: &mut [i64]) -> Result<(), Fault> {
    let (mut stream, classes) = (Stream::new(seed), sums.len());
    for (row, out) in out.chunks_exact_mut(samples.max(1)).enumerate() {
        let logits = &logits[row * classes..][..classes];
        let largest = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let mut total = 0.0;
        for (sum, logit) in sums.iter_mut().zip(logits) {
            total += libm::exp(logit - largest);
            *sum = total;
        }
        if total.is_nan() || total == 0.0 {
            return Err(Fault::new("row {} is no distribution: its largest logit must be finite", &[row as i64]));
        }
        out.fill_with(|| {
            let drawn = stream.unit(f64::MANTISSA_DIGITS) * total;
            sums.partition_point(|&sum| sum <= drawn).min(classes - 1) as i64
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    const DRAWS: usize = 100_001;

    /// The Kolmogorov-Smirnov distance, scaled such that chance exceeds 2 once in 1,500 times.
    fn distance(mut drawn: std::vec::Vec<f64>, below: impl Fn(f64) -> f64) -> f64 {
        drawn.sort_by(f64::total_cmp);
        let gaps = drawn.iter().enumerate().map(|(rank, &x)| (below(x) - rank as f64 / DRAWS as f64).abs());
        gaps.fold(0.0, f64::max) * (DRAWS as f64).sqrt()
    }

    #[test]
    fn draws_follow_their_distributions() {
        let mut drawn = vec![0.0; DRAWS];
        uniform(1, &mut drawn);
        assert!(distance(drawn.clone(), |x| x) < 2.0);
        normal(2, &mut drawn);
        assert!(distance(drawn, |x| 0.5 * libm::erfc(-x / core::f64::consts::SQRT_2)) < 2.0);
    }

    #[test]
    fn classes_are_drawn_as_often_as_their_logits_say() {
        let (logits, mut drawn) = ([1000.0, f64::NEG_INFINITY, 1000.0 + 3f64.ln()], vec![0; DRAWS]);
        multinomial(3, &logits, &mut [0.0; 3], DRAWS, &mut drawn).unwrap();
        let share = |class| drawn.iter().filter(|&&drawn| drawn == class).count() as f64 / DRAWS as f64;
        assert!((share(0) - 0.25).abs() < 0.005 && share(1) == 0.0 && (share(2) - 0.75).abs() < 0.005);
        assert!(multinomial(3, &[f64::NEG_INFINITY], &mut [0.0], 1, &mut [0]).is_err());
        assert!(multinomial(3, &[], &mut [], 1, &mut [0]).is_err());
    }
}
