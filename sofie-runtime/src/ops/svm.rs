//! The parts of support vector machines that are no matrix products.
//!
//! A classifier has one decision for each pair of classes, in the order (0, 1), (0, 2), … (1, 2), …

use crate::engine::{Context, Cpu, Fault};
use crate::simd::{Kernel, Simd};

/// The support vectors of a panel, which holds their first features, then their second, and so on.
pub const PANEL: usize = 64;

/// The squared distance of each row of `x` from each of `count` vectors, which lie in whole panels.
///
/// Differences are squared one by one: a matrix product would lose the digits of features that are far from 0.
pub fn distances(cpu: Cpu, x: &[f32], panels: &[f32], [features, count]: [usize; 2], out: &mut [f32]) {
    if features == 0 || count == 0 {
        return out.fill(0.0);
    }
    cpu.isa.run(Distances { x, panels, features, count, out });
}

struct Distances<'a> {
    x: &'a [f32],
    panels: &'a [f32],
    features: usize,
    count: usize,
    out: &'a mut [f32],
}

impl Kernel for Distances<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, _: S) {
        for (row, out) in self.x.chunks_exact(self.features).zip(self.out.chunks_exact_mut(self.count)) {
            for (panel, out) in self.panels.as_chunks::<PANEL>().0.chunks(self.features).zip(out.chunks_mut(PANEL)) {
                let mut sums = [0.0; PANEL];
                for (x, vectors) in row.iter().zip(panel) {
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum += (x - vector) * (x - vector);
                    }
                }
                out.copy_from_slice(&sums[..out.len()]);
            }
        }
    }
}

fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// Counts the pairs that each class wins. A positive decision is for the first of the two.
pub fn wins(decisions: &[f32], classes: usize, out: &mut [i32]) {
    let mut decisions = decisions.iter();
    for wins in out.chunks_exact_mut(classes) {
        wins.fill(0);
        for ((first, second), &decision) in pairs(classes).zip(&mut decisions) {
            wins[if decision > 0.0 { first } else { second }] += 1;
        }
    }
}

/// The probabilities of the classes, from the chance of the first of each pair.
///
/// This is the second method of Wu, Lin and Weng (2004): it minimises `pᵀQp` one coordinate at a time. It stops where
/// LIBSVM does, for the trained model's own answers are that far from the minimum.
pub fn couple(cx: &mut Context, chances: &[f32], classes: usize, out: &mut [f32]) -> Result<(), Fault> {
    let q = cx.scratch::<f32>(classes.saturating_mul(classes))?;
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    let mut chances = chances.iter();
    for p in out.chunks_exact_mut(classes) {
        q.fill(0.0);
        for ((first, second), &chance) in pairs(classes).zip(&mut chances) {
            q[first * classes + first] += (1.0 - chance) * (1.0 - chance);
            q[second * classes + second] += chance * chance;
            q[first * classes + second] = chance * (chance - 1.0);
            q[second * classes + first] = chance * (chance - 1.0);
        }
        p.fill(1.0 / classes as f32);
        for _ in 0..classes.max(100) {
            let mut form: f32 = q.chunks(classes).zip(&*p).map(|(row, share)| share * dot(row, p)).sum();
            if !q.chunks(classes).any(|row| (dot(row, p) - form).abs() >= 0.005 / classes as f32) {
                break;
            }
            for (class, row) in q.chunks(classes).enumerate() {
                let slope = dot(row, p);
                let step = (form - slope) / row[class];
                form = (form + step * (2.0 * slope + step * row[class])) / ((1.0 + step) * (1.0 + step));
                p[class] += step;
                p.iter_mut().for_each(|share| *share /= 1.0 + step);
            }
        }
    }
    Ok(())
}
