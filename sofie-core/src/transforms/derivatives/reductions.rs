//! The derivatives of the primitives that combine the elements along an axis.

use super::backward::Backward;
use super::maps::scaled;
use crate::ir::{Cumulative, Dft, Norm, Reduce, Reduction, Softmax, Tensor};
use crate::{Dim, Result};

impl Backward<'_> {
    pub(super) fn reduce_rule(&mut self, Reduce { x, reduction }: &Reduce, y: &Tensor, g: &Tensor) -> Result<()> {
        self.add_to(x, |b| match reduction {
            Reduction::Sum => Ok(g.clone()),
            Reduction::Min | Reduction::Max => {
                let is_extreme = b.map([x, &y.broadcast(&x.shape)], |[x, y]| x.equals(y).cast(x.ty()))?;
                let ties = b.reduced_to(&is_extreme, Reduction::Sum, &y.shape)?;
                b.shared_among_ties(g, &is_extreme, &ties)
            }
            Reduction::Product => {
                let own = b.apart_from_zeros(x)?;
                let all = [
                    b.reduced_to(&own[0], Reduction::Product, &y.shape)?,
                    b.reduced_to(&own[1], Reduction::Sum, &y.shape)?,
                ];
                b.times_other_factors(g, &own, &all)
            }
        })
    }

    /// The cotangent of an extreme in equal shares for the elements that reach it.
    pub(super) fn shared_among_ties(&mut self, g: &Tensor, is_extreme: &Tensor, ties: &Tensor) -> Result<Tensor> {
        let share = self.map([g, ties], |[g, ties]| g / ties)?;
        self.map([&share, is_extreme], |[share, is_extreme]| share * is_extreme)
    }

    /// `x` with 1 in the place of 0, and 1 just where that was.
    pub(super) fn apart_from_zeros(&mut self, x: &Tensor) -> Result<[Tensor; 2]> {
        Ok([self.map([x], |[x]| x.equals(0).select(x.like(1), x))?, self.map([x], |[x]| x.equals(0).cast(x.ty()))?])
    }

    /// `g` times the product of the other factors. `own` is as [`Backward::apart_from_zeros`] gives it, and `all` has the
    /// product of the first and the sum of the second.
    pub(super) fn times_other_factors(&mut self, g: &Tensor, own: &[Tensor; 2], all: &[Tensor; 2]) -> Result<Tensor> {
        self.map([g, &own[0], &own[1], &all[0], &all[1]], |[g, factor, is_zero, product, zeros]| {
            g * zeros.equals(is_zero).select(product / factor, 0)
        })
    }

    pub(super) fn cumulative_rule(&mut self, running: &Cumulative, y: &Tensor, g: &Tensor) -> Result<()> {
        let &Cumulative { ref x, axis, reduction, exclusive, reverse } = running;
        let backwards = |b: &mut Self, x: Tensor| {
            let (ty, shape) = (x.ty, x.shape.clone());
            b.add(Cumulative { x, axis: axis + 1, reduction: Reduction::Sum, exclusive, reverse: !reverse }, ty, &shape)
        };
        self.add_to(x, |b| {
            if reduction == Reduction::Sum {
                return backwards(b, g.clone());
            }
            // Up to the first zero the products can be divided by the factor. That zero gets those with 1 in its place.
            let [factors, is_zero] = b.apart_from_zeros(x)?;
            let counting = Cumulative { x: is_zero, axis, reduction: Reduction::Sum, exclusive: true, reverse };
            let zeros_before = b.add(counting, x.ty, &x.shape)?;
            let mended = b.map([x, &factors, &zeros_before], |[x, factor, zeros]| zeros.equals(0).select(factor, x))?;
            let products = b.add(Cumulative { x: mended, ..running.clone() }, x.ty, &x.shape)?;
            let [plain, at_zero] =
                [y, &products].map(|y| b.map([g, y], |[g, y]| g * y).and_then(|terms| backwards(b, terms)));
            b.map([&plain?, &at_zero?, x, &factors, &zeros_before], |[plain, at_zero, x, factor, zeros]| {
                zeros.equals(0).select(x.equals(0).select(at_zero, plain / factor), 0)
            })
        })
    }

    pub(super) fn softmax_rule(&mut self, Softmax { x, log }: &Softmax, y: &Tensor, g: &Tensor) -> Result<()> {
        self.add_to(x, |b| {
            let terms = if *log { g.clone() } else { b.map([g, y], |[g, y]| scaled(g, y))? };
            let total = b.reduce(&terms, Reduction::Sum, &[x.rank()])?;
            b.map([g, y, &total], |[g, y, total]| if *log { g - scaled(total, y.exp()) } else { scaled(g - total, y) })
        })
    }

    pub(super) fn norm_rule(&mut self, Norm { x, scale, bias, epsilon, centred }: &Norm, g: &Tensor) -> Result<()> {
        let (last, outer): (_, Vec<usize>) = (x.rank(), (1..x.rank()).collect());
        let mean = if *centred { self.mean(x, &[last - 1])? } else { self.scalar(x.ty, 0) };
        let squares = self.map([x, &mean], |[x, mean]| (x - mean) * (x - mean))?;
        let variance = self.mean(&squares, &[last - 1])?;
        let factor = self.map([&variance], |[variance]| 1.0 / (variance + *epsilon).sqrt())?;
        let normal = self.map([x, &mean, &factor], |[x, mean, factor]| (x - mean) * factor)?;
        let by_column =
            |b: &mut Self, terms: &Tensor| Ok(b.reduce(terms, Reduction::Sum, &outer)?.permuted(&[0, last]));
        if let Some(bias) = bias {
            self.add_to(bias, |b| by_column(b, g))?;
        }
        let mut g = g.clone();
        if let Some(scale) = scale {
            self.add_to(scale, |b| {
                b.map([&g, &normal], |[g, normal]| g * normal).and_then(|terms| by_column(b, &terms))
            })?;
            g = self.map([&g, scale], |[g, scale]| g * scale)?;
        }
        self.add_to(x, |b| {
            let shift = if *centred { b.mean(&g, &[last])? } else { b.scalar(x.ty, 0) };
            let products = b.map([&g, &normal], |[g, normal]| scaled(g, normal))?;
            let overlap = b.mean(&products, &[last])?;
            b.map([&g, &shift, &normal, &overlap, &factor], |[g, shift, normal, overlap, factor]| {
                scaled(g - shift - scaled(overlap, normal), factor)
            })
        })
    }

    /// The transpose of a transform is the one in the other direction, but for a factor of the length.
    pub(super) fn dft_rule(&mut self, Dft { x, axis, length, inverse, onesided }: &Dft, g: &Tensor) -> Result<()> {
        let (axis, parts, is_halved) = (axis + 1, x.rank(), *inverse && *onesided);
        self.add_to(x, |b| {
            let mut shape = g.shape.clone();
            (shape[axis], shape[parts]) = (if is_halved { length.div_floor(2) + 1 } else { length.clone() }, 2.into());
            let back = Dft { x: g.clone(), axis, length: length.clone(), inverse: !inverse, onesided: is_halved };
            let (spectrum, count) = (b.add(back, g.ty, &shape)?, b.size(g.ty, length)?);
            let mut result = b.map([&spectrum, &count], |[x, count]| if *inverse { x / count } else { x * count })?;
            if is_halved {
                // Each frequency but the two at the ends stands for its mirror image too.
                let frequencies = b.iota(&shape[axis])?.along(axis, shape.len());
                result = b.map([&result, &frequencies, &count], |[x, frequency, count]| {
                    let twice = frequency.cast(x.ty()) * 2.0;
                    (twice.equals(0) | twice.equals(count)).select(x, x * 2.0)
                })?;
            }
            let (size, kept): (_, Dim) = (&x.shape[axis - 1], shape[axis].min(&x.shape[axis - 1]));
            let result = result.sliced(parts, 0, &x.shape[parts - 1]).sliced(axis, 0, &kept);
            let unread = b.filled(g.ty, &result.sliced(axis, 0, size - kept).shape, 0);
            let whole = b.concat(&[result, unread], axis)?;
            b.reshape(&whole, &whole.sliced(axis, 0, size).shape)
        })
    }
}
