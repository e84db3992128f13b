//! Gives a matmul the quantised or low-precision weights that a model converts to `f32` before it.
//!
//! If the other operand is dequantised from 8 bits too, the matmul is one of integers.

use sofie_base::ElementType::{Bf16, F16, F32, I8, U8};

use crate::ir::builder::Builder;
use crate::ir::expr::Op;
use crate::ir::{Map, MatMul, Node, Precision, Program, Quantized, Tensor};
use crate::{Dim, Result};

pub fn keep_matmuls_quantized(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let operands = node.get::<MatMul>().filter(|matmul| matmul.bias.is_none()).and_then(MatMul::floats);
        let precision = node.get::<MatMul>().map(|matmul| matmul.precision).unwrap_or_default();
        if let Some([a, weights]) = operands.filter(|[_, weights]| weights.rank() == 2)
            && let Some(conversion) = b.producer(weights).cloned()
            && let Some(y) = without_conversion(b, [a, weights], precision, &conversion)?
        {
            b.assign(&node.outputs[0], &y);
        } else if let Some([left, right]) = operands
            && let Some(y) = of_activations(b, left, right)?
        {
            b.assign(&node.outputs[0], &y);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// `a × weights`, from the constants that `conversion` makes the weights of.
fn without_conversion(
    b: &mut Builder,
    [a, weights]: [&Tensor; 2],
    precision: Precision,
    conversion: &Node,
) -> Result<Option<Tensor>> {
    let written = &conversion.outputs.first().unwrap_or(weights).clone();
    if let Some(halves) = low_precision_source(conversion).and_then(|halves| halves.seen_as(written, weights)) {
        if !b.make_constant(&halves) {
            return Ok(None);
        }
        let shape = [a.shape[0].clone(), weights.shape[1].clone()];
        return b.add(MatMul { precision, ..MatMul::new(a.clone(), halves) }, F32, &shape).map(Some);
    }
    let quantized = Quantized::dequantized_by(b, conversion);
    let Some((block, right)) = quantized.and_then(|quantized| in_blocks(&quantized, written, weights)) else {
        return Ok(None);
    };
    if ![&right.values, &right.zero, &right.scale].into_iter().all(|x| b.make_constant(x)) {
        return Ok(None);
    }
    if right.scale.shape[0].is(1)
        && matches!(right.values.ty, U8 | I8)
        && let Some(left) = Quantized::int8_source(b, a).filter(Quantized::is_per_tensor)
    {
        let zeros = right.zero.broadcast(&weights.shape);
        let sums = b.int8_matmul([&left.values, &left.zero], [&right.values, &zeros])?;
        let floats = b.cast(&sums, F32)?;
        let scales = b.map([&left.scale.permuted(&[]), &right.scale], |[left, right]| left * right)?;
        return b.map([&floats, &scales], |[sums, scale]| sums * scale).map(Some);
    }
    let zeros = b.cast(&right.zero, F32)?;
    if !b.make_constant(&zeros) {
        return Ok(None);
    }
    b.weight_only_matmul(a, block, [right.values, right.scale, zeros], false).map(Some)
}

/// `left × right` in integers, if both are dequantised from 8 bits with one scale and one zero point each.
fn of_activations(b: &mut Builder, left: &Tensor, right: &Tensor) -> Result<Option<Tensor>> {
    let [left, right] = [left, right].map(|x| Quantized::int8_source(b, x).filter(Quantized::is_per_tensor));
    let (Some(left), Some(right)) = (left, right) else { return Ok(None) };
    let sums = b.int8_matmul([&left.values, &left.zero], [&right.values, &right.zero])?;
    let floats = b.cast(&sums, F32)?;
    let scale = b.map([&left.scale.permuted(&[]), &right.scale.permuted(&[])], |[left, right]| left * right)?;
    b.map([&floats, &scale], |[sums, scale]| sums * scale).map(Some)
}

/// The floats of 16 bits that `node` only casts to `f32`.
fn low_precision_source(node: &Node) -> Option<&Tensor> {
    let map = node.get::<Map>()?;
    matches!(map.expr.ops(), [(Op::Input(0), F16 | Bf16), (Op::Cast(_), F32)]).then(|| &map.inputs[0])
}

/// How many rows of the matrix `weights` share their scales and zero points, and the matrix with one row of those for
/// each such block. `weights` is a view of `written`, which has the shape of `quantized`.
fn in_blocks(quantized: &Quantized, written: &Tensor, weights: &Tensor) -> Option<(usize, Quantized)> {
    let (k, values) = (weights.shape[0].to_usize().filter(|&k| k > 0)?, quantized.values.seen_as(written, weights)?);
    let blocks = written.fixed_shape()?.into_iter().filter(|&block| block > 1 && k.is_multiple_of(block));
    [k].into_iter().chain(blocks).find_map(|block| {
        let split = quantized.seen_as(written, &weights.unflattened(0, &[k / block, block].map(Dim::from)))?;
        let row = |x: &Tensor| x.repeats_along(1).then(|| x.permuted(&[0, 2]));
        Some((block, Quantized { values: values.clone(), zero: row(&split.zero)?, scale: row(&split.scale)? }))
    })
}
