//! Ensembles of decision trees: read from either of ONNX's two encodings.

mod read;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scores::{self, Transform};
use super::{length, listed, samples};
use crate::ir::{Aggregate, Ensemble, TreeNode};
use crate::ops::prelude::*;

/// The aggregate functions in the order of their numbers in `TreeEnsemble`. `None` is the mean.
const AGGREGATES: [(&str, Option<Aggregate>); 4] =
    [("AVERAGE", None), ("SUM", Some(Aggregate::Sum)), ("MIN", Some(Aggregate::Min)), ("MAX", Some(Aggregate::Max))];

pub fn ensemble(op: &mut Lowering) -> Result<Tensor> {
    let (ty, trees) = (op.input_of(0, Class::Float)?.ty, read::by_position(op)?);
    let aggregate = numbered(op, "aggregate_function", 1, &AGGREGATES)?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    let raw = scored(op, trees, targets, aggregate)?;
    let y = numbered(op, "post_transform", 0, &Transform::ALL)?.apply(op, &raw)?;
    op.cast(&y, ty)
}

pub fn regressor(op: &mut Lowering) -> Result<Tensor> {
    let mut trees = read::by_id(op, "target")?;
    let [mean, sum, min, max] = AGGREGATES;
    let aggregate = op.choice("aggregate_function", &[sum, mean, min, max])?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    if targets == 1 {
        keep_first_votes(&mut trees);
    }
    let (raw, base) = (scored(op, trees, targets, aggregate)?, base_values(op)?);
    let raw = based(op, raw, base)?;
    let y = Transform::of(op)?.apply(op, &raw)?;
    op.cast(&y, F32)
}

pub fn classifier(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (mut trees, labels) = (read::by_id(op, "class")?, scores::labels(op, "classlabels_int64s")?);
    let (transform, base, classes) = (Transform::of(op)?, base_values(op)?, length(&labels));
    if classes == 1 {
        keep_first_votes(&mut trees);
    }
    let last_voted = trees.targets() - 1;
    let [label, y] = if classes == 2 && last_voted < 2 && trees.votes().all(|(class, _)| class == last_voted) {
        by_one_score(op, trees, &labels, base, transform)?
    } else {
        let all_compete = base.is_some() || always_voted(&trees)?.len() == classes;
        let raw = scored(op, trees, classes, Some(Aggregate::Sum))?;
        let raw = based(op, raw, base)?;
        let candidates = if all_compete { raw.clone() } else { without_unvoted(op, &raw, classes)? };
        [scores::best(op, &labels, &candidates)?, transform.apply(op, &raw)?]
    };
    Ok([label, op.cast(&y, F32)?])
}

/// The label and the scores of two classes, when all votes are stored as one class's. The specification is silent on
/// this, so it is as in ONNX Runtime: whichever class holds the score, a high one selects the second.
fn by_one_score(
    op: &mut Lowering,
    trees: Ensemble,
    labels: &Tensor,
    base: Option<Tensor>,
    transform: Transform,
) -> Result<[Tensor; 2]> {
    let (class, bases) = (trees.targets() - 1, base.as_ref().map_or(0, length));
    ensure!(bases <= 2, "it has {bases} base_values for 2 scores");
    let is_probability = trees.votes().all(|(_, weight)| weight >= 0.0);
    let score = scored(op, trees, class + 1, Some(Aggregate::Sum))?.sliced(1, class, 1);
    let score = based(op, score, base.filter(|_| class < bases).map(|base| base.sliced(0, class, 1)))?;
    let label = scores::either(op, labels, &score, if is_probability { 0.5 } else { 0.0 })?;
    if class == 0 && bases < 2 {
        return Ok([label, transform.apply_to_second(op, &score, is_probability)?]);
    }
    let zeros = op.filled(score.ty, &score.shape, 0);
    let both = op.concat(&if class == 0 { [score, zeros] } else { [zeros, score] }, 1)?;
    Ok([label, transform.apply(op, &both)?])
}

fn leaves(trees: &mut Ensemble) -> impl Iterator<Item = &mut Vec<(usize, f64)>> {
    trees.nodes.iter_mut().filter_map(|node| if let TreeNode::Leaf(votes) = node { Some(votes) } else { None })
}

/// With one target, ONNX Runtime reads one vote of a leaf. skl2onnx relies on that, and repeats it for each class.
fn keep_first_votes(trees: &mut Ensemble) {
    // A vote for another target stays, to be refused.
    if trees.targets() == 1 {
        leaves(trees).for_each(|votes| votes.truncate(1));
    }
}

/// The classes that get a vote whatever the input is, because every leaf of some tree has one for them.
fn always_voted(trees: &Ensemble) -> Result<BTreeSet<usize>> {
    let mut below = vec![BTreeSet::new(); trees.nodes.len()];
    for node in trees.reachable()?.into_iter().rev() {
        below[node] = match &trees.nodes[node] {
            TreeNode::Leaf(votes) => votes.iter().map(|&(class, _)| class).collect(),
            TreeNode::Split(split) => &below[split.children[0]] & &below[split.children[1]],
        };
    }
    Ok(trees.roots.iter().flat_map(|&root| &below[root]).copied().collect())
}

/// `scores`, with `-∞` for each class that has no vote for that sample. In ONNX Runtime such a class cannot win.
fn without_unvoted(op: &mut Lowering, scores: &Tensor, classes: usize) -> Result<Tensor> {
    let mut counting = read::by_id(op, "class")?;
    leaves(&mut counting).flatten().for_each(|(_, weight)| *weight = 1.0);
    let counts = scored(op, counting, classes, Some(Aggregate::Sum))?;
    op.map([scores, &counts], |[score, count]| count.gt(0).select(score, f64::NEG_INFINITY))
}

/// The meaning of an attribute that is a position in `choices`.
fn numbered<T: Copy>(op: &mut Lowering, name: &str, default: usize, choices: &[(&str, T)]) -> Result<T> {
    let number = op.get_or(name, default)?;
    ensure!(number < choices.len(), "attribute {name:?} is {number}, but must be below {}", choices.len());
    Ok(choices[number].1)
}

/// `[samples, targets]`, in `f64` if the input is, and else in `f32`.
fn scored(op: &mut Lowering, trees: Ensemble, targets: usize, aggregate: Option<Aggregate>) -> Result<Tensor> {
    ensure!(
        trees.targets() <= targets,
        "a leaf votes for target {}, but the model has {targets} targets",
        trees.targets() - 1
    );
    let x = samples(op, 0)?;
    let x = op.cast(&x, if x.ty == F64 { F64 } else { F32 })?;
    let splits = trees.reachable()?.into_iter().filter_map(|node| trees.nodes[node].split());
    let (needed, given) = (Dim::from(splits.map(|split| split.feature + 1).max().unwrap_or(0)), &x.shape[1]);
    op.require(needed.at_most(given), "the trees read {} features, but the input has {}", &[&needed, given])?;
    let (ty, shape) = (x.ty, [x.shape[0].clone(), targets.into()]);
    let count = trees.roots.len().max(1) as f64;
    let y =
        op.add(ir::Trees { x, ensemble: Arc::new(trees), aggregate: aggregate.unwrap_or(Aggregate::Sum) }, ty, &shape)?;
    if aggregate.is_some() { Ok(y) } else { op.map([&y], |[sum]| sum / count) }
}

fn base_values(op: &mut Lowering) -> Result<Option<Tensor>> {
    Ok(listed(op, &["base_values", "base_values_as_tensor"])?.filter(|base| !base.is_empty()))
}

fn based(op: &mut Lowering, raw: Tensor, base: Option<Tensor>) -> Result<Tensor> {
    let Some(base) = base else { return Ok(raw) };
    let (given, targets) = (base.count(), &raw.shape[1]);
    ensure!(given.is(1) || given == *targets, "it has {given} base_values for {targets} scores");
    op.map([&raw, &base], |[raw, base]| raw + base.cast(raw.ty()))
}
