//! Support vector machines.

use super::linear::{affine, features, matrix};
use super::scores::{self, Transform};
use super::{floats, length};
use crate::ops::prelude::*;

pub fn regressor(op: &mut Lowering) -> Result<Tensor> {
    let (x, count, rho) = (features(op)?, op.get_or("n_supports", 0)?, floats(op, "rho")?);
    let x = if count == 0 { without_kernel(op, x) } else { similarities(op, &x, count)? };
    let mut y = affine(op, &x, 1, rho)?;
    if op.get_or("one_class", false)? {
        y = op.map([&y], |[y]| y.gt(0).select(y.like(1), -1))?;
    }
    Transform::of(op)?.apply(op, &y)
}

pub fn classifier(op: &mut Lowering) -> Result<[Tensor; 2]> {
    let (labels, transform) = (scores::labels(op, "classlabels_ints")?, Transform::of(op)?);
    let (x, classes) = (features(op)?, length(&labels));
    let counts: Vec<usize> = op.get_or("vectors_per_class", Vec::new())?;
    let (slopes, offsets) = (floats(op, "prob_a")?, floats(op, "prob_b")?);
    if counts.iter().all(|&count| count == 0) {
        let (x, rho) = (without_kernel(op, x), floats(op, "rho")?);
        let raw = affine(op, &x, classes, rho.first().map_or_else(Vec::new, |&rho| vec![rho; classes]))?;
        return Ok([scores::best(op, &labels, &raw)?, transform.apply(op, &raw)?]);
    }
    ensure!(classes > 1 && counts.len() == classes, "it has {classes} labels and {} vectors_per_class", counts.len());
    let decisions = decisions(op, &x, &counts)?;
    let shape = [x.shape[0].clone(), classes.into()];
    let wins = op.add(ir::PairwiseWins { decisions: decisions.clone() }, I32, &shape)?;
    let label = scores::best(op, &labels, &wins)?;
    if slopes.is_empty() && offsets.is_empty() {
        return Ok(match classes {
            2 => [label, transform.apply_to_second(op, &decisions, transform != Transform::None)?],
            _ => [label, transform.apply(op, &decisions)?],
        });
    }
    let (slopes, offsets) = (per_pair(op, slopes, classes, "prob_a")?, per_pair(op, offsets, classes, "prob_b")?);
    let chances = op.map([&decisions, &slopes, &offsets], |[decision, slope, offset]| {
        (-(decision * slope + offset)).sigmoid().clamp(1e-7, 1.0 - 1e-7)
    })?;
    let probabilities = op.add(ir::PairwiseCoupling { chances }, F32, &shape)?;
    Ok([label, transform.apply(op, &probabilities)?])
}

/// A model without support vectors is linear in its features.
fn without_kernel(op: &mut Lowering, x: Tensor) -> Tensor {
    op.ignore(&["kernel_type", "kernel_params", "support_vectors"]);
    x
}

/// The kernel function of each sample with each of `count` support vectors.
fn similarities(op: &mut Lowering, x: &Tensor, count: usize) -> Result<Tensor> {
    #[derive(Clone)]
    enum Kernel {
        Linear,
        Polynomial,
        Radial,
        Sigmoid,
    }
    let kernels = [
        ("LINEAR", Kernel::Linear),
        ("POLY", Kernel::Polynomial),
        ("RBF", Kernel::Radial),
        ("SIGMOID", Kernel::Sigmoid),
    ];
    let (kernel, parameters) = (op.choice("kernel_type", &kernels)?, op.get_or("kernel_params", vec![0f32; 3])?);
    let [gamma, offset, degree] = parameters[..] else {
        bail!("it has {} kernel_params, but needs 3", parameters.len())
    };
    let vectors = matrix(op, "support_vectors", count, x)?;
    ensure!(!vectors.is_empty(), "it has {count} support vectors, but they have no features");
    let y = match kernel {
        Kernel::Radial => {
            op.add(ir::SquaredDistances { x: x.clone(), vectors }, F32, &[x.shape[0].clone(), count.into()])?
        }
        _ => op.matmul(x, &vectors.transposed())?,
    };
    op.map([&y], |[y]| match kernel {
        Kernel::Linear => y,
        Kernel::Polynomial => (y * gamma + offset).pow(degree),
        Kernel::Radial => (y * -gamma).exp(),
        Kernel::Sigmoid => (y * gamma + offset).tanh(),
    })
}

/// A column for each pair of classes. A support vector has a coefficient for each class but its own.
fn decisions(op: &mut Lowering, x: &Tensor, counts: &[usize]) -> Result<Tensor> {
    let (classes, total) = (counts.len(), counts.iter().fold(0, |total: usize, &count| total.saturating_add(count)));
    let rho = floats(op, "rho")?;
    let rho = per_pair(op, rho, classes, "rho")?;
    let similarities = similarities(op, x, total)?;
    let coefficients = matrix(op, "coefficients", classes - 1, &similarities)?;
    let (mut start, mut parts) = (0, Vec::new());
    for &count in counts {
        let own = coefficients.sliced(1, start, count).transposed();
        parts.push(op.matmul(&similarities.sliced(1, start, count), &own)?);
        start += count;
    }
    let parts = op.concat(&parts, 1)?;
    let pairs = (0..classes).flat_map(|first| (first + 1..classes).map(move |second| (first, second)));
    let column = |own: usize, other: usize| (own * (classes - 1) + other - usize::from(other > own)) as i64;
    let firsts = op.vector(pairs.clone().map(|(first, second)| column(first, second)).collect());
    let seconds = op.vector(pairs.map(|(first, second)| column(second, first)).collect());
    let (firsts, seconds) = (op.gather(&parts, 1, &firsts)?, op.gather(&parts, 1, &seconds)?);
    op.map([&firsts, &seconds, &rho], |[first, second, rho]| first + second + rho)
}

fn per_pair(op: &mut Lowering, numbers: Vec<f32>, classes: usize, name: &str) -> Result<Tensor> {
    let pairs = classes * (classes - 1) / 2;
    ensure!(numbers.len() == pairs, "attribute {name:?} has {} numbers for {pairs} pairs of classes", numbers.len());
    Ok(op.vector(numbers))
}
