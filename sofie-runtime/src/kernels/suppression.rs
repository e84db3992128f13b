//! Non-maximum suppression that compares a box with a vector of kept ones at a time.

use sofie_base::Fault;
use sofie_base::reference::suppression::{Suppression, rank};

use crate::simd::words::{take, total, words};
use crate::simd::{Context, Kernel, Simd};

/// Writes `[image, class, box]` for each kept box to the start of `kept`, and their number to `count`.
pub fn suppress(
    cx: &mut Context,
    how: &Suppression,
    boxes: &[f32],
    scores: &[f32],
    kept: &mut [i64],
    count: &mut [i64],
) -> Result<(), Fault> {
    how.check()?;
    count[0] = 0;
    if kept.is_empty() {
        return Ok(());
    }
    let (isa, most, mut rows) = (cx.cpu.isa, how.most.min(how.boxes), kept.as_chunks_mut().0.iter_mut());
    let mut scratch = cx.scratch::<u64>(total([how.boxes, words::<f32>(most).saturating_mul(5)]))?;
    let keys = take::<u64>(&mut scratch, how.boxes);
    let mut sides: [&mut [f32]; 5] = core::array::from_fn(|_| take(&mut scratch, most));
    for (at, scores) in scores.chunks_exact(how.boxes).enumerate() {
        let (image, mut candidates) = (at / how.classes, 0);
        for (index, &score) in scores.iter().enumerate() {
            if how.threshold.is_none_or(|threshold| score > threshold) {
                keys[candidates] = u64::from(rank(score)) << 32 | index as u64;
                candidates += 1;
            }
        }
        let (boxes, keys) = (&boxes.as_chunks().0[image * how.boxes..], &mut keys[..candidates]);
        let found = isa.run(Class { how, boxes, keys, sides: &mut sides });
        for (&key, row) in keys[..found].iter().zip(&mut rows) {
            *row = [image as i64, (at % how.classes) as i64, (key as u32).into()];
        }
        count[0] += found as i64;
    }
    Ok(())
}

/// Moves the keys of the boxes that one class keeps to the front, and counts them.
struct Class<'a, 'b> {
    how: &'a Suppression,
    boxes: &'a [[f32; 4]],
    /// A rank above the index of a box.
    keys: &'a mut [u64],
    /// Of each kept box: its two low edges, its two high edges and its area.
    sides: &'a mut [&'b mut [f32]; 5],
}

impl Kernel for Class<'_, '_> {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, s: S) -> usize {
        let Self { how, boxes, keys, sides } = self;
        let (mut found, mut sorted) = (0, 0);
        for at in 0..keys.len() {
            if at == sorted {
                sorted += sort_first(&mut keys[at..], (3 * at).max(2 * sides[0].len()));
            }
            let own = how.edges(boxes[keys[at] as u32 as usize]);
            if !overlaps(s, own, sides, found, how.overlap) {
                sides.iter_mut().zip(own).for_each(|(side, value)| side[found] = value);
                keys[found] = keys[at];
                found += 1;
                if found == sides[0].len() {
                    break;
                }
            }
        }
        found
    }
}

/// Puts the least `count` keys first, in order, since most are never looked at. Gives how many that is.
fn sort_first(keys: &mut [u64], count: usize) -> usize {
    let first = if count < keys.len() { keys.select_nth_unstable(count).0 } else { keys };
    first.sort_unstable();
    first.len()
}

#[inline(always)]
fn overlaps<S: Simd>(s: S, own: [f32; 5], sides: &[&mut [f32]; 5], kept: usize, limit: f32) -> bool {
    for at in (0..kept).step_by(S::LANES) {
        let mut common = s.splat(1.0);
        for axis in 0..2 {
            let low = s.max(s.splat(own[axis]), s.load(&sides[axis][at..kept]));
            let high = s.min(s.splat(own[axis + 2]), s.load(&sides[axis + 2][at..kept]));
            common = s.mul(common, s.max(s.zero(), s.sub(high, low)));
        }
        let union = s.sub(s.add(s.splat(own[4]), s.load(&sides[4][at..kept])), common);
        if s.any(s.lt(s.splat(limit), s.div(common, union))) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use std::vec;
    use std::vec::Vec;

    use sofie_base::element::Buffer;

    use super::*;
    use crate::kernels::layouts::{Random, cpus};

    #[test]
    fn the_same_boxes_are_kept_as_by_the_reference() {
        let mut random = Random(1);
        for _ in 0..60 {
            let [batch, classes, count, most] = [3, 4, 90, 50].map(|bound| random.below(bound));
            let (centred, threshold) = (random.below(2) == 0, (random.below(2) == 0).then_some(-0.3));
            let how = Suppression { classes, boxes: count, most, centred, overlap: 0.3, threshold };
            let boxes: Vec<f32> = random.floats(batch * count * 4).iter().map(|edge| edge.abs()).collect();
            let scores = random.floats(batch * classes * count);
            let start = (vec![-1; batch * classes * most.min(count) * 3], [-1]);
            let mut expected = start.clone();
            sofie_base::reference::suppression::suppress(&how, &boxes, &scores, &mut expected.0, &mut expected.1)
                .unwrap();
            for cpu in cpus() {
                let (mut got, mut buffer) = (start.clone(), Buffer::default());
                suppress(&mut Context::new(cpu, &mut buffer), &how, &boxes, &scores, &mut got.0, &mut got.1).unwrap();
                assert_eq!(got, expected, "{cpu:?}, {how:?}");
            }
        }
    }
}
