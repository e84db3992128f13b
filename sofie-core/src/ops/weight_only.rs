//! Matmuls and embeddings whose weights alone are quantised, in blocks that share a scale.

use super::gather::index_input;
use super::packing::split_bytes;
use super::prelude::*;
use super::quantize_linear::{Granularity, dequantize};
use super::quantized_matmul::scaled;

operators! {
    "GatherBlockQuantized" in "com.microsoft" => gather_block_quantized,
    "MatMulBnb4" in "com.microsoft" => matmul_bnb4,
    "MatMulNBits" in "com.microsoft" => matmul_n_bits,
}

fn checked_block(block: usize) -> Result<usize> {
    ensure!(block >= 16 && block.is_power_of_two(), "the block size is {block}, but must be a power of 2 from 16 on");
    Ok(block)
}

/// The attribute `bits`.
fn bits(op: &mut Lowering) -> Result<usize> {
    let bits = op.get_or("bits", 4)?;
    ensure!(matches!(bits, 2 | 4 | 8), "attribute \"bits\" is {bits}, but must be 2, 4 or 8");
    Ok(bits)
}

/// `A × (values - zeros) · scales + bias`. The values of a column are packed along `K`, in blocks that share a scale.
fn matmul_n_bits(op: &mut Lowering) -> Result<Tensor> {
    // Level 4 permits activations of 8 bits. Those from 1 to 3 permit floats, of which `f32` is the finest.
    let allows_int8 = op.get_or("accuracy_level", 0i64)? == 4;
    let [k, n]: [usize; 2] = [op.need("K")?, op.need("N")?];
    let (block, bits) = (checked_block(op.need("block_size")?)?, bits(op)?);
    ensure!(!op.get_or("weight_prepacked", false)?, "the weights are packed for a GPU: quantise them without that");
    let (a, packed) = (op.ranked(0, 1..)?, op.input_of(1, U8)?);
    ensure!(a.ty.is_float() && a.ty.widened() == F32, "input 0 must be f32, f16 or bf16, but is {a}");
    let (scales, zeros) = (op.input_of(2, Class::Float)?, op.optional(3)?);
    let groups = op.optional(4)?.map(|groups| without_padding(op, &groups, k, block)).transpose()?;
    let y = if packed.is_empty() {
        op.filled(F32, &[&a.shape[..a.rank() - 1], &[n.into()]].concat(), 0.0)
    } else {
        let blocks = [Dim::from(n), k.div_ceil(block).into()];
        let values = unpacked(op, &packed, bits, [blocks[0].clone(), &blocks[1] * block])?.sliced(1, 0, k);
        let zeros = match zeros {
            Some(zeros) if zeros.ty == U8 => unpacked(op, &zeros, bits, blocks.clone())?,
            Some(zeros) => op.reshape(&zeros, &blocks)?,
            None => op.filled(F32, &blocks, 1i64 << (bits - 1)),
        };
        let scales = op.reshape(&scales, &blocks)?;
        let (scales, zeros) = (constant_floats(op, &scales)?, constant_floats(op, &zeros)?);
        blockwise_matmul(op, &a, block, [values, scales, zeros], groups, allows_int8)?
    };
    let one = op.scalar(F32, 1.0);
    let bias = op.optional(5)?;
    let y = scaled(op, &y, &one, bias)?;
    op.cast(&y, a.ty)
}

/// The first `k` numbers of `g_idx`, which may be padded to whole blocks.
fn without_padding(op: &mut Lowering, groups: &Tensor, k: usize, block: usize) -> Result<Tensor> {
    let (count, k) = (groups.count(), Dim::from(k));
    let padded = k.div_ceil(block) * block;
    let fits = count.equals(&k).or(count.equals(&padded));
    op.require(fits, "g_idx has {} numbers, but needs {} or {}", &[&count, &k, &padded])?;
    Ok(op.reshape(groups, &[count])?.sliced(0, 0, k))
}

/// `x` as `f32`, and still a constant if it is one.
fn constant_floats(op: &mut Lowering, x: &Tensor) -> Result<Tensor> {
    let floats = op.cast(x, F32)?;
    op.make_constant(&floats);
    Ok(floats)
}

/// The matrix of this shape whose rows are packed into whole bytes, the first value in the lowest bits.
fn unpacked(op: &mut Lowering, packed: &Tensor, bits: usize, [rows, columns]: [Dim; 2]) -> Result<Tensor> {
    let bytes = op.reshape(packed, &[rows, columns.div_ceil(8 / bits)])?;
    Ok(split_bytes(op, &bytes, bits)?.sliced(1, 0, columns))
}

/// `a` times the transpose of `(values - zeros) · scales`. `groups` names the block of each step, if they are not in order.
fn blockwise_matmul(
    op: &mut Lowering,
    a: &Tensor,
    block: usize,
    weights: [Tensor; 3],
    groups: Option<Tensor>,
    allows_int8: bool,
) -> Result<Tensor> {
    let in_order = |groups: Vec<i64>| groups.iter().enumerate().all(|(step, &group)| group == (step / block) as i64);
    let groups = groups.filter(|groups| !op.constant_ints(groups).is_some_and(in_order));
    if groups.is_none() && weights.iter().all(|x| op.values.is_constant(x)) {
        return op.weight_only_matmul(a, block, weights.map(|x| x.transposed()), allows_int8);
    }
    let [values, scales, zeros] = weights;
    let groups = match groups {
        Some(groups) => groups,
        None => {
            let steps = op.iota(&values.shape[1])?;
            op.map([&steps], |[step]| step / block as i64)?
        }
    };
    let (scales, zeros) = (op.gather(&scales, 1, &groups)?, op.gather(&zeros, 1, &groups)?);
    let b = op.map([&values, &scales, &zeros], |[value, scale, zero]| (value.cast(F32) - zero) * scale)?;
    let a = op.widen(a)?;
    op.matmul(&a, &b.transposed())
}

/// What the 16 values of bitsandbytes' FP4 and NF4 stand for.
#[rustfmt::skip]
const BNB_LEVELS: [[f32; 16]; 2] = [
    [
        0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25,
        -0.0, -1.0 / 192.0, -2.0 / 3.0, -1.0, -1.0 / 3.0, -0.5, -1.0 / 6.0, -0.25,
    ],
    [
        -1.0, -0.696_192_8, -0.525_073_05, -0.394_917_5, -0.284_441_38, -0.184_773_43, -0.091_050_036, 0.0,
        0.079_580_3, 0.160_930_2, 0.246_112_3, 0.337_915_24, 0.440_709_83, 0.562_617, 0.722_956_84, 1.0,
    ],
];

/// The weights are `[N, K]`, and their blocks run on from one row into the next.
fn matmul_bnb4(op: &mut Lowering) -> Result<Tensor> {
    op.ignore(&["training_mode"]);
    let (a, block) = (op.input_of(0, Class::Float)?, checked_block(op.need("block_size")?)?);
    let shape = [op.need::<usize>("N")?, op.need("K")?].map(Dim::from);
    let (count, kind) = (&shape[0] * &shape[1], op.need::<usize>("quant_type")?);
    ensure!(kind < 2, "attribute \"quant_type\" is {kind}, but must be 0 for FP4 or 1 for NF4");
    let packed = op.input_of(1, U8).and_then(|packed| op.reshape(&packed, &[count.div_ceil(2)]))?;
    let scales = op.input_of(2, a.ty).and_then(|scales| op.reshape(&scales, &[count.div_ceil(block)]))?;
    // The first value of a byte is in its high bits.
    let pairs = split_bytes(op, &packed, 4)?.unflattened(0, &[packed.count(), 2.into()]).flipped(1);
    let (values, levels) = (op.flatten(&pairs, 0..2)?.sliced(0, 0, &count), op.vector(BNB_LEVELS[kind].to_vec()));
    let values = op.gather(&levels, 0, &values)?;
    let weights = dequantize(op, &values, &scales, None, Granularity { axis: 0, block }, a.ty)?.unflattened(0, &shape);
    let is_transposed = op.get_or("transB", true)?;
    op.matmul(&a, &if is_transposed { weights.transposed() } else { weights })
}

/// Gathers the values and their parameters first, and dequantises only those. An index out of range gives zeros.
fn gather_block_quantized(op: &mut Lowering) -> Result<Tensor> {
    let (table, given) = (op.input_of(0, Class::Number)?, index_input(op, 1)?);
    let (rank, ty) = (table.rank(), op.input_of(2, Class::Float)?.ty);
    let axis = checked_axis(op.get_or("gather_axis", 0)?, rank)?;
    let blocked = checked_axis(op.get_or("quantize_axis", 1)?, rank)?;
    let scales = op.ranked(2, rank..=rank)?;
    let zeros =
        op.optional(3)?.map(|_| op.input_of(3, table.ty).and_then(|_| op.ranked(3, rank..=rank))).transpose()?;

    // Bytes hold several values along the last axis. All other types have one in each element.
    let bits = if table.ty == U8 { bits(op)? } else { 8 };
    op.ignore(&["bits"]);
    let (per_element, last) = (8 / bits, rank - 1);
    ensure!(bits == 8 || axis != last, "it cannot gather along the last axis, whose values are packed");
    let mut blocks = table.shape.clone();
    blocks[last] = &blocks[last] * per_element;
    let block = match op.get_or("block_size", 128)? {
        0 if table.ty.is_float() => None,
        block => Some(checked_block(block)?),
    };
    blocks[blocked] = block.map_or(Dim::ONE, |block| blocks[blocked].div_ceil(block));
    let scales = op.broadcast_to(&scales, &blocks).map_err(|error| error.within("the scales"))?;
    let packed_blocks = scales.sliced(last, 0, blocks[last].div_ceil(per_element)).shape;
    let zeros = zeros.map(|zeros| op.expect_shape(&zeros, &packed_blocks, "the tensor of zero points")).transpose()?;

    let (flat, size) = (op.flatten(&given, 0..given.rank())?, op.size(I64, &table.shape[axis])?);
    let is_valid = op.map([&flat, &size], |[index, size]| index.ge(-size) & index.lt(size))?;
    let indices = op.map([&flat, &size, &is_valid], |[index, size, is_valid]| {
        is_valid.select(index.lt(0).select(index + size, index), 0)
    })?;
    let block_indices = match block {
        _ if axis != blocked => indices.clone(),
        Some(block) => op.map([&indices], |[index]| index / block as i64)?,
        None => op.filled(I64, &indices.shape, 0),
    };
    let mut gathered = |x: &Tensor, indices: &Tensor| {
        let x = op.gather(x, axis, indices)?;
        split_bytes(op, &x, bits).and_then(|values| op.cast(&values, table.ty))
    };
    let (values, zeros) =
        (gathered(&table, &indices)?, zeros.map(|zeros| gathered(&zeros, &block_indices)).transpose()?);
    let scales = op.gather(&scales, axis, &block_indices)?;
    let zeros = match zeros {
        Some(zeros) => zeros.sliced(last, 0, &scales.shape[last]),
        None => op.filled(table.ty, &scales.shape, if table.ty == U8 { 1 << (bits - 1) } else { 0 }),
    };
    let y = match block.filter(|_| axis != blocked) {
        Some(block) => dequantize(op, &values, &scales, Some(zeros), Granularity { axis: blocked as i64, block }, ty)?,
        None => op.map([&values, &scales, &zeros], |[value, scale, zero]| {
            ((value.cast(F32) - zero.cast(F32)) * scale.cast(F32)).cast(ty)
        })?,
    };
    let y = op.map([&is_valid.along(axis, rank), &y], |[is_valid, y]| is_valid.select(y, 0))?;
    Ok(y.unflattened(axis, &given.shape))
}
