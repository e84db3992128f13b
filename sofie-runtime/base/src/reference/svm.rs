//! The parts of support vector machines that are no matmuls.
//!
//! A classifier has one decision for each pair of classes, in the order (0, 1), (0, 2), … (1, 2), …

use crate::element::Real;

/// The squared distance of each row of `x` from each row of `vectors`, which is `[count, features]`.
///
/// Differences are squared one by one: a matmul would lose the digits of features that are far from 0.
pub fn distances<T: Real>(x: &[T], vectors: &[T], [features, count]: [usize; 2], out: &mut [T]) {
    for (at, distance) in out.iter_mut().enumerate() {
        let (row, vector) = (&x[at / count * features..][..features], &vectors[at % count * features..]);
        *distance = row.iter().zip(vector).fold(T::ZERO, |sum, (&a, &b)| sum + (a - b) * (a - b));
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

/// The elements of scratch memory that [`couple`] takes.
#[inline]
pub const fn couple_scratch(classes: usize) -> usize {
    classes.saturating_mul(classes)
}

/// The probabilities of the classes, from the chance of the first of each pair.
///
/// This is the second method of Wu, Lin and Weng (2004): it minimises `pᵀQp` one coordinate at a time. It stops where
/// LIBSVM does, for the trained model's own answers are that far from the minimum.
pub fn couple(chances: &[f32], classes: usize, out: &mut [f32], scratch: &mut [f32]) {
    let q = &mut scratch[..couple_scratch(classes)];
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
}
