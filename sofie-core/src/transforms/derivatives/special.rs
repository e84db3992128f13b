//! The derivatives that the long tail has.

use std::f64::consts::TAU;

use sofie_base::ElementType::I64;

use super::backward::{Backward, no_derivative};
use super::layers::taps_of;
use crate::Result;
use crate::ir::fields::Operation;
use crate::ir::{Inverse, MaxUnpool, Reduction, Special, Tensor, WriteCache};

impl Backward<'_> {
    pub(super) fn special_rule(&mut self, special: &Special, y: &Tensor, g: &Tensor) -> Result<()> {
        match special {
            Special::Determinant(op) => self.add_to(&op.x, |b| {
                let (inverse, rank) = (b.add(Inverse { x: op.x.clone() }, op.x.ty, &op.x.shape)?, g.rank());
                let scaled = b.map([g, y], |[g, y]| g * y)?.unsqueezed(rank).unsqueezed(rank);
                b.map([&scaled, &inverse.transposed()], |[scaled, inverse]| scaled * inverse)
            }),
            Special::Inverse(op) => self.add_to(&op.x, |b| {
                let left = b.matmul(&y.transposed(), g)?;
                let both = b.matmul(&left, &y.transposed())?;
                b.map([&both], |[x]| -x)
            }),
            Special::Probit(op) => self.add_to(&op.x, |b| b.map([g, y], |[g, y]| g * (y * y * 0.5).exp() * TAU.sqrt())),
            Special::SquaredDistances(op) => self.add_to(&op.x, |b| {
                let (total, vectors) = (b.reduce(g, Reduction::Sum, &[2])?, b.cast(&op.vectors, g.ty)?);
                let pull = b.matmul(g, &vectors)?;
                b.map([&op.x, &total, &pull], |[x, total, pull]| (x * total - pull) * 2.0)
            }),
            Special::Col2Im(op) => self.add_to(&op.x, |b| {
                let (taps, shape) = (taps_of(b, g, &op.windows, &op.positions)?, b.with_directions(&op.x.shape));
                b.reshape(&taps, &shape)
            }),
            Special::MaxUnpool(op) => {
                self.as_moved(&[&op.x], y, g, |numbers| MaxUnpool { x: numbers[0].clone(), ..(**op).clone() }.into())
            }
            Special::WriteCache(op) => self.as_moved(&[&op.cache, &op.new], y, g, |numbers| {
                WriteCache { cache: numbers[0].clone(), new: numbers[1].clone(), ..(**op).clone() }.into()
            }),
            Special::SpreadToMaxima(op) => self.spread_rule(op, g),
            Special::Custom(_) => Err(no_derivative("a custom operator")),
            other => Err(no_derivative(other.name())),
        }
    }

    /// The rule of an operation that only moves elements of `sources`, and writes zeros elsewhere. `on_numbers` gives the
    /// same operation on the elements' numbers, which shows where each has gone.
    fn as_moved(
        &mut self,
        sources: &[&Tensor],
        y: &Tensor,
        g: &Tensor,
        on_numbers: impl FnOnce(&[Tensor]) -> Special,
    ) -> Result<()> {
        self.as_if_built_by(g, |b| {
            let mut parts = vec![b.filled(y.ty, &[1.into()], 0)];
            for source in sources {
                parts.push(b.flatten(source, 0..source.rank())?);
            }
            let all = b.concat(&parts, 0)?;
            let (mut unused, mut numbers) = (b.iota(all.count())?.sliced(0, 1, all.count() - 1), Vec::new());
            for source in sources {
                numbers.push(unused.sliced(0, 0, source.count()).unflattened(0, &source.shape));
                unused = unused.sliced(0, source.count(), unused.count() - source.count());
            }
            let places = b.add(on_numbers(&numbers), I64, &y.shape)?;
            b.gather(&all, 0, &places)
        })
    }
}
