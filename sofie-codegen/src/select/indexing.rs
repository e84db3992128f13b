//! Calls for the primitives that make and follow indices.

use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{in_memory, out};
use sofie_core::ir::{Node, inverse};
use sofie_core::{Result, code};

pub fn iota(b: &mut Builder, node: &Node) -> Result<()> {
    b.call(code!("reference::gather::iota({})", out(&node.outputs[0]))).map(drop)
}

pub fn gather(b: &mut Builder, node: &Node, axis: usize) -> Result<()> {
    let (x, indices, output) = (&node.inputs[0], &node.inputs[1], &node.outputs[0]);
    // The data is read as it lies, so that a transposed table is not copied for a few of its rows.
    let order = x.memory_order().unwrap_or_else(|| (0..x.rank()).collect());
    let (x, at) = (b.dense_in(x, &order)?.permuted(&order), inverse(&order)[axis]);
    let widened = |&other: &usize| match other.cmp(&axis) {
        std::cmp::Ordering::Less => other..other + 1,
        std::cmp::Ordering::Equal => axis..axis + indices.rank(),
        std::cmp::Ordering::Greater => other + indices.rank() - 1..other + indices.rank(),
    };
    let y = b.fresh_in(x.ty, &output.shape, &order.iter().flat_map(widened).collect::<Vec<_>>())?;
    b.call(code!("reference::gather::gather({}, {}, {}, {})?", in_memory(&x), x.around(at), indices, out(&y)))?;
    b.assign(output, &y);
    Ok(())
}
