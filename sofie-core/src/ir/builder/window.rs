//! Convolution and pooling. Their results lie channels-last.

use sofie_base::ElementType::{self, F32, I8, I32, U8};

use super::Builder;
use super::quantized::EXACT_DEPTH;
use crate::ir::{Category, Conv, Pool, Primitive, Tensor, Window, channels_last};
use crate::{Dim, Result, ensure};

const DOES_NOT_FIT: &str = "a window that spans {} does not fit an axis of size {}, padding included";

impl Builder {
    /// `x ⋆ weights + bias`. The operands have the same rank, which is two more than `conv` has windows.
    pub fn conv(&mut self, x: &Tensor, weights: &Tensor, bias: Option<&Tensor>, mut conv: Conv) -> Result<Tensor> {
        ensure!(x.ty == weights.ty, "the input and the weights have different types: {} and {}", x.ty, weights.ty);
        let (ty, (x, shape)) = (x.ty, self.convolved_shape(x, weights, &conv)?);
        let (x, mut weights) = (self.widen(&x)?, self.widen(weights)?);
        if conv.transposed && conv.windows.iter().all(|window| window.stride == 1) {
            weights = self.untransposed(&weights, &mut conv)?;
        }
        let mut inputs = vec![x, weights];
        if let Some(bias) = bias {
            ensure!(bias.ty == ty, "the input and the bias have different types: {ty} and {}", bias.ty);
            let bias = self.expect_shape(bias, &shape[1..2], "the bias")?;
            inputs.push(self.widen(&bias)?);
        }
        // An epilogue works in `f32`, so any other type adds its bias by a map.
        let apart = if ty.widened() == F32 { None } else { inputs.split_off(2).pop() };
        conv.epilogue.bias = inputs.len() > 2;
        let mut y = self.slide(Primitive::Conv(conv), inputs, ty.widened(), &shape)?;
        if let Some(bias) = apart {
            y = self.map([&y, &bias.along(1, y.rank())], |[y, bias]| y + bias)?;
        }
        self.cast(&y, ty)
    }

    /// `(x - zero) ⋆ (weights - zeros)` in `i32`, for bytes. `zero` has no axis, and `zeros` has one for the filters.
    pub fn byte_conv(&mut self, [x, zero]: [&Tensor; 2], [weights, zeros]: [&Tensor; 2], conv: Conv) -> Result<Tensor> {
        for (x, zero) in [(x, zero), (weights, zeros)] {
            ensure!(matches!(x.ty, U8 | I8), "the operands must be u8 or i8, but one is {x}");
            ensure!(zero.ty == x.ty, "the zero point of {x} must have that type, but is {}", zero.ty);
        }
        if self.convolves_bytes(weights, zeros, &conv) {
            let (x, shape) = self.convolved_shape(x, weights, &conv)?;
            let inputs = vec![x, zero.clone(), weights.clone(), zeros.clone()];
            return self.slide(Primitive::ByteConv(conv), inputs, I32, &shape);
        }
        let wide = if weights.around(0)[2].is_at_most(EXACT_DEPTH) { F32 } else { I32 };
        let x = self.map([x, zero], |[x, zero]| x.cast(wide) - zero.cast(wide))?;
        let weights = self.map([weights, &zeros.along(0, x.rank())], |[x, zero]| x.cast(wide) - zero.cast(wide))?;
        let sums = self.conv(&x, &weights, None, conv)?;
        self.cast(&sums, I32)
    }

    /// Whether [`Builder::byte_conv`] multiplies bytes. With very few filters in a group, floats are faster.
    pub fn convolves_bytes(&self, weights: &Tensor, zeros: &Tensor, conv: &Conv) -> bool {
        let is_constant = self.values.is_constant(weights) && self.values.is_constant(zeros) && !weights.is_empty();
        let [filters, terms] = [weights.shape[0].div_floor(conv.groups.max(1)), weights.around(0)[2].clone()];
        let pays = filters.is_at_least(4) || !terms.is_at_most(EXACT_DEPTH);
        is_constant && pays && conv.windows.len() <= 3 && !conv.transposed
    }

    /// `x` with the channels that the weights demand, and the shape of the result.
    pub fn convolved_shape(&mut self, x: &Tensor, weights: &Tensor, conv: &Conv) -> Result<(Tensor, Vec<Dim>)> {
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

    /// Pools `x`, which has two more axes than `pool` has windows. `overhang` is as in [`Window::positions`].
    pub fn pool(&mut self, x: &Tensor, pool: Pool, overhang: bool) -> Result<Tensor> {
        let mut shape = x.shape.clone();
        for (size, window) in shape[2..].iter_mut().zip(&pool.windows) {
            // A window that is too long by less than a stride has no position by ONNX's formula, and one in its runtime.
            let (span, padded) = (window.span(), window.padded(size));
            if !overhang && window.stride > 1 {
                let is_clear = span.at_most(&padded).or(size.not()).or(span.equals(&padded + window.stride));
                self.require(is_clear, DOES_NOT_FIT, &[&span, &padded])?;
            }
            *size = self.positions(window, size, overhang)?;
        }
        let wide = self.widen(x)?;
        let y = self.slide(Primitive::Pool(pool), vec![wide], x.ty.widened(), &shape)?;
        self.cast(&y, x.ty)
    }

    /// Adds a node whose output lies channels-last.
    pub fn slide(
        &mut self,
        primitive: Primitive,
        inputs: Vec<Tensor>,
        ty: ElementType,
        shape: &[Dim],
    ) -> Result<Tensor> {
        let y = self.fresh_in(ty, shape, &channels_last(shape.len()))?;
        self.add_into(primitive, inputs, vec![y.clone()]);
        Ok(y)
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
    fn untransposed(&mut self, weights: &Tensor, conv: &mut Conv) -> Result<Tensor> {
        conv.transposed = false;
        for window in &mut conv.windows {
            window.pads = window.pads.each_ref().map(|pad| window.span() - 1 - pad);
        }
        let flipped = (2..weights.rank()).fold(weights.clone(), |view, axis| view.flipped(axis));
        let grouped = flipped.unflattened(0, &[conv.groups.into(), weights.shape[0].div_floor(conv.groups)]);
        self.flatten(&grouped.swapped(1, 2), 0..2)
    }
}
