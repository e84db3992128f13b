//! Ensembles of decision trees: read from either of ONNX's two encodings, and laid out for the runtime.

mod layout;
mod read;

use sofie_base::reference::trees::Aggregate;

use super::scores::{self, Transform};
use super::{length, listed, rows};
use crate::ops::prelude::*;

/// Trees as the model has them. They may share nodes.
#[derive(Debug, Default)]
struct Trees {
    roots: Vec<usize>,
    nodes: Vec<TreeNode>,
}

#[derive(Debug)]
enum TreeNode {
    Split(Split),
    /// Pairs of a target and a weight.
    Leaf(Vec<(usize, f64)>),
}

#[derive(Debug)]
struct Split {
    feature: usize,
    test: Test,
    /// The nodes for a feature that fails the test, and for one that passes it.
    children: [usize; 2],
    passes_nan: bool,
}

#[derive(Debug)]
enum Test {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
    Above(f64),
    Among(Vec<f64>),
}

/// The aggregate functions in the order of their numbers in `TreeEnsemble`. `None` is the mean.
const AGGREGATES: [(&str, Option<Aggregate>); 4] =
    [("AVERAGE", None), ("SUM", Some(Aggregate::Sum)), ("MIN", Some(Aggregate::Min)), ("MAX", Some(Aggregate::Max))];

pub fn ensemble(op: &mut Lowering) -> Result<Tensor> {
    let (ty, trees) = (op.input_of(0, Class::Float)?.ty, read::by_position(op)?);
    let aggregate = numbered(op, "aggregate_function", 1, &AGGREGATES)?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    let raw = scored(op, &trees, targets, aggregate)?;
    let y = numbered(op, "post_transform", 0, &Transform::ALL)?.apply(op, &raw)?;
    op.cast(&y, ty)
}

pub fn regressor(op: &mut Lowering) -> Result<Tensor> {
    let trees = read::by_id(op, "target")?;
    let [mean, sum, min, max] = AGGREGATES;
    let aggregate = op.choice("aggregate_function", &[sum, mean, min, max])?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    let (raw, base) = (scored(op, &trees, targets, aggregate)?, base_values(op)?);
    let raw = based(op, raw, base)?;
    let y = Transform::of(op)?.apply(op, &raw)?;
    op.cast(&y, F32)
}

pub fn classifier(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (trees, labels) = (read::by_id(op, "class")?, scores::labels(op, "classlabels_int64s")?);
    let (transform, base) = (Transform::of(op)?, base_values(op)?);
    // Exporters give two classes one score, which is for the second although it is stored as the first's.
    let [label, y] = if length(&labels) == 2 && trees.targets() == 1 {
        let second = scored(op, &trees, 1, Some(Aggregate::Sum))?;
        let second = based(op, second, base.map(|base| base.sliced(0, 0, 1)))?;
        let is_probability = transform != Transform::Logistic && trees.votes().all(|(_, weight)| weight >= 0.0);
        let label = scores::either(op, &labels, &second, if is_probability { 0.5 } else { 0.0 })?;
        [label, transform.apply_to_second(op, &second, is_probability)?]
    } else {
        let raw = scored(op, &trees, length(&labels), Some(Aggregate::Sum))?;
        let raw = based(op, raw, base)?;
        [scores::best(op, &labels, &raw)?, transform.apply(op, &raw)?]
    };
    Ok([label, op.cast(&y, F32)?])
}

impl Trees {
    fn votes(&self) -> impl Iterator<Item = (usize, f64)> {
        self.nodes.iter().flat_map(|node| if let TreeNode::Leaf(votes) = node { &votes[..] } else { &[] }).copied()
    }

    /// How many targets it takes to hold every vote.
    fn targets(&self) -> usize {
        self.votes().map(|(target, _)| target + 1).max().unwrap_or(1)
    }
}

/// The meaning of an attribute that is a position in `choices`.
fn numbered<T: Copy>(op: &mut Lowering, name: &str, default: usize, choices: &[(&str, T)]) -> Result<T> {
    let number = op.get_or(name, default)?;
    ensure!(number < choices.len(), "attribute {name:?} is {number}, but must be below {}", choices.len());
    Ok(choices[number].1)
}

/// `[rows, targets]`, in `f64` if the input is, and else in `f32`.
fn scored(op: &mut Lowering, trees: &Trees, targets: usize, aggregate: Option<Aggregate>) -> Result<Tensor> {
    ensure!(trees.targets() <= targets, "a leaf votes for target {}, but there are {targets}", trees.targets() - 1);
    let x = rows(op, 0)?;
    let x = op.cast(&x, if x.ty == F64 { F64 } else { F32 })?;
    let y = layout::call(op, trees, &x, targets, aggregate.unwrap_or(Aggregate::Sum))?;
    if aggregate.is_some() { Ok(y) } else { op.map([&y], |[sum]| sum / trees.roots.len().max(1) as f64) }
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
