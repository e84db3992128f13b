//! The calls of the kernels in int8 that find the scales of their input at run time.

use proc_macro2::TokenStream;
use quote::quote;
use sofie_core::ir::Tensor;

use crate::cpu::kernels::{DynamicInt8Conv, DynamicInt8Gemm, PlainInt8MatMul, QuantizeRows, QuantizedRows};
use crate::emit::step::Body;

impl Body<'_, '_> {
    pub(super) fn quantize_rows(&mut self, QuantizeRows { x, block, refined }: &QuantizeRows) -> TokenStream {
        let (sizes, x) = (self.sizes([&x.shape[0], &x.shape[1], block]), self.dense(x));
        match refined {
            true => quote!(kernels::int8::quantize_refined(cx.cpu, #sizes, #x, y0, y1, y2)?),
            false => quote!(kernels::int8::quantize_rows(cx.cpu, #sizes, #x, y0, y1, y2)?),
        }
    }

    fn quantized_rows(&mut self, QuantizedRows { bytes, zeros, scales, refined }: &QuantizedRows) -> TokenStream {
        let [bytes, zeros, scales] = [bytes, zeros, scales].map(|x| self.dense(x));
        quote!(kernels::int8::QuantizedRows { bytes: #bytes, zeros: #zeros, scales: #scales, refined: #refined })
    }

    pub(super) fn dynamic_int8_gemm(&mut self, gemm: &DynamicInt8Gemm, y: &Tensor) -> TokenStream {
        let (sizes, a) = (self.sizes([&y.shape[0], &gemm.depth, &y.shape[1]]), self.quantized_rows(&gemm.a));
        let (packed, epilogue) = (self.dense(&gemm.packed), self.epilogue(&gemm.epilogue));
        quote!(kernels::int8::dynamic_gemm(cx, #sizes, #a, #packed, #epilogue, y0)?)
    }

    pub(super) fn dynamic_int8_conv(&mut self, DynamicInt8Conv { x, stage }: &DynamicInt8Conv) -> TokenStream {
        let (shape, x, packed) = (self.conv_shape(&stage.shape), self.quantized_rows(x), self.dense(&stage.packed));
        let scales = stage.epilogue.scales.as_ref().map(|scales| self.dense(scales));
        let epilogue = self.epilogue(&stage.epilogue);
        quote!(kernels::conv::int8::dynamic(cx, &#shape, #x, #packed, #scales, #epilogue, y0)?)
    }

    pub(super) fn plain_int8_matmul(
        &mut self,
        PlainInt8MatMul { a, b_transposed, scales }: &PlainInt8MatMul,
    ) -> TokenStream {
        let (depth, [a, bytes, scales]) = (self.size(&a.shape[1]), [a, b_transposed, scales].map(|x| self.dense(x)));
        quote!(reference::matmul::matmul_by_bytes(#depth, #a, #bytes, #scales, y0))
    }
}
