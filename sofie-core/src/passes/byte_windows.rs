//! Convolves and pools bytes as they are, where a model dequantises them first.

use sofie_base::ElementType::{F32, I8, U8};

use super::grid::Grid;
use crate::Result;
use crate::ir::builder::Builder;
use crate::ir::{Conv, Epilogue, Node, Pool, Pooling, Primitive, Program, Tensor};

/// It runs before constants are folded, which would widen the weights for good.
pub fn keep_windows_in_bytes(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let y = match &node.primitive {
            Primitive::Conv(conv) => convolved(b, &node, conv)?,
            Primitive::Pool(pool) => pooled(b, &node, pool)?,
            Primitive::Map(_) => unchanged_codes(b, &node),
            _ => None,
        };
        match y {
            Some(y) => b.assign(&node.outputs[0], &y),
            None => b.push(node),
        }
        Ok(())
    })
}

/// The bytes that `x` is dequantised from.
fn bytes(b: &mut Builder, x: &Tensor) -> Option<Grid> {
    let map = b.producer(x).filter(|node| node.expr().is_some())?.clone();
    Grid::read_by(b, &map)?.seen_as(&map.outputs[0], x).filter(|grid| matches!(grid.codes.ty, U8 | I8))
}

/// The one scale and the one zero point of a grid on which larger codes are larger numbers.
fn rising(b: &Builder, grid: &Grid) -> Option<[f64; 2]> {
    let [scale, zero] = [&grid.scale, &grid.zero].map(|x| b.values.uniform(x).map(|number| number.to_f64()));
    Some([scale.filter(|scale| (1e-30..1e30).contains(scale))?, zero?])
}

fn convolved(b: &mut Builder, node: &Node, conv: &Conv) -> Result<Option<Tensor>> {
    let (Some(x), Some(weights)) = (bytes(b, &node.inputs[0]), bytes(b, &node.inputs[1])) else { return Ok(None) };
    let (Some(scales), Some(zeros)) = (weights.scale.only_along(0), weights.zero.only_along(0)) else {
        return Ok(None);
    };
    let may_inline = [&weights.codes, &zeros].into_iter().all(|x| b.make_constant(x));
    if !(may_inline && x.scale.is_uniform() && x.zero.is_uniform() && b.convolves_bytes(&weights.codes, &zeros, conv)) {
        return Ok(None);
    }
    let conv = Conv { epilogue: Epilogue::default(), ..conv.clone() };
    let sums = b.byte_conv([&x.codes, &x.zero.permuted(&[])], [&weights.codes, &zeros], conv)?;
    let (floats, scales) = (b.cast(&sums, F32)?, b.map([&x.scale.permuted(&[]), &scales], |[x, weight]| x * weight)?);
    let y = b.map([&floats, &scales.along(1, sums.rank())], |[sum, scale]| sum * scale)?;
    b.apply_epilogue(node, &y).map(Some)
}

/// The largest code is that of the largest number, as long as no window has only padding.
fn pooled(b: &mut Builder, node: &Node, pool: &Pool) -> Result<Option<Tensor>> {
    let is_covered = pool
        .windows
        .iter()
        .all(|window| window.dilation == 1 && window.pads.iter().all(|pad| pad.less(&window.kernel).is(1)));
    let grid = bytes(b, &node.inputs[0]).filter(|_| pool.pooling == Pooling::Max && is_covered);
    let Some(([scale, zero], grid)) = grid.and_then(|grid| Some((rising(b, &grid)?, grid))) else { return Ok(None) };
    let codes = b.slide(node.primitive.clone(), vec![grid.codes.clone()], grid.codes.ty, &node.outputs[0].shape)?;
    b.map([&codes], |[code]| (code.cast(F32) - zero) * scale).map(Some)
}

/// The codes that `map` gives back, if it quantises floats to the very grid that they come from.
fn unchanged_codes(b: &mut Builder, map: &Node) -> Option<Tensor> {
    let (written, floats) = Grid::written_by(b, map)?;
    let read = bytes(b, &floats).filter(|read| read.codes.ty == written.codes.ty)?;
    (rising(b, &read)? == rising(b, &written)?).then_some(read.codes)
}
