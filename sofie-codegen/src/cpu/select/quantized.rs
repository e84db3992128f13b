//! The kernels for int8 and for weight-only quantised matmuls.

use sofie_base::ElementType::{F16, I8, I32};
use sofie_base::packing::gemm::PANEL;
use sofie_base::packing::int8::{self, Byte};
use sofie_core::ir::builder::Builder;
use sofie_core::ir::{Category, Operand, Quantization, Tensor};
use sofie_core::{Result, fallible};

use super::{Packing, Selector, no_memory, with_dense_operands};
use crate::cpu::fused::FusedMatMul;
use crate::cpu::kernels::{Int8Gemm, Kernel, PackInt8, WeightFormat, WeightOnlyGemm};
use crate::cpu::widen::has_constant_int8_weights;

/// The zero point of an int8 operand along these axes, which are all along which it varies.
pub(super) fn zero_along(operand: &Operand, axes: &[usize]) -> Tensor {
    operand.zero().expect("an int8 operand has a zero point").permuted(axes)
}

impl Selector<'_> {
    pub(super) fn int8_matmul(&mut self, b: &mut Builder, fused: &FusedMatMul, output: &Tensor) -> Result<()> {
        let FusedMatMul { matmul, epilogue } = fused;
        let weights = &matmul.b.values;
        let packed = if has_constant_int8_weights(b, matmul) {
            let (zeros, pack) =
                (&zero_along(&matmul.b, &[1]), if weights.ty == I8 { pack_int8::<i8> } else { pack_int8::<u8> });
            self.packed(b, Packing::Int8, vec![weights.clone(), zeros.clone()], |b| pack(b, weights, zeros))
                .ok_or_else(no_memory)?
        } else {
            let [matrices, k, n] = weights.around(weights.rank() - 2);
            // This is `int8::packed_len`, as a formula.
            let len = (n.div_ceil(PANEL) * (k.div_ceil(int8::GROUP) + 2) + 1) * PANEL;
            let kernel = PackInt8 { b: b.dense(weights)?, zero: zero_along(&matmul.b, &[]) };
            b.add(Kernel::from(kernel), I32, &[matrices, len])?
        };
        let (a, zero) = (matmul.a.values.clone(), zero_along(&matmul.a, &[]));
        with_dense_operands(b, Int8Gemm { a, zero, packed, epilogue: epilogue.clone() }, std::slice::from_ref(output))
    }

    pub(super) fn weight_only_matmul(&mut self, b: &mut Builder, fused: &FusedMatMul, output: &Tensor) -> Result<()> {
        let FusedMatMul { matmul, epilogue } = fused;
        let (weights, format) = (&matmul.b, format(b, &matmul.b));
        let mut constants = vec![weights.values.clone()];
        if let Some(Quantization { zero, scale, .. }) = &weights.quantization {
            constants.extend([zero].into_iter().chain(scale).cloned());
        }
        let packed = self.packed(b, Packing::WeightOnly(format), constants, |b| pack_weight_only(b, format, weights));
        let (a, packed) = (matmul.a.values.clone(), packed.ok_or_else(no_memory)?);
        let allows_int8 =
            self.options.optimize && weights.quantization.as_ref().is_some_and(|parameters| parameters.allows_int8);
        let rounds_to_int8 = allows_int8 && matches!(format, WeightFormat::Quantized { bits: 4, .. });
        let kernel = WeightOnlyGemm { a, packed, format, rounds_to_int8, epilogue: epilogue.clone() };
        with_dense_operands(b, kernel, std::slice::from_ref(output))
    }
}

fn pack_int8<T: Byte>(b: &mut Builder, weights: &Tensor, zeros: &Tensor) -> Option<Tensor> {
    let (data, layout) = b.values.backing::<T>(weights)?;
    let [k, n] = [layout.shape[0], layout.shape[1]];
    let mut packed = fallible::zeros(int8::packed_len(k, n)).ok()?;
    int8::pack(k, n, layout.over(&data), &b.values.elements::<T>(zeros)?, &mut packed);
    Some(b.vector(packed))
}

/// The bits in which quantised `values` are stored, and what is added to them so that none is negative.
fn bits_and_shift(values: &Tensor) -> (u32, u8) {
    let bits = if values.ty.bits() <= 4 { 4 } else { 8 };
    (bits, if values.ty.is_signed() { 1 << (bits - 1) } else { 0 })
}

fn format(b: &Builder, weights: &Operand) -> WeightFormat {
    match (&weights.quantization, weights.values.ty) {
        (Some(Quantization { zero, block: Some(block), .. }), _) => {
            let (bits, shift) = bits_and_shift(&weights.values);
            let middle = f32::from((1u8 << (bits - 1)) - shift);
            // The zero points of a retrained model may differ.
            let zeros = b.values.floats(&zero.unbroadcast()).filter(|_| b.values.may_inline(zero));
            let has_zeros = zeros.is_none_or(|zeros| zeros.iter().any(|&zero| zero != middle));
            WeightFormat::Quantized { bits, block: *block, has_zeros }
        }
        (None, F16) => WeightFormat::F16,
        _ => unreachable!("widening converts all other weights"),
    }
}

fn pack_weight_only(b: &mut Builder, format: WeightFormat, weights: &Operand) -> Option<Tensor> {
    let &[k, n] = weights.values.fixed_shape()?.as_slice() else { return None };
    let (layout, columns) = (format.layout(), weights.values.transposed());
    let mut packed = fallible::zeros(layout.packed_len(k, n)).ok()?;
    if let Some(Quantization { zero, scale: Some(scale), .. }) = &weights.quantization {
        let ((_, shift), blocks) = (bits_and_shift(&weights.values), scale.shape[0].to_usize()?);
        let (scales, zeros) = (b.values.floats(&scale.transposed())?, b.values.floats(&zero.transposed())?);
        for (at, column) in b.values.elements::<u8>(&columns)?.chunks(k).enumerate() {
            let column: Vec<u8> = column.iter().map(|value| value.wrapping_add(shift)).collect();
            let zeros: Vec<f32> = zeros[at * blocks..][..blocks].iter().map(|zero| zero + f32::from(shift)).collect();
            layout.pack_column(at, &column, [&scales[at * blocks..], &zeros], &mut packed);
        }
    } else {
        for (at, halves) in b.values.elements::<u16>(&columns)?.chunks(k).enumerate() {
            layout.pack_column(at, halves, [&[], &[]], &mut packed);
        }
    }
    Some(b.vector(packed))
}
