//! Bounds the time that a node takes in the evaluator, before it runs.

use indexmap::IndexSet;
use sofie_base::ElementType;

use super::text_of;
use crate::Dim;
use crate::ir::fields::Operation;
use crate::ir::{Interpolation, Node, Primitive, Special, Tensor, Values};

/// The product of `sizes`. An empty axis counts as 1, because loops over the other axes may still run.
fn volume<'a>(sizes: impl IntoIterator<Item = &'a Dim>) -> f64 {
    sizes.into_iter().map(|size| size.estimate().max(1) as f64).product()
}

fn size(x: &Tensor, axis: usize) -> f64 {
    volume([&x.shape[axis]])
}

fn last_size(x: &Tensor) -> f64 {
    volume(x.shape.last())
}

/// Roughly the most steps that `node` takes, whose operands are constants. A step is a multiply-add, or a move.
pub(crate) fn work(node: &Node, values: &Values, strings: &IndexSet<String>) -> f64 {
    let moved: f64 = node.operands().into_iter().chain(&node.outputs).map(|x| volume(&x.shape)).sum();
    let Some(y) = node.outputs.first() else { return moved };
    let results = volume(&y.shape);
    moved
        + match &node.primitive {
            Primitive::Map(map) => results * map.expr.ops().len() as f64,
            Primitive::MatMul(matmul) => results * last_size(&matmul.a.values),
            Primitive::Conv(conv) => {
                let positions = if conv.geometry.transposed { volume(&conv.x.values.shape) } else { results };
                positions * volume(&conv.weights.values.shape[1..])
            }
            Primitive::Pool(pool) => results * volume(pool.windows.iter().map(|window| &window.kernel)),
            Primitive::Attention(layer) => (volume(&layer.queries.shape) + results) * size(&layer.keys, y.rank() - 2),
            Primitive::Recurrent(layer) => volume(&layer.projected.shape) * last_size(y),
            Primitive::Dft(_) => results * 64.0,
            Primitive::Resize(resize) => {
                // The scale of a crop does not follow from its sizes, and a filter may widen with it beyond any bound.
                let widens = matches!(resize.interpolation, Interpolation::Filter(filter) if filter.antialias);
                if widens && resize.axes.iter().any(|axis| axis.crop.is_some()) {
                    return f64::INFINITY;
                }
                let largest: f64 = (0..y.rank()).map(|axis| size(y, axis).max(size(&resize.x, axis))).product();
                largest * 8.0 * resize.axes.len() as f64
            }
            Primitive::GridSample(sample) => results * (0..y.rank() - 2).map(|_| sample.taps as f64).product::<f64>(),
            Primitive::Trees(trees) => {
                size(y, 0) * trees.ensemble.roots.len() as f64 * trees.ensemble.nodes.len() as f64
            }
            Primitive::Special(special) => long_tail(special, y) + on_texts(special, values, strings, moved),
            _ => 0.0,
        }
}

fn long_tail(special: &Special, y: &Tensor) -> f64 {
    let results = volume(&y.shape);
    match special {
        Special::MaxPoolIndices(op) => results * volume(op.windows.iter().map(|window| &window.kernel)),
        Special::SpreadToMaxima(op) => {
            volume(op.amounts.shape.iter().chain(op.windows.iter().map(|window| &window.kernel)))
        }
        Special::RecurrentGradient(op) => results * last_size(&op.seeds),
        Special::DeformedTaps(op) => results * op.windows.iter().map(|_| 2.0).product::<f64>(),
        Special::RoiAlign(op) if op.samples > 0 => results * 4.0 * op.samples as f64 * op.samples as f64,
        Special::RoiAlign(op) => results * 16.0 * (size(&op.image, 1) + 6.0) * (size(&op.image, 2) + 6.0),
        Special::MaxRoiPool(op) => results * volume(&op.image.shape[1..3]),
        Special::NonMaxSuppression(op) => volume(op.scores.shape.iter().chain([&op.most_per_class])),
        Special::LinearAttention(op) => volume(&op.queries.shape) * last_size(&op.values) * 4.0,
        Special::SquaredDistances(op) => results * last_size(&op.x),
        Special::PairwiseCoupling(_) => results * last_size(y) * last_size(y).max(100.0),
        Special::CountNgrams(op) => {
            let length = last_size(&op.tokens);
            volume(&op.tokens.shape) * length.min(op.most_skipped as f64 + 1.0) * length.min(last_size(&op.trie.edges))
        }
        Special::Determinant(op) => volume(&op.x.shape) * last_size(&op.x),
        Special::Inverse(op) => volume(&op.x.shape) * last_size(&op.x) * 2.0,
        _ => 0.0,
    }
}

/// A search for a pattern is quadratic in a text. Charging that to all ends a chain of nodes that each double one.
fn on_texts(special: &Special, values: &Values, strings: &IndexSet<String>, elements: f64) -> f64 {
    let operands = special.operands().into_iter().filter(|x| x.ty == ElementType::String);
    // A lookup compares handles, and never reads a text.
    let handles = operands.filter(|_| !matches!(special, Special::Lookup(_))).filter_map(|x| values.backing::<u32>(x));
    let longest = handles.filter_map(|(all, _)| all.iter().map(|&handle| text_of(strings, handle).len()).max()).max();
    longest.map_or(0.0, |longest| elements * longest as f64 * (longest as f64 / 16.0).max(1.0))
}
