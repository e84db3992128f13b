//! What each primitive demands of its operands and its outputs.

use sofie_base::ElementType::{self, F32, F64, I64};

use super::expect::*;
use super::{expr, layers, special};
use crate::ir::*;
use crate::{Dim, Result, bail, ensure};

pub(super) fn check(node: &Node) -> Result<()> {
    let all = &node.outputs[..];
    if writes_in_row_major_order(&node.primitive) {
        all.iter().try_for_each(row_major)?;
    }
    match &node.primitive {
        Primitive::Map(map) => check_map(map, all),
        Primitive::Concat(concat) => check_concat(concat, all),
        Primitive::Iota(_) => output(all, I64, &sizes::<1>("the output", &outputs::<1>(all)?[0])?),
        Primitive::Gather(gather) => {
            let Gather { x, axis, indices } = &**gather;
            size_along("x", x, *axis)?;
            typed("indices", indices, &[I64])?;
            output(all, x.ty, &[&x.shape[..*axis], &indices.shape, &x.shape[axis + 1..]].concat())
        }
        Primitive::GatherIndexed(gather) => output(all, gather.x.ty, &named_by(&gather.index, &gather.x)?),
        Primitive::Scatter(scatter) => check_scatter(scatter, all),
        Primitive::Pad(pad) => {
            ensure!(pad.pads.len() == pad.x.rank(), "it must have a pair of pads for each axis");
            let sizes = pad.x.shape.iter().zip(&pad.pads).map(|(size, [before, after])| size + before + after);
            output(all, pad.x.ty, &sizes.collect::<Vec<_>>())
        }
        Primitive::Reduce(reduce) => check_reduce(reduce, all),
        Primitive::ArgReduce(reduce) => {
            typed("x", &reduce.x, NUMBER)?;
            output(all, I64, &resized("x", &reduce.x, reduce.axis, 1)?)
        }
        Primitive::Cumulative(totals) => {
            let Cumulative { x, axis, reduction, .. } = &**totals;
            ensure!(matches!(reduction, Reduction::Sum | Reduction::Product), "there is no running {reduction:?}");
            typed("x", x, NUMBER)?;
            size_along("x", x, *axis)?;
            output(all, x.ty, &x.shape)
        }
        Primitive::TopK(top) => check_top_k(top, all),
        Primitive::Softmax(softmax) => check_along_last_axis(&softmax.x, all),
        Primitive::Norm(norm) => {
            let Norm { x, scale, bias, .. } = &**norm;
            check_along_last_axis(x, all)?;
            ensure!(scale.is_some() || bias.is_none(), "it has a bias without a scale");
            optional("scale", scale, x.ty, &x.shape[x.rank() - 1..])?;
            optional("bias", bias, x.ty, &x.shape[x.rank() - 1..])
        }
        Primitive::Dft(dft) => check_dft(dft, all),
        Primitive::MatMul(matmul) => layers::matmul(matmul, all),
        Primitive::Conv(conv) => layers::conv(conv, all),
        Primitive::Pool(pool) => layers::pool(&pool.x, &pool.windows, pool.x.ty, all),
        Primitive::Attention(attention) => layers::attention(attention, all),
        Primitive::Recurrent(layer) => layers::recurrent(layer, all),
        Primitive::Resize(resize) => check_resize(resize, all),
        Primitive::GridSample(sample) => check_grid_sample(sample, all),
        Primitive::Trees(trees) => check_trees(trees, all),
        Primitive::Sizes(sizes) => output(all, I64, &[sizes.sizes.len().into()]),
        Primitive::Bind(bind) => {
            let (Bind { parameters, x }, []) = (&**bind, outputs(all)?);
            typed("x", x, &[I64])?;
            let fits = x.is_dense() && x.count() == parameters.len().into();
            ensure!(
                fits,
                "x must be dense and have {} elements, but is {x} with strides {:?}",
                parameters.len(),
                x.strides
            );
            Ok(())
        }
        Primitive::Check(check) => {
            let (facts, []) = (check.facts.len(), outputs(all)?);
            ensure!(facts <= 4, "a message takes up to 4 facts, but it has {facts}");
            Ok(())
        }
        Primitive::Special(operation) => special::check(operation, all),
        Primitive::If(_) | Primitive::Loop(_) | Primitive::Target(_) => Ok(()),
    }
}

/// The others may write their axes in any order.
fn writes_in_row_major_order(primitive: &Primitive) -> bool {
    use Primitive::*;
    if let Special(special) = primitive {
        return !matches!(**special, crate::ir::Special::WriteCache(_));
    }
    matches!(
        primitive,
        GatherIndexed(_) | Scatter(_) | Cumulative(_) | TopK(_) | Dft(_) | MatMul(_) | GridSample(_) | Trees(_)
    )
}

fn check_map(Map { expr, inputs }: &Map, all: &[Tensor]) -> Result<()> {
    let [y] = outputs(all)?;
    expr::check(expr, inputs)?;
    typed("the output", y, &[expr.ty()])?;
    inputs.iter().try_for_each(|x| shaped("an input", x, &y.shape))
}

fn check_concat(Concat { parts, axis }: &Concat, all: &[Tensor]) -> Result<()> {
    let ([y], mut total) = (outputs(all)?, Dim::ZERO);
    for part in parts {
        let size = size_along("a part", part, *axis)?;
        is("a part", part, y.ty, &resized("the output", y, *axis, &size)?)?;
        total = total + size;
    }
    shaped("the output", y, &resized("the output", y, *axis, total)?)
}

/// The shape of all that `index` names in `x`.
fn named_by(Index { indices, mode }: &Index, x: &Tensor) -> Result<Vec<Dim>> {
    typed("indices", indices, &[I64])?;
    match *mode {
        IndexMode::Elements { axis } => {
            size_along("x", x, axis)?;
            let fits = |other: usize| other == axis || !indices.shape[other].at_most(&x.shape[other]).is(0);
            ensure!(
                indices.rank() == x.rank() && (0..x.rank()).all(fits),
                "the indices {indices} do not lie within {x}"
            );
            Ok(indices.shape.clone())
        }
        IndexMode::Slices { batch } => {
            let (picks, [depth]) = stack("indices", indices)?;
            let Some(depth) = depth.to_usize().filter(|&depth| depth > 0 && batch + depth <= x.rank()) else {
                bail!("an index of {depth} parts does not fit {x} after {batch} axes")
            };
            let is_shared = batch <= picks.len() && !(0..batch).any(|axis| differ(&picks[axis], &x.shape[axis]));
            ensure!(is_shared, "{x} and the indices {indices} must share their first {batch} axes");
            Ok(join(picks, &x.shape[batch + depth..]))
        }
    }
}

fn check_scatter(Scatter { x, index, updates, reduction }: &Scatter, all: &[Tensor]) -> Result<()> {
    let is_defined = match (reduction, x.ty) {
        (None, _) | (_, ElementType::Bool) => true,
        (Some(Reduction::Sum | Reduction::Product), ElementType::Complex64 | ElementType::Complex128) => true,
        (Some(_), ty) => NUMBER.contains(&ty),
    };
    ensure!(is_defined, "{reduction:?} is not defined for {}", x.ty);
    is("updates", updates, x.ty, &named_by(index, x)?)?;
    output(all, x.ty, &x.shape)
}

fn check_reduce(Reduce { x, .. }: &Reduce, all: &[Tensor]) -> Result<()> {
    let [y] = outputs(all)?;
    typed("x", x, NUMBER)?;
    let is_kept = |axis: usize| y.shape.get(axis).is_none_or(|size| differ(size, &Dim::ONE));
    let shape: Vec<Dim> =
        (0..x.rank()).map(|axis| if is_kept(axis) { &x.shape[axis] } else { &Dim::ONE }.clone()).collect();
    output(all, x.ty, &shape)
}

fn check_top_k(TopK { x, .. }: &TopK, all: &[Tensor]) -> Result<()> {
    let [values, indices] = outputs(all)?;
    let ((rows, [size]), (_, [k])) = (stack("x", x)?, stack("the output", values)?);
    ensure!(!k.at_most(&size).is(0), "it takes {k} of {size} elements");
    typed("x", x, NUMBER)?;
    is("the output", values, x.ty, &join(rows, [k]))?;
    is("the output of indices", indices, I64, &values.shape)
}

fn check_along_last_axis(x: &Tensor, all: &[Tensor]) -> Result<()> {
    typed("x", x, REAL)?;
    stack::<1>("x", x)?;
    output(all, x.ty, &x.shape)
}

fn check_dft(Dft { x, axis, length, inverse, onesided }: &Dft, all: &[Tensor]) -> Result<()> {
    let (signal, [parts]) = stack("x", x)?;
    typed("x", x, REAL)?;
    ensure!(*axis < signal.len(), "{x} has no signal along axis {axis}");
    ensure!(!differ(&parts, &1.into()) || !differ(&parts, &2.into()), "a number cannot have {parts} parts");
    let mut shape = join(signal, [Dim::from(if *onesided && *inverse { 1 } else { 2 })]);
    shape[*axis] = if *onesided && !inverse { length.div_floor(2) + 1 } else { length.clone() };
    output(all, x.ty, &shape)
}

fn check_resize(Resize { x, axes, interpolation, .. }: &Resize, all: &[Tensor]) -> Result<()> {
    let ([y], mut shape) = (outputs(all)?, x.shape.clone());
    if let Interpolation::Filter(_) = interpolation {
        typed("x", x, REAL)?;
    }
    for ResizedAxis { axis, scale, crop } in axes {
        size_along("x", x, *axis)?;
        shape[*axis] = size_along("the output", y, *axis)?;
        optional("a scale", scale, F32, &[])?;
        crop.iter().flatten().try_for_each(|bound| is("a bound of a crop", bound, F64, &[]))?;
    }
    output(all, x.ty, &shape)
}

fn check_grid_sample(GridSample { image, grid, taps, .. }: &GridSample, all: &[Tensor]) -> Result<()> {
    ensure!(matches!(taps, 1 | 2 | 4), "no interpolation has {taps} taps");
    typed("grid", grid, REAL)?;
    if *taps > 1 {
        typed("image", image, &[grid.ty])?;
    }
    let ((_, [_, _, channels]), (points, [_])) = (stack("image", image)?, stack("grid", grid)?);
    ensure!(grid.rank() == image.rank(), "the image {image} and the grid {grid} must have one rank");
    shaped("grid", grid, &[&image.shape[..1], &points[1..], &[Dim::from(image.rank() - 2)]].concat())?;
    output(all, image.ty, &join(points, [channels]))
}

fn check_trees(Trees { x, ensemble, .. }: &Trees, all: &[Tensor]) -> Result<()> {
    let ([rows, features], [_, targets]) = (sizes("x", x)?, sizes("the output", &outputs::<1>(all)?[0])?);
    typed("x", x, REAL)?;
    let children = ensemble.nodes.iter().flat_map(TreeNode::children);
    ensure!(children.chain(&ensemble.roots).all(|&node| node < ensemble.nodes.len()), "a tree leads to no node");
    for split in ensemble.reachable()?.into_iter().filter_map(|node| ensemble.nodes[node].split()) {
        ensure!(!features.is_at_most(split.feature), "a split reads feature {} of {features}", split.feature);
    }
    ensure!(targets.is_at_least(ensemble.targets()), "the leaves vote for {} targets of {targets}", ensemble.targets());
    output(all, x.ty, &[rows, targets])
}
