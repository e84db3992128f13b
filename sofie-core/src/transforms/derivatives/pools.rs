//! The derivatives of pools.

use sofie_base::ElementType::I64;

use super::backward::Backward;
use super::views::after_directions;
use crate::ir::{ConvGeometry, MaxPoolIndices, Pool, Pooling, Tensor, inverse};
use crate::{Dim, Result};

/// The most taps of a window that one formula compares.
const MOST_COMPARED: i64 = 9;

impl Backward<'_> {
    pub(super) fn pool_rule(&mut self, pool: &Pool, y: &Tensor, g: &Tensor) -> Result<()> {
        let Pool { x, windows, pooling } = pool;
        let is_tiled = windows.iter().zip(&x.shape[2..]).zip(&y.shape[2..]).all(|((window, size), positions)| {
            let is_patch = window.kernel.is(window.stride as i64) && window.dilation == 1;
            is_patch && window.pads.iter().all(|pad| pad.is(0)) && *size == positions * window.stride
        });
        let taps: Dim = windows.iter().map(|window| &window.kernel).product();
        self.add_to(x, |b| match pooling {
            _ if is_tiled && (*pooling != Pooling::Max || taps.is_at_most(MOST_COMPARED)) => b.tiled(pool, y, g),
            Pooling::Max => {
                let indices = b.add(
                    MaxPoolIndices { x: x.clone(), windows: windows.clone(), column_major: false },
                    I64,
                    &y.shape,
                )?;
                let g = b.map([g, &indices], |[g, index]| index.ge(0).select(g, 0))?;
                let (zeros, shape) = (b.zeros_for(x), b.with_directions(&x.shape));
                let zeros = b.flatten(&zeros, 1..zeros.rank())?;
                let sums = b.added_along(&zeros, 1, &indices, &g)?;
                b.reshape(&sums, &shape)
            }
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

    /// The cotangent of the input of a pool whose windows tile it, by maps alone. They work on channels-last images, in
    /// which each spatial axis is split into the window's position and its tap.
    fn tiled(&mut self, Pool { x, windows, pooling }: &Pool, y: &Tensor, g: &Tensor) -> Result<Tensor> {
        let order: Vec<usize> = [0].into_iter().chain(2..x.rank()).chain([1]).collect();
        let (mut tiles, mut peaks, mut g) =
            (x.permuted(&order), y.permuted(&order), g.permuted(&after_directions(&order)));
        for (at, window) in windows.iter().enumerate() {
            tiles = tiles.unflattened(2 * at + 1, &[y.shape[at + 2].clone(), window.kernel.clone()]);
            (peaks, g) = (peaks.unsqueezed(2 * at + 2), g.unsqueezed(2 * at + 3));
        }
        let count = windows.iter().map(|window| window.stride).product::<usize>();
        let spread = match pooling {
            Pooling::Sum => g,
            Pooling::Mean | Pooling::PaddedMean => self.map([&g], |[g]| g / count as f64)?,
            Pooling::Max => {
                let mut taps = vec![tiles.clone()];
                for (at, window) in windows.iter().enumerate() {
                    taps = taps
                        .iter()
                        .flat_map(|tile| (0..window.stride).map(move |tap| tile.sliced(2 * at + 2, tap, 1)))
                        .collect();
                }
                taps[count - 1] = peaks;
                let first = self.map_all(&taps, |all| {
                    let (peak, earlier) = (all[count - 1], all[..count - 1].iter().enumerate().rev());
                    earlier.fold(peak.like(count as i64 - 1), |later, (at, tap)| {
                        tap.equals(peak).select(peak.like(at as i64), later)
                    })
                })?;
                let is_tap = |axis: usize| axis > 0 && axis.is_multiple_of(2);
                let shape = Vec::from_iter(
                    (0..tiles.rank()).map(|axis| if is_tap(axis) { tiles.shape[axis].clone() } else { Dim::ONE }),
                );
                let numbers = self.numbers(g.ty, 0..count as i64).unflattened(0, &shape);
                let numbers = self.literal(numbers);
                self.map([&g, &first, &numbers], |[g, first, tap]| first.equals(tap).select(g, 0))?
            }
        };
        let [split, joined] = [&tiles, &x.permuted(&order)].map(|x| self.with_directions(&x.shape));
        Ok(self.reshape(&spread.broadcast(&split), &joined)?.permuted(&after_directions(&inverse(&order))))
    }
}
