//! Converts the operands for whose types there is no kernel, and gives each matmul and convolution an epilogue.

use std::collections::HashMap;

use sofie_base::ElementType::{self, Bf16, F16, F32, F64, I32};
use sofie_base::packing::bf16;
use sofie_base::packing::conv::FEWEST_CHANNELS;
use sofie_base::packing::conv::int8::EXACT_TERMS;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::expr::Op;
use sofie_core::ir::{
    Conv, Map, MatMul, Norm, Operand, Precision, Primitive, Program, Quantization, Reduction, Softmax, Target, Tensor,
    ValueId,
};
use sofie_core::{Dim, Result};

use super::conv::MOST_AXES;
use super::fused::{FusedConv, FusedMatMul};
use super::precision::gains_by;
use crate::Options;

/// With this many rows, a matmul waits for its arithmetic, and not for weights that fit the caches as `f32`.
const MANY_ROWS: i64 = 16;
const MOST_CACHED: i64 = 1 << 20;
/// A matmul of two activations repays the packing of one with this many rows.
const LEAST_ROWS_TO_PACK: i64 = 4;
/// Fewer weights than this are faster as `f32`, and their size does not matter.
const LEAST_KEPT_SMALL: i64 = 1 << 14;
/// With fewer filters in a group, a convolution is faster in `f32` than in int8.
const LEAST_INT8_FILTERS: i64 = 4;

pub fn widen_operands(program: &mut Program, options: &Options) -> Result<()> {
    let mut widener = Widener { is_compact: options.compact, converted: HashMap::new(), exact_sums: HashMap::new() };
    program.rewrite(|b, mut node| {
        // Lowering marks every layer of a model that is of `bf16`, however small.
        let gains = gains_by(Precision::Bf16, options, &b.values, &node);
        match &mut node.primitive {
            Primitive::MatMul(matmul) if matmul.precision == Precision::Bf16 && !gains => {
                matmul.precision = Precision::Full
            }
            Primitive::Conv(conv) if conv.precision == Precision::Bf16 && !gains => conv.precision = Precision::Full,
            _ => {}
        }
        if let Some(floats) = node.get().and_then(|map| widener.floats_before(map)) {
            b.assign(&node.outputs[0], &floats);
            return Ok(());
        }
        let y = match &node.primitive {
            Primitive::MatMul(matmul) => widener.matmul(b, matmul, &node.outputs[0])?,
            Primitive::Conv(conv) => widener.conv(b, conv, &node.outputs[0])?,
            Primitive::Softmax(softmax) if softmax.x.ty == F64 => softmax_by_maps(b, softmax)?,
            Primitive::Norm(norm) if norm.x.ty == F64 => norm_by_maps(b, norm)?,
            _ => {
                b.push(node);
                return Ok(());
            }
        };
        let result = b.cast(&y, node.outputs[0].ty)?;
        if (y.ty, result.ty) == (F32, I32) && result.is_laid_out_like(&y) {
            widener.exact_sums.insert(result.value, y.value);
        }
        b.assign(&node.outputs[0], &result);
        Ok(())
    })
}

struct Widener {
    is_compact: bool,
    /// What has been converted so far, so that an operand of several layers is converted once.
    converted: HashMap<(Vec<Tensor>, ElementType), Tensor>,
    /// For the integers that are cast from exact sums of `f32`, those sums. Both lie alike.
    exact_sums: HashMap<ValueId, ValueId>,
}

impl Widener {
    /// The exact sums that `map` gives back, if it only casts their integers to `f32` again.
    fn floats_before(&self, map: &Map) -> Option<Tensor> {
        let ([(Op::Input(0), I32), (Op::Cast(_), F32)], [x]) = (map.expr.ops(), &map.inputs[..]) else { return None };
        Some(Tensor { value: *self.exact_sums.get(&x.value)?, ty: F32, ..x.clone() })
    }

    fn matmul(&mut self, b: &mut Builder, matmul: &MatMul, output: &Tensor) -> Result<Tensor> {
        let mut matmul = matmul.clone();
        if !has_int8_matmul(b, &matmul) {
            let depth = &matmul.a.values.shape[output.rank() - 1];
            matmul.accumulator = exact_accumulator(&matmul.a, matmul.accumulator, depth);
            matmul.a = self.widened(b, &matmul.a, matmul.accumulator)?;
            if !has_weight_only_matmul(b, &matmul, self.is_compact) {
                matmul.b = self.widened(b, &matmul.b, matmul.accumulator)?;
            }
        }
        let ty = matmul.accumulator;
        b.add(Target::new(FusedMatMul::new(matmul)), ty, &output.shape)
    }

    fn conv(&mut self, b: &mut Builder, conv: &Conv, output: &Tensor) -> Result<Tensor> {
        let mut conv = conv.clone();
        if !has_int8_conv(b, &conv) {
            conv.accumulator = exact_accumulator(&conv.x, conv.accumulator, &conv.weights.values.around(0)[2]);
            conv.x = self.widened(b, &conv.x, conv.accumulator)?;
            conv.weights = self.widened(b, &conv.weights, conv.accumulator)?;
        }
        let ty = conv.accumulator;
        b.add(Target::new(FusedConv::new(conv)), ty, &output.shape)
    }

    /// The numbers that `operand` stands for, as `ty`. A constant stays one.
    fn widened(&mut self, b: &mut Builder, operand: &Operand, ty: ElementType) -> Result<Operand> {
        if operand.quantization.is_none() && operand.values.ty == ty {
            return Ok(operand.clone());
        }
        let mut tensors = vec![operand.values.clone()];
        if let Some(quantization) = &operand.quantization {
            tensors.extend([&quantization.zero].into_iter().chain(&quantization.scale).cloned());
        }
        let key = (tensors.clone(), ty);
        // What an earlier block has computed is out of reach.
        if let Some(wide) =
            self.converted.get(&key).filter(|wide| b.values.is_constant(wide) || b.producer(wide).is_some())
        {
            return Ok(wide.clone().into());
        }
        if let Some(Quantization { block: Some(block), .. }) = operand.quantization {
            let rows = operand.values.shape[0].to_usize().unwrap_or(0);
            let blocks = b.vector((0..rows).map(|row| (row / block) as i64).collect());
            for parameter in &mut tensors[1..] {
                *parameter = b.gather(parameter, 0, &blocks)?;
                b.make_constant(parameter);
            }
        }
        let wide = b.map_all(&tensors, |all| {
            let centred = all.get(1).map_or(all[0].cast(ty), |zero| all[0].cast(ty) - zero.cast(ty));
            all.get(2).map_or(centred, |scale| centred * scale.cast(ty))
        })?;
        b.make_constant(&wide);
        self.converted.insert(key, wide.clone());
        Ok(wide.into())
    }
}

/// `f32` for short sums of int8 products, which it holds exactly and has fast kernels for.
fn exact_accumulator(operand: &Operand, accumulator: ElementType, terms: &Dim) -> ElementType {
    let is_int8 = accumulator == I32 && operand.quantization.is_some();
    if is_int8 && terms.is_at_most(EXACT_TERMS) { F32 } else { accumulator }
}

/// Whether the operands are int8 with one zero point for the input, and one for each index of `axis` of the weights,
/// which are constant.
fn is_packable_int8(b: &Builder, x: &Operand, weights: &Operand, axis: usize) -> bool {
    let (Some(zero), Some(zeros)) = (x.zero(), weights.zero().and_then(|zeros| zeros.only_along(axis))) else {
        return false;
    };
    zero.is_uniform()
        && !weights.values.is_empty()
        && b.values.is_constant(&weights.values)
        && b.values.is_constant(&zeros)
}

fn has_int8_matmul(b: &Builder, matmul: &MatMul) -> bool {
    let (a, is_per_tensor) = (&matmul.a.values, |operand: &Operand| operand.zero().is_some_and(Tensor::is_uniform));
    let has_rows =
        !a.shape[a.rank() - 2].is_at_most(LEAST_ROWS_TO_PACK - 1) && !a.is_empty() && !matmul.b.values.is_empty();
    has_constant_int8_weights(b, matmul)
        || matmul.accumulator == I32 && has_rows && is_per_tensor(&matmul.a) && is_per_tensor(&matmul.b)
}

/// Whether the right operand is packed as int8 when generating.
pub fn has_constant_int8_weights(b: &Builder, matmul: &MatMul) -> bool {
    matmul.accumulator == I32 && matmul.b.values.rank() == 2 && is_packable_int8(b, &matmul.a, &matmul.b, 1)
}

fn has_int8_conv(b: &Builder, conv: &Conv) -> bool {
    let (weights, geometry) = (&conv.weights.values, &conv.geometry);
    let pays = weights.shape[0].div_floor(geometry.groups).is_at_least(LEAST_INT8_FILTERS)
        || geometry.groups >= FEWEST_CHANNELS
            && geometry.windows.len() < MOST_AXES
            && weights.shape[0].is(geometry.groups as i64)
            && weights.shape[1].is(1)
        || !weights.around(0)[2].is_at_most(EXACT_TERMS);
    pays && geometry.windows.len() <= MOST_AXES
        && !geometry.transposed
        && is_packable_int8(b, &conv.x, &conv.weights, 0)
}

/// Whether the weights are worth keeping at 16 bits or fewer, and a kernel can read them so.
fn has_weight_only_matmul(b: &Builder, matmul: &MatMul, is_compact: bool) -> bool {
    let weights = &matmul.b.values;
    let has_format = match &matmul.b.quantization {
        None if matmul.precision != Precision::Full => (weights.ty, matmul.precision) == (Bf16, Precision::Bf16),
        None => {
            let has_pairs = matches!(weights.fixed_shape().as_deref(), Some(&[k, n]) if bf16::suits(k, n));
            (weights.ty == F16 || weights.ty == Bf16 && has_pairs)
                && (is_compact
                    || !(matmul.a.values.shape[0].is_at_least(MANY_ROWS) && weights.count().is_at_most(MOST_CACHED)))
        }
        Some(Quantization { zero, scale: Some(scale), block: Some(block), .. }) => {
            (block.is_multiple_of(8) || scale.shape[0].is(1))
                && b.values.is_constant(zero)
                && b.values.is_constant(scale)
        }
        Some(_) => false,
    };
    has_format && weights.rank() == 2 && weights.count().is_at_least(LEAST_KEPT_SMALL) && b.values.is_constant(weights)
}

fn softmax_by_maps(b: &mut Builder, Softmax { x, log }: &Softmax) -> Result<Tensor> {
    let last = [x.rank() - 1];
    let peak = b.reduce(x, Reduction::Max, &last)?;
    let powers = b.map([x, &peak], |[x, peak]| (x - peak).exp())?;
    let sum = b.reduce(&powers, Reduction::Sum, &last)?;
    if *log {
        let logarithm = b.map([&sum], |[sum]| sum.ln())?;
        return b.map([x, &peak, &logarithm], |[x, peak, logarithm]| x - peak - logarithm);
    }
    b.map([&powers, &sum], |[power, sum]| power / sum)
}

fn norm_by_maps(b: &mut Builder, norm: &Norm) -> Result<Tensor> {
    let (x, last) = (&norm.x, [norm.x.rank() - 1]);
    let mean = if norm.centred { b.mean(x, &last)? } else { b.scalar(x.ty, 0) };
    let deviations = b.map([x, &mean], |[x, mean]| x - mean)?;
    let squares = b.map([&deviations], |[x]| x * x)?;
    let variance = b.mean(&squares, &last)?;
    let spread = b.map([&variance], |[variance]| (variance + norm.epsilon).sqrt())?;
    let operands: Vec<Tensor> =
        [deviations, spread].into_iter().chain(norm.scale.clone()).chain(norm.bias.clone()).collect();
    b.map_all(&operands, |all| {
        let scaled = all.get(2).map_or(all[0] / all[1], |&scale| all[0] / all[1] * scale);
        all.get(3).map_or(scaled, |&bias| scaled + bias)
    })
}
