//! Matrix multiplication and convolution.

use sofie_base::packing::bf16;
use sofie_base::packing::dynamic_int8::block_len;
use sofie_base::reference::conv::{convolve, convolve_f64, convolve_transposed};
use sofie_base::reference::copy::copy;
use sofie_base::reference::matmul::{matmul, matmul_f64};
use sofie_base::reference::quantize::{round_activations, round_weights};
use sofie_base::{ElementType, Strided};

use super::Evaluator;
use super::numbers::Wide;
use super::window::channels_last;
use crate::ir::{Category, Conv, MatMul, Operand, Precision, Quantization, Tensor};
use crate::{Result, fallible};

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

    pub(super) fn matmul(&mut self, MatMul { a, b, bias, accumulator, precision }: &MatMul, y: &Tensor) -> Result<()> {
        let ([m, k], [n]) = (self.last_sizes(&a.values)?, self.last_sizes(y)?);
        if !has_exact_floats([a, b], *accumulator, k) {
            let mut sums = self.zeros::<i128>(y)?;
            matmul(
                [m, k, n],
                &self.dequantized(a, &Tensor::clone)?,
                &self.dequantized(b, &Tensor::transposed)?,
                &mut sums,
            );
            return self.write_biased(y, sums, bias.as_ref());
        }
        let (mut rows, mut columns) = (self.dequantized(a, &Tensor::clone)?, self.dequantized(b, &Tensor::transposed)?);
        round_factors(*precision, [&mut rows, &mut columns], [[k, block_len(k)]; 2])?;
        let mut sums = self.zeros(y)?;
        matmul_f64([m, k, n], &rows, &columns, &mut sums);
        self.write_biased(y, sums, bias.as_ref())
    }

    pub(super) fn conv(&mut self, conv: &Conv, y: &Tensor) -> Result<()> {
        let Conv { x, weights, bias, geometry, accumulator, precision } = conv;
        // The reference takes `[kernel…, groups, filters, channels]`.
        let by_tap = |weights: &Tensor| {
            let grouped =
                weights.unflattened(0, &[geometry.groups.into(), weights.shape[0].div_floor(geometry.groups)]);
            let grouped = if geometry.transposed { grouped.swapped(1, 2) } else { grouped };
            grouped.permuted(&(3..grouped.rank()).chain(0..3).collect::<Vec<_>>())
        };
        let (under, positions) = if geometry.transposed { (y, &x.values) } else { (&x.values, y) };
        let axes = self.axes(&geometry.windows, &under.shape[2..], &positions.shape[2..])?;
        let sizes @ [groups, filters, channels] = self.last_sizes(&by_tap(&weights.values))?;
        let terms = self.count(&weights.values)? / (groups * filters).max(1);
        if !has_exact_floats([x, weights], *accumulator, terms) {
            let (mut sums, function) =
                (self.zeros::<i128>(y)?, if geometry.transposed { convolve_transposed } else { convolve });
            function(
                &axes,
                sizes,
                &self.dequantized(x, &channels_last)?,
                &self.dequantized(weights, &by_tap)?,
                &mut sums,
            )?;
            return self.write_biased(&channels_last(y), sums, bias.as_ref());
        }
        let (mut images, mut taps) = (self.dequantized(x, &channels_last)?, self.dequantized(weights, &by_tap)?);
        if *precision != Precision::Full {
            // A pointwise layer is a matmul with a row for each pixel. Any other has parameters for each image.
            let image = images.len() / self.size(&y.shape[0])?.max(1);
            let blocks =
                if geometry.is_pointwise() { [[terms, block_len(terms)]; 2] } else { [[image; 2], [terms; 2]] };
            let count = terms / channels.max(1);
            let mut by_filter = swapped(&taps, [count, groups * filters, channels])?;
            round_factors(*precision, [&mut images, &mut by_filter], blocks)?;
            taps = swapped(&by_filter, [groups * filters, count, channels])?;
        }
        let (mut sums, function) =
            (self.zeros(y)?, if geometry.transposed { convolve_transposed } else { convolve_f64 });
        function(&axes, sizes, &images, &taps, &mut sums)?;
        self.write_biased(&channels_last(y), sums, bias.as_ref())
    }
}

/// Whether sums of so many terms can be formed in `f64`: those of floats, and those of bytes that cannot wrap around.
fn has_exact_floats(operands: [&Operand; 2], accumulator: ElementType, terms: usize) -> bool {
    let are_bytes = operands.iter().all(|operand| operand.quantization.is_some() && operand.values.ty.size() == 1);
    accumulator.is_float() || are_bytes && terms <= i32::MAX as usize / (255 * 255)
}

/// A tensor of three axes with the first two swapped.
fn swapped(x: &[f64], [outer, inner, run]: [usize; 3]) -> Result<Vec<f64>> {
    let mut y = fallible::zeros(x.len())?;
    copy(&[inner, outer, run], Strided::new(x, 0, &[run as isize, (inner * run) as isize, 1]), &mut y);
    Ok(y)
}

/// Rounds activations and weights as a kernel of that precision does. `blocks` has, for each, the length of its rows,
/// and that of the parts of a row that share a scale. A kernel may keep more bits.
fn round_factors(precision: Precision, factors: [&mut [f64]; 2], blocks: [[usize; 2]; 2]) -> Result<()> {
    if precision == Precision::Full {
        return Ok(());
    }
    for ((numbers, [row, block]), are_weights) in factors.into_iter().zip(blocks).zip([false, true]) {
        let (mut floats, mut bytes) = (fallible::zeros::<f32>(block)?, fallible::zeros(block)?);
        for numbers in numbers.chunks_mut(row.max(1)).flat_map(|row| row.chunks_mut(block.max(1))) {
            let floats = &mut floats[..numbers.len()];
            floats.iter_mut().zip(&*numbers).for_each(|(float, &number)| *float = number as f32);
            match precision {
                Precision::Int8 if are_weights => round_weights(floats, &mut bytes),
                Precision::Int8 => round_activations(floats),
                _ => floats.iter_mut().for_each(|float| *float = bf16::rounded(*float)),
            }
            numbers.iter_mut().zip(floats).for_each(|(number, float)| *number = f64::from(*float));
        }
    }
    Ok(())
}
