//! Keeps the weights of a product narrow where a map would widen them, and multiplies bytes by bytes as integers.

use sofie_base::ElementType::{Bf16, F16, F32, I8, U8};

use super::grid::Grid;
use crate::ir::builder::Builder;
use crate::ir::expr::Op;
use crate::ir::{Epilogue, NarrowProduct, Node, Primitive, Program, Tensor};
use crate::{Dim, Result};

/// Fewer weights than this are faster as floats, and their size does not matter.
const LEAST_WEIGHTS: i64 = 1 << 14;

/// It runs before constants are folded, which would widen the weights for good.
pub fn keep_weights_narrow(program: &mut Program) -> Result<()> {
    program.rewrite(|b, node| {
        let is_plain = node.primitive == Primitive::MatMul(Epilogue::default()) && node.outputs[0].ty == F32;
        let widening = if is_plain && node.inputs[1].rank() == 2 { b.producer(&node.inputs[1]).cloned() } else { None };
        match widening.map(|map| product(b, &node.inputs[0], &node.inputs[1], &map)).transpose()?.flatten() {
            Some(y) => b.assign(&node.outputs[0], &y),
            None => b.push(node),
        }
        Ok(())
    })
}

/// The product with the `weights` that `map` writes, without writing them.
fn product(b: &mut Builder, a: &Tensor, weights: &Tensor, map: &Node) -> Result<Option<Tensor>> {
    let (written, is_large) = (&map.outputs[0], weights.count().is_at_least(LEAST_WEIGHTS));
    if let Some(halves) = halves(map).and_then(|halves| halves.seen_as(written, weights)) {
        let primitive = Primitive::NarrowProduct(NarrowProduct::default());
        let shape = [a.shape[0].clone(), weights.shape[1].clone()];
        let suits = is_large && b.make_constant(&halves);
        return suits.then(|| b.add(primitive, vec![a.clone(), halves], F32, &shape)).transpose();
    }
    let Some((block, grid)) = Grid::read_by(b, map).and_then(|grid| in_blocks(&grid, written, weights)) else {
        return Ok(None);
    };
    if ![&grid.codes, &grid.zero, &grid.scale].into_iter().all(|x| b.make_constant(x)) {
        return Ok(None);
    }
    if grid.scale.shape[0].is(1)
        && is_bytes(&grid)
        && let Some(left) = uniform_bytes(b, a)
    {
        let zeros = grid.zero.broadcast(&weights.shape);
        let sums = b.byte_matmul([&left.codes, &left.zero], [&grid.codes, &zeros])?;
        let (floats, scales) = (b.cast(&sums, F32)?, [&left.scale.permuted(&[]), &grid.scale]);
        let scales = b.map(scales, |[left, right]| left * right)?;
        return b.map([&floats, &scales], |[sums, scale]| sums * scale).map(Some);
    }
    let zeros = b.cast(&grid.zero, F32)?;
    (is_large && b.make_constant(&zeros))
        .then(|| b.narrow_matmul(a, block, [grid.codes, grid.scale, zeros]))
        .transpose()
}

/// The floats of 16 bits that `map` only widens.
fn halves(map: &Node) -> Option<&Tensor> {
    let is_cast = matches!(map.expr()?.ops(), [(Op::Input(0), F16 | Bf16), (Op::Cast(_), F32)]);
    is_cast.then(|| &map.inputs[0])
}

fn is_bytes(grid: &Grid) -> bool {
    matches!(grid.codes.ty, U8 | I8)
}

/// The bytes that `x` is dequantised from, if they have one scale and one zero point.
fn uniform_bytes(b: &mut Builder, x: &Tensor) -> Option<Grid> {
    let map = b.producer(x)?.clone();
    let grid = Grid::read_by(b, &map)?.seen_as(&map.outputs[0], x)?;
    (is_bytes(&grid) && grid.scale.is_uniform() && grid.zero.is_uniform()).then_some(grid)
}

/// The rows of the matrix `weights` that share scales and zero points, and its grid with one row of those for each.
fn in_blocks(grid: &Grid, written: &Tensor, weights: &Tensor) -> Option<(usize, Grid)> {
    let (k, codes) = (weights.shape[0].to_usize().filter(|&k| k > 0)?, grid.codes.seen_as(written, weights)?);
    let blocks = written.fixed_shape()?.into_iter().filter(|&block| block.is_multiple_of(8) && k.is_multiple_of(block));
    [k].into_iter().chain(blocks).find_map(|block| {
        let grid = grid.seen_as(written, &weights.unflattened(0, &[k / block, block].map(Dim::from)))?;
        let row = |x: &Tensor| x.permuted(&[1]).is_uniform().then(|| x.permuted(&[0, 2]));
        Some((block, Grid { codes: codes.clone(), zero: row(&grid.zero)?, scale: row(&grid.scale)? }))
    })
}
