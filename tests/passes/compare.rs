//! Compares tensors as ONNX's test runner does.

use sofie::ElementType;
use sofie_runtime::AnyTensor;
use sofie_runtime::exe::scalar::{self, Scalar};

/// The first difference, if there is one. Floats may differ by `atol` and a thousandth of what is expected.
pub fn difference(actual: &AnyTensor, expected: &AnyTensor, atol: f64) -> Option<String> {
    let [got, wanted] = [actual, expected].map(|x| format!("{}{:?}", x.element_type(), x.shape()));
    if got != wanted {
        return Some(format!("got {got}, expected {wanted}"));
    }
    let rtol = if expected.element_type() == ElementType::Bf16 { 1.0 / 64.0 } else { 1e-3 };
    let is_close =
        |a: f64, e: f64| a == e || a.is_nan() && e.is_nan() || e.is_finite() && (a - e).abs() <= atol + rtol * e.abs();
    let differs = |&(_, pair): &(usize, (Scalar, Scalar))| match pair {
        (Scalar::Float(actual), Scalar::Float(expected)) => !is_close(actual, expected),
        (actual, expected) => actual != expected,
    };
    let (at, (got, wanted)) = scalar::all(actual.view()).zip(scalar::all(expected.view())).enumerate().find(differs)?;
    Some(format!("element {at} is {got}, expected {wanted}"))
}
