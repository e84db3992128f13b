//! Convolutions that run as one with the nodes around them, or as matrix products.

use sofie_base::packing::conv::separable;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::out;
use sofie_core::ir::{Code, Conv, Node, Pool, Pooling, Primitive, Tensor, Window, channels_last};
use sofie_core::{Dim, Result, code};

use super::layer::Layer;
use super::method::Method;
use super::{Windows, cost, fresh_pixels, pixels};

/// Floats of a depthwise layer's input and output that stay in the second-level cache on their own.
const CACHED: usize = 48 * 1024;

impl Windows<'_> {
    /// Puts back `node`, or else what stands for it and for the nodes before it.
    pub(super) fn join_neighbours(&mut self, b: &mut Builder, node: Node) -> Result<()> {
        if let Some(pooled) = self.pooled(b, &node) {
            b.take_producer(&node.inputs[0]);
            b.push_merged(pooled);
        } else if !self.call_separable(b, &node)? {
            b.push(node);
        }
        Ok(())
    }

    /// The convolution before the pooling `node`, changed to pool too, if a kernel gains by that.
    fn pooled(&mut self, b: &Builder, node: &Node) -> Option<Node> {
        let Primitive::Pool(Pool { windows, pooling: Pooling::Max }) = &node.primitive else { return None };
        let (x, y, halving) = (&node.inputs[0], &node.outputs[0], Window { stride: 2, ..Window::new(2) });
        let [outer @ .., _, _] = &windows[..] else { return None };
        let is_halved = |axis: usize| windows[axis - 2] == halving && y.shape[axis] == x.shape[axis].div_floor(2);
        (outer.iter().all(|window| *window == Window::new(1)) && (x.rank() - 2..x.rank()).all(is_halved))
            .then_some(())?;

        let apart =
            Layer::of(b.whole_producer(x)?).filter(|layer| !(layer.conv.epilogue.residual || layer.conv.pooled))?;
        let primitive = Primitive::Conv(Conv { pooled: true, ..apart.conv.clone() });
        let joined = Node { primitive, outputs: node.outputs.clone(), ..apart.node.clone() };
        let (layer, before) = (Layer::of(&joined)?, self.cheapest(b, &apart)?.1 + cost::pooling(&apart.shape));
        self.cheapest(b, &layer).filter(|&(_, after)| after < before)?;
        // A kernel of its own is claimed now, while there is room for it.
        self.choose(b, &layer)?;
        Some(joined)
    }

    /// Adds one call for `node` if it is pointwise and follows a large depthwise layer, and for a pointwise one before.
    fn call_separable(&mut self, b: &mut Builder, node: &Node) -> Result<bool> {
        let Some(project) = Layer::of(node).filter(|layer| is_pointwise(b, layer) && !self.options.compact) else {
            return Ok(false);
        };
        let middle = b.whole_producer(project.input()).cloned();
        let Some(middle) = middle.as_ref().and_then(Layer::of).filter(is_separable) else { return Ok(false) };
        b.take_producer(project.input());
        let expand = b.whole_producer(middle.input()).cloned();
        let expand =
            expand.as_ref().and_then(Layer::of).filter(|layer| is_pointwise(b, layer) && !layer.conv.epilogue.residual);
        if expand.is_some() {
            b.take_producer(middle.input());
        }

        let (x, y) = (expand.as_ref().unwrap_or(&middle).input(), fresh_pixels(b, &node.outputs[0])?);
        let stages = code!(
            "{}, ({}, {}), {}",
            expand.as_ref().map(|layer| self.stage(b, layer, layer.shape.channels)).transpose()?,
            &self.packed(b, &middle, Method::Depthwise)?,
            middle.epilogue_code(b)?,
            self.stage(b, &project, project.shape.filters)?
        );
        let (shape, x) = (middle.shape_code(&x.shape[0]), pixels(b, x)?);
        b.call(code!("kernels::conv::separable::run(cx, &{}, {}, {}, {})?", shape, x, stages, out(&y)))?
            .scratch(middle.scratch(separable::scratch_len(&middle.shape)))
            .flops(expand.iter().chain([&middle, &project]).map(Layer::flops).sum::<Dim>());
        b.assign(&node.outputs[0], &y);
        Ok(true)
    }

    /// The runtime's `Stage` for a pointwise layer.
    fn stage(&mut self, b: &mut Builder, layer: &Layer, narrow: usize) -> Result<Code> {
        let (packed, epilogue) = (self.packed(b, layer, Method::Indirect)?, layer.epilogue_code(b)?);
        Ok(code!("kernels::conv::separable::Stage::new({}, {}, {})", narrow, &packed, epilogue))
    }
}

fn is_pointwise(b: &Builder, layer: &Layer) -> bool {
    layer.conv.is_pointwise() && b.values.is_constant(layer.weights)
}

fn is_separable(layer: &Layer) -> bool {
    let ([_, height, width], shape) = (layer.shape.axes, &layer.shape);
    let places = height.input.saturating_mul(width.input).saturating_add(shape.pixels());
    let is_large = height.output > 1 && places.saturating_mul(shape.groups) > CACHED;
    separable::suits(shape) && is_large && !layer.conv.transposed && !layer.conv.epilogue.residual
}

/// Puts back `node`, as a product with a row for each place if it is a pointwise convolution.
pub(super) fn multiply_pointwise(b: &mut Builder, node: Node) -> Result<()> {
    let Some(conv) = node.conv().filter(|conv| conv.is_pointwise()) else {
        b.push(node);
        return Ok(());
    };
    let rank = node.outputs[0].rank();
    let mut rows = |x: &Tensor| b.flatten(&x.permuted(&channels_last(rank)), 0..rank - 1);
    let (mut inputs, y) = (node.inputs.clone(), rows(&node.outputs[0])?);
    (inputs[0], inputs[1]) = (rows(&inputs[0])?, inputs[1].permuted(&[1, 0]));
    if let Some(residual) = inputs.last_mut().filter(|_| conv.epilogue.residual) {
        *residual = rows(residual)?;
    }
    b.add_into(Primitive::MatMul(conv.epilogue), inputs, vec![y]);
    Ok(())
}
