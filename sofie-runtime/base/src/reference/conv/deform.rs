//! The sampling of a deformable convolution.

use crate::element::{Number, holds, product};
use crate::reference::window::{Axis, slide, volume};
use crate::{Fault, MAX_RANK};

/// Interpolates `x` linearly at each tap, displaced by its offsets and weighed by its mask. Outside `x` are zeros.
///
/// The channels form `sets` that are displaced apart. For each position, `offsets` has `[sets, taps, axes]`, `mask` has
/// `[sets, taps]`, and `samples` gets `[channels, taps]`.
pub fn sample_displaced<T: Number>(
    axes: &[Axis],
    [channels, sets]: [usize; 2],
    x: &[T],
    offsets: &[T],
    mask: Option<&[T]>,
    samples: &mut [T],
) -> Result<(), Fault> {
    let taps = volume(axes, |axis| axis.kernel);
    let width = product([channels, taps]);
    let all_taps = product([samples.len() / width.max(1), sets, taps]);
    holds(offsets.len(), product([all_taps, axes.len()]))?;
    mask.map_or(Ok(()), |mask| holds(mask.len(), all_taps))?;
    samples.fill(T::ZERO);
    slide(
        axes,
        (x.len(), channels),
        (samples.chunks_exact_mut(width.max(1)).enumerate(), width),
        |position, (index, samples)| {
            for (set, tap) in (0..sets).flat_map(|set| (0..taps).map(move |tap| (set, tap))) {
                let (entry, members) = ((index * sets + set) * taps + tap, channels / sets);
                let (mut point, mut rest) = ([0.0; MAX_RANK], tap);
                for (i, axis) in axes.iter().enumerate().rev() {
                    let regular = axis.at(position.at[i], rest % axis.kernel) as isize;
                    (point[i], rest) = (regular as f64 + offsets[entry * axes.len() + i].to_f64(), rest / axis.kernel);
                }
                let weight = mask.map_or(1.0, |mask| mask[entry].to_f64());
                corners(axes, &point, position.image, weight, &mut |place, weight| {
                    let (weight, x) = (T::from_f64(weight), &x[place * channels + set * members..][..members]);
                    for (sample, &x) in samples.iter_mut().skip(set * members * taps + tap).step_by(taps).zip(x) {
                        *sample = sample.plus(weight.times(x));
                    }
                });
            }
        },
    )
}

/// Calls `visit(place, weight)` for each place of the input that is next to `point`.
fn corners(axes: &[Axis], point: &[f64], place: usize, weight: f64, visit: &mut impl FnMut(usize, f64)) {
    let Some((axis, rest)) = axes.split_first() else { return visit(place, weight) };
    let below = libm::floor(point[0]);
    for (at, share) in [(below, 1.0 - (point[0] - below)), (below + 1.0, point[0] - below)] {
        if share > 0.0 && at >= 0.0 && (at as usize) < axis.input {
            corners(rest, &point[1..], place * axis.input + at as usize, weight * share, visit);
        }
    }
}
