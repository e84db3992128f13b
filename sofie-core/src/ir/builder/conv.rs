//! Convolution and pooling.

use sofie_base::ElementType::I32;

use super::Builder;
use super::matmul::check_int8;
use crate::ir::{Category, Conv, ConvGeometry, Operand, Pool, Pooling, Precision, Tensor, Window};
use crate::{Dim, Result, ensure};

const DOES_NOT_FIT: &str = "a window that spans {} does not fit an axis of size {}, padding included";

impl Builder {
    /// `x ⋆ weights + bias`. The operands have the same rank, which is two more than there are windows.
    pub fn conv(
        &mut self,
        x: &Tensor,
        weights: &Tensor,
        bias: Option<&Tensor>,
        mut geometry: ConvGeometry,
    ) -> Result<Tensor> {
        ensure!(x.ty == weights.ty, "the input and the weights have different types: {} and {}", x.ty, weights.ty);
        let (ty, (x, shape)) = (x.ty, self.convolved_shape(x, weights, &geometry)?);
        let mut weights = weights.clone();
        if geometry.transposed && geometry.windows.iter().all(|window| window.stride == 1) {
            weights = self.untransposed(&weights, &mut geometry)?;
        }
        let accumulator = ty.widened();
        let mut conv = Conv {
            x: x.into(),
            weights: weights.into(),
            bias: None,
            geometry,
            accumulator,
            precision: Precision::of(ty),
        };
        if let Some(bias) = bias {
            ensure!(bias.ty == ty, "the input and the bias have different types: {ty} and {}", bias.ty);
            let bias = self.expect_shape(bias, &shape[1..2], "the bias")?;
            conv.bias = Some(self.widen(&bias)?);
        }
        let y = self.add(conv, accumulator, &shape)?;
        self.cast(&y, ty)
    }

    /// `(x - zero) ⋆ (weights - zeros)` in `i32`, for operands of 8 bits. `zero` has no axis, and `zeros` has one, for
    /// the filters.
    pub fn int8_conv(
        &mut self,
        [x, zero]: [&Tensor; 2],
        [weights, zeros]: [&Tensor; 2],
        geometry: ConvGeometry,
    ) -> Result<Tensor> {
        [[x, zero], [weights, zeros]].into_iter().try_for_each(check_int8)?;
        let (x, shape) = self.convolved_shape(x, weights, &geometry)?;
        let (zero, zeros) = (zero.broadcast(&x.shape), zeros.along(0, x.rank()).broadcast(&weights.shape));
        let (x, weights) = (Operand::with_zero(x, zero), Operand::with_zero(weights.clone(), zeros));
        self.add(Conv { x, weights, bias: None, geometry, accumulator: I32, precision: Precision::Full }, I32, &shape)
    }

    /// `x` with the channels that the weights demand, and the shape of the result.
    pub fn convolved_shape(&mut self, x: &Tensor, weights: &Tensor, conv: &ConvGeometry) -> Result<(Tensor, Vec<Dim>)> {
        let (groups, all, each) = (&Dim::from(conv.groups), &weights.shape[0], &weights.shape[1]);
        ensure!(conv.groups > 0, "group is 0, but must be positive");
        let message = "the weights have size {} on axis 0, which group {} does not divide";
        self.require(all.modulo(groups).equals(0), message, &[all, groups])?;
        let (per_group, filters) =
            if conv.transposed { (all.div_floor(groups), each * groups) } else { (each.clone(), all.clone()) };
        let mut shape = x.shape.clone();
        shape[1] = &per_group * groups;
        let message = "input has {} channels, but the weights expect {} × group {}";
        self.require(x.shape[1].equals(&shape[1]), message, &[&x.shape[1], &per_group, groups])?;
        let x = self.expect_shape(x, &shape, "the input")?;
        shape[1] = filters;
        for (size, window) in shape[2..].iter_mut().zip(&conv.windows) {
            *size = if conv.transposed { self.covered(window, size)? } else { self.positions(window, size, false)? };
        }
        Ok((x, shape))
    }

    /// Pools `x`, which has two more axes than there are windows. `overhang` is as in [`Window::positions`].
    pub fn pool(&mut self, x: &Tensor, windows: Vec<Window>, pooling: Pooling, overhang: bool) -> Result<Tensor> {
        let mut shape = x.shape.clone();
        for (size, window) in shape[2..].iter_mut().zip(&windows) {
            // A window that is too long by less than a stride has no position by ONNX's formula, and one in its runtime.
            let (span, padded) = (window.span(), window.padded(size));
            if !overhang && window.stride > 1 {
                let is_clear = span.at_most(&padded).or(size.not()).or(span.equals(&padded + window.stride));
                self.require(is_clear, DOES_NOT_FIT, &[&span, &padded])?;
            }
            *size = self.positions(window, size, overhang)?;
        }
        let wide = self.widen(x)?;
        let y = self.add(Pool { x: wide, windows, pooling }, x.ty.widened(), &shape)?;
        self.cast(&y, x.ty)
    }

    fn positions(&mut self, window: &Window, size: &Dim, overhang: bool) -> Result<Dim> {
        let positions = window.positions(size, overhang);
        self.require(Dim::ZERO.at_most(&positions), DOES_NOT_FIT, &[&window.span(), &window.padded(size)])?;
        Ok(positions)
    }

    /// [`Window::covered`], which must not be negative.
    pub fn covered(&mut self, window: &Window, positions: &Dim) -> Result<Dim> {
        let size = window.covered(positions);
        let message = "an axis of size {} would get size {} once its padding is taken off";
        self.require(Dim::ZERO.at_most(&size), message, &[positions, &size])?;
        Ok(size)
    }

    /// Makes a transposed convolution without strides the ordinary one that it is, and returns its weights.
    fn untransposed(&mut self, weights: &Tensor, conv: &mut ConvGeometry) -> Result<Tensor> {
        conv.transposed = false;
        for window in &mut conv.windows {
            window.pads = window.pads.each_ref().map(|pad| window.span() - 1 - pad);
        }
        let flipped = (2..weights.rank()).fold(weights.clone(), |view, axis| view.flipped(axis));
        let grouped = flipped.unflattened(0, &[conv.groups.into(), weights.shape[0].div_floor(conv.groups)]);
        self.flatten(&grouped.swapped(1, 2), 0..2)
    }
}
