//! The derivatives of pools.

use sofie_base::ElementType::I64;

use super::backward::Backward;
use super::views::after_directions;
use crate::ir::{ConvGeometry, MaxPoolIndices, Pool, Pooling, SpreadToMaxima, Tensor, inverse};
use crate::{Dim, Result};

impl Backward<'_> {
    pub(super) fn pool_rule(&mut self, pool: &Pool, y: &Tensor, g: &Tensor) -> Result<()> {
        let Pool { x, windows, pooling } = pool;
        let is_tiled = windows.iter().zip(&x.shape[2..]).zip(&y.shape[2..]).all(|((window, size), positions)| {
            let is_patch = window.kernel.is(window.stride as i64) && window.dilation == 1;
            is_patch && window.pads.iter().all(|pad| pad.is(0)) && *size == positions * window.stride
        });
        self.add_to(x, |b| match pooling {
            Pooling::Max => {
                let (x, last) = (b.cast(x, g.ty)?, x.rank() - 1);
                let (x, amounts) = (x.moved(1, last), g.moved(2, last + 1));
                let shape = b.with_directions(&x.shape);
                Ok(b.add(SpreadToMaxima { x, amounts, windows: windows.clone() }, g.ty, &shape)?.moved(last + 1, 2))
            }
            _ if is_tiled => b.tiled(pool, y, g),
            _ => {
                let (plane, result) = (x.sliced(0, 0, 1).sliced(1, 0, 1), y.sliced(0, 0, 1).sliced(1, 0, 1));
                let ones = b.filled(g.ty, &plane.shape, 1);
                let [pooled, counts] = [*pooling, Pooling::Sum].map(|pooling| {
                    b.add(Pool { x: ones.clone(), windows: windows.clone(), pooling }, g.ty, &result.shape)
                });
                let weight = b.map([&pooled?, &counts?], |[pooled, count]| count.gt(0).select(pooled / count, 0))?;
                let g = b.map([g, &weight], |[g, weight]| g * weight)?;
                // Channels of an open number become images of one channel.
                let groups = x.shape[1].to_usize().unwrap_or(1);
                let grouped =
                    |x: &Tensor| [&[&x.shape[0] * x.shape[1].div_floor(groups), groups.into()], &x.shape[2..]].concat();
                let [shape, whole] = [grouped(y), x.shape.clone()].map(|shape| b.with_directions(&shape));
                let (g, like) = (b.reshape(&g, &shape)?, Tensor::dense(x.value, x.ty, &grouped(x)));
                let kernel =
                    [groups.into(), Dim::ONE].into_iter().chain(windows.iter().map(|window| window.kernel.clone()));
                let weights = b.filled(g.ty, &Vec::from_iter(kernel), 1);
                let spread = b.convolved_back(&g, &weights, &ConvGeometry::new(windows.clone(), groups), &like)?;
                b.reshape(&spread, &whole)
            }
        })
    }

    /// The cotangent of the input of a sum or a mean whose windows tile it, as a broadcast. That is of channels-last images,
    /// in which each spatial axis is split into the window's position and its tap.
    fn tiled(&mut self, Pool { x, windows, pooling }: &Pool, y: &Tensor, g: &Tensor) -> Result<Tensor> {
        let order: Vec<usize> = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
        let (mut tiles, mut g) = (x.permuted(&order), g.permuted(&after_directions(&order)));
        for (at, window) in windows.iter().enumerate() {
            tiles = tiles.unflattened(2 * at + 1, &[y.shape[at + 2].clone(), window.kernel.clone()]);
            g = g.unsqueezed(2 * at + 3);
        }
        let count = windows.iter().map(|window| window.stride).product::<usize>();
        let spread = if *pooling == Pooling::Sum { g } else { self.map([&g], |[g]| g / count as f64)? };
        let [split, joined] = [&tiles, &x.permuted(&order)].map(|x| self.with_directions(&x.shape));
        Ok(self.reshape(&spread.broadcast(&split), &joined)?.permuted(&after_directions(&inverse(&order))))
    }

    /// Each amount gets the cotangent of the place that it has gone to.
    pub(super) fn spread_rule(
        &mut self,
        SpreadToMaxima { x, amounts, windows }: &SpreadToMaxima,
        g: &Tensor,
    ) -> Result<()> {
        self.add_to(amounts, |b| {
            let last = x.rank() - 1;
            let (x, g) = (x.moved(last, 1), g.moved(last + 2, 3));
            let search = MaxPoolIndices { x, windows: windows.clone(), column_major: false };
            let indices = b.add(search, I64, &amounts.moved(last + 1, 2).shape[1..])?;
            let flat = b.flatten(&g, 2..g.rank())?;
            let found = b.gather(&flat, 2, &indices)?;
            // A window of nothing but padding has the index -1.
            Ok(b.map([&found, &indices], |[g, index]| index.ge(0).select(g, 0))?.moved(3, last + 2))
        })
    }
}
