//! Calls for `ByteProduct` and `NarrowProduct`.

use sofie_base::ElementType::{Bf16, F16, F32, I8, I32};
use sofie_base::packing::int8::{self, Byte};
use sofie_base::packing::weight_only::{self, Format};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::code::{number, out};
use sofie_core::ir::{ByteProduct, Category, Code, NarrowProduct, Node, Tensor};
use sofie_core::{Result, code};

use super::{Packing, Products, epilogue_code, flops, no_memory, sizes};

impl Products<'_> {
    pub fn bytes(&mut self, b: &mut Builder, node: &Node, product: &ByteProduct) -> Result<()> {
        let (inputs, y) = (&node.inputs, &node.outputs[0]);
        let (a, weights, zeros) = (&inputs[0], &inputs[2], &inputs[3]);
        let pack = if weights.ty == I8 { pack_bytes::<i8> } else { pack_bytes::<u8> };
        let packed = self.packed(b, Packing::Bytes, &inputs[2..4], |b| pack(b, weights, zeros));
        let packed = packed.ok_or_else(no_memory)?;
        let left = code!("kernels::int8::Quantized::new::<{}>({}, {})", a.ty, a, element(b, &inputs[1]));
        let operands = code!("cx, {}, {}, {}", sizes(a, y), left, &packed);
        let finish =
            || code!("kernels::int8::Scales(1.0, {}), {}", &inputs[4], epilogue_code(&product.epilogue, inputs));
        let code = match y.ty {
            I32 => code!("kernels::int8::sums({}, {})?", operands, out(y)),
            F32 => code!("kernels::int8::scaled({}, {}, {})?", operands, finish(), out(y)),
            _ => {
                let zero = element(b, &inputs[5]);
                code!("kernels::int8::requantized({}, {}, ({}, {}))?", operands, finish(), out(y), zero)
            }
        };
        let [m, k] = [0, 1].map(|axis| a.shape[axis].to_usize().unwrap_or(0));
        b.call(code)?.scratch(m.saturating_mul(int8::scratch_per_row(k))).flops(flops(a, y));
        Ok(())
    }

    pub fn narrow(&mut self, b: &mut Builder, node: &Node, product: &NarrowProduct) -> Result<()> {
        let (a, codes, y) = (&node.inputs[0], &node.inputs[1], &node.outputs[0]);
        let weights = &node.inputs[1..if codes.ty.is_float() { 2 } else { 4 }];
        let (format, name) = format(b, weights, product.block);
        let packed = self.packed(b, Packing::Narrow(format), weights, |b| pack_narrow(b, format, weights));
        let (packed, finish) = (packed.ok_or_else(no_memory)?, epilogue_code(&product.epilogue, &node.inputs));
        let template = "kernels::weight_only::gemm(cx, {}, {}, (kernels::weight_only::Format::{}, {}), {}, {})?";
        let scratch = weight_only::scratch(codes.shape[0].to_usize().unwrap_or(0)) * F32.size();
        b.call(code!(template, sizes(a, y), a, name, &packed, finish, out(y)))?.scratch(scratch).flops(flops(a, y));
        Ok(())
    }
}

/// The one element of `x`.
pub fn element(b: &Builder, x: &Tensor) -> Code {
    b.values.literal(x).map_or_else(|| code!("({})[0]", x), |value| number(value, x.ty))
}

fn pack_bytes<T: Byte>(b: &mut Builder, weights: &Tensor, zeros: &Tensor) -> Option<Tensor> {
    let (data, layout) = b.values.backing::<T>(weights)?;
    let [k, n] = [layout.shape[0], layout.shape[1]];
    let mut packed = sofie_core::fallible::zeros(int8::packed_len(k, n)).ok()?;
    int8::pack(k, n, layout.over(&data), &b.values.elements::<T>(zeros)?, &mut packed);
    Some(b.vector(packed))
}

/// Half the codes of the format that holds `codes`, and what is added to them so that none is negative.
fn middle_and_lift(codes: &Tensor) -> [u8; 2] {
    let middle = if codes.ty.bits() <= 4 { 8 } else { 128 };
    [middle, if codes.ty.is_signed() { middle } else { 0 }]
}

/// The format for the weights of a `NarrowProduct`, and its name in the generated code.
fn format(b: &Builder, weights: &[Tensor], block: usize) -> (Format, Code) {
    let [middle, lift] = middle_and_lift(&weights[0]);
    let (format, name) = match weights[0].ty {
        F16 => return (Format::F16, code!("F16")),
        Bf16 => return (Format::BF16, code!("BF16")),
        _ if middle == 8 => (Format::nibbles(block), code!("nibbles({})", block)),
        _ => (Format::bytes(block), code!("bytes({})", block)),
    };
    let zeros = b.values.floats(&weights[2].unbroadcast());
    if zeros.is_some_and(|zeros| zeros.iter().all(|&zero| zero == f32::from(middle - lift))) {
        return (format, name);
    }
    (format.with_zeros(), code!("{}.with_zeros()", name))
}

fn pack_narrow(b: &mut Builder, format: Format, weights: &[Tensor]) -> Option<Tensor> {
    let &[k, n] = weights[0].fixed_shape().filter(|shape| !shape.contains(&0))?.as_slice() else { return None };
    let (columns, mut packed) = (weights[0].transposed(), sofie_core::fallible::zeros(format.packed_len(k, n)).ok()?);
    if let [codes, scales, zeros] = weights {
        let ([_, lift], blocks) = (middle_and_lift(codes), scales.shape[0].to_usize()?);
        let (scales, zeros) = (b.values.floats(&scales.transposed())?, b.values.floats(&zeros.transposed())?);
        for (at, codes) in b.values.elements::<u8>(&columns)?.chunks(k).enumerate() {
            let codes: Vec<u8> = codes.iter().map(|code| code.wrapping_add(lift)).collect();
            let zeros: Vec<f32> = zeros[at * blocks..][..blocks].iter().map(|zero| zero + f32::from(lift)).collect();
            format.pack_column(at, &codes, [&scales[at * blocks..], &zeros], &mut packed);
        }
    } else {
        for (at, halves) in b.values.elements::<u16>(&columns)?.chunks(k).enumerate() {
            format.pack_column(at, halves, [&[], &[]], &mut packed);
        }
    }
    Some(b.vector(packed))
}
