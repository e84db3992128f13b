//! Pooling, and the long tail of what slides a window over an image.

use sofie_base::reference::conv::sample_displaced;
use sofie_base::reference::im2col::col2im;
use sofie_base::reference::pool;
use sofie_base::reference::window::Axis;

use super::Evaluator;
use super::numbers::Wide;
use crate::fallible::joined;
use crate::ir::{Col2Im, DeformedTaps, MaxPoolIndices, MaxUnpool, Pool, Pooling, SpreadToMaxima, Tensor, Window};
use crate::{Dim, Result};

/// `[batch, channels, spatial…]` as the references take it.
pub(super) fn channels_last(x: &Tensor) -> Tensor {
    x.moved(1, x.rank() - 1)
}

impl Evaluator<'_> {
    /// An axis for each window, with the spatial sizes that it leads from and to.
    pub(super) fn axes(&self, windows: &[Window], inputs: &[Dim], outputs: &[Dim]) -> Result<Vec<Axis>> {
        let mut axes = Vec::new();
        for (Window { kernel, stride, dilation, pads }, (input, output)) in
            windows.iter().zip(inputs.iter().zip(outputs))
        {
            let axis = Axis::new(self.size(input)?, self.size(output)?, self.size(kernel)?, self.signed(&pads[0])?);
            axes.push(axis.stride(*stride).dilation(*dilation));
        }
        axes.iter().try_for_each(Axis::check)?;
        Ok(axes)
    }

    pub(super) fn pool<T: Wide>(&mut self, Pool { x, windows, pooling }: &Pool, y: &Tensor) -> Result<()> {
        let (axes, channels) = (self.axes(windows, &x.shape[2..], &y.shape[2..])?, self.size(&x.shape[1])?);
        let (x, mut results) = (self.numbers::<T>(&channels_last(x))?, self.zeros(y)?);
        match pooling {
            Pooling::Max => {
                pool::max(&axes, channels, &x, &mut results)?;
                T::saturate(&mut results, y.ty);
            }
            Pooling::Sum => pool::sum(&axes, channels, &x, &mut results)?,
            Pooling::Mean => pool::mean(&axes, channels, None, &x, &mut results)?,
            Pooling::PaddedMean => {
                let after: Vec<isize> =
                    windows.iter().map(|window| self.signed(&window.pads[1])).collect::<Result<_>>()?;
                pool::mean(&axes, channels, Some(&after), &x, &mut results)?;
            }
        }
        self.write_numbers(&channels_last(y), results)
    }

    pub(super) fn max_pool_indices<T: Wide>(&mut self, op: &MaxPoolIndices, y: &Tensor) -> Result<()> {
        let (axes, mut indices) = (self.axes(&op.windows, &op.x.shape[2..], &y.shape[2..])?, self.zeros(y)?);
        pool::arg_max(&axes, op.column_major, &self.numbers::<T>(&op.x)?, &mut indices)?;
        self.write(y, indices)
    }

    pub(super) fn spread_to_maxima(
        &mut self,
        SpreadToMaxima { x, amounts, windows }: &SpreadToMaxima,
        y: &Tensor,
    ) -> Result<()> {
        let last = x.rank() - 1;
        let (axes, mut sums) =
            (self.axes(windows, &x.shape[1..last], &amounts.shape[2..=last])?, self.zeros::<f64>(y)?);
        pool::spread_to_maxima(
            &axes,
            self.size(&x.shape[last])?,
            &self.numbers(x)?,
            &self.numbers(amounts)?,
            &mut sums,
        )?;
        self.write_numbers(y, sums)
    }

    pub(super) fn max_unpool(
        &mut self,
        MaxUnpool { x, indices, windows, covered }: &MaxUnpool,
        y: &Tensor,
    ) -> Result<()> {
        let (axes, sizes) = (self.axes(windows, covered, &x.shape[2..])?, self.sizes(&y.shape[2..])?);
        // A zero stands before the elements, for the places that no index names.
        let source = joined(&[&[0; 16][..x.ty.size()], &self.bytes(x)?])?;
        let (mut from, mut to) = (self.positions(x)?, self.zeros(y)?);
        from.iter_mut().for_each(|position| *position += 1);
        pool::unpool(&axes, &sizes, &from, &self.elements(indices)?, &mut to)?;
        self.write_gathered(y, &source, &to)
    }

    pub(super) fn col2im<T: Wide>(&mut self, Col2Im { x, windows, positions }: &Col2Im, y: &Tensor) -> Result<()> {
        let mut image = self.zeros::<T>(y)?;
        col2im(&self.numbers(x)?, &self.axes(windows, &y.shape[2..], positions)?, &mut image);
        self.write_numbers(y, image)
    }

    pub(super) fn deformed_taps(&mut self, op: &DeformedTaps, y: &Tensor) -> Result<()> {
        let (axes, [channels]) =
            (self.axes(&op.windows, &op.image.shape[1..], &y.shape[1..])?, self.last_sizes(&op.image)?);
        let (image, offsets) = (self.numbers::<f64>(&op.image)?, self.numbers(&op.offsets)?);
        let (mask, mut samples) = (self.optional_numbers(op.mask.as_ref())?, self.zeros(y)?);
        sample_displaced(&axes, [channels, op.offset_groups], &image, &offsets, mask.as_deref(), &mut samples)?;
        self.write_numbers(y, samples)
    }
}
