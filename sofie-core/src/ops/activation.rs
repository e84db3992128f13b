//! Activation functions, written with the operations that run on vectors.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::prelude::*;
use crate::ir::Activation;

operators! {
    "Relu" => relu,
    "LeakyRelu" => by_own_name,
    "PRelu" => prelu,
    "ThresholdedRelu" => by_own_name,
    "Clip" => clip,
    "Shrink" => shrink,
    "Elu" => by_own_name,
    "Selu" => by_own_name,
    "Celu" => celu,
    "HardSigmoid" => by_own_name,
    "HardSwish" => |op| of_floats(op, hard_swish),
    "Softsign" => by_own_name,
    "Softplus" => by_own_name,
    "Mish" => |op| of_floats(op, mish),
    "Swish" => |op| swish(op, 1.0),
    "SwiGLU" => swiglu,
    "GeGLU" => geglu,
    "Gelu" => gelu,
    // Experimental operators of the first opsets, which models from Core ML still have.
    "Affine" => by_own_name,
    "ParametricSoftplus" => by_own_name,
    "ScaledTanh" => by_own_name,
    "Gelu" in "com.microsoft" => |op| of_floats(op, exact_gelu),
    "BiasGelu" in "com.microsoft" => bias_gelu,
    "FastGelu" in "com.microsoft" => fast_gelu,
    "QuickGelu" in "com.microsoft" => |op| swish(op, 1.702),
}

fn of_floats(op: &mut Lowering, function: impl FnOnce(Elem) -> Elem) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    op.map([&x], |[x]| function(x))
}

fn relu(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input(0)?;
    op.map([&x], |[x]| x.max(0))
}

fn by_own_name(op: &mut Lowering) -> Result<Tensor> {
    let x = op.input_of(0, Class::Float)?;
    by_name(op, op.op_type(), "", &x)
}

/// Applies the activation operator `name` to `x`. The names of its attributes start with `prefix`.
pub(super) fn by_name(op: &mut Lowering, name: &str, prefix: &str, x: &Tensor) -> Result<Tensor> {
    let [alpha, beta, gamma] = ["alpha", "beta", "gamma"].map(|attribute| format!("{prefix}{attribute}"));
    let activation = match name {
        "Relu" => Activation::Relu,
        "Tanh" => Activation::Tanh,
        "Sigmoid" => Activation::Sigmoid,
        "Softsign" => Activation::Softsign,
        "Softplus" => Activation::Softplus,
        "Affine" => Activation::Affine(op.get_or(&alpha, 1.0)?, op.get_or(&beta, 0.0)?),
        "Elu" => Activation::Elu(op.get_or(&alpha, 1.0)?),
        "HardSigmoid" => Activation::HardSigmoid(op.get_or(&alpha, 0.2)?, op.get_or(&beta, 0.5)?),
        "LeakyRelu" => Activation::LeakyRelu(op.get_or(&alpha, 0.01)?),
        "ScaledTanh" => Activation::ScaledTanh(op.need(&alpha)?, op.need(&beta)?),
        "ThresholdedRelu" => Activation::ThresholdedRelu(op.get_or(&alpha, 1.0)?),
        "ParametricSoftplus" => {
            let (alpha, beta): (f32, f32) = (op.need(&alpha)?, op.need(&beta)?);
            return op.map([x], |[x]| softplus(x * beta) * alpha);
        }
        "Selu" => {
            let has_short_defaults = op.op_type() == "Selu" && op.opset < 6;
            let defaults = if has_short_defaults { (1.6732f32, 1.0507f32) } else { (1.673_263_2, 1.050_701) };
            let (alpha, gamma) = (op.get_or(&alpha, defaults.0)?, op.get_or(&gamma, defaults.1)?);
            return op.map([x], |[x]| activate(Activation::Elu(alpha), x) * gamma);
        }
        _ => return Err(Error::unsupported(format!("the activation {name:?} is unknown"))),
    };
    op.map([x], |[x]| activate(activation, x))
}

pub(crate) fn activate(activation: Activation, x: Elem) -> Elem {
    match activation {
        Activation::Relu => x.max(0),
        Activation::Tanh => x.tanh(),
        Activation::Sigmoid => x.sigmoid(),
        Activation::Affine(alpha, beta) => x * alpha + beta,
        Activation::LeakyRelu(alpha) => x.le(0).select(x * alpha, x),
        Activation::ThresholdedRelu(alpha) => x.gt(alpha).select(x, 0),
        Activation::ScaledTanh(alpha, beta) => (x * beta).tanh() * alpha,
        Activation::HardSigmoid(alpha, beta) => (x * alpha + beta).clamp(0.0, 1.0),
        Activation::Elu(alpha) => x.le(0).select((x.exp() - 1.0) * alpha, x),
        Activation::Softsign => x / (x.abs() + 1.0),
        Activation::Softplus => softplus(x),
    }
}

/// Before opset 7 a list of slopes has one for each channel.
fn prelu(op: &mut Lowering) -> Result<Tensor> {
    let [x, slope] = op.inputs()?;
    let is_per_channel = op.opset < 7 && slope.rank() == 1 && x.rank() > 1;
    let slope = if is_per_channel { slope.along(1, x.rank()) } else { slope };
    op.map([&x, &slope], |[x, slope]| x.le(0).select(x * slope, x))
}

/// A bound that is left out is the largest finite number, so an infinity is always clipped.
fn clip(op: &mut Lowering) -> Result<Tensor> {
    let mut y = op.input_of(0, Class::Number)?;
    let largest = match y.ty {
        F64 if op.opset >= 11 => Some(f64::MAX),
        // Before opset 11 the bounds are attributes, which are `f32` whatever the input is.
        F64 | F32 => Some(f32::MAX.into()),
        ElementType::F16 => Some(sofie_base::f16::MAX.into()),
        ElementType::Bf16 => Some(sofie_base::bf16::MAX.into()),
        _ => None,
    };
    for (attribute, input, operation, sign) in [("min", 1, Binary::Max, -1.0), ("max", 2, Binary::Min, 1.0)] {
        let given = match op.opset {
            ..11 => op.get::<f32>(attribute)?.map(|bound| op.scalar(y.ty, bound)),
            _ => op.optional(input)?.map(|bound| op.single(&bound)).transpose()?,
        };
        if let Some(bound) = given.or_else(|| largest.map(|largest| op.scalar(y.ty, sign * largest))) {
            let bound = op.literal(bound);
            y = op.extreme(operation, [&y, &bound], 1.0)?;
        }
    }
    Ok(y)
}

fn shrink(op: &mut Lowering) -> Result<Tensor> {
    let (x, bias, limit) = (op.input_of(0, Class::Number)?, op.get_or("bias", 0.0)?, op.get_or("lambd", 0.5)?);
    op.map([&x], |[x]| {
        let real = if x.ty().is_float() { x } else { x.cast(F64) };
        real.lt(-limit).select(real + bias, real.gt(limit).select(real - bias, 0)).cast(x.ty())
    })
}

fn celu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 1.0)?;
    ensure!(alpha != 0.0, "attribute \"alpha\" is 0, but the input is divided by it");
    of_floats(op, |x| x.lt(0).select(((x / alpha).exp() - 1.0) * alpha, x))
}

pub(super) fn hard_swish(x: Elem) -> Elem {
    x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)
}

/// `ln(1 + eˣ)`, which never overflows. The last term gives back what rounding took from the sum. Each side of 0 is
/// a whole formula, so that its derivatives are right at 0 too.
fn softplus(x: Elem) -> Elem {
    let small = x.lt(0).select(x, -x).exp();
    let sum = small + 1.0;
    x.lt(0).select(x.like(0), x) + (sum.ln() + (small - (sum - 1.0)) / sum)
}

/// `x · tanh(ln(1 + eˣ))`, with one exponential. From 20 on the factor is 1 in every type.
fn mish(x: Elem) -> Elem {
    let power = x.min(20).exp();
    let excess = power * (power + 2.0);
    x * (excess / (excess + 2.0))
}

fn swish(op: &mut Lowering, default_alpha: f32) -> Result<Tensor> {
    let alpha = op.get_or("alpha", default_alpha)?;
    of_floats(op, |x| x * (x * alpha).sigmoid())
}

/// `activation(gate) · value`
fn gated(op: &mut Lowering, activation: impl FnOnce(Elem) -> Elem) -> Result<Tensor> {
    let (gate, value) = (op.input_of(0, Class::Float)?, op.input(1)?);
    let value = op.expect_shape(&value, &gate.shape, "the second input")?;
    op.map([&gate, &value], |[gate, value]| activation(gate) * value)
}

fn swiglu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 1.0)?;
    gated(op, |gate| gate * (gate * alpha).sigmoid())
}

fn geglu(op: &mut Lowering) -> Result<Tensor> {
    let function = if asks_for_exact_gelu(op)? { gelu_with_exact_tail } else { tanh_gelu };
    gated(op, function)
}

fn gelu(op: &mut Lowering) -> Result<Tensor> {
    let function = if asks_for_exact_gelu(op)? { exact_gelu } else { tanh_gelu };
    of_floats(op, function)
}

fn asks_for_exact_gelu(op: &mut Lowering) -> Result<bool> {
    op.choice("approximate", &[("none", true), ("tanh", false)])
}

fn bias_gelu(op: &mut Lowering) -> Result<Tensor> {
    let [x, bias] = op.inputs()?;
    op.map([&x, &bias], |[x, bias]| exact_gelu(x + bias))
}

fn fast_gelu(op: &mut Lowering) -> Result<Tensor> {
    let Some(bias) = op.optional(1)? else { return of_floats(op, tanh_gelu) };
    let x = op.input(0)?;
    op.map([&x, &bias], |[x, bias]| tanh_gelu(x + bias))
}

fn exact_gelu(x: Elem) -> Elem {
    x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1.0)
}

/// In `f32`, `1 + erf` has few digits left in the negative tail, and a gate's value would magnify that error. There this
/// takes the normal density times five terms of the continued fraction for Mills' ratio.
fn gelu_with_exact_tail(x: Elem) -> Elem {
    if x.ty() == F64 {
        return exact_gelu(x);
    }
    let square = (x * x).min(400);
    let density = (square * -0.5).exp() * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);
    let tail = -density * ((square + 9.0) * square + 8.0) / ((square + 10.0) * square + 15.0);
    x.lt(-3.5).select(tail, exact_gelu(x))
}

/// `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`, as a sigmoid, which keeps its digits in the negative tail.
fn tanh_gelu(x: Elem) -> Elem {
    const SLOPE: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    x * (x * (x * x * (0.044_715 * SLOPE) + SLOPE)).sigmoid()
}
