//! The call for a `ByteConv`, with its weights packed.

use sofie_base::ElementType::{F32, I8, I32};
use sofie_base::packing::conv::int8;
use sofie_base::packing::int8::Byte;
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::out;
use sofie_core::ir::{Conv, Node, Tensor, channels_last};
use sofie_core::{Error, Result, code};

use super::layer::Layer;
use super::{fresh_pixels, pixels};
use crate::select::product::element;

pub fn byte_conv(b: &mut Builder, node: &Node, conv: &Conv) -> Result<()> {
    let (inputs, y) = (&node.inputs, fresh_pixels(b, &node.outputs[0])?);
    let pack = if inputs[2].ty == I8 { pack::<i8> } else { pack::<u8> };
    let packed = Layer::new(node, conv, &inputs[2]).and_then(|layer| Some((pack(b, &layer, &inputs[3])?, layer)));
    let (packed, layer) =
        packed.ok_or_else(|| Error::invalid("the weights are not constant, or too large for the memory to be had"))?;
    let x = layer.input();
    let input = code!("kernels::int8::Quantized::new::<{}>({}, {})", x.ty, pixels(b, x)?, element(b, &inputs[1]));
    let operands = code!("cx, &{}, {}, {}", layer.shape_code(&x.shape[0]), input, &packed);
    let call = match y.ty {
        I32 => code!("sums({}, {})", operands, out(&y)),
        F32 => code!("scaled({}, {}, {}, {})", operands, &inputs[4], layer.epilogue_code(b)?, out(&y)),
        _ => {
            let (epilogue, zero) = (layer.epilogue_code(b)?, element(b, &inputs[5]));
            code!("requantized({}, {}, {}, ({}, {}))", operands, &inputs[4], epilogue, out(&y), zero)
        }
    };
    let scratch = layer.scratch(int8::scratch_len(&layer.shape));
    b.call(code!("kernels::conv::int8::{}?", call))?.scratch(scratch).flops(layer.flops());
    b.assign(&node.outputs[0], &y);
    Ok(())
}

fn pack<T: Byte>(b: &mut Builder, layer: &Layer, zeros: &Tensor) -> Option<Tensor> {
    let weights = b.values.elements::<T>(&layer.weights.permuted(&channels_last(layer.weights.rank())))?;
    let mut packed = sofie_core::fallible::zeros(int8::packed_len(&layer.shape)).ok()?;
    int8::pack(&layer.shape, &weights, &b.values.elements::<T>(zeros)?, &mut packed).ok()?;
    let packed = b.vector(packed);
    b.name_after(&packed, layer.weights);
    Some(packed)
}
