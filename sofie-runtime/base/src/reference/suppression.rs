//! Non-maximum suppression: keeps the best boxes that do not overlap a better one.

use crate::Fault;

/// The boxes are `[batch, boxes, 4]`, and the scores `[batch, classes, boxes]`.
#[derive(Clone, Copy, Debug)]
pub struct Suppression {
    pub classes: usize,
    pub boxes: usize,
    /// The most boxes to keep of each class.
    pub most: usize,
    /// Whether a box is a centre and two sizes, and not two opposite corners.
    pub centred: bool,
    /// The largest intersection over union that two kept boxes may have.
    pub overlap: f32,
    /// What a score must exceed.
    pub threshold: Option<f32>,
}

impl Suppression {
    /// Refuses settings that are out of range.
    pub fn check(&self) -> Result<(), Fault> {
        if !(0.0..=1.0).contains(&self.overlap) {
            return Err(Fault::new("iou_threshold must be from 0 to 1, but is {}%", &[(self.overlap * 100.0) as i64]));
        }
        if u32::try_from(self.boxes).is_ok() { Ok(()) } else { Err(Fault::OVERFLOW) }
    }

    /// The two low edges of a box, its two high edges and its area.
    #[inline(always)]
    pub fn edges(&self, [a, b, c, d]: [f32; 4]) -> [f32; 5] {
        let [top, left, bottom, right] = if self.centred {
            [b - d / 2.0, a - c / 2.0, b + d / 2.0, a + c / 2.0]
        } else {
            [a.min(c), b.min(d), a.max(c), b.max(d)]
        };
        [top, left, bottom, right, (bottom - top) * (right - left)]
    }
}

/// A key that sorts the best score first. The two zeros are equal, and NaN comes last.
#[inline]
pub fn rank(score: f32) -> u32 {
    let bits = (score + 0.0).to_bits();
    if score.is_nan() {
        u32::MAX
    } else if score < 0.0 {
        bits
    } else {
        u32::MAX / 2 - bits
    }
}

/// Writes `[image, class, box]` for each kept box to the start of `kept`, and their number to `count`.
#[cfg(feature = "alloc")]
pub fn suppress(
    how: &Suppression,
    boxes: &[f32],
    scores: &[f32],
    kept: &mut [i64],
    count: &mut [i64],
) -> Result<(), Fault> {
    how.check()?;
    let (kept, mut found) = (kept.as_chunks_mut::<3>().0, 0);
    for (at, scores) in scores.chunks_exact(how.boxes.max(1)).enumerate() {
        let (image, class, first) = (at / how.classes, at % how.classes, found);
        let edges = |index: usize| how.edges(boxes.as_chunks().0[image * how.boxes + index]);
        let mut order = crate::element::room_for(how.boxes)?;
        order.extend((0..how.boxes).filter(|&index| how.threshold.is_none_or(|threshold| scores[index] > threshold)));
        order.sort_unstable_by_key(|&index| (rank(scores[index]), index));
        for index in order {
            let overlaps = |&[_, _, other]: &[i64; 3]| {
                let (a, b) = (edges(index), edges(other as usize));
                let side = |axis: usize| (a[axis + 2].min(b[axis + 2]) - a[axis].max(b[axis])).max(0.0);
                let common = side(0) * side(1);
                common / (a[4] + b[4] - common) > how.overlap
            };
            if found - first < how.most && !kept[first..found].iter().any(overlaps) {
                kept[found] = [image, class, index].map(|number| number as i64);
                found += 1;
            }
        }
    }
    count[0] = found as i64;
    Ok(())
}
