//! The call for a convolution, with its weights packed.

use sofie_core::builder::Builder;
use sofie_core::program::code::out;
use sofie_core::program::{Code, Conv, Node, Tensor, axes_code};
use sofie_core::{Dim, Error, Result, code};
use sofie_runtime::ElementType::F32;
use sofie_runtime::kernels::{self, Axis};

use super::method::Method;
use super::{MOST_AXES, fresh_pixels, pixels};
use crate::Options;

/// A convolution's node that the kernels can compute.
pub(super) struct Layer<'a> {
    pub node: &'a Node,
    pub conv: &'a Conv,
    /// The sizes that are symbolic are estimates here. Nothing but costs depends on those.
    pub shape: kernels::Conv,
}

impl<'a> Layer<'a> {
    /// `None` if the layer has too many axes, or weights whose shape is not known.
    pub fn new(node: &'a Node, conv: &'a Conv) -> Option<Self> {
        let (x, weights, y) = (&node.inputs[0], node.inputs[1].fixed_shape()?, &node.outputs[0]);
        let guess = |size: &Dim| size.to_usize().unwrap_or_else(|| size.estimate().clamp(1, 1 << 20) as usize);
        let mut axes = [Axis::UNIT; MOST_AXES];
        let spatial = &mut axes[MOST_AXES.checked_sub(conv.windows.len())?..];
        for (i, (axis, window)) in spatial.iter_mut().zip(&conv.windows).enumerate() {
            let pad = window.pads[0].estimate() as isize;
            let plain = Axis::new(guess(&x.shape[2 + i]), guess(&y.shape[2 + i]), weights[2 + i], pad);
            *axis = plain.stride(window.stride).dilation(window.dilation);
        }
        let (first, second) = (weights[0] / conv.groups, weights[1]);
        let (channels, filters) = if conv.transposed { (first, second) } else { (second, first) };
        let shape = kernels::Conv::new(guess(&x.shape[0]), axes, channels, filters).groups(conv.groups);
        Some(Self { node, conv, shape })
    }

    /// The runtime's `&Conv`.
    pub fn shape_code(&self) -> Code {
        let (x, shape) = (&self.node.inputs[0], &self.shape);
        let axes = axes_code(&self.conv.windows, x, &self.node.outputs[0]);
        let mut code = code!("&kernels::Conv::new({}, {}, {}, {})", &x.shape[0], axes, shape.channels, shape.filters);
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
        let [bias, residual] = self.conv.epilogue.operands(&self.node.inputs);
        let mut code = code!("kernels::gemm::Epilogue::NONE");
        if let Some(bias) = bias {
            code.append(code!(".bias({})", bias));
        }
        if let Some(residual) = residual {
            code.append(code!(".residual({})", pixels(b, residual)?));
        }
        code.append(match self.conv.epilogue.clamp {
            Some([0.0, f32::INFINITY]) => code!(".relu()"),
            Some([low, high]) => code!(".clamp({}, {})", low, high),
            None => Code::default(),
        });
        Ok(code)
    }

    /// The weights as `method` reads them. Those that are not constant are packed in every run.
    pub fn packed(&self, b: &mut Builder, method: Method) -> Result<Tensor> {
        let (weights, len) = (&self.node.inputs[1], method.packed_len(&self.shape));
        let Some(floats) = b.values.floats(weights) else {
            let (path, shape) = (method.path(), self.shape_code());
            return b.computed(F32, &[len.into()], |out| code!("{}::pack({}, {}, {})?", path, shape, weights, out));
        };
        let mut packed = vec![0.0; len];
        method.pack(&self.shape, &floats, &mut packed).map_err(|fault| Error::limit(fault.to_string()))?;
        let packed = b.vector(packed);
        b.name_after(&packed, weights);
        Ok(packed)
    }

    /// The bytes of `floats` of scratch memory. A layer of symbolic sizes has a heap, and reserves nothing.
    pub fn scratch(&self, floats: usize) -> usize {
        let is_fixed = [&self.node.inputs[0], &self.node.outputs[0]].iter().all(|x| x.fixed_shape().is_some());
        if is_fixed { floats.saturating_mul(size_of::<f32>()) } else { 0 }
    }

    /// Adds the call that computes `output` by `method`.
    pub fn call(&self, b: &mut Builder, method: Method, output: &Tensor) -> Result<()> {
        let (x, y) = (pixels(b, &self.node.inputs[0])?, fresh_pixels(b, output)?);
        let (packed, epilogue) = (self.packed(b, method)?, self.epilogue_code(b)?);
        let shape = match method {
            Method::Winograd(tile) => code!("{}, {}", self.shape_code(), tile),
            _ => self.shape_code(),
        };
        b.call(code!("{}::run(cx, {}, {}, {}, {}, {})?", method.path(), shape, x, &packed, epilogue, out(&y)))?
            .scratch(self.scratch(method.scratch_len(&self.shape)))
            .flops(flops(self.node, self.conv));
        b.assign(output, &y);
        Ok(())
    }
}

pub fn conv(b: &mut Builder, node: &Node, conv: &Conv, options: &Options) -> Result<()> {
    let layer = Layer::new(node, conv).filter(|_| node.outputs[0].ty == F32);
    match layer.and_then(|layer| Some((Method::choose(b, &layer, options)?, layer))) {
        Some((method, layer)) => layer.call(b, method, &node.outputs[0]),
        None => plain(b, node, conv),
    }
}

/// The operations in the plain sum.
pub(super) fn flops(node: &Node, conv: &Conv) -> Dim {
    let positions = if conv.transposed { &node.inputs[0] } else { &node.outputs[0] };
    &positions.shape[0] * positions.shape[2..].iter().product::<Dim>() * node.inputs[1].count() * 2
}

/// For any type, any rank and any weights, without padding them.
fn plain(b: &mut Builder, node: &Node, conv: &Conv) -> Result<()> {
    let (x, weights, y) = (&node.inputs[0], &node.inputs[1], fresh_pixels(b, &node.outputs[0])?);
    let grouped = weights.unflattened(0, &[conv.groups.into(), weights.shape[0].div_floor(conv.groups)]);
    let (function, axes, grouped) = if conv.transposed {
        (code!("convolve_transposed"), axes_code(&conv.windows, &y, x), grouped.swapped(1, 2))
    } else {
        (code!("convolve"), axes_code(&conv.windows, x, &y), grouped)
    };
    let weights = grouped.permuted(&(3..grouped.rank()).chain(0..3).collect::<Vec<_>>());
    let (sizes, x) = (&grouped.shape[..3], pixels(b, x)?);
    b.call(code!("ops::window::{}(&{}, {}, {}, {}, {})?", function, axes, sizes, x, &weights, out(&y)))?
        .flops(flops(node, conv));
    let y = b.apply_epilogue(node, &y)?;
    b.assign(&node.outputs[0], &y);
    Ok(())
}
