//! The primitives that combine the elements along an axis.

use sofie_base::reference::cumulate::cumulate;
use sofie_base::reference::{fourier, reduction, sort};

use super::Evaluator;
use super::numbers::{Numbers, Wide};
use crate::Result;
use crate::fallible::zeros;
use crate::ir::{ArgReduce, Category, Cumulative, Dft, Norm, Reduce, Reduction, Softmax, Tensor, TopK};

impl Evaluator<'_> {
    pub(super) fn reduce<T: Wide>(&mut self, Reduce { x, reduction }: &Reduce, y: &Tensor) -> Result<()> {
        let mut results = self.zeros::<T>(y)?;
        reduction::reduce(*reduction, &self.numbers(x)?, &self.sizes(&x.shape)?, &self.sizes(&y.shape)?, &mut results);
        if matches!(reduction, Reduction::Min | Reduction::Max) {
            T::saturate(&mut results, y.ty);
        }
        self.write_numbers(y, results)
    }

    pub(super) fn arg_reduce(&mut self, ArgReduce { x, axis, largest, last }: &ArgReduce, y: &Tensor) -> Result<()> {
        let (around, mut indices) = (self.around(x, *axis)?, self.zeros(y)?);
        if x.ty.is_float() {
            reduction::arg_extreme(*largest, *last, around, &self.numbers::<f64>(x)?, &mut indices);
        } else {
            reduction::arg_extreme(*largest, *last, around, &self.numbers::<i128>(x)?, &mut indices);
        }
        self.write(y, indices)
    }

    pub(super) fn cumulative<T: Wide>(&mut self, cumulative: &Cumulative, y: &Tensor) -> Result<()> {
        let Cumulative { x, axis, reduction, exclusive, reverse } = cumulative;
        let (start, mut totals) = (exclusive.then(|| reduction.identity()), self.zeros::<T>(y)?);
        let combine = |total, x| reduction.combine(total, x);
        cumulate(&self.numbers(x)?, self.around(x, *axis)?, start, *reverse, combine, &mut totals);
        self.write_numbers(y, totals)
    }

    pub(super) fn top_k(&mut self, TopK { x, largest }: &TopK, outputs: &[Tensor]) -> Result<()> {
        let (bytes, [size], [k]) = (self.bytes(x)?, self.last_sizes(x)?, self.last_sizes(&outputs[0])?);
        let keys = Numbers::read(x.ty, &bytes)?.sort_keys(x.ty)?;
        let (mut best, mut indices) = (self.zeros(&outputs[0])?, self.zeros(&outputs[1])?);
        sort::top_k(&keys, [size, k], *largest, &mut best, &mut indices, &mut zeros(sort::top_k_scratch([size, k]))?);
        let mut positions = self.positions(&outputs[0])?;
        positions.iter_mut().zip(&indices).for_each(|(at, &index)| *at = *at / k * size + index as usize);
        self.write_gathered(&outputs[0], &bytes, &positions)?;
        self.write(&outputs[1], indices)
    }

    pub(super) fn softmax(&mut self, Softmax { x, log }: &Softmax, y: &Tensor) -> Result<()> {
        let (function, mut results) =
            (if *log { reduction::log_softmax } else { reduction::softmax }, self.zeros::<f64>(y)?);
        function(self.around(x, x.rank() - 1)?, &self.numbers(x)?, &mut results);
        self.write_numbers(y, results)
    }

    pub(super) fn norm(&mut self, Norm { x, scale, bias, epsilon, centred }: &Norm, y: &Tensor) -> Result<()> {
        let (scale, bias) = (self.optional_numbers(scale.as_ref())?, self.optional_numbers(bias.as_ref())?);
        let norm =
            reduction::Norm { centred: *centred, epsilon: *epsilon, scale: scale.as_deref(), bias: bias.as_deref() };
        let mut results = self.zeros::<f64>(y)?;
        reduction::norm(self.around(x, x.rank() - 1)?, norm, &self.numbers(x)?, &mut results);
        self.write_numbers(y, results)
    }

    pub(super) fn dft(&mut self, Dft { x, axis, length, inverse, onesided }: &Dft, y: &Tensor) -> Result<()> {
        let ([parts], [_, inputs, inner]) = (self.last_sizes(x)?, self.around(&x.indexed(x.rank() - 1, 0), *axis)?);
        let (length, inverse, onesided) = (self.size(length)?, *inverse, *onesided);
        let (how, mut results) =
            (fourier::Transform { length, inputs, inner, parts, inverse, onesided }, self.zeros(y)?);
        let mut scratch = zeros::<f64>(fourier::transform_scratch(&how, results.len()))?;
        fourier::transform(&how, &self.numbers(x)?, &mut results, &mut scratch);
        self.write_numbers(y, results)
    }
}
