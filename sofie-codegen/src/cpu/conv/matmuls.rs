//! The convolutions that are best computed as a matmul, with at most a copy before it or an overlap-add after it.

use sofie_base::ElementType::{F32, F64};
use sofie_base::packing::gemm::PANEL;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Conv, MatMul, Operand, Precision, Program, Target, Tensor, Window, inverse};
use sofie_core::{Dim, Result};

use super::{ConvShape, SlidingAxis};
use crate::Options;
use crate::cpu::fused::{Epilogue, FusedConv, FusedMatMul};
use crate::cpu::kernels::{Kernel, OverlapAdd};
use crate::cpu::layout::channels_last;

/// The lines of a narrower patch are too short to be copied fast, unless so many filters repay the copy.
const LEAST_PATCH_WIDTH: i64 = 8;
const LEAST_FILTERS_FOR_HALF_THAT: usize = 64;
/// With more filters, each phase of a transposed convolution fills its vectors.
const MOST_SCATTERED_FILTERS: usize = 8;
/// Weights that stay in the nearest caches while each line of an image reads them again.
const MOST_LIGHT_WEIGHTS: i64 = 16 * 1024;

pub fn convolutions_to_matmuls(program: &mut Program, _: &Options) -> Result<()> {
    program.rewrite(|b, node| {
        let fused = node.get::<FusedConv>().filter(|fused| !fused.pooled);
        match fused.map(|fused| as_matmul(b, fused, &node.outputs[0])).transpose()?.flatten() {
            Some(y) => b.assign(&node.outputs[0], &y),
            None => b.push(node),
        }
        Ok(())
    })
}

fn as_matmul(b: &mut Builder, fused: &FusedConv, output: &Tensor) -> Result<Option<Tensor>> {
    let FusedConv { conv, epilogue, .. } = fused;
    let (x, weights, windows) = (&conv.x.values, &conv.weights.values, &conv.geometry.windows);
    let has_one_group = conv.geometry.groups == 1;
    if has_one_group && conv.geometry.is_pointwise() {
        return by_patches(b, fused, output).map(Some);
    }
    if conv.precision == Precision::Int8 {
        return Ok(None);
    }
    let has_elements = [x, weights, output].iter().all(|tensor| !tensor.is_empty());
    let Some(shape) = ConvShape::of(fused, output).filter(|_| has_elements && 2 * x.rank() <= sofie_base::MAX_RANK)
    else {
        return Ok(None);
    };
    let has_zero_pads = windows.iter().flat_map(|window| &window.pads).all(|pad| pad.is_at_least(0));
    // The matmul is the only kernel on vectors of `f64`.
    if conv.accumulator == F64 && has_zero_pads && !shape.transposed {
        let y = by_columns(b, conv, output)?;
        return epilogue.apply(b, &y, 1).map(Some);
    }
    if conv.accumulator != F32 || !has_one_group {
        return Ok(None);
    }
    let least_width = LEAST_PATCH_WIDTH / if shape.filters >= LEAST_FILTERS_FOR_HALF_THAT { 2 } else { 1 };
    let has_wide_patches = windows.iter().all(is_patch) && windows[windows.len() - 1].kernel.is_at_least(least_width);
    let [inputs, outputs] = [x, output].map(|image| image.around(1)[2].clone());
    let is_unit_stride = windows.iter().all(|window| window.stride == 1);

    let y = if shape.transposed && (shape.filters <= MOST_SCATTERED_FILTERS || windows.iter().all(is_patch)) {
        by_overlap_add(b, x, weights, shape)?
    } else if shape.transposed {
        return Ok(None);
    } else if is_unit_stride && shape.has_fixed_images() && (inputs * 2).is_at_most(&outputs) {
        // Most taps fall on padding, so each input is spread over the output instead.
        let (weights, shape) = transposed(weights, shape);
        by_overlap_add(b, x, &weights, shape)?
    } else if has_wide_patches && x.is_dense() && b.values.is_constant(weights) {
        return by_patches(b, fused, output).map(Some);
    } else if !b.values.is_constant(weights) && has_zero_pads && (outputs * &x.shape[0]).is_at_most(shape.filters) {
        // The columns are fewer numbers than the weights, which would have to be packed in every run.
        by_columns(b, conv, output)?
    } else {
        return Ok(None);
    };
    epilogue.apply(b, &y, 1).map(Some)
}

/// Whether the windows follow each other without an overlap or a gap.
fn is_patch(window: &Window) -> bool {
    window.kernel.is(window.stride as i64) && window.dilation == 1 && window.pads.iter().all(|pad| pad.is(0))
}

/// The view `[batch, channels, taps…, positions…]` of what the windows read in `x`, which needs no padding.
fn windows_of(x: &Tensor, windows: &[Window], output: &Tensor) -> Tensor {
    let mut view = x.clone();
    for (axis, window) in (2..).zip(windows) {
        (view.shape[axis], view.strides[axis]) = (window.kernel.clone(), &x.strides[axis] * window.dilation);
        view.shape.push(output.shape[axis].clone());
        view.strides.push(&x.strides[axis] * window.stride);
    }
    view
}

/// A matmul with a row for each pixel of the result, whose windows do not overlap.
fn by_patches(b: &mut Builder, FusedConv { conv, epilogue, .. }: &FusedConv, output: &Tensor) -> Result<Tensor> {
    let (rank, order) = (output.rank(), channels_last(output.rank()));
    let rows = |b: &mut Builder, x: &Tensor| b.flatten(&x.permuted(&order), 0..rank - 1);
    let (patches, weights) = if conv.geometry.is_pointwise() {
        let axes = if conv.geometry.transposed { [0, 1] } else { [1, 0] };
        (rows(b, &conv.x.values)?, conv.weights.values.permuted(&axes))
    } else {
        let axes: Vec<usize> = [0].into_iter().chain(rank..2 * rank - 2).chain(1..rank).collect();
        let [_, filters, terms] = conv.weights.values.around(0);
        let shape = [output.sliced(1, 0, 1).count(), terms.clone()];
        let patches = windows_of(&conv.x.values, &conv.geometry.windows, output).permuted(&axes);
        (b.reshape(&patches, &shape)?, b.reshape(&conv.weights.values, &[filters, terms])?.transposed())
    };
    // Only a pointwise convolution of int8 comes here, with one zero point for its input and one for each filter.
    let with_zero = |values: Tensor, zero: Option<Tensor>| match zero {
        Some(zero) => Operand::with_zero(values.clone(), zero.broadcast(&values.shape)),
        None => values.into(),
    };
    let matmul = MatMul {
        a: with_zero(patches, conv.x.zero().map(|zero| zero.permuted(&[]))),
        b: with_zero(weights, conv.weights.zero().map(|zeros| zeros.permuted(&[0]))),
        bias: None,
        accumulator: conv.accumulator,
        precision: conv.precision,
    };
    let residual = epilogue.residual.as_ref().map(|residual| rows(b, residual)).transpose()?;
    let y = b.fresh_in(output.ty, &output.shape, &order)?;
    let written = rows(b, &y)?;
    b.add_into(Target::new(FusedMatMul { matmul, epilogue: Epilogue { residual, ..epilogue.clone() } }), vec![written]);
    Ok(y)
}

/// The weights as they lie, times a column for each pixel of the result: im2col.
fn by_columns(b: &mut Builder, conv: &Conv, output: &Tensor) -> Result<Tensor> {
    let (mut x, windows) = (conv.x.values.clone(), &conv.geometry.windows);
    for (axis, window) in (2..).zip(windows) {
        let [before, after] = window.pads.each_ref().map(|pad| b.filled(x.ty, &x.sliced(axis, 0, pad).shape, 0.0));
        x = b.concat(&[before, x, after], axis)?;
    }
    let ([_, filters, terms], [batch, _, pixels]) = (conv.weights.values.around(0), output.around(1));
    let groups = Dim::from(conv.geometry.groups);
    let filters = filters.div_floor(&groups);
    let shape = [batch.clone(), groups.clone(), terms.clone(), pixels.clone()];
    let columns = b.reshape(&windows_of(&x, windows, output), &shape)?;
    let weights = b.reshape(&conv.weights.values, &[groups.clone(), filters.clone(), terms])?.repeated(0, &batch);
    let matmul = FusedMatMul::new(MatMul::new(weights, columns));
    let y = b.add(Target::new(matmul), x.ty, &[batch, groups, filters, pixels])?;
    b.reshape(&y, &output.shape)
}

/// The weights and the shape of the transposed convolution that a convolution without strides is.
fn transposed(weights: &Tensor, mut shape: ConvShape) -> (Tensor, ConvShape) {
    for axis in &mut shape.axes {
        axis.window.pads = axis.window.pads.each_ref().map(|pad| axis.window.span() - 1 - pad);
    }
    let flipped = (2..weights.rank()).fold(weights.swapped(0, 1), |view, axis| view.flipped(axis));
    (flipped, ConvShape { transposed: true, ..shape })
}

/// A transposed convolution as a matmul that gives each pixel's window, and the sum of those: col2im.
fn by_overlap_add(b: &mut Builder, x: &Tensor, weights: &Tensor, shape: ConvShape) -> Result<Tensor> {
    let (rank, order) = (x.rank(), channels_last(x.rank()));
    let is_tiled = |axis: &SlidingAxis| is_patch(&axis.window) && axis.output == &axis.input * axis.window.stride;
    let is_tiled = shape.axes.iter().all(is_tiled);
    if is_tiled && rank > 3 && has_light_lines(x, weights) {
        return Ok(line_by_line(b, x, weights, &shape)?.permuted(&inverse(&order)));
    }
    let pixels = b.flatten(&x.permuted(&order), 0..rank - 1)?;
    let weights = b.flatten(&weights.permuted(&order), 1..rank)?;
    let (sizes, channels) =
        ([pixels.shape[0].clone(), weights.shape[1].clone()], weights.shape[1].to_usize().unwrap_or(0));
    let precision = if shape.allows_bf16 { Precision::Bf16 } else { Precision::Full };
    let matmul = FusedMatMul::new(MatMul { precision, ..MatMul::new(pixels, weights) });
    let windows = b.add(Target::new(matmul), F32, &sizes)?;
    let spatial = shape.axes.iter().map(|axis| axis.output.clone());
    let result: Vec<Dim> = [shape.batch.clone(), shape.filters.into()].into_iter().chain(spatial).collect();
    if is_tiled {
        return Ok(side_by_side(b, &windows, &shape)?.permuted(&inverse(&order)));
    }
    let y = b.fresh_in(F32, &result, &order)?;
    b.add_into(
        Kernel::from(OverlapAdd { x: windows, weights: None, shape: ConvShape { channels, ..shape } }),
        vec![y.clone()],
    );
    Ok(y)
}

/// The channels-last image that windows of `[pixels, taps × filters]` tile, so that nothing has to be added.
fn side_by_side(b: &mut Builder, windows: &Tensor, shape: &ConvShape) -> Result<Tensor> {
    let count = shape.axes.len();
    let between = |sizes: Vec<Dim>| [vec![shape.batch.clone()], sizes, vec![shape.filters.into()]].concat();
    let inputs = shape.axes.iter().map(|axis| axis.input.clone());
    let taps = shape.axes.iter().map(|axis| axis.window.kernel.clone());
    let windows = b.reshape(windows, &between(inputs.chain(taps).collect()))?;
    let pairs = (1..=count).flat_map(|axis| [axis, axis + count]);
    let order: Vec<usize> = [0].into_iter().chain(pairs).chain([2 * count + 1]).collect();
    b.reshape(&windows.permuted(&order), &between(shape.axes.iter().map(|axis| axis.output.clone()).collect()))
}

/// Whether lines are long and their weights few, as in the last layers of a decoder. A copy of the result would then
/// take a good part of the time.
fn has_light_lines(x: &Tensor, weights: &Tensor) -> bool {
    let width = &weights.shape[1] * &weights.shape[weights.rank() - 1];
    let is_narrow = width.to_usize().is_some_and(|width| width.is_multiple_of(PANEL) && width <= 4 * PANEL);
    is_narrow && weights.count().is_at_most(MOST_LIGHT_WEIGHTS) && !x.shape[x.rank() - 1].is_at_most(PANEL - 1)
}

/// The channels-last image that the windows tile, from a matmul for each of its lines, so that nothing is copied.
fn line_by_line(b: &mut Builder, x: &Tensor, weights: &Tensor, shape: &ConvShape) -> Result<Tensor> {
    let (rank, outer) = (x.rank(), x.rank() - 3);
    // The weights become `[outer taps…, channels, last taps × filters]`.
    let order: Vec<usize> = (2..rank - 1).chain([0, rank - 1, 1]).collect();
    let weights = b.dense(&weights.permuted(&order))?;
    let mut weights = b.flatten(&weights, outer + 1..outer + 3)?.repeated(0, &shape.batch);
    let mut lines = x.permuted(&channels_last(rank));
    for (at, axis) in shape.axes[..outer].iter().enumerate() {
        lines = lines.repeated(2 * at + 2, &axis.window.kernel);
        weights = weights.repeated(2 * at + 1, &axis.input);
    }
    let sizes = [&lines.shape[..lines.rank() - 1], &weights.shape[weights.rank() - 1..]].concat();
    let y = b.add(Target::new(FusedMatMul::new(MatMul::new(lines, weights))), F32, &sizes)?;
    let spatial = shape.axes.iter().map(|axis| axis.output.clone());
    b.reshape(&y, &Vec::from_iter([shape.batch.clone()].into_iter().chain(spatial).chain([shape.filters.into()])))
}
