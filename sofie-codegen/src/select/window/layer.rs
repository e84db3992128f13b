//! A convolution's node as the runtime's kernels see it.

use sofie_base::packing;
use sofie_base::reference::window::Axis;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Code, Conv, Node, Tensor, axes_code, channels_last};
use sofie_core::{Dim, Result, code};

use super::MOST_AXES;
use crate::select::product::epilogue_code;

/// What is assumed of a batch whose size is not known: latency matters most for a single image.
const LIKELY_BATCH: usize = 1;

pub(super) struct Layer<'a> {
    pub node: &'a Node,
    pub conv: &'a Conv,
    pub weights: &'a Tensor,
    /// The sizes that are symbolic are estimates here. Nothing but costs depends on those.
    pub shape: packing::conv::Conv,
    /// Has the shape of the result before any pooling.
    convolved: Tensor,
}

impl<'a> Layer<'a> {
    /// `None` if the layer has too many axes, or weights whose shape is not known.
    pub fn new(node: &'a Node, conv: &'a Conv, weights: &'a Tensor) -> Option<Self> {
        let (x, sizes, mut y) = (&node.inputs[0], weights.fixed_shape()?, node.outputs[0].clone());
        let guess = |size: &Dim| size.to_usize().unwrap_or_else(|| size.estimate().clamp(8, 1 << 20) as usize);
        let mut axes = [Axis::UNIT; MOST_AXES];
        let spatial = &mut axes[MOST_AXES.checked_sub(conv.windows.len())?..];
        for (i, (axis, window)) in (2..).zip(spatial.iter_mut().zip(&conv.windows)) {
            if conv.pooled {
                y.shape[i] = window.positions(&x.shape[i], false);
            }
            let pad = window.pads[0].fixed().unwrap_or(0) as isize;
            *axis = Axis::new(guess(&x.shape[i]), guess(&y.shape[i]), sizes[i], pad);
            *axis = axis.stride(window.stride).dilation(window.dilation);
        }
        let (first, second) = (sizes[0] / conv.groups, sizes[1]);
        let (channels, filters) = if conv.transposed { (first, second) } else { (second, first) };
        let batch = x.shape[0].to_usize().unwrap_or(LIKELY_BATCH);
        let shape = packing::conv::Conv { batch, axes, channels, filters, groups: conv.groups, pooled: conv.pooled };
        Some(Self { node, conv, weights, shape, convolved: y })
    }

    /// The layer of a convolution of `f32`.
    pub fn of(node: &'a Node) -> Option<Self> {
        let conv = node.conv().filter(|_| node.outputs[0].ty == sofie_base::ElementType::F32)?;
        Self::new(node, conv, &node.inputs[1])
    }

    pub fn input(&self) -> &'a Tensor {
        &self.node.inputs[0]
    }

    /// Whether no size but the batch's is symbolic.
    pub fn has_fixed_images(&self) -> bool {
        let pads = self.conv.windows.iter().map(|window| &window.pads[0]);
        self.input().shape[1..].iter().chain(&self.convolved.shape[1..]).chain(pads).all(|size| size.fixed().is_some())
    }

    /// The runtime's `Conv` for a batch of this size.
    pub fn shape_code(&self, batch: &Dim) -> Code {
        let (axes, shape) = (axes_code(&self.conv.windows, self.input(), &self.convolved), &self.shape);
        let mut code = code!("kernels::Conv::new({}, {}, {}, {})", batch, axes, shape.channels, shape.filters);
        if shape.groups != 1 {
            code.append(code!(".groups({})", shape.groups));
        }
        if shape.pooled {
            code.append(code!(".pooled()"));
        }
        code
    }

    /// The runtime's `Epilogue`.
    pub fn epilogue_code(&self, b: &mut Builder) -> Result<Code> {
        let mut inputs = self.node.inputs.clone();
        if let Some(residual) = inputs.last_mut().filter(|_| self.conv.epilogue.residual) {
            *residual = b.dense(&residual.permuted(&channels_last(residual.rank())))?;
        }
        Ok(epilogue_code(&self.conv.epilogue, &inputs))
    }

    /// The bytes to reserve for `floats` of scratch memory. A layer of symbolic sizes has a heap, and reserves none.
    pub fn scratch(&self, floats: usize) -> usize {
        let is_fixed = self.has_fixed_images() && self.input().shape[0].fixed().is_some();
        if is_fixed { floats.saturating_mul(size_of::<f32>()) } else { 0 }
    }

    pub fn flops(&self) -> Dim {
        flops(if self.conv.transposed { self.input() } else { &self.convolved }, self.weights)
    }
}

/// The operations in the plain sum, if each place of `positions` meets all the weights.
pub(super) fn flops(positions: &Tensor, weights: &Tensor) -> Dim {
    &positions.shape[0] * positions.shape[2..].iter().product::<Dim>() * weights.count() * 2
}
