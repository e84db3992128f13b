//! Convolutions of bytes with fixed scales. What lies between two of them stays in bytes where it can.

use std::collections::HashMap;

use sofie_base::ElementType::{F32, I8, U8};
use sofie_base::reference::quantize::activation_parameters;

use super::Ranges;
use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::expr::{Binary, Op};
use crate::ir::{Concat, Conv, Map, Pool, Pooling, Primitive, Tensor, ValueId};

/// Bytes that stand for `(values - zero) × scale`. The two parameters have no axes.
#[derive(Clone)]
struct Bytes {
    values: Tensor,
    scale: Tensor,
    zero: Tensor,
}

#[derive(Default)]
pub(super) struct FixedScales {
    /// The inputs that have been quantised.
    inputs: HashMap<Tensor, Bytes>,
    /// The results of the convolutions of bytes, with their ranges.
    results: HashMap<ValueId, [f32; 2]>,
}

impl FixedScales {
    pub fn conv(&mut self, b: &mut Builder, conv: &Conv, ranges: Ranges, output: &Tensor) -> Result<Tensor> {
        let x = self.quantize(b, &conv.x.values, ranges.input)?;
        let last = output.rank() - 1;
        let [weights, scales] = b.quantized_weights(&conv.weights.values.moved(1, last))?;
        let zeros = b.filled(I8, &scales.shape, 0);
        let sums = b.int8_conv([&x.values, &x.zero], [&weights.moved(last, 1), &zeros], conv.geometry.clone())?;
        let (floats, scales) = (b.cast(&sums, F32)?, b.map([&x.scale, &scales], |[x, weights]| x * weights)?);
        b.make_constant(&scales);
        let mut y = b.map([&floats, &scales.along(1, last + 1)], |[sum, scale]| sum * scale)?;
        if let Some(bias) = &conv.bias {
            y = b.map([&y, &bias.along(1, last + 1)], |[y, bias]| y + bias)?;
        }
        self.results.extend([y.value, output.value].map(|value| (value, ranges.output)));
        Ok(y)
    }

    /// Has the shortcut of a residual connection come in bytes, so that its floats need not exist. They are those that
    /// a convolution reads, or else those of the convolution on the shortcut.
    pub fn share_bytes(&mut self, b: &mut Builder, map: &mut Map) -> Result<()> {
        if !matches!(map.expr.ops(), [(Op::Input(_), F32), (Op::Input(_), F32), (Op::Binary(Binary::Add, ..), _)]) {
            return Ok(());
        }
        let [first, second] = [0, 1].map(|input| b.position_of_producer(&map.inputs[input]));
        let (shortcut, branch) = if first < second { (0, 1) } else { (1, 0) };
        let (x, range) = (&map.inputs[shortcut], self.results.get(&map.inputs[shortcut].value).copied());
        if self.results.contains_key(&map.inputs[branch].value) && (range.is_some() || self.bytes_of(b, x).is_some()) {
            let Bytes { values, scale, zero } = self.quantize(b, x, range.unwrap_or_default())?;
            map.inputs[shortcut] =
                b.map([&values, &scale, &zero], |[value, scale, zero]| (value.cast(F32) - zero.cast(F32)) * scale)?;
        }
        Ok(())
    }

    /// The bytes of `x`. Unless it has some already, they span `range`.
    fn quantize(&mut self, b: &mut Builder, x: &Tensor, [low, high]: [f32; 2]) -> Result<Bytes> {
        if let Some(bytes) = self.bytes_of(b, x) {
            return Ok(bytes);
        }
        // These are weights, and not literals, so that those of a retrained model can differ.
        let (scale, zero) = activation_parameters(low, high);
        let (scale, zero) = (b.vector(vec![scale]).indexed(0, 0), b.vector(vec![zero]).indexed(0, 0));
        let bytes = Bytes { values: quantized(b, x, &scale, &zero, MOST_LAYERS_BACK)?, scale, zero };
        self.inputs.insert(x.clone(), bytes.clone());
        Ok(bytes)
    }

    /// What another block has computed is out of reach.
    fn bytes_of(&self, b: &Builder, x: &Tensor) -> Option<Bytes> {
        self.inputs.get(x).filter(|bytes| b.producer(&bytes.values).is_some()).cloned()
    }
}

/// How many pools and concatenations the quantisation of an input moves back through.
const MOST_LAYERS_BACK: usize = 2;

/// `x` as bytes. A maximum or a concatenation of bytes gives the same, and lets the layers before it write those.
fn quantized(b: &mut Builder, x: &Tensor, scale: &Tensor, zero: &Tensor, layers_back: usize) -> Result<Tensor> {
    let is_written_so = |node: &&crate::ir::Node| x.offset.is(0) && node.outputs[0].is_laid_out_like(x);
    let producer = b.producer(x).filter(is_written_so).filter(|_| layers_back > 0);
    match producer.filter(|node| node.blocks().is_empty()).map(|node| node.primitive.clone()) {
        Some(Primitive::Pool(pool)) if pool.pooling == Pooling::Max => {
            let bytes = quantized(b, &pool.x, scale, zero, layers_back - 1)?;
            b.add(Pool { x: bytes, ..*pool }, U8, &x.shape)
        }
        Some(Primitive::Concat(concat)) if concat.parts.iter().all(|part| b.reads(part) == 1) => {
            let Concat { parts, axis } = *concat;
            let parts = parts.iter().map(|part| quantized(b, part, scale, zero, layers_back - 1));
            let parts: Vec<Tensor> = parts.collect::<Result<_>>()?;
            b.concat(&parts, axis)
        }
        _ => b.map([x, scale, zero], |[x, scale, zero]| {
            ((x / scale).round() + zero.cast(F32)).clamp(0.0, 255.0).cast(U8)
        }),
    }
}
