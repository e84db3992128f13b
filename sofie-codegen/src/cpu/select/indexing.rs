//! The kernels that move elements. Where it can, each works on its operand as that lies in memory.

use std::cmp::Ordering;

use sofie_core::ir::builder::Builder;
use sofie_core::ir::{
    Gather, GatherIndexed, Index, IndexMode, Interpolation, Pad, Resize, ResizedAxis, Scatter, Tensor, inverse,
};
use sofie_core::{Dim, Result};

use super::bytes::Dequantized;
use crate::cpu::kernels::{IndexedGather, IndexedScatter, Indexer, Kernel};

/// Adds a kernel whose operands have been permuted by `order`, as its output then is.
pub(super) fn write_permuted(
    b: &mut Builder,
    kernel: impl Into<Kernel>,
    output: &Tensor,
    order: &[usize],
) -> Result<()> {
    let y = b.add(kernel.into(), output.ty, &output.permuted(order).shape)?;
    b.assign(output, &y.permuted(&inverse(order)));
    Ok(())
}

pub(super) fn gather(b: &mut Builder, Gather { x, axis, indices }: Gather, output: &Tensor) -> Result<()> {
    // A transposed table is not copied for a few of its rows.
    let order = x.memory_order().unwrap_or_else(|| (0..x.rank()).collect());
    let in_output = |&other: &usize| match other.cmp(&axis) {
        Ordering::Less => other..other + 1,
        Ordering::Equal => axis..axis + indices.rank(),
        Ordering::Greater => other + indices.rank() - 1..other + indices.rank(),
    };
    let output_order: Vec<usize> = order.iter().flat_map(in_output).collect();
    let kernel = Gather { x: b.dense(&x.permuted(&order))?, axis: inverse(&order)[axis], indices: b.dense(&indices)? };
    write_permuted(b, kernel, output, &output_order)
}

pub(super) fn gather_indexed(
    b: &mut Builder,
    GatherIndexed { x, index }: GatherIndexed,
    outputs: &[Tensor],
) -> Result<()> {
    let kernel = IndexedGather { indexer: indexer(b, index, &x.shape)?, x: b.dense(&x)? };
    b.add_into(Kernel::from(kernel), outputs.to_vec());
    Ok(())
}

pub(super) fn scatter(
    b: &mut Builder,
    Scatter { x, index, updates, reduction }: Scatter,
    outputs: &[Tensor],
) -> Result<()> {
    let kernel = IndexedScatter { indexer: indexer(b, index, &x.shape)?, x, updates: b.dense(&updates)?, reduction };
    b.add_into(Kernel::from(kernel), outputs.to_vec());
    Ok(())
}

fn indexer(b: &mut Builder, Index { mut indices, mode }: Index, shape: &[Dim]) -> Result<Indexer> {
    let mut data_shape = shape.to_vec();
    match mode {
        IndexMode::Slices { .. } => indices = b.dense(&indices)?,
        // Last axes along which an index is only repeated become one row, which moves as a whole.
        IndexMode::Elements { axis } => {
            while let last = data_shape.len() - 1
                && last > axis + 1
                && data_shape[last] == indices.shape[last]
                && indices.repeats_along(last)
                && indices.repeats_along(last - 1)
            {
                let width = data_shape.remove(last);
                data_shape[last - 1] = &data_shape[last - 1] * &width;
                let merged = &indices.shape[last - 1] * width;
                indices = indices.indexed(last, 0).indexed(last - 1, 0).repeated(last - 1, merged);
            }
        }
    }
    Ok(Indexer { index: Index { indices, mode }, data_shape })
}

pub(super) fn pad(b: &mut Builder, pad: Pad, output: &Tensor) -> Result<()> {
    let order = pad.x.likely_order();
    let pads = order.iter().map(|&axis| pad.pads[axis].clone()).collect();
    let kernel = Pad { x: b.dense(&pad.x.permuted(&order))?, pads, ..pad };
    write_permuted(b, kernel, output, &order)
}

/// The kernel takes two axes at a time, if they are neighbours in memory.
pub(super) fn resize(b: &mut Builder, resize: &Resize, output: &Tensor) -> Result<()> {
    let order = resize.x.likely_order();
    let (positions, sizes) = (inverse(&order), output.permuted(&order).shape);
    let mut axes: Vec<ResizedAxis> =
        resize.axes.iter().map(|old| ResizedAxis { axis: positions[old.axis], ..old.clone() }).collect();
    axes.sort_by_key(|resized| resized.axis);
    // An image that shrinks is not converted as a whole.
    let may_shrink = !resize.x.count().is_at_most(output.count());
    let reads_bytes = may_shrink && matches!(resize.interpolation, Interpolation::Filter(_));
    let cast = Dequantized::of(b, &resize.x).filter(|x| reads_bytes && x.zero_point == 0 && x.scale == 1.0);
    let mut y = cast.map_or_else(|| resize.x.clone(), |cast| cast.bytes).permuted(&order);
    for pair in axes.chunk_by(|a, b| a.axis + 1 == b.axis).flat_map(|neighbours| neighbours.rchunks(2)) {
        let mut shape = y.shape.clone();
        pair.iter().for_each(|resized| shape[resized.axis] = sizes[resized.axis].clone());
        let kernel = Resize { x: b.dense(&y)?, axes: pair.to_vec(), ..resize.clone() };
        y = b.add(Kernel::from(kernel), output.ty, &shape)?;
    }
    b.assign(output, &y.permuted(&positions));
    Ok(())
}
