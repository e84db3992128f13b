//! The derivatives of the primitives that read an image between its pixels.

use sofie_base::ElementType::{F64, I64};

use super::backward::{Backward, no_derivative};
use crate::ir::builder::Builder;
use crate::ir::expr::Elem;
use crate::ir::{GridSample, Interpolation, Padding, Resize, ResizedAxis, Tensor};
use crate::{Dim, Result};

/// Up to this size, an axis is resized back by a matmul.
const MOST_IN_MATRIX: i64 = 64;

impl Backward<'_> {
    /// Resizing is linear, so its weights along an axis are found by resizing probes.
    pub(super) fn resize_rule(&mut self, resize: &Resize, y: &Tensor, g: &Tensor) -> Result<()> {
        if resize.axes.iter().flat_map(|axis| axis.crop.iter().flatten()).any(|bound| self.is_active(bound)) {
            return Err(no_derivative("the bounds of a crop"));
        }
        self.add_to(&resize.x, |b| {
            let mut g = g.clone();
            for resized in &resize.axes {
                let (axis, old, new) = (resized.axis + 1, &resize.x.shape[resized.axis], &y.shape[resized.axis]);
                // Each row of `probes` becomes a row of the new size.
                let resized = |b: &mut Self, probes: Tensor| {
                    let (ty, shape) = (probes.ty, [probes.shape[0].clone(), new.clone()]);
                    let axes = vec![ResizedAxis { axis: 1, ..resized.clone() }];
                    b.add(Resize { x: probes, axes, outside: 0.0, ..resize.clone() }, ty, &shape)
                };
                let taps: Option<i64> = match resize.interpolation {
                    _ if old.is_at_most(MOST_IN_MATRIX) => None,
                    Interpolation::Nearest(_) => Some(1),
                    Interpolation::Filter(filter) if filter.antialias && !old.is_at_most(new) => None,
                    Interpolation::Filter(filter) => Some(if filter.cubic.is_some() { 4 } else { 2 }),
                };
                let places = b.iota(old)?;
                let Some(taps) = taps else {
                    let identity =
                        b.map([&places.unsqueezed(1), &places], |[row, column]| row.equals(column).cast(g.ty))?;
                    let (weights, last) = (resized(b, identity)?, g.rank() - 1);
                    g = match axis == last {
                        true => b.matmul(&g, &weights.transposed())?,
                        false => b.matmul(&g.moved(axis, last), &weights.transposed())?.moved(last, axis),
                    };
                    continue;
                };
                // A result has at most one tap on each comb of this period, so a comb gives its weight and its place.
                let phases = b.iota(taps)?.unsqueezed(1);
                let combs = b.map([&places, &phases], |[place, phase]| (place % taps).equals(phase).cast(F64))?;
                let numbered = b.map([&combs, &places], |[tooth, place]| tooth * place.cast(F64))?;
                let (weights, moments) = (resized(b, combs)?, resized(b, numbered)?);
                let sources = b.map([&weights, &moments], |[weight, moment]| {
                    weight.equals(0).select(weight, moment / weight).round().cast(I64)
                })?;
                let weights =
                    (axis + 1..g.rank()).fold(b.cast(&weights, g.ty)?, |weights, _| weights.unsqueezed(weights.rank()));
                let terms = b.map([&g.unsqueezed(axis), &weights], |[g, weight]| g * weight)?;
                let zeros = b.filled(g.ty, &g.sliced(axis, 0, old).shape, 0);
                g = b.added_along(&zeros, axis, &sources, &terms)?;
            }
            Ok(g)
        })
    }

    /// A result is a sum of gathered pixels, with weights that are formulas of the grid.
    pub(super) fn grid_sample_rule(&mut self, sample: &GridSample, g: &Tensor) -> Result<()> {
        let (image, rank) = (&sample.image, sample.image.rank());
        self.as_if_built_by(g, |b| {
            let (batch, points) = (b.iota(&image.shape[0])?, &sample.grid.shape[..rank - 1]);
            let mut taps = vec![[batch.along(0, rank - 1).broadcast(points), b.scalar(g.ty, 1)]];
            for axis in 1..rank - 1 {
                let (own, size) = (taps_along(b, sample, axis, g.ty)?, b.size(I64, &image.shape[axis])?);
                for [row, weight] in std::mem::take(&mut taps) {
                    for [place, factor] in &own {
                        let row = b.map([&row, &size, place], |[row, size, place]| row * size + place)?;
                        taps.push([row, b.map([&weight, factor], |[weight, factor]| weight * factor)?]);
                    }
                }
            }
            let (pixels, mut sum) = (b.flatten(image, 0..rank - 1)?, b.scalar(g.ty, 0));
            for [row, weight] in taps {
                let (pixel, weight) = (b.gather(&pixels, 0, &row)?, weight.broadcast(points).unsqueezed(rank - 1));
                sum = b.map([&sum, &pixel, &weight], |[sum, pixel, weight]| sum + pixel.widened() * weight)?;
            }
            Ok(sum)
        })
    }
}

/// The place and the weight of each tap along one axis of the image.
fn taps_along(
    b: &mut Builder,
    sample: &GridSample,
    axis: usize,
    ty: sofie_base::ElementType,
) -> Result<Vec<[Tensor; 2]>> {
    let &GridSample { ref image, ref grid, taps, padding, align_corners } = sample;
    let (normalised, size): (_, &Dim) = (grid.indexed(grid.rank() - 1, image.rank() - 2 - axis), &image.shape[axis]);
    let (length, last) = (b.size(ty, size)?, b.size(I64, size - 1)?);
    let x = b.map([&normalised, &length], |[x, length]| {
        let shifted = x.cast(ty) + 1.0;
        if align_corners { shifted * 0.5 * (length - 1.0) } else { (shifted * length - 1.0) * 0.5 }
    })?;
    let mut all = Vec::new();
    for tap in 0..taps as i64 {
        let shift = (tap + 1 - taps as i64 / 2) as f64;
        let index =
            b.map([&x], |[x]| if taps == 1 { x.round() } else { x.floor() + shift }.clamp(-1e15, 1e15).cast(I64))?;
        let place = b.map([&index, &last], |[index, last]| {
            let doubled = i64::from(!align_corners);
            let period = ((last + doubled) * 2).max(1);
            let phase = index.modulo(period);
            if padding == Padding::Reflection {
                phase.le(last).select(phase, period - doubled - phase)
            } else {
                index.clamp(0, last)
            }
        })?;
        let weight = b.map([&x, &index, &place], |[x, index, place]| {
            let distance = if shift > 0.0 { index.cast(ty) - x } else { x - index.cast(ty) };
            let weight = match taps {
                1 => x.like(1),
                2 => 1.0 - distance,
                _ => cubic(distance, tap == 0 || tap == 3),
            };
            if padding == Padding::Zeros { index.equals(place).select(weight, 0) } else { weight }
        })?;
        all.push([place, weight]);
    }
    Ok(all)
}

/// The weight of the cubic filter at a distance below 1, or from 1 to 2.
fn cubic(d: Elem, is_outer: bool) -> Elem {
    const A: f64 = -0.75;
    if is_outer { (((d - 5.0) * d + 8.0) * d - 4.0) * A } else { (d * (A + 2.0) - (A + 3.0)) * d * d + 1.0 }
}
