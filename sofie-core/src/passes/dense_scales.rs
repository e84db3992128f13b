//! Folds a scale and a shift for each column, such as a batch norm, into the dense layer before it or after it.

use sofie_base::ElementType::F32;

use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Op, Unary};
use crate::ir::{Epilogue, Node, Primitive, Program, Tensor};
use crate::{Result, fallible};

/// A larger shift of a layer's input, once it is in the bias, would cancel digits of the sums.
const MOST_SHIFT: f64 = 8.0;
/// A smaller factor might leave subnormal weights.
const LEAST_SLOPE: f64 = 1e-12;
/// Weights that other nodes read too are copied by folding, which only small ones are worth.
const MOST_COPIED: i64 = 1 << 14;

pub fn fold_dense_scales(program: &mut Program) -> Result<()> {
    // Whether a fold is safe depends on the values.
    if program.values.replaceable_weights {
        return Ok(());
    }
    program.rewrite(|b, node| {
        let folded = match node.primitive {
            Primitive::Map(_) => (0..node.inputs.len()).find_map(|input| fold_result(b, &node, input)),
            Primitive::MatMul(_) => fold_operand(b, &node),
            _ => None,
        };
        b.push_merged(folded.unwrap_or(node));
        Ok(())
    })
}

/// `slope × x + shift`
#[derive(Clone, Copy)]
pub(super) struct Line {
    pub slope: f64,
    pub shift: f64,
}

/// What `map` does to each column or channel of `matrix`, which is another view of its input `input`. No slope is
/// nearer to 0 than `least`.
pub(super) fn lines(b: &Builder, map: &Node, input: usize, matrix: &Tensor, least: f64) -> Option<Vec<Line>> {
    let (expr, width) = (map.expr()?, matrix.shape[1].to_usize()?);
    expr.ops().iter().all(|(_, ty)| *ty == F32).then_some(())?;
    let constant = |(at, x): (usize, &Tensor)| {
        if at == input {
            return Some(Default::default());
        }
        b.values.floats(&x.seen_as(&map.inputs[input], matrix)?.only_along(1)?)
    };
    let constants: Vec<_> = map.inputs.iter().enumerate().map(constant).collect::<Option<_>>()?;
    let line = |column: usize| {
        // A slope of `None` marks what does not depend on the input at all.
        let mut terms: Vec<(Option<f64>, f64)> = Vec::new();
        for (op, _) in expr.ops() {
            terms.push(match *op {
                Op::Input(at) if at == input => (Some(1.0), 0.0),
                Op::Input(at) => (None, constants[at][column].into()),
                Op::Const(value) => (None, value.to_f64()),
                Op::Unary(Unary::Neg, x) => (terms[x].0.map(|slope| -slope), -terms[x].1),
                Op::Unary(Unary::Sqrt, x) if terms[x].0.is_none() => (None, terms[x].1.sqrt()),
                Op::Binary(op, x, y) => match (op, terms[x], terms[y]) {
                    (Binary::Add, (slope, x), (None, y)) | (Binary::Add, (None, y), (slope, x)) => (slope, x + y),
                    (Binary::Sub, (slope, x), (None, y)) => (slope, x - y),
                    (Binary::Sub, (None, x), (slope, y)) => (slope.map(|slope| -slope), x - y),
                    (Binary::Mul, (slope, x), (None, y)) | (Binary::Mul, (None, y), (slope, x)) => {
                        (slope.map(|slope| slope * y), x * y)
                    }
                    (Binary::Div, (slope, x), (None, y)) => (slope.map(|slope| slope / y), x / y),
                    _ => return None,
                },
                _ => return None,
            });
        }
        let (slope, shift) = terms.pop()?;
        Some(Line { slope: slope?, shift })
            .filter(|line| (least..1e12).contains(&line.slope.abs()) && shift.is_finite())
    };
    (0..width).map(line).collect()
}

/// A product by a constant matrix, to which at most a constant bias is added.
struct Dense {
    weights: Tensor,
    bias: Vec<f64>,
}

impl Dense {
    fn of(b: &Builder, node: &Node) -> Option<Self> {
        let Primitive::MatMul(Epilogue { bias, residual: false, clamp: None }) = node.primitive else { return None };
        let weights = node.inputs[1].clone();
        (weights.rank() == 2 && weights.ty == F32 && b.values.is_constant(&weights) && !weights.is_empty())
            .then_some(())?;
        let bias = match bias {
            true => b.values.floats(&node.inputs[2])?.iter().map(|&bias| bias.into()).collect(),
            false => vec![0.0; weights.shape[1].to_usize()?],
        };
        Some(Self { weights, bias })
    }

    /// Multiplies each row (`axis` 0) or column by its slope. `readers` of the weights are this layer's own.
    fn scale(&mut self, b: &mut Builder, axis: usize, lines: &[Line], readers: usize) -> Option<()> {
        if lines.iter().all(|line| line.slope == 1.0) {
            return Some(());
        }
        (b.reads(&self.weights) <= readers || self.weights.count().is_at_most(MOST_COPIED)).then_some(())?;
        let mut weights = fallible::owned(b.values.floats(&self.weights)?).ok()?;
        for (i, row) in weights.chunks_mut(self.bias.len()).enumerate() {
            for (j, weight) in row.iter_mut().enumerate() {
                *weight = (f64::from(*weight) * lines[if axis == 0 { i } else { j }].slope) as f32;
            }
        }
        let scaled = b.vector(weights).unflattened(0, &self.weights.shape);
        b.name_after(&scaled, &self.weights);
        self.weights = scaled;
        Some(())
    }

    fn into_node(self, b: &mut Builder, x: Tensor, y: Tensor) -> Node {
        let (mut inputs, bias) = (vec![x, self.weights], self.bias.iter().any(|&bias| bias != 0.0));
        inputs.extend(bias.then(|| b.vector(self.bias.iter().map(|&bias| bias as f32).collect())));
        let primitive = Primitive::MatMul(Epilogue { bias, ..Epilogue::default() });
        Node { primitive, inputs, outputs: vec![y], origins: vec![] }
    }
}

/// The layer that writes one input of `map`, changed to do the map's work too.
fn fold_result(b: &mut Builder, map: &Node, input: usize) -> Option<Node> {
    let seen = &map.inputs[input];
    let node = b.sole_producer(seen).filter(|_| b.values.is_whole(seen) && seen.is_laid_out_like(&map.outputs[0]))?;
    let (mut dense, x, y) = (Dense::of(b, node)?, node.inputs[0].clone(), node.outputs[0].clone());
    let lines = lines(b, map, input, &y, LEAST_SLOPE)?;
    dense.scale(b, 1, &lines, 1)?;
    dense.bias.iter_mut().zip(&lines).for_each(|(bias, line)| *bias = *bias * line.slope + line.shift);
    b.take_producer(seen);
    Some(dense.into_node(b, x, Tensor { value: map.outputs[0].value, ..y }))
}

/// The layer `node`, changed to do the work of the map that writes its input.
fn fold_operand(b: &mut Builder, node: &Node) -> Option<Node> {
    let (mut dense, seen) = (Dense::of(b, node)?, &node.inputs[0]);
    let map = b.sole_producer(seen).filter(|map| map.expr().is_some() && map.outputs[0].ty == F32)?;
    let input = map.inputs.iter().position(|x| !b.values.is_constant(x))?;
    let x = map.inputs[input].seen_as(&map.outputs[0], seen).filter(|x| x.strides[1].is(1))?;
    let lines = lines(b, map, input, &x, LEAST_SLOPE)
        .filter(|lines| lines.iter().all(|line| line.shift.abs() <= MOST_SHIFT))?;
    if lines.iter().any(|line| line.shift != 0.0) {
        for (row, line) in b.values.floats(&dense.weights)?.chunks(dense.bias.len()).zip(&lines) {
            dense.bias.iter_mut().zip(row).for_each(|(bias, &weight)| *bias += line.shift * f64::from(weight));
        }
    }
    dense.bias.iter().all(|bias| bias.is_finite()).then_some(())?;
    dense.scale(b, 0, &lines, 0)?;
    b.take_producer(seen);
    Some(dense.into_node(b, x, node.outputs[0].clone()))
}
