//! Ensembles of decision trees: read from either of ONNX's two encodings.

mod read;

use std::sync::Arc;

use super::scores::{self, Transform};
use super::{length, listed, rows};
use crate::ir::{Aggregate, Ensemble};
use crate::ops::prelude::*;

/// The aggregate functions in the order of their numbers in `TreeEnsemble`. `None` is the mean.
const AGGREGATES: [(&str, Option<Aggregate>); 4] =
    [("AVERAGE", None), ("SUM", Some(Aggregate::Sum)), ("MIN", Some(Aggregate::Min)), ("MAX", Some(Aggregate::Max))];

pub fn ensemble(op: &mut Lowering) -> Result<Tensor> {
    let (ty, trees) = (op.input_of(0, Class::Float)?.ty, Arc::new(read::by_position(op)?));
    let aggregate = numbered(op, "aggregate_function", 1, &AGGREGATES)?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    let raw = scored(op, &trees, targets, aggregate)?;
    let y = numbered(op, "post_transform", 0, &Transform::ALL)?.apply(op, &raw)?;
    op.cast(&y, ty)
}

pub fn regressor(op: &mut Lowering) -> Result<Tensor> {
    let trees = Arc::new(read::by_id(op, "target")?);
    let [mean, sum, min, max] = AGGREGATES;
    let aggregate = op.choice("aggregate_function", &[sum, mean, min, max])?;
    let targets = op.get("n_targets")?.unwrap_or_else(|| trees.targets());
    let (raw, base) = (scored(op, &trees, targets, aggregate)?, base_values(op)?);
    let raw = based(op, raw, base)?;
    let y = Transform::of(op)?.apply(op, &raw)?;
    op.cast(&y, F32)
}

pub fn classifier(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (trees, labels) = (Arc::new(read::by_id(op, "class")?), scores::labels(op, "classlabels_int64s")?);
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

/// The meaning of an attribute that is a position in `choices`.
fn numbered<T: Copy>(op: &mut Lowering, name: &str, default: usize, choices: &[(&str, T)]) -> Result<T> {
    let number = op.get_or(name, default)?;
    ensure!(number < choices.len(), "attribute {name:?} is {number}, but must be below {}", choices.len());
    Ok(choices[number].1)
}

/// `[rows, targets]`, in `f64` if the input is, and else in `f32`.
fn scored(op: &mut Lowering, trees: &Arc<Ensemble>, targets: usize, aggregate: Option<Aggregate>) -> Result<Tensor> {
    ensure!(
        trees.targets() <= targets,
        "a leaf votes for target {}, but the model has {targets} targets",
        trees.targets() - 1
    );
    let x = rows(op, 0)?;
    let x = op.cast(&x, if x.ty == F64 { F64 } else { F32 })?;
    let splits = trees.reachable()?.into_iter().filter_map(|node| trees.nodes[node].split());
    let (needed, given) = (Dim::from(splits.map(|split| split.feature + 1).max().unwrap_or(0)), &x.shape[1]);
    op.require(needed.at_most(given), "the trees read {} features, but the input has {}", &[&needed, given])?;
    let (ty, shape) = (x.ty, [x.shape[0].clone(), targets.into()]);
    let y =
        op.add(ir::Trees { x, ensemble: trees.clone(), aggregate: aggregate.unwrap_or(Aggregate::Sum) }, ty, &shape)?;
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
