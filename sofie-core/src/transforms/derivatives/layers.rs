//! The derivatives of matmuls, convolutions and attention.

use sofie_base::ElementType::{self, I64};

use super::backward::Backward;
use crate::ir::builder::Builder;
use crate::ir::{Attention, Band, Conv, ConvGeometry, MatMul, Operand, Reduction, Tensor, Window};
use crate::{Dim, Result};

impl Backward<'_> {
    pub(super) fn matmul_rule(&mut self, MatMul { a, b: weights, bias, .. }: &MatMul, g: &Tensor) -> Result<()> {
        if let Some(bias) = bias {
            let outer: Vec<usize> = (1..g.rank() - 1).collect();
            self.add_to(bias, |b| Ok(b.reduce(g, Reduction::Sum, &outer)?.permuted(&[0, g.rank() - 1])))?;
        }
        self.add_to(&a.values, |b| floats_of(b, weights, g.ty).and_then(|weights| b.matmul(g, &weights.transposed())))?;
        self.add_to(&weights.values, |b| floats_of(b, a, g.ty).and_then(|a| b.matmul(&a.transposed(), g)))
    }

    pub(super) fn conv_rule(&mut self, Conv { x, weights, bias, geometry, .. }: &Conv, g: &Tensor) -> Result<()> {
        if let Some(bias) = bias {
            let others: Vec<usize> = [1].into_iter().chain(3..g.rank()).collect();
            self.add_to(bias, |b| Ok(b.reduce(g, Reduction::Sum, &others)?.permuted(&[0, 2])))?;
        }
        self.add_to(&x.values, |b| {
            let weights = floats_of(b, weights, g.ty)?;
            b.convolved_back(g, &weights, geometry, &x.values)
        })?;
        self.add_to(&weights.values, |b| {
            let x = floats_of(b, x, g.ty)?.repeated(0, &b.directions);
            let (image, positions) = if geometry.transposed { (g, &x) } else { (&x, g) };
            let [directions, batch, groups] = [g.shape[0].clone(), g.shape[1].clone(), geometry.groups.into()];
            let ([_, _, terms], count) = (weights.values.around(0), positions.around(2)[2].clone());
            let columns = taps_of(b, image, &geometry.windows, &positions.shape[3..])?;
            let columns =
                b.reshape(&columns, &[directions.clone(), batch.clone(), groups.clone(), terms, count.clone()])?;
            let rows = b.reshape(
                positions,
                &[directions, batch, groups.clone(), positions.shape[2].div_floor(groups), count],
            )?;
            let products = b.matmul(&rows, &columns.transposed())?;
            let (sums, shape) = (b.reduce(&products, Reduction::Sum, &[1])?, b.with_directions(&weights.values.shape));
            b.reshape(&sums, &shape)
        })
    }

    /// The cotangent of the input `x` of a convolution: the transposed one, or the ordinary one if it is transposed.
    pub(super) fn convolved_back(
        &mut self,
        g: &Tensor,
        weights: &Tensor,
        geometry: &ConvGeometry,
        x: &Tensor,
    ) -> Result<Tensor> {
        let mut back = ConvGeometry { transposed: !geometry.transposed, ..geometry.clone() };
        for ((window, positions), size) in back.windows.iter_mut().zip(&g.shape[3..]).zip(&x.shape[2..]) {
            // The last window need not end where the padding does.
            if back.transposed {
                window.pads[1] = &window.pads[1] + window.covered(positions) - size;
            }
        }
        let images = self.flatten(g, 0..2)?;
        let (y, shape) = (self.conv(&images, weights, None, back)?, self.with_directions(&x.shape));
        let y = Tensor { shape: [&y.shape[..1], &x.shape[1..]].concat(), ..y };
        Ok(y.unflattened(0, &shape[..2]))
    }

    /// The weights are computed again, as a whole matrix.
    pub(super) fn attention_rule(&mut self, attention: &Attention, g: &Tensor) -> Result<()> {
        let Attention { queries, keys, values, mask, scale, band, mask_replaces, nan_to_zero, .. } = attention;
        self.as_if_built_by(g, |b| {
            let products = b.matmul(queries, &keys.transposed())?;
            let (mut scores, last) = (b.map([&products], |[x]| x * *scale)?, products.rank() - 1);
            if let Some(mask) = mask {
                scores =
                    b.map(
                        [&scores, mask],
                        |[x, mask]| if *mask_replaces { mask.equals(0).select(x, mask) } else { x + mask },
                    )?;
            }
            for (bound, is_lowest) in [(&band.lowest, true), (&band.highest, false)] {
                let Some(bound) = bound else { continue };
                let (query, key) = (b.iota(&scores.shape[last - 1])?.unsqueezed(1), b.iota(&scores.shape[last])?);
                let bound = b.size(I64, bound)?;
                let sees = b.map([&query, &key, &bound], |[query, key, bound]| {
                    if is_lowest { bound.le(key - query) } else { bound.ge(key - query) }
                })?;
                scores = b.map([&scores, &sees], |[x, sees]| sees.select(x, f64::NEG_INFINITY))?;
            }
            if !nan_to_zero {
                let mut weights = b.softmax(&scores, last, false)?;
                // A query that sees no key gives NaN, which the model may discard afterwards.
                if mask.is_some() || *band != Band::default() {
                    weights = b.map([&weights], |[x]| x.equals(x).select(x, 0))?;
                }
                return b.matmul(&weights, values);
            }
            let peaks = b.reduce(&scores, Reduction::Max, &[last])?;
            let or_zero =
                |b: &mut Builder, x: &Tensor| b.map([x, &peaks], |[x, peak]| peak.gt(f64::NEG_INFINITY).select(x, 0));
            let scores = or_zero(b, &scores)?;
            let weights = b.softmax(&scores, last, false)?;
            let weights = or_zero(b, &weights)?;
            b.matmul(&weights, values)
        })
    }
}

/// The numbers that an operand stands for.
fn floats_of(b: &mut Builder, Operand { values, quantization }: &Operand, ty: ElementType) -> Result<Tensor> {
    let Some(quantization) = quantization else { return b.cast(values, ty) };
    let mut tensors: Vec<Tensor> =
        [values, &quantization.zero].into_iter().chain(&quantization.scale).cloned().collect();
    if let Some(block) = quantization.block {
        let rows = b.iota(&values.shape[0])?;
        let blocks = b.map([&rows], |[row]| row / block as i64)?;
        for parameter in &mut tensors[1..] {
            *parameter = b.gather(parameter, 0, &blocks)?;
        }
    }
    b.map_all(&tensors, |all| {
        all.get(2).into_iter().fold(all[0].cast(ty) - all[1].cast(ty), |steps, scale| steps * scale.cast(ty))
    })
}

/// What windows over the last axes of `image` read at so many positions, as `[…, taps…, positions…]`. Padding is zeros.
pub(super) fn taps_of(b: &mut Builder, image: &Tensor, windows: &[Window], positions: &[Dim]) -> Result<Tensor> {
    let (first, mut padded) = (image.rank() - windows.len(), image.clone());
    for (axis, window) in (first..).zip(windows) {
        let [before, after] =
            window.pads.each_ref().map(|pad| b.filled(image.ty, &padded.sliced(axis, 0, pad.max(0)).shape, 0));
        padded = b.concat(&[before, padded, after], axis)?;
    }
    let mut taps = padded.clone();
    for ((axis, window), count) in (first..).zip(windows).zip(positions) {
        taps = taps.stepped(axis, (-&window.pads[0]).max(0), &window.kernel, window.dilation);
        taps.shape.push(count.clone());
        taps.strides.push(&padded.strides[axis] * window.stride);
    }
    Ok(taps)
}
