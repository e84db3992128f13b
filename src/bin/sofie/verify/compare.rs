//! Compares a value with the expected one, by the rules of ONNX's own test runner.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use sofie_base::element::Counted;
use sofie_base::host::scalar::{self, Scalar};
use sofie_base::host::wire::OwnedValue;
use sofie_base::{AnyTensor, ElementType};

/// Floats agree if |actual - expected| <= atol + rtol * |expected|. Everything else must be equal.
#[derive(Args, Clone, Copy)]
pub struct Tolerance {
    /// The difference allowed in a float, as a share of the expected value
    #[arg(long, default_value = "1e-3")]
    rtol: f64,
    /// The difference allowed besides. Whole networks need about 1e-4
    #[arg(long, default_value = "1e-7")]
    atol: f64,
}

impl Tolerance {
    pub fn check(self, actual: &OwnedValue, expected: &OwnedValue) -> Result<()> {
        match (actual, expected) {
            (OwnedValue::Absent, OwnedValue::Absent) => Ok(()),
            (OwnedValue::Tensor(actual), OwnedValue::Tensor(expected)) => self.check_tensor(actual, expected),
            (OwnedValue::Sequence(actual), OwnedValue::Sequence(expected)) if actual.len() == expected.len() => {
                let mut pairs = actual.iter().zip(expected).enumerate();
                pairs.try_for_each(|(index, (a, e))| self.check_tensor(a, e).with_context(|| format!("tensor {index}")))
            }
            _ => bail!("got {}, expected {}", describe(actual), describe(expected)),
        }
    }

    fn check_tensor(mut self, actual: &AnyTensor, expected: &AnyTensor) -> Result<()> {
        ensure!(
            (actual.element_type(), actual.shape()) == (expected.element_type(), expected.shape()),
            "got {}, expected {}",
            type_text(actual),
            type_text(expected)
        );
        if expected.element_type() == ElementType::Bf16 {
            // Two steps of a type with 8 bits of precision.
            self.rtol = self.rtol.max(1.0 / 64.0);
        }
        if let (Some(actual), Some(expected)) = (actual.view().as_slice::<f32>(), expected.view().as_slice::<f32>())
            && (0..actual.len()).all(|at| self.is_close(actual[at].into(), expected[at].into()))
        {
            return Ok(());
        }
        let pairs = scalar::all(actual.view()).zip(scalar::all(expected.view())).enumerate();
        let mut mismatches = pairs.filter(|&(_, (actual, expected))| !self.agree(actual, expected));
        let Some((index, (got, wanted))) = mismatches.next() else { return Ok(()) };
        let (position, len) = (scalar::position(actual.shape(), index), actual.shape().iter().product::<usize>());
        bail!("at {position:?} got {got}, expected {wanted}; {} of {len} elements differ", 1 + mismatches.count())
    }

    fn is_close(self, actual: f64, expected: f64) -> bool {
        match expected.is_finite() {
            true => (actual - expected).abs() <= self.atol + self.rtol * expected.abs(),
            false => actual == expected || (actual.is_nan() && expected.is_nan()),
        }
    }

    fn agree(self, actual: Scalar, expected: Scalar) -> bool {
        let close = |actual, expected| self.is_close(actual, expected);
        match (actual, expected) {
            (Scalar::Float(actual), Scalar::Float(expected)) => close(actual, expected),
            (Scalar::Complex(re, im), Scalar::Complex(want_re, want_im)) => close(re, want_re) && close(im, want_im),
            _ => actual == expected,
        }
    }
}

fn type_text(tensor: &AnyTensor) -> String {
    format!("{}{:?}", tensor.element_type(), tensor.shape())
}

fn describe(value: &OwnedValue) -> String {
    match value {
        OwnedValue::Tensor(tensor) => type_text(tensor),
        OwnedValue::Sequence(tensors) => format!("a sequence of {}", Counted(tensors.len(), " tensors")),
        OwnedValue::Absent => "an empty optional".to_owned(),
    }
}
