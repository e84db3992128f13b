//! Activation functions, written with the operations that run on vectors.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::prelude::*;

operators! {
    "Relu" => relu,
    "LeakyRelu" => leaky_relu,
    "PRelu" => prelu,
    "ThresholdedRelu" => thresholded_relu,
    "Clip" => clip,
    "Shrink" => shrink,
    "Elu" => elu,
    "Selu" => selu,
    "Celu" => celu,
    "HardSigmoid" => hard_sigmoid,
    "HardSwish" => |op| of_floats(op, |x| x * (x * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0)),
    "Softsign" => |op| of_floats(op, |x| x / (x.abs() + 1.0)),
    "Softplus" => |op| of_floats(op, softplus),
    "Mish" => |op| of_floats(op, mish),
    "Swish" => |op| swish(op, 1.0),
    "SwiGLU" => swiglu,
    "Gelu" => gelu,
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

fn leaky_relu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 0.01f32)?;
    of_floats(op, |x| x.lt(0).select(x * alpha, x))
}

/// Before opset 7 a list of slopes has one for each channel.
fn prelu(op: &mut Lowering) -> Result<Tensor> {
    let [x, slope] = op.inputs()?;
    let is_per_channel = op.opset < 7 && slope.rank() == 1 && x.rank() > 1;
    let slope = if is_per_channel { slope.along(1, x.rank()) } else { slope };
    op.map([&x, &slope], |[x, slope]| x.lt(0).select(x * slope, x))
}

fn thresholded_relu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 1.0)?;
    of_floats(op, |x| x.gt(alpha).select(x, 0))
}

/// A bound that is left out does nothing, not even to an infinity.
fn clip(op: &mut Lowering) -> Result<Tensor> {
    let mut y = op.input_of(0, Class::Number)?;
    for (attribute, input, operation) in [("min", 1, Binary::Max), ("max", 2, Binary::Min)] {
        let bound = match op.opset {
            ..11 => op.get::<f32>(attribute)?.map(|bound| op.scalar(y.ty, bound)),
            _ => op.optional(input)?.map(|bound| op.single(&bound)).transpose()?,
        };
        if let Some(bound) = bound {
            let bound = op.literal(bound);
            y = op.map([&y, &bound], |[y, bound]| y.binary(operation, bound))?;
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

fn elu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 1.0)?;
    of_floats(op, |x| x.lt(0).select((x.exp() - 1.0) * alpha, x))
}

fn selu(op: &mut Lowering) -> Result<Tensor> {
    let (alpha, gamma) = if op.opset < 6 { (1.6732f32, 1.0507f32) } else { (1.673_263_2, 1.050_701) };
    let (alpha, gamma) = (op.get_or("alpha", alpha)?, op.get_or("gamma", gamma)?);
    of_floats(op, |x| x.lt(0).select((x.exp() - 1.0) * alpha, x) * gamma)
}

fn celu(op: &mut Lowering) -> Result<Tensor> {
    let alpha = op.get_or("alpha", 1.0)?;
    ensure!(alpha != 0.0, "attribute \"alpha\" is 0, but the input is divided by it");
    of_floats(op, |x| x.lt(0).select(((x / alpha).exp() - 1.0) * alpha, x))
}

fn hard_sigmoid(op: &mut Lowering) -> Result<Tensor> {
    let (alpha, beta) = (op.get_or("alpha", 0.2f32)?, op.get_or("beta", 0.5)?);
    of_floats(op, |x| (x * alpha + beta).clamp(0.0, 1.0))
}

/// `ln(1 + eˣ)`, which never overflows. The last term gives back what rounding took from the sum.
pub(super) fn softplus(x: Elem) -> Elem {
    let small = (-x.abs()).exp();
    let sum = small + 1.0;
    x.max(0) + (sum.ln() + (small - (sum - 1.0)) / sum)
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

fn swiglu(op: &mut Lowering) -> Result<Tensor> {
    let (gate, value, alpha) = (op.input_of(0, Class::Float)?, op.input(1)?, op.get_or("alpha", 1.0)?);
    let value = op.expect_shape(&value, &gate.shape, "the second input")?;
    op.map([&gate, &value], |[gate, value]| gate * (gate * alpha).sigmoid() * value)
}

fn gelu(op: &mut Lowering) -> Result<Tensor> {
    let is_exact = op.choice("approximate", &[("none", true), ("tanh", false)])?;
    of_floats(op, if is_exact { exact_gelu } else { tanh_gelu })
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

/// `x/2 · (1 + tanh(√(2/π) · (x + 0.044715 x³)))`, as a sigmoid, which keeps its digits in the negative tail.
fn tanh_gelu(x: Elem) -> Elem {
    const SLOPE: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    x * (x * (x * x * (0.044_715 * SLOPE) + SLOPE)).sigmoid()
}
