//! Weighted sums of pixels, a vector of channels at a time.

use bytemuck::Pod;
use sofie_base::element::Real;

use crate::simd::Simd;

/// A float that images are interpolated in.
pub trait Sample: Real + Pod {
    /// `out[c] = Σ weights[i] · x[places[i] + c]`, or with `ADD` that much more than it was.
    #[inline(always)]
    fn blend<S: Simd, const ADD: bool>(_: S, out: &mut [Self], x: &[Self], places: &[usize], weights: &[Self]) {
        for (channel, out) in out.iter_mut().enumerate() {
            let mut sum = if ADD { *out } else { Self::ZERO };
            for (&place, &weight) in places.iter().zip(weights) {
                sum = sum + weight * x[place + channel];
            }
            *out = sum;
        }
    }
}

impl Sample for f64 {}

impl Sample for f32 {
    #[inline(always)]
    fn blend<S: Simd, const ADD: bool>(s: S, out: &mut [f32], x: &[f32], places: &[usize], weights: &[f32]) {
        let whole = out.len() / S::LANES * S::LANES;
        let (vectors, rest) = out.split_at_mut(whole);
        for (i, out) in vectors.chunks_exact_mut(S::LANES).enumerate() {
            blend_vector::<S, ADD>(s, out, &x[i * S::LANES..], places, weights);
        }
        if !rest.is_empty() {
            blend_vector::<S, ADD>(s, rest, &x[whole..], places, weights);
        }
    }
}

#[inline(always)]
fn blend_vector<S: Simd, const ADD: bool>(s: S, out: &mut [f32], x: &[f32], places: &[usize], weights: &[f32]) {
    let mut sum = if ADD { s.load(out) } else { s.zero() };
    for (&place, &weight) in places.iter().zip(weights) {
        sum = s.mul_add(s.splat(weight), s.load(&x[place..][..out.len()]), sum);
    }
    s.store(out, sum);
}
