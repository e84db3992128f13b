//! Which layers gain by a lower precision. A small one is faster in `f32`, unless only its size matters.

use sofie_base::ElementType::F32;
use sofie_base::packing::bf16;
use sofie_core::ir::{Category, Conv, MatMul, Node, Operand, Precision, Primitive, Tensor, Values};

use super::conv::MOST_AXES;
use crate::Options;

/// Up to this many weights, a dense layer runs from the nearest caches, in a chain with its neighbours.
const MOST_CHAINED: usize = 1 << 16;
/// With this many rows the arithmetic of a smaller layer counts, down to a sixteenth of that.
const MANY_ROWS: i64 = 256;
/// The multiply-adds for one image in a convolution that is worth rounding for.
const LEAST_WORK: i64 = 1 << 21;
/// The elements in an embedding table whose size matters.
const LEAST_TABLE: i64 = 1 << 20;
/// With `--compact`, the weights that outweigh their scales and their code.
const LEAST_COMPACT: i64 = 256;

pub fn gains_by(precision: Precision, options: &Options, values: &Values, node: &Node) -> bool {
    let are_weights = |Operand { values: x, quantization }: &Operand| {
        quantization.is_none() && x.ty.widened() == F32 && values.is_constant(x) && !x.is_empty()
    };
    // The kernels of `bf16` also serve models that are of that type.
    let is_input = |x: &Operand| x.floats().is_some() || precision == Precision::Bf16 && x.quantization.is_none();
    match &node.primitive {
        Primitive::MatMul(matmul) => {
            is_input(&matmul.a) && are_weights(&matmul.b) && matmul_gains(precision, options, matmul)
        }
        Primitive::Conv(conv) => {
            let has_kernel =
                conv.geometry.windows.len() <= MOST_AXES && is_input(&conv.x) && are_weights(&conv.weights);
            has_kernel && conv_gains(precision, options, conv, &node.outputs[0])
        }
        Primitive::Attention(_) => precision == Precision::Bf16,
        Primitive::Gather(gather) => {
            let (table, least) = (&gather.x, if options.compact { LEAST_COMPACT } else { LEAST_TABLE });
            let has_rows = gather.axis == 0 && table.rank() == 2 && table.shape[1].is_at_least(16);
            has_rows && table.ty == F32 && values.is_constant(table) && table.count().is_at_least(least)
        }
        _ => false,
    }
}

fn matmul_gains(precision: Precision, options: &Options, MatMul { a, b, .. }: &MatMul) -> bool {
    let Some(&[k, n]) = b.values.fixed_shape().as_deref() else { return false };
    let is_large = k * n > MOST_CHAINED || k * n >= MOST_CHAINED / 16 && a.values.shape[0].estimate() >= MANY_ROWS;
    let is_compacted = options.compact && b.values.count().is_at_least(LEAST_COMPACT);
    match precision {
        Precision::Bf16 => bf16::suits(k, n) && (is_large || is_compacted),
        _ => is_large && k >= 64 && n >= 32 || is_compacted && k >= 8,
    }
}

fn conv_gains(precision: Precision, options: &Options, conv: &Conv, output: &Tensor) -> bool {
    let (weights, geometry) = (&conv.weights.values, &conv.geometry);
    let Some(shape) = weights.fixed_shape() else { return false };
    let (first, second, terms) = (shape[0] / geometry.groups, shape[1], shape[1..].iter().product::<usize>());
    let (channels, filters) = if geometry.transposed { (first, second) } else { (second, first) };
    let positions = if geometry.transposed { &conv.x.values } else { output };
    let work = (positions.around(1)[2].clone() * weights.count()).estimate();
    let is_compacted = options.compact && weights.count().is_at_least(LEAST_COMPACT);
    match precision {
        Precision::Bf16 => bf16::suits(channels, filters) && (channels >= 16 && work >= LEAST_WORK || is_compacted),
        _ if geometry.transposed => false,
        // Panels of 16 filters must not undo the saving.
        _ if is_compacted && filters >= 8 && terms >= 16 => true,
        // With fixed scales there is no pass over the input, and a layer in `f32` would need one on either side.
        _ if !options.samples.is_empty() => {
            work >= LEAST_WORK / 2 && filters >= 16 && terms >= 16 && geometry.groups * 4 <= shape[0]
        }
        _ => work >= LEAST_WORK && filters >= 32 && terms >= 128,
    }
}
