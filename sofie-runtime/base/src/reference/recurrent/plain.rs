//! The cells on single numbers in double precision.

use super::{Activation, Arithmetic, CellLoop, GradientLoop, GradientOperands, Operands, Recurrence};
use crate::Fault;
use crate::element::{Number, Real};

/// Writes `[all steps, last hidden state, last cell state]`. The weights are row-major.
///
/// `scratch` is [`recurrent_scratch`](super::recurrent_scratch) long.
pub fn recurrent(
    how: &Recurrence,
    operands: &Operands<f64>,
    results: [&mut [f64]; 3],
    scratch: &mut [f64],
) -> Result<(), Fault> {
    operands.check(how.cell, &results, usize::saturating_mul)?;
    CellLoop { arithmetic: Plain, how, operands }.all_steps(results, scratch);
    Ok(())
}

/// Writes the results of [`GradientLoop::all_steps`]. The weights are row-major.
pub fn gradient(operands: &GradientOperands<f64>, results: [&mut [f64]; 4]) -> Result<(), Fault> {
    operands.check(&results, usize::saturating_mul)?;
    GradientLoop { arithmetic: Plain, operands }.all_steps(results);
    Ok(())
}

#[derive(Clone, Copy)]
struct Plain;

impl Arithmetic for Plain {
    type Element = f64;
    type Vector = f64;
    const LANES: usize = 1;

    fn load(self, from: &[f64]) -> f64 {
        from[0]
    }

    fn store(self, to: &mut [f64], x: f64) {
        to[0] = x;
    }

    fn one(self) -> f64 {
        1.0
    }

    fn add(self, a: f64, b: f64) -> f64 {
        a + b
    }

    fn sub(self, a: f64, b: f64) -> f64 {
        a - b
    }

    fn mul(self, a: f64, b: f64) -> f64 {
        a * b
    }

    fn mul_add(self, a: f64, b: f64, c: f64) -> f64 {
        a * b + c
    }

    fn activate(self, _: Activation, activation: Activation, clip: Option<f32>, x: f64) -> f64 {
        let x = clip.map_or(x, |bound| x.lesser(bound.into()).greater((-bound).into()));
        let wide = f64::from;
        match activation {
            Activation::Relu => x.greater(0.0),
            Activation::Tanh => Real::tanh(x),
            Activation::Sigmoid => x.sigmoid(),
            Activation::Affine(alpha, beta) => wide(alpha) * x + wide(beta),
            Activation::LeakyRelu(alpha) if x < 0.0 => wide(alpha) * x,
            Activation::ThresholdedRelu(alpha) if x < wide(alpha) => 0.0,
            Activation::Elu(alpha) if x < 0.0 => wide(alpha) * x.expm1(),
            Activation::LeakyRelu(_) | Activation::ThresholdedRelu(_) | Activation::Elu(_) => x,
            Activation::ScaledTanh(alpha, beta) => wide(alpha) * Real::tanh(wide(beta) * x),
            Activation::HardSigmoid(alpha, beta) => (wide(alpha) * x + wide(beta)).greater(0.0).lesser(1.0),
            Activation::Softsign => x / (1.0 + x.magnitude()),
            Activation::Softplus => x.greater(0.0) + Real::exp(-x.magnitude()).ln1p(),
        }
    }

    fn matmul(self, _: usize, [m, k, n]: [usize; 3], a: &[f64], weights: &[f64], y: &mut [f64]) {
        for (a, y) in a.chunks_exact(k).zip(y.chunks_exact_mut(n)).take(m) {
            y.fill(0.0);
            for (a, weights) in a.iter().zip(weights.chunks_exact(n)) {
                y.iter_mut().zip(weights).for_each(|(y, weight)| *y += a * weight);
            }
        }
    }
}
