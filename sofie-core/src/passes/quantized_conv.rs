//! Convolves and pools 8-bit values as they are, where a model dequantises them first.

use sofie_base::ElementType::F32;

use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::{Conv, Node, Pool, Pooling, Primitive, Program, Quantized, Tensor, Window};

pub fn keep_convs_quantized(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let y = match &node.primitive {
            Primitive::Conv(conv) => convolved(b, conv)?,
            Primitive::Pool(pool) => pooled(b, pool, &node.outputs[0])?,
            Primitive::Map(_) => round_trip(b, &node),
            _ => None,
        };
        match y {
            Some(y) => b.assign(&node.outputs[0], &y),
            None => b.push(node),
        }
        Ok(())
    })
}

/// The one scale and the one zero point, if larger values stand for larger numbers.
fn monotonic(b: &Builder, quantized: &Quantized) -> Option<[f64; 2]> {
    let [scale, zero] = [&quantized.scale, &quantized.zero].map(|x| b.values.uniform(x).map(|number| number.to_f64()));
    Some([scale.filter(|scale| (1e-30..1e30).contains(scale))?, zero?])
}

fn convolved(b: &mut Builder, conv: &Conv) -> Result<Option<Tensor>> {
    let [x, weights] = [&conv.x, &conv.weights].map(|operand| Quantized::int8_source(b, operand.floats()?));
    let (Some(x), Some(weights)) = (x.filter(Quantized::is_per_tensor), weights) else { return Ok(None) };
    let (Some(scales), Some(zeros)) = (weights.scale.only_along(0), weights.zero.only_along(0)) else {
        return Ok(None);
    };
    if conv.geometry.transposed || !b.make_constant(&weights.values) || !b.make_constant(&zeros) {
        return Ok(None);
    }
    let sums = b.int8_conv([&x.values, &x.zero.permuted(&[])], [&weights.values, &zeros], conv.geometry.clone())?;
    let (floats, scales) = (b.cast(&sums, F32)?, b.map([&x.scale.permuted(&[]), &scales], |[x, weight]| x * weight)?);
    let y = b.map([&floats, &scales.along(1, sums.rank())], |[sum, scale]| sum * scale)?;
    match &conv.bias {
        Some(bias) => b.map([&y, &bias.along(1, y.rank())], |[y, bias]| y + bias).map(Some),
        None => Ok(Some(y)),
    }
}

/// The largest value stands for the largest number, as long as no window has only padding.
fn pooled(b: &mut Builder, pool: &Pool, output: &Tensor) -> Result<Option<Tensor>> {
    let has_data =
        |window: &Window| window.dilation == 1 && window.pads.iter().all(|pad| pad.less(&window.kernel).is(1));
    if pool.pooling != Pooling::Max || !pool.windows.iter().all(has_data) {
        return Ok(None);
    }
    let Some(x) = Quantized::int8_source(b, &pool.x) else { return Ok(None) };
    let Some([scale, zero]) = monotonic(b, &x) else { return Ok(None) };
    let values = b.add(Pool { x: x.values.clone(), ..pool.clone() }, x.values.ty, &output.shape)?;
    b.map([&values], |[value]| (value.cast(F32) - zero) * scale).map(Some)
}

/// The values that `node` gives back, if it quantises floats with the very parameters that they were dequantised with.
fn round_trip(b: &mut Builder, node: &Node) -> Option<Tensor> {
    let (written, floats) = Quantized::quantized_by(b, node)?;
    let read = Quantized::int8_source(b, &floats).filter(|read| read.values.ty == written.values.ty)?;
    (monotonic(b, &read)? == monotonic(b, &written)?).then_some(read.values)
}
