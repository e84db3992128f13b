//! The call for a `Conv`, with its weights packed.

use sofie_base::ElementType::F32;
use sofie_base::packing;
use sofie_base::reference::window::Axis;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::out;
use sofie_core::ir::{Code, Conv, Node, Tensor, axes_code, channels_last};
use sofie_core::{Dim, Error, Result, code};

use super::layer::{Layer, flops};
use super::method::Method;
use super::{Windows, fresh_pixels, pixels};

impl Windows<'_> {
    pub fn conv(&mut self, b: &mut Builder, node: &Node, conv: &Conv) -> Result<()> {
        let chosen = Layer::of(node).and_then(|layer| Some((self.choose(b, &layer)?, layer)));
        let Some((method, layer)) = chosen else { return plain(b, node, conv) };
        let (x, y) = (layer.input(), fresh_pixels(b, &node.outputs[0])?);
        let operands = code!("{}, {}, {}", &self.packed(b, &layer, method)?, layer.epilogue_code(b)?, out(&y));
        let call = if let Method::Paired { winograd } = method {
            let is_first = x.is_dense() && !x.permuted(&channels_last(x.rank())).is_dense();
            let (items, batch) = (layer_items(&layer, winograd, is_first), &x.shape[0]);
            let template = "{ use kernels::conv::paired::{Layer, run}; struct This; impl Layer for This { {} } \
                            run::<This>(cx, {}, {}, {}) }?";
            code!(template, items, batch, if is_first { x.into() } else { pixels(b, x)? }, operands)
        } else {
            let mut shape = layer.shape_code(&x.shape[0]);
            if let Method::Winograd { tile } = method {
                shape.append(code!(", {}", tile));
            }
            code!("kernels::conv::{}::run(cx, &{}, {}, {})?", method.path(), shape, pixels(b, x)?, operands)
        };
        b.call(call)?.scratch(layer.scratch(method.scratch_len(&layer.shape))).flops(layer.flops());
        b.assign(&node.outputs[0], &y);
        Ok(())
    }

    /// The weights as `method` reads them. Those that are not constant are packed in every run.
    pub(super) fn packed(&mut self, b: &mut Builder, layer: &Layer, method: Method) -> Result<Tensor> {
        let (weights, shape, len) = (layer.weights, layer.shape, method.packed_len(&layer.shape));
        // Packing reads no size and no padding.
        let axes = shape.axes.map(|axis| Axis { input: 0, output: 0, pad: 0, ..axis });
        let key = (weights.clone(), method, packing::conv::Conv { batch: 0, axes, pooled: false, ..shape });
        if let Some(packed) = self.packed.get(&key) {
            return Ok(packed.clone());
        }
        let Some(floats) = b.values.floats(weights) else {
            let (path, shape) = (method.path(), layer.shape_code(&Dim::ONE));
            return b.computed(F32, &[len.into()], |out| {
                code!("packing::conv::{}::pack(&{}, {}, {})?", path, shape, weights, out)
            });
        };
        let mut packed = sofie_core::fallible::zeros(len)?;
        method.pack(&shape, &floats, &mut packed).map_err(|fault| Error::limit(fault.to_string()))?;
        let packed = b.vector(packed);
        b.name_after(&packed, weights);
        self.packed.insert(key, packed.clone());
        Ok(packed)
    }
}

/// The constants of the runtime's `paired::Layer`.
fn layer_items(layer: &Layer, winograd: bool, channels_first: bool) -> Code {
    let mut items = code!("const CONV: kernels::Conv = {};", layer.shape_code(&Dim::ONE));
    if winograd {
        items.append(code!("const WINOGRAD: bool = true;"));
    }
    if channels_first {
        items.append(code!("const CHANNELS_FIRST: bool = true;"));
    }
    items
}

/// For any type, any rank and any weights, without padding them.
fn plain(b: &mut Builder, node: &Node, conv: &Conv) -> Result<()> {
    let (x, weights, y) = (&node.inputs[0], &node.inputs[1], fresh_pixels(b, &node.outputs[0])?);
    let grouped = weights.unflattened(0, &[conv.groups.into(), weights.shape[0].div_floor(conv.groups)]);
    let (function, [under, positions], grouped) = match conv.transposed {
        true => (code!("convolve_transposed"), [&y, x], grouped.swapped(1, 2)),
        false => (code!("convolve"), [x, &y], grouped),
    };
    let by_tap = grouped.permuted(&(3..grouped.rank()).chain(0..3).collect::<Vec<_>>());
    let (axes, sizes, x) = (axes_code(&conv.windows, under, positions), &grouped.shape[..3], pixels(b, x)?);
    b.call(code!("reference::conv::{}(&{}, {}, {}, {}, {})?", function, axes, sizes, x, &by_tap, out(&y)))?
        .flops(flops(positions, weights));
    let y = b.apply_epilogue(node, &y)?;
    b.assign(&node.outputs[0], &y);
    Ok(())
}
