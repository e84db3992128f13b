//! Recognises `atan2`, which ONNX lacks, where it is spelled as `atan(y / x)` with selects that add or subtract π.
//!
//! The spelling differs from the function that the model was trained with where `y` is exactly 0: it gives NaN at the
//! origin, and -π in place of π on the negative x axis. An STFT of a real signal hits both, in constant frames and in
//! its first bin. So this pass changes results, and it runs without optimisation too.

use std::f64::consts::PI;

use sofie_base::ElementType;

use super::term::Term;
use crate::Result;
use crate::ir::expr::{Binary, Scalar, Unary};
use crate::ir::{Category, Map, Program, Tensor};

pub fn recognize_atan2(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let map = node.get::<Map>().filter(|map| map.expr.ty().is_float());
        let Some([y, x]) = map.and_then(|map| atan2_operands(&Term::of_map(b, map))) else {
            b.push(node);
            return Ok(());
        };
        // Adding 0 makes an `x` of -0 positive, as the spelling's `x < 0` has it, so the origin never gives ±π.
        let result = b.map([&y, &x], |[y, x]| y.binary(Binary::Atan2, x + 0.0))?;
        b.assign(&node.outputs[0], &result);
        Ok(())
    })
}

/// The `y` and the `x` of `x < 0 ? (y > 0 ? a + π : a - π) : a`, where `a = atan(y / x)`. The test may also be `y >= 0`.
fn atan2_operands(result: &Term) -> Option<[Tensor; 2]> {
    let [is_left, left, right] = result.select()?;
    let [is_above, above, below] = left.select()?;
    let [y, x] = slope(&right)?;
    let is_zero = |term: &Term| term.constant() == Some(0.0);
    let tests_y = |op| is_above.binary(op).is_some_and(|[zero, tested]| is_zero(&zero) && tested.unwidened().is(&y));
    let tests_x =
        is_left.binary(Binary::Less).is_some_and(|[tested, zero]| is_zero(&zero) && tested.unwidened().is(&x));
    let is_turned = |term: &Term, turn: f64| {
        shifted(&term.unrounded()).is_some_and(|(angle, shift)| {
            is_close(shift, turn, result.ty()) && slope(&angle).is_some_and(|[dy, dx]| dy.is(&y) && dx.is(&x))
        })
    };
    let tests_both = tests_x && (tests_y(Binary::Less) || tests_y(Binary::AtMost));
    if !(tests_both && is_turned(&above, PI) && is_turned(&below, -PI)) {
        return None;
    }
    let [y, x] = [y, x].map(|term| term.original().filter(|operand| operand.ty == result.ty()));
    Some([y?, x?])
}

/// The `y` and the `x` of `atan(y / x)`.
fn slope<'b>(angle: &Term<'b>) -> Option<[Term<'b>; 2]> {
    let quotient = angle.unrounded().unary(Unary::Atan)?.unrounded();
    Some(quotient.binary(Binary::Div)?.map(|operand| operand.unwidened()))
}

/// The term and the number of which it is the sum.
fn shifted<'b>(sum: &Term<'b>) -> Option<(Term<'b>, f64)> {
    let number = |term: &Term| term.unwidened().constant();
    let difference = || sum.binary(Binary::Sub).and_then(|[x, shift]| Some((x, -number(&shift)?)));
    sum.either(Binary::Add, |x, shift| Some((x.clone(), number(shift)?))).or_else(difference)
}

/// Whether `number` is `exact` as `ty` holds it. TorchScript's exporter rounds π to `f32` even in a model of `f64`.
fn is_close(number: f64, exact: f64, ty: ElementType) -> bool {
    [ty, ElementType::F32].into_iter().any(|ty| number == Scalar::from(exact).cast(ty).to_f64())
}
