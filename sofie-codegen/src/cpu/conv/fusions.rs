//! Convolutions that run as one with the nodes around them.

use sofie_base::ElementType::F32;
use sofie_base::packing::conv::separable;
use sofie_core::Result;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Node, Pool, Pooling, Precision, Program, Target, Tensor, Window};

use super::{Chooser, ConvShape, Method, Packer, cost};
use crate::Options;
use crate::cpu::fused::FusedConv;
use crate::cpu::kernels::{ConvStage, Kernel, SeparableConv};
use crate::cpu::layout::channels_last;

/// Floats of a depthwise layer's input and output that stay in the second-level cache on their own.
const CACHED: usize = 48 * 1024;

/// A convolution of `f32` that the fast kernels can compute.
struct Layer {
    fused: FusedConv,
    shape: ConvShape,
}

impl Layer {
    fn of(node: &Node) -> Option<Self> {
        let fused = node
            .get::<FusedConv>()
            .filter(|fused| fused.conv.accumulator == F32 && fused.conv.precision != Precision::Int8)?;
        Some(Self { shape: ConvShape::of(fused, &node.outputs[0])?, fused: fused.clone() })
    }

    fn input(&self) -> &Tensor {
        &self.fused.conv.x.values
    }

    fn is_pointwise(&self, b: &Builder) -> bool {
        self.fused.conv.geometry.is_pointwise()
            && !self.fused.pooled
            && b.values.is_constant(&self.fused.conv.weights.values)
    }

    /// Whether it is depthwise, and may be too large for its input and its output to stay in the cache.
    fn is_large_depthwise(&self) -> bool {
        let conv = self.shape.estimate();
        let [_, height, width] = conv.axes;
        let pixels = height.input.saturating_mul(width.input).saturating_add(conv.pixels());
        let may_be_large = pixels.saturating_mul(conv.groups) > CACHED || !self.shape.has_fixed_images();
        let is_large = height.output > 1 && may_be_large;
        separable::suits(&conv) && is_large && !self.shape.transposed && self.fused.epilogue.residual.is_none()
    }

    fn into_stage(self, b: &mut Builder, packer: &mut Packer, method: Method) -> Result<ConvStage> {
        let packed = packer.pack(b, &self.fused.conv.weights.values, &self.shape, method)?;
        Ok(ConvStage { packed, epilogue: self.fused.epilogue.for_conv(b)?, shape: self.shape })
    }
}

/// Moves a max pool of 2 × 2 into the convolution before it, where a method gains by that.
pub fn fuse_pools(program: &mut Program, options: &Options) -> Result<()> {
    let mut chooser = Chooser::new(program, options);
    program.rewrite(|b, node| {
        match node.get::<Pool>().and_then(|pool| Some((&pool.x, pooled(b, &mut chooser, pool, &node.outputs[0])?))) {
            Some((x, conv)) => b.absorb_producer(x, Target::new(conv), node.outputs[0].clone()),
            None => b.push(node),
        }
        Ok(())
    })
}

fn pooled(b: &Builder, chooser: &mut Chooser, Pool { x, windows, pooling }: &Pool, y: &Tensor) -> Option<FusedConv> {
    let [outer @ .., _, _] = &windows[..] else { return None };
    let halving = Window { stride: 2, ..Window::new(2) };
    let is_halved = |axis: usize| windows[axis - 2] == halving && y.shape[axis] == x.shape[axis].div_floor(2);
    let halves_images = outer.iter().all(|window| *window == Window::new(1)) && (x.rank() - 2..x.rank()).all(is_halved);
    let apart = Layer::of(b.whole_producer(x)?).filter(|_| *pooling == Pooling::Max && halves_images)?;
    if apart.fused.epilogue.residual.is_some() || apart.fused.pooled {
        return None;
    }
    let is_constant = b.values.is_constant(&apart.fused.conv.weights.values);
    let before = chooser.cheapest(&apart.shape, is_constant)?.1 + cost::pooling(&apart.shape.estimate());
    let joined = FusedConv { pooled: true, ..apart.fused };
    let shape = ConvShape::of(&joined, y)?;
    if chooser.cheapest(&shape, is_constant)?.1 >= before {
        return None;
    }
    Some(FusedConv { method: Some(chooser.choose(&shape, is_constant)?), ..joined })
}

/// Gives one kernel a large depthwise convolution, and the pointwise ones before it and after it.
pub fn fuse_separable(program: &mut Program, options: &Options) -> Result<()> {
    if options.compact {
        return Ok(());
    }
    let mut packer = Packer::default();
    program.rewrite(|b, node| {
        let project = Layer::of(&node).filter(|layer| layer.is_pointwise(b));
        let depthwise = project.as_ref().and_then(|project| Layer::of(b.whole_producer(project.input())?));
        let (Some(project), Some(depthwise)) = (project, depthwise.filter(Layer::is_large_depthwise)) else {
            b.push(node);
            return Ok(());
        };
        b.take_producer(project.input());
        add_separable(b, &mut packer, depthwise, Some(project), &node.outputs[0])
    })?;
    // What is left has another reader than a pointwise layer, as a squeeze and excitation is.
    program.rewrite(|b, node| {
        match Layer::of(&node).filter(|layer| layer.is_large_depthwise() && expansion(b, layer).is_some()) {
            Some(depthwise) => add_separable(b, &mut packer, depthwise, None, &node.outputs[0])?,
            None => b.push(node),
        }
        Ok(())
    })
}

/// The pointwise layer that writes the input of `depthwise` for it alone.
fn expansion(b: &Builder, depthwise: &Layer) -> Option<Layer> {
    let layer = Layer::of(b.whole_producer(depthwise.input())?)?;
    (layer.is_pointwise(b) && layer.fused.epilogue.residual.is_none()).then_some(layer)
}

fn add_separable(
    b: &mut Builder,
    packer: &mut Packer,
    depthwise: Layer,
    project: Option<Layer>,
    output: &Tensor,
) -> Result<()> {
    let (expand, order) = (expansion(b, &depthwise), channels_last(output.rank()));
    if expand.is_some() {
        b.take_producer(depthwise.input());
    }
    let kernel = SeparableConv {
        x: b.dense_in(expand.as_ref().unwrap_or(&depthwise).input(), &order)?,
        expand: expand.map(|layer| layer.into_stage(b, packer, Method::Indirect)).transpose()?,
        depthwise: depthwise.into_stage(b, packer, Method::Depthwise)?,
        project: project.map(|layer| layer.into_stage(b, packer, Method::Indirect)).transpose()?,
    };
    Kernel::from(kernel).write_in(b, output, &order)
}
