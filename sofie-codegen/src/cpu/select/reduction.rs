//! The kernels for reductions, softmax and norms. Each works on its operand as that lies in memory.

use sofie_base::ElementType::{F32, I64};
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{ArgReduce, Norm, Reduce, Reduction, Softmax, Tensor, inverse};

use super::bytes::Dequantized;
use super::indexing::write_permuted;
use crate::cpu::kernels::{ByteSum, Kernel};

/// An operand with gaps is not copied for a reduction of this few slices: a map combines them where they lie.
const MOST_SLICES: usize = 8;

pub(super) fn reduce(b: &mut Builder, reduce: Reduce, output: &Tensor) -> Result<()> {
    let short_axis = reduce.single_axis(output).filter(|(_, count)| (1..=MOST_SLICES).contains(count));
    let Reduce { x, reduction } = reduce;
    if let Some((axis, count)) = short_axis.filter(|_| x.memory_order().is_none()) {
        let slices: Vec<Tensor> = (0..count).map(|at| x.sliced(axis, at, 1)).collect();
        let y =
            b.map_all(&slices, |all| all[1..].iter().fold(all[0], |total, &x| total.binary(reduction.into(), x)))?;
        b.assign(output, &y);
        return Ok(());
    }
    if let Some(x) = Dequantized::of(b, &x).filter(|_| reduction == Reduction::Sum && x.memory_order().is_some()) {
        return sum_of_bytes(b, x, output);
    }
    let order = x.likely_order();
    let kernel = Reduce { x: b.dense(&x.permuted(&order))?, reduction };
    write_permuted(b, kernel, output, &order)
}

/// Sums the bytes, and dequantises only the sums.
fn sum_of_bytes(b: &mut Builder, Dequantized { bytes, zero_point, scale }: Dequantized, output: &Tensor) -> Result<()> {
    let order = bytes.likely_order();
    let kernel = ByteSum { x: b.dense(&bytes.permuted(&order))? };
    let sums = b.add(Kernel::from(kernel), I64, &output.permuted(&order).shape)?.permuted(&inverse(&order));
    let terms = b.size(I64, bytes.count().div_floor(output.count().max(1)))?;
    let y = b.map([&sums, &terms], |[sum, terms]| (sum - terms * zero_point).cast(F32) * scale)?;
    b.assign(output, &y);
    Ok(())
}

pub(super) fn arg_reduce(b: &mut Builder, reduce: ArgReduce, output: &Tensor) -> Result<()> {
    let order = reduce.x.likely_order();
    let kernel = ArgReduce { x: b.dense(&reduce.x.permuted(&order))?, axis: inverse(&order)[reduce.axis], ..reduce };
    write_permuted(b, kernel, output, &order)
}

pub(super) fn softmax(b: &mut Builder, softmax: Softmax, output: &Tensor) -> Result<()> {
    let x = b.dense_in(&softmax.x, &output.axis_order())?;
    b.add_into(Kernel::from(Softmax { x, ..softmax }), vec![output.clone()]);
    Ok(())
}

pub(super) fn norm(b: &mut Builder, mut norm: Norm, output: &Tensor) -> Result<()> {
    norm.x = b.dense_in(&norm.x, &output.axis_order())?;
    for operand in norm.scale.iter_mut().chain(&mut norm.bias) {
        *operand = b.dense(operand)?;
    }
    b.add_into(Kernel::from(norm), vec![output.clone()]);
    Ok(())
}
