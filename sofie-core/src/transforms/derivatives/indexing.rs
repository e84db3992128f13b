//! The derivatives of the primitives that move elements. That of a gather is a scatter, and the other way round.

use sofie_base::ElementType::I64;

use super::backward::Backward;
use crate::ir::{Concat, Gather, GatherIndexed, Index, IndexMode, Pad, Reduction, Scatter, Tensor, TopK};
use crate::{Dim, Result};

impl Backward<'_> {
    pub(super) fn concat_rule(&mut self, Concat { parts, axis }: &Concat, g: &Tensor) -> Result<()> {
        let mut start = Dim::ZERO;
        for part in parts {
            self.add_to(part, |_| Ok(g.sliced(axis + 1, &start, &part.shape[*axis])))?;
            start = start + &part.shape[*axis];
        }
        Ok(())
    }

    pub(super) fn gather_rule(&mut self, Gather { x, axis, indices }: &Gather, g: &Tensor) -> Result<()> {
        self.add_to(x, |b| {
            let zeros = b.zeros_for(x);
            b.added_along(&zeros, axis + 1, indices, g)
        })
    }

    /// `total`, with each slice of `slices` added to the one along `axis` that its index names.
    pub(super) fn added_along(
        &mut self,
        total: &Tensor,
        axis: usize,
        indices: &Tensor,
        slices: &Tensor,
    ) -> Result<Tensor> {
        let ([outer, size, inner], count) = (total.around(axis), indices.count());
        let x = self.reshape(total, &[outer.clone(), size, inner.clone()])?;
        let updates = self.reshape(slices, &[outer, count, inner])?;
        let indices = self.flatten(indices, 0..indices.rank())?.along(1, 3).broadcast(&updates.shape);
        let sums = self.scatter(
            &x,
            &Index { indices, mode: IndexMode::Elements { axis: 1 } },
            &updates,
            Some(Reduction::Sum),
        )?;
        self.reshape(&sums, &total.shape)
    }

    pub(super) fn gather_indexed_rule(&mut self, x: &Tensor, index: &Index, g: &Tensor) -> Result<()> {
        self.add_to(x, |b| {
            let (zeros, index) = (b.zeros_for(x), b.for_each_direction(index));
            b.scatter(&zeros, &index, g, Some(Reduction::Sum))
        })
    }

    pub(super) fn top_k_rule(&mut self, TopK { x, .. }: &TopK, indices: &Tensor, g: &Tensor) -> Result<()> {
        self.gather_indexed_rule(
            x,
            &Index { indices: indices.clone(), mode: IndexMode::Elements { axis: x.rank() - 1 } },
            g,
        )
    }

    pub(super) fn pad_rule(&mut self, Pad { x, pads, border }: &Pad, y: &Tensor, g: &Tensor) -> Result<()> {
        self.add_to(x, |b| {
            let mut g = g.clone();
            for (axis, pads) in pads.iter().enumerate().filter(|(_, pads)| !pads.iter().all(|pad| pad.is(0))) {
                let own = Pad { x: b.iota(&x.shape[axis])?, pads: vec![pads.clone()], border: *border };
                let sources = b.add(own, I64, &y.shape[axis..=axis])?;
                let zeros = b.filled(g.ty, &g.sliced(axis + 1, 0, &x.shape[axis]).shape, 0);
                g = b.added_along(&zeros, axis + 1, &sources, &g)?;
            }
            Ok(g)
        })
    }

    pub(super) fn scatter_rule(&mut self, scatter: &Scatter, y: &Tensor, g: &Tensor) -> Result<()> {
        let (index, by_direction) = (&scatter.index, self.for_each_direction(&scatter.index));
        let (x, updates, y) = (self.widen(&scatter.x)?, self.widen(&scatter.updates)?, self.widen(y)?);
        let zeros = self.zeros_for(&updates);
        let named = self.gathered(g, &by_direction, &zeros.shape)?;
        let [of_x, of_updates] = match scatter.reduction {
            None => [self.scatter(g, &by_direction, &zeros, None)?, named],
            Some(Reduction::Sum) => [g.clone(), named],
            Some(Reduction::Min | Reduction::Max) => {
                let extremes = self.gathered(&y, index, &updates.shape)?;
                let [own, others] =
                    [[&x, &y], [&updates, &extremes]].map(|pair| self.map(pair, |[x, y]| x.equals(y).cast(x.ty())));
                let (own, others) = (own?, others?);
                let ties = self.scatter(&own, index, &others, Some(Reduction::Sum))?;
                let named_ties = self.gathered(&ties, index, &updates.shape)?;
                [self.shared_among_ties(g, &own, &ties)?, self.shared_among_ties(&named, &others, &named_ties)?]
            }
            Some(Reduction::Product) => {
                let (own, others) = (self.apart_from_zeros(&x)?, self.apart_from_zeros(&updates)?);
                let product = self.scatter(&own[0], index, &others[0], Some(Reduction::Product))?;
                let zeros = self.scatter(&own[1], index, &others[1], Some(Reduction::Sum))?;
                let at_updates =
                    [self.gathered(&product, index, &updates.shape)?, self.gathered(&zeros, index, &updates.shape)?];
                [
                    self.times_other_factors(g, &own, &[product, zeros])?,
                    self.times_other_factors(&named, &others, &at_updates)?,
                ]
            }
        };
        self.add_to(&scatter.x, |_| Ok(of_x))?;
        self.add_to(&scatter.updates, |_| Ok(of_updates))
    }

    /// Names the same elements of a cotangent.
    fn for_each_direction(&self, Index { indices, mode }: &Index) -> Index {
        let mode = match *mode {
            IndexMode::Elements { axis } => IndexMode::Elements { axis: axis + 1 },
            IndexMode::Slices { batch } => IndexMode::Slices { batch: batch + 1 },
        };
        Index { indices: indices.repeated(0, &self.directions), mode }
    }

    fn gathered(&mut self, x: &Tensor, index: &Index, shape: &[Dim]) -> Result<Tensor> {
        self.add(GatherIndexed { x: x.clone(), index: index.clone() }, x.ty, shape)
    }

    fn scatter(&mut self, x: &Tensor, index: &Index, updates: &Tensor, reduction: Option<Reduction>) -> Result<Tensor> {
        self.add(Scatter { x: x.clone(), index: index.clone(), updates: updates.clone(), reduction }, x.ty, &x.shape)
    }
}
