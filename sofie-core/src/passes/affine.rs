//! Finds the scale and the shift that a map applies to each column or channel, as a batch norm does.

use sofie_base::ElementType::F32;

use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Op, Unary};
use crate::ir::{Map, Tensor};

/// `scale × x + shift`
#[derive(Clone, Copy)]
pub(super) struct Affine {
    pub scale: f64,
    pub shift: f64,
}

/// What `map` does at each index of axis 1 of `view`, which is another view of its input `input`. No scale is nearer
/// to 0 than `least`.
pub(super) fn per_channel(b: &Builder, map: &Map, input: usize, view: &Tensor, least: f64) -> Option<Vec<Affine>> {
    if map.expr.ops().iter().any(|(_, ty)| *ty != F32) {
        return None;
    }
    let constant = |(at, x): (usize, &Tensor)| {
        if at == input {
            return Some(Default::default());
        }
        b.values.floats(&x.seen_as(&map.inputs[input], view)?.only_along(1)?)
    };
    let constants: Vec<_> = map.inputs.iter().enumerate().map(constant).collect::<Option<_>>()?;
    let affine = |channel: usize| {
        // Each is a scale and a shift. The scale is `None` for what does not depend on the input at all.
        let mut terms: Vec<(Option<f64>, f64)> = Vec::new();
        for (op, _) in map.expr.ops() {
            terms.push(match *op {
                Op::Input(at) if at == input => (Some(1.0), 0.0),
                Op::Input(at) => (None, constants[at][channel].into()),
                Op::Const(value) => (None, value.to_f64()),
                Op::Unary(Unary::Neg, x) => (terms[x].0.map(|scale| -scale), -terms[x].1),
                Op::Unary(Unary::Sqrt, x) if terms[x].0.is_none() => (None, terms[x].1.sqrt()),
                Op::Binary(op, x, y) => match (op, terms[x], terms[y]) {
                    (Binary::Add, (scale, x), (None, y)) | (Binary::Add, (None, y), (scale, x)) => (scale, x + y),
                    (Binary::Sub, (scale, x), (None, y)) => (scale, x - y),
                    (Binary::Sub, (None, x), (scale, y)) => (scale.map(|scale| -scale), x - y),
                    (Binary::Mul, (scale, x), (None, y)) | (Binary::Mul, (None, y), (scale, x)) => {
                        (scale.map(|scale| scale * y), x * y)
                    }
                    (Binary::Div, (scale, x), (None, y)) => (scale.map(|scale| scale / y), x / y),
                    _ => return None,
                },
                _ => return None,
            });
        }
        let (scale, shift) = terms.pop()?;
        let scale = scale.filter(|scale| (least..1e12).contains(&scale.abs()) && shift.is_finite())?;
        Some(Affine { scale, shift })
    };
    (0..view.shape[1].to_usize()?).map(affine).collect()
}
