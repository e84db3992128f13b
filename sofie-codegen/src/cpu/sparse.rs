//! Multiplies by only the other entries of a constant matrix that is mostly zeros.

use sofie_base::ElementType::F32;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Program, Tensor};

use super::fused::FusedMatMul;
use super::kernels::{Kernel, SparseGemm};
use crate::{Options, Storage};

/// An entry costs about as much as this many of a dense matrix, and so does each row and each column.
const COST: usize = 10;

pub fn skip_zero_weights(program: &mut Program, options: &Options) -> Result<()> {
    // The zeros of a retrained model are elsewhere.
    if options.weights == Storage::File {
        return Ok(());
    }
    program.rewrite(|b, node| {
        if let Some(FusedMatMul { matmul, epilogue }) = node.get()
            && let Some([left, right]) = matmul.floats()
            && let Some(y) = product(b, left, right)?
        {
            let y = epilogue.apply(b, &y, y.rank() - 1)?;
            b.assign(&node.outputs[0], &y);
        } else {
            b.push(node);
        }
        Ok(())
    })
}

/// The kernel has its constant on the left, so one on the right makes it the transposed product.
fn product(b: &mut Builder, left: &Tensor, right: &Tensor) -> Result<Option<Tensor>> {
    match sparse_times_dense(b, left, right)? {
        Some(y) => Ok(Some(y)),
        None => Ok(sparse_times_dense(b, &right.transposed(), &left.transposed())?.map(|y| y.transposed())),
    }
}

fn sparse_times_dense(b: &mut Builder, stack: &Tensor, x: &Tensor) -> Result<Option<Tensor>> {
    let batch = stack.rank() - 2;
    let is_one_matrix = (0..batch).all(|axis| stack.repeats_along(axis)) && !stack.is_empty() && !x.is_empty();
    let matrix = stack.permuted(&[batch, batch + 1]);
    let Some((starts, columns, values)) = is_one_matrix.then(|| compressed(b, &matrix)).flatten() else {
        return Ok(None);
    };
    let kernel =
        SparseGemm { starts: b.vector(starts), columns: b.vector(columns), values: b.vector(values), x: b.dense(x)? };
    b.name_after(&kernel.values, stack);
    let shape = [&stack.shape[..=batch], &x.shape[batch + 1..]].concat();
    b.add(Kernel::from(kernel), F32, &shape).map(Some)
}

/// Where each row's entries start, their columns and their values, if they are few enough.
fn compressed(b: &Builder, matrix: &Tensor) -> Option<(Vec<u32>, Vec<u32>, Vec<f32>)> {
    let (data, layout) = b.values.backing::<f32>(matrix)?;
    let ([rows, width], mut position) = ([layout.shape[0], layout.shape[1]], layout.offset);
    let most = (u32::try_from(layout.count()).ok()? as usize / COST).checked_sub(rows + width)?;
    // A broadcast may have far more entries than the model has numbers.
    if layout.count() > data.len() {
        return None;
    }
    let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for _ in 0..rows {
        for column in 0..width {
            let value = data[position.wrapping_add_signed(column as isize * layout.strides[1])];
            if value != 0.0 {
                columns.push(column as u32);
                values.push(value);
            }
        }
        if values.len() > most {
            return None;
        }
        starts.push(values.len() as u32);
        position = position.wrapping_add_signed(layout.strides[0]);
    }
    Some((starts, columns, values))
}
