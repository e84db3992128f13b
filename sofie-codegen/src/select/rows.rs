//! Calls for reductions, softmax and normalisation. Each works on its operand as that lies in memory.

use sofie_base::ElementType::F32;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{in_memory, out, reusable};
use sofie_core::ir::expr::Binary;
use sofie_core::ir::{Code, Node, Reduction, Tensor, inverse};
use sofie_core::{Dim, Result, code};

/// An operand with gaps is not copied for a reduction of this few slices: a map combines them where they lie.
const MOST_SLICES: usize = 8;

pub fn reduce(b: &mut Builder, node: &Node, reduction: Reduction) -> Result<()> {
    let (x, output) = (&node.inputs[0], &node.outputs[0]);
    if let Some(slices) = slices(x, output).filter(|_| x.memory_order().is_none()) {
        let combine = match reduction {
            Reduction::Sum => Binary::Add,
            Reduction::Product => Binary::Mul,
            Reduction::Min => Binary::Min,
            Reduction::Max => Binary::Max,
        };
        let y = b.map_all(&slices, |all| all[1..].iter().fold(all[0], |total, &x| total.binary(combine, x)))?;
        b.assign(output, &y);
        return Ok(());
    }
    let order = x.likely_order();
    let (x, y) = (b.dense_in(x, &order)?.permuted(&order), b.fresh_in(x.ty, &output.shape, &order)?);
    let reduction = Code::verbatim(format!("reference::reduction::Reduction::{reduction:?}"));
    let operands = code!("{}, {}, &{}, &{}, {}", reduction, in_memory(&x), &x.shape, y.permuted(&order).shape, out(&y));
    let call = match x.ty {
        F32 => code!("kernels::reduction::reduce(cx.cpu, {})", operands),
        _ => code!("reference::reduction::reduce({})", operands),
    };
    b.call(call)?.flops(x.count());
    b.assign(output, &y);
    Ok(())
}

/// The slices of `x` that make `y`, if one short axis is reduced.
fn slices(x: &Tensor, y: &Tensor) -> Option<Vec<Tensor>> {
    let mut reduced = (0..x.rank()).filter(|&axis| x.shape[axis] != y.shape[axis]);
    let axis = reduced.next().filter(|&axis| y.shape[axis].is(1) && reduced.next().is_none())?;
    let count = x.shape[axis].to_usize().filter(|count| (1..=MOST_SLICES).contains(count))?;
    Some((0..count).map(|at| x.sliced(axis, at, 1)).collect())
}

pub fn softmax(b: &mut Builder, node: &Node, log: bool) -> Result<()> {
    let (shape, x, y) = lines(node);
    let name = if log { code!("log_softmax") } else { code!("softmax") };
    b.call(code!("kernels::reduction::{}(cx.cpu, {}, {}, {})", name, shape, reusable(&x), out(&y)))?
        .flops(x.count() * 5);
    Ok(())
}

pub fn norm(b: &mut Builder, node: &Node, epsilon: f32, centred: bool) -> Result<()> {
    let (shape, x, y) = lines(node);
    let (scale, bias) = (node.inputs.get(1), node.inputs.get(2));
    let norm = code!(
        "reference::reduction::Norm { centred: {}, epsilon: {}, scale: {}, bias: {} }",
        centred,
        epsilon,
        scale,
        bias
    );
    b.call(code!("kernels::reduction::norm(cx.cpu, {}, {}, {}, {})", shape, norm, reusable(&x), out(&y)))?
        .flops(x.count() * 7);
    Ok(())
}

/// The sizes around the node's last axis, and its first input and its output, all in the output's order in memory.
fn lines(node: &Node) -> ([Dim; 3], Tensor, Tensor) {
    let (x, y) = (&node.inputs[0], &node.outputs[0]);
    let order = y.memory_order().unwrap_or_else(|| y.likely_order());
    (y.permuted(&order).around(inverse(&order)[y.rank() - 1]), x.permuted(&order), y.permuted(&order))
}
