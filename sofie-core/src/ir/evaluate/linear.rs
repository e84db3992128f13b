//! Matrix multiplication and convolution.

use sofie_base::reference::conv::{convolve, convolve_transposed};
use sofie_base::reference::matmul::matmul;

use super::Evaluator;
use super::numbers::Wide;
use super::window::channels_last;
use crate::Result;
use crate::ir::{Conv, MatMul, Operand, Quantization, Tensor};

impl Evaluator<'_> {
    /// The numbers that a view of `operand` stands for. Blocks of quantised values must lie along its last axis.
    fn dequantized<T: Wide>(&self, operand: &Operand, view: &dyn Fn(&Tensor) -> Tensor) -> Result<Vec<T>> {
        let values = view(&operand.values);
        let mut numbers = self.numbers::<T>(&values)?;
        if let Some(Quantization { zero, scale, block, .. }) = &operand.quantization {
            let (zero, scale) = (view(zero), scale.as_ref().map(view));
            let ([width], [blocks]) = (self.last_sizes(&values)?, self.last_sizes(&zero)?);
            let (zeros, scales) = (self.numbers::<T>(&zero)?, self.optional_numbers::<T>(scale.as_ref())?);
            for (at, number) in numbers.iter_mut().enumerate() {
                let own = at / width * blocks + at % width / block.unwrap_or(1);
                *number = number.minus(zeros[own]).times(scales.as_ref().map_or(T::ONE, |scales| scales[own]));
            }
        }
        Ok(numbers)
    }

    /// Writes `sums` plus the bias, which lies along the last axis of `y`.
    fn write_biased<T: Wide>(&mut self, y: &Tensor, mut sums: Vec<T>, bias: Option<&Tensor>) -> Result<()> {
        if let Some(bias) = self.optional_numbers::<T>(bias)? {
            sums.iter_mut().zip(bias.iter().cycle()).for_each(|(sum, &bias)| *sum = sum.plus(bias));
        }
        self.write_numbers(y, sums)
    }

    pub(super) fn matmul<T: Wide>(&mut self, MatMul { a, b, bias, .. }: &MatMul, y: &Tensor) -> Result<()> {
        let ([m, k], [n], mut sums) = (self.last_sizes(&a.values)?, self.last_sizes(y)?, self.zeros::<T>(y)?);
        matmul([m, k, n], &self.dequantized(a, &Tensor::clone)?, &self.dequantized(b, &Tensor::transposed)?, &mut sums);
        self.write_biased(y, sums, bias.as_ref())
    }

    pub(super) fn conv<T: Wide>(&mut self, Conv { x, weights, bias, geometry, .. }: &Conv, y: &Tensor) -> Result<()> {
        // The reference takes `[kernel…, groups, filters, channels]`.
        let by_tap = |weights: &Tensor| {
            let grouped =
                weights.unflattened(0, &[geometry.groups.into(), weights.shape[0].div_floor(geometry.groups)]);
            let grouped = if geometry.transposed { grouped.swapped(1, 2) } else { grouped };
            grouped.permuted(&(3..grouped.rank()).chain(0..3).collect::<Vec<_>>())
        };
        let (under, positions) = if geometry.transposed { (y, &x.values) } else { (&x.values, y) };
        let axes = self.axes(&geometry.windows, &under.shape[2..], &positions.shape[2..])?;
        let (sizes, mut sums) = (self.last_sizes(&by_tap(&weights.values))?, self.zeros::<T>(y)?);
        let function = if geometry.transposed { convolve_transposed } else { convolve };
        function(&axes, sizes, &self.dequantized(x, &channels_last)?, &self.dequantized(weights, &by_tap)?, &mut sums)?;
        self.write_biased(&channels_last(y), sums, bias.as_ref())
    }
}
