//! Central differences, as the oracle for derivatives. Both sides are evaluated with `f64` in the place of `f32`.

use std::collections::HashSet;

use sofie::ElementType::{self, F32, F64};
use sofie::{Generator, Result};
use sofie_core::ir::expr::Expr;
use sofie_core::ir::fields::Fields;
use sofie_core::ir::{Block, Primitive, Program, Tensor, ValueId};
use sofie_runtime::AnyTensor;

use crate::graph::noise;

const STEP: f64 = 1e-6;
const TOLERANCE: f64 = 1e-5;
const MOST_IN_JACOBIAN: usize = 20_000;

fn wide(ty: ElementType) -> ElementType {
    if ty == F32 { F64 } else { ty }
}

/// The program after its derivatives, in `f64`. The scales of `Resize` have to stay as they are.
pub fn in_f64(generator: &Generator) -> Result<Program> {
    let (mut program, mut kept) = (generator.program_after("derivatives")?, HashSet::new());
    program.body.visit_nodes(&mut |node| {
        if let Primitive::Resize(resize) = &node.primitive {
            kept.extend(resize.axes.iter().flat_map(|axis| &axis.scale).map(|scale| scale.value));
        }
    });
    if kept.iter().any(|&id| program.values[id].data.is_none()) {
        return Err(sofie::Error::internal("the scales of a Resize are not constant"));
    }
    for id in program.values.ids().filter(|id| !kept.contains(id)) {
        let value = &mut program.values[id];
        if let (F32, Some(data)) = (value.ty, &mut value.data) {
            *data =
                Vec::from_iter(data.as_chunks().0.iter().flat_map(|&x| f64::from(f32::from_ne_bytes(x)).to_ne_bytes()))
                    .into();
        }
        value.ty = wide(value.ty);
    }
    let parts = program.inputs.iter_mut().chain(&mut program.outputs).flat_map(|port| &mut port.parts);
    parts.for_each(|x| x.ty = wide(x.ty));
    widen(&mut program.body, &kept);
    Ok(program)
}

fn widen(block: &mut Block, kept: &HashSet<ValueId>) {
    let mut retype = |x: &mut Tensor| x.ty = if kept.contains(&x.value) { x.ty } else { wide(x.ty) };
    for node in &mut block.nodes {
        node.primitive.visit_mut(&mut retype);
        node.outputs.iter_mut().for_each(&mut retype);
        node.blocks_mut().into_iter().for_each(|inner| widen(inner, kept));
        if let Primitive::Map(map) = &mut node.primitive {
            map.expr = Expr::of_ops(map.expr.ops().iter().map(|&(op, ty)| (op, wide(ty))).collect());
        }
    }
    block.results.iter_mut().for_each(retype);
}

pub fn widened(x: &AnyTensor) -> AnyTensor {
    let wide = x.view().as_slice::<f32>().map(|floats| Vec::from_iter(floats.iter().map(|&x| f64::from(x))));
    wide.map_or(x.clone(), |wide| AnyTensor::new(&wide, x.shape()).unwrap())
}

pub fn numbers(x: &AnyTensor) -> Vec<f64> {
    x.view().as_slice::<f64>().unwrap().to_vec()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn largest(x: impl IntoIterator<Item = f64>) -> f64 {
    x.into_iter().fold(0.0, |largest, x| if x.abs() <= largest { largest } else { x.abs() })
}

/// What a check has found, if not a wrong derivative.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Agrees,
    /// The output has a kink or a jump here, or is not finite.
    NotSmooth,
}

/// Checks the product with a vector, and the Jacobian if that is small.
pub fn check(generator: &Generator, inputs: &[AnyTensor], output: &str, input: &str) -> Result<Verdict> {
    let (plain, mut inputs) = (in_f64(generator)?, Vec::from_iter(inputs.iter().map(widened)));
    let at = plain.inputs.iter().position(|port| port.name == input).unwrap();
    let which = plain.outputs.iter().position(|port| port.name == output).unwrap();
    let (x, shape) = (numbers(&inputs[at]), inputs[at].shape().to_vec());
    let direction = Vec::from_iter(noise(1, x.len()).into_iter().map(f64::from));
    let mut results = Vec::new();
    for step in [-STEP, STEP, 0.0] {
        inputs[at] =
            AnyTensor::new(&Vec::from_iter(x.iter().zip(&direction).map(|(x, d)| x + step * d)), &shape).unwrap();
        results.push(plain.evaluate(&inputs)?.remove(which));
    }
    let [below, above, y] = [0, 1, 2].map(|at| numbers(&results[at]));
    let slopes = Vec::from_iter(above.iter().zip(&below).map(|(above, below)| (above - below) / (2.0 * STEP)));
    let allowed = TOLERANCE * largest(slopes.iter().copied()) + 1e-7 * (1.0 + largest(y.iter().copied()));
    let bends = || (0..y.len()).map(|at| (above[at] + below[at] - 2.0 * y[at]) / STEP);
    // A jump that is symmetric, as that of `Sign`, shows no bend.
    if largest(slopes.iter().copied()) * STEP > 0.1
        || below.len() != y.len()
        || above.len() != y.len()
        || !y.iter().all(|y| y.is_finite())
        || !bends().all(|bend| bend.abs() <= allowed)
    {
        return Ok(Verdict::NotSmooth);
    }
    let wrong = |what: &str, error: f64| {
        sofie::Error::internal(format!("the {what} of {output} by {input} is off by {error:e}"))
    };

    let weights = Vec::from_iter(noise(2, y.len()).into_iter().map(f64::from));
    let (vjp, seed) = (generator.clone().vjp(output, input), AnyTensor::new(&weights, results[2].shape()).unwrap());
    vjp.program_after("selected")?;
    let product = in_f64(&vjp)?.evaluate(&[&inputs[..], &[seed]].concat())?.pop().unwrap();
    assert_eq!(product.shape(), shape);
    let error = (dot(&numbers(&product), &direction) - dot(&weights, &slopes)).abs();
    if error.is_nan() || error > allowed * (y.len() as f64).sqrt() {
        return Err(wrong("product", error));
    }
    if (1..MOST_IN_JACOBIAN).contains(&(x.len() * y.len())) {
        let jacobian = generator.clone().jacobian(output, input);
        jacobian.program_after("selected")?;
        let matrix = in_f64(&jacobian)?.evaluate(&inputs)?.pop().unwrap();
        assert_eq!(matrix.shape(), [results[2].shape(), &shape].concat());
        let errors = Vec::from_iter(
            numbers(&matrix).chunks(x.len()).zip(&slopes).map(|(row, slope)| dot(row, &direction) - slope),
        );
        if !errors.iter().all(|error| error.abs() <= allowed) {
            return Err(wrong("Jacobian", largest(errors)));
        }
    }
    Ok(Verdict::Agrees)
}
